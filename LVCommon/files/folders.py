"""Folders of input, and files and result folders that appear whole or not at all."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from LVCommon.errors import InputError
from LVCommon.files.versions import check_version

CONTENTS_NAME = ".lvmotion-contents.json"
"""Marks a folder as a result, and tells the files we wrote from those the user put there."""

CONTENTS_VERSION = 1


def files_under(folder: Path) -> Iterator[Path]:
    """The files at any depth that are not hidden. Unlike ``rglob``, this follows links and skips no locked folder."""

    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (place := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, with the same suffix, which replaces `path` if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = _hidden_sibling(path, "partial")
    try:
        yield staging
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def is_result_folder(folder: Path) -> bool:
    """Whether `new_result_folder` made this folder."""
    return (folder / CONTENTS_NAME).is_file()


def check_result_destination(folder: Path) -> None:
    """Refuse a place where a result cannot go. Call it before long work; `new_result_folder` checks again."""
    if folder.exists() and not is_result_folder(folder) and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an LVMotion result. Name a new or empty folder.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is the working folder, which cannot be replaced. Name a new folder inside it.")
    _written_files(folder)


@contextmanager
def new_result_folder(folder: Path) -> Iterator[Path]:
    """Give an empty folder to fill, which takes the place of `folder` if the block succeeds.

    An earlier result is replaced, but files that the user added to it are kept.
    """
    check_result_destination(folder)
    folder = folder.resolve()
    staging = _hidden_sibling(folder, "partial")
    staging.mkdir(parents=True)
    try:
        yield staging
        contents = {"format_version": CONTENTS_VERSION, "files": sorted(_files(staging))}
        (staging / CONTENTS_NAME).write_text(json.dumps(contents), encoding="utf-8")
        _copy_added_files(folder, staging)
        _swap_in(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _hidden_sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{role}-{secrets.token_hex(4)}-{path.name}")


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


def _written_files(folder: Path) -> set[str]:
    if not is_result_folder(folder):
        return set()
    try:
        contents = json.loads((folder / CONTENTS_NAME).read_bytes())
        version, files = contents["format_version"], {CONTENTS_NAME, *contents["files"]}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The list of contents in {folder} is damaged. Name a new folder.") from None
    check_version(folder.name, version, CONTENTS_VERSION)
    return files


def _copy_added_files(folder: Path, staging: Path) -> None:
    for name in _files(folder) - _written_files(folder):
        if (staging / name).exists():
            raise InputError(
                f"The new result would overwrite your file {name} in {folder}. Move it, or name a new folder."
            )
        (staging / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, staging / name, follow_symlinks=False)


def _swap_in(staging: Path, folder: Path) -> None:
    earlier = _hidden_sibling(folder, "earlier")
    try:
        if folder.exists():
            folder.rename(earlier)
        staging.rename(folder)
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
    shutil.rmtree(earlier, ignore_errors=True)
