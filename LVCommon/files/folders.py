"""Folders of input, and files and result folders that appear whole or not at all."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from LVCommon.errors import InputError
from LVCommon.files.inputs import inputs_among
from LVCommon.files.versions import check_version

CONTENTS_NAME = ".lvmotion-contents.json"
"""Marks a folder as a result. Its checksums tell the files we wrote from those that the user added or edited."""

CONTENTS_VERSION = 2
RESULTS_NAME = "results.json"
FILE_MANAGERS_NOTES = (".ds_store", ".localized", ".directory", "thumbs.db", "desktop.ini")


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


def is_vacant(folder: Path) -> bool:
    """Whether nothing is at this path, or only a folder that looks empty in a file manager."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.lower().removeprefix("._") in FILE_MANAGERS_NOTES for path in folder.iterdir())


def checksum(path: Path) -> str:
    """The SHA-256 of a file's contents."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_file_destination(path: Path) -> None:
    """Refuse a place where a file cannot go. Call it before long work; `new_file` checks again."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if inputs_among([path]):
        raise InputError(f"{path} is an input of this command, and would be replaced. Name another output.")


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Give a path to write to, with the same suffix, which replaces `path` if the block succeeds."""
    check_file_destination(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = _hidden_sibling(path, "partial")
    try:
        yield staging
    except BaseException:
        staging.unlink(missing_ok=True)
        raise
    with _kept_if_refused(staging, path):
        staging.replace(path)


def is_result_folder(folder: Path) -> bool:
    """Whether `new_result_folder` made this folder."""
    return (folder / CONTENTS_NAME).is_file()


def module_of(folder: Path) -> str | None:
    """The module whose analysis a folder holds; None if it holds none that can be read."""
    try:
        return str(json.loads((folder / RESULTS_NAME).read_bytes())["module"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def check_result_destination(folder: Path, module: str | None) -> None:
    """Refuse a place where an analysis by `module`, or with None an overlay, cannot go.

    Call it before long work; `new_result_folder` checks again.
    """
    if not (is_result_folder(folder) or is_vacant(folder)):
        raise InputError(f"{folder} exists and is not an LVMotion result. Name a new or empty folder.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is the working folder, which cannot be replaced. Name a new folder inside it.")
    written = _written_files(folder)
    if (owner := module_of(folder)) not in (None, module):
        raise InputError(f"{folder} holds an analysis by {owner}, which would be replaced. Name a new folder.")
    if module and written and RESULTS_NAME not in written:
        raise InputError(f"{folder} holds an overlay, which would be replaced. Name a new folder.")
    inputs = _inputs_in(folder)
    for name, stated in written.items():
        if name in inputs and not _is_table(name):
            raise InputError(f"{name} in {folder} is an input, and would be replaced. Name a new folder.")
        if name not in inputs and (folder / name).is_file() and checksum(folder / name) != stated:
            raise InputError(
                f"{name} in {folder} has been edited, and would be replaced. Rename or delete it, or name a new folder."
            )


@contextmanager
def new_result_folder(folder: Path, module: str | None) -> Iterator[Path]:
    """Give an empty folder to fill, which takes the place of `folder` if the block succeeds.

    An earlier result is replaced, but files that the user added to it are kept. So is a table of it that was given
    as input, such as corrected markers: the new result's table of that name would only repeat it.
    """
    check_result_destination(folder, module)
    folder = folder.resolve()
    staging = _hidden_sibling(folder, "partial")
    staging.mkdir(parents=True)
    try:
        yield staging
        written, inputs = _written_files(folder), _inputs_in(folder)
        checksums = {name: checksum(staging / name) for name in sorted(_files(staging))}
        for name in (_files(folder) - {CONTENTS_NAME, *written}) | inputs:
            if name in checksums and not (name in inputs and _is_table(name)):
                raise InputError(
                    f"The new result would overwrite your file {name} in {folder}. Move it, or name a new folder."
                )
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).unlink(missing_ok=True)
            shutil.copy2(folder / name, staging / name, follow_symlinks=False)
        checksums |= {name: written[name] for name in inputs & written.keys()}  # What was edited stays known as such.
        contents = {"format_version": CONTENTS_VERSION, "files": checksums}
        (staging / CONTENTS_NAME).write_text(json.dumps(contents), encoding="utf-8")
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    with _kept_if_refused(staging, folder):
        _swap_in(staging, folder)


def _hidden_sibling(path: Path, role: str) -> Path:
    return path.with_name(f".{role}-{secrets.token_hex(4)}-{path.name}")


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or path.is_file()}


def _inputs_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in inputs_among(folder.rglob("*"))}


def _is_table(name: str) -> bool:
    return name.endswith(".csv")


def _written_files(folder: Path) -> dict[str, str]:
    """The name of each file that we wrote, and the checksum that it had."""
    if not is_result_folder(folder):
        return {}
    try:
        contents = json.loads((folder / CONTENTS_NAME).read_bytes())
        version, files = contents["format_version"], contents["files"]
        if version == 1:
            return _from_version_1(folder, files)
        written = dict(files)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"The list of contents in {folder} is damaged. Name a new folder.") from None
    check_version(folder.name, version, CONTENTS_VERSION)
    return written


def _from_version_1(folder: Path, names: list[str]) -> dict[str, str]:
    """It lists only names. A table counts as edited if it is newer than all else, which a copy of the folder keeps."""
    times = {name: (folder / name).stat().st_mtime for name in [CONTENTS_NAME, *names] if (folder / name).is_file()}
    finished = max(time for name, time in times.items() if not _is_table(name))
    return {name: checksum(folder / name) if name in times and times[name] <= finished else "" for name in names}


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


@contextmanager
def _kept_if_refused(staging: Path, place: Path) -> Iterator[None]:
    """Windows renames nothing that a program holds open. Finished work then stays, beside its place."""
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            staging = staging.rename(place.with_name(f"new-{secrets.token_hex(2)}-{place.name}"))
        raise OSError(
            f"{place} could not be replaced, most likely because a program such as Excel holds it or a file in it "
            f"open. The new one is complete, at {staging}. Close that program, then rename it or run again."
        ) from error
