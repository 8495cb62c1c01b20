"""Run ``analyze`` for every study of a manifest, on this machine's cores or on a Dask cluster."""

import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from LVCommon import __version__
from LVCommon.errors import InputError
from LVCommon.files.command import BAD_INPUT_STATUS, message_of
from LVCommon.files.folders import files_under
from LVCommon.files.manifest import COHORT_NAME, Study
from LVCommon.files.results import RESULTS_NAME, read_results_json
from LVCommon.files.tables import write_table

STAMPS_NAME = ".lvmotion-cohort-1"
"""Marks a cohort folder (the number is the format version) and holds each finished study's fingerprint."""

_MOST_LISTING_BYTES = 100_000

Task = tuple[str, Study, Path]


@dataclass(frozen=True)
class Outcome:
    """What became of a study: its row of ``cohort.csv``, and a word or an error for the console."""

    study: str
    quality: str
    message: str
    shown: str
    numbers: dict[str, Any] = field(default_factory=dict)


def run_cohort(
    module: str, studies: list[Study], folder: Path, jobs: int | None = None, scheduler: str | None = None
) -> None:
    """Analyze what is missing or changed into ``folder/<study>`` with `module`'s command, and write ``cohort.csv``."""
    if folder.exists() and not (folder / STAMPS_NAME).is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an LVMotion cohort. Name a new or empty folder.")
    tasks = [(module, study, folder.resolve()) for study in studies]
    outcomes: dict[int, Outcome] = {}
    with closing(_on_cluster(tasks, scheduler) if scheduler else _on_cores(tasks, jobs)) as finished:
        for index, outcome in finished:
            outcomes[index] = outcome
            print(f"[{len(outcomes)}/{len(tasks)}] {outcome.study}: {outcome.shown}", file=sys.stderr, flush=True)
    rows = [outcomes[index] for index in range(len(tasks))]
    keys = list(dict.fromkeys(key for row in rows for key in row.numbers))
    cells = ([row.study, row.quality, *map(row.numbers.get, keys), row.message] for row in rows)
    write_table(folder / COHORT_NAME, ["study", "quality", *keys, "message"], cells)
    counts = ", ".join(f"{sum(row.quality == flag for row in rows)} {flag}" for flag in ("ok", "check", "failed"))
    print(f"{counts}. See {folder / COHORT_NAME}")


def run_study(module: str, study: Study, folder: Path) -> Outcome:
    """Bring one study's result folder up to date. Its failure is an outcome, not an exception."""
    stamp, result = folder / STAMPS_NAME / study.name, folder / study.name
    named = [folder, *study.inputs]
    try:
        (folder / STAMPS_NAME).mkdir(parents=True, exist_ok=True)
        if study.problem:
            raise InputError(study.problem)
        named += (file for path in study.inputs for file in _files(path))
        inputs = _input_fingerprint(module, study)
        is_current = stamp.is_file() and stamp.read_text() == inputs + _fingerprint(result / RESULTS_NAME)
        if not is_current:
            _analyze(module, study, result)
            stamp.write_text(inputs + _fingerprint(result / RESULTS_NAME))
        results = read_results_json(result, module)
    except (InputError, OSError) as error:
        message = message_of(error)
        return Outcome(study.name, "failed", _without_paths(message, named), f"failed: {message}")
    except subprocess.CalledProcessError as crash:
        # Its last words are some library's, and may quote a header.
        last_words = crash.stderr.strip().rpartition("\n")[2]
        return _crashed(study, f"The analysis stopped with status {crash.returncode}.", last_words)
    quality = "check" if results["warnings"] else "ok"
    shown = f"{quality}, unchanged" if is_current else quality
    return Outcome(study.name, quality, " ".join(results["warnings"]), shown, _numbers(results))


def _crashed(study: Study, cause: str, detail: str) -> Outcome:
    message = f"{cause} It may have been killed, or have run out of memory. Run the cohort again."
    return Outcome(study.name, "failed", message, f"failed: {message} {detail}".rstrip())


def _on_cores(tasks: list[Task], jobs: int | None) -> Generator[tuple[int, Outcome]]:
    pool = ThreadPoolExecutor(jobs or os.cpu_count())
    try:
        index_of = {pool.submit(run_study, *task): index for index, task in enumerate(tasks)}
        yield from ((index_of[future], future.result()) for future in as_completed(index_of))
    finally:
        pool.shutdown(cancel_futures=True)


def _on_cluster(tasks: list[Task], scheduler: str) -> Generator[tuple[int, Outcome]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install LVMotion with its 'cluster' extra.") from None
    with distributed.Client(scheduler) as client:
        index_of = {client.submit(run_study, *task, pure=False): index for index, task in enumerate(tasks)}
        for future in distributed.as_completed(list(index_of)):
            index = index_of[future]
            try:
                outcome = future.result()
            except distributed.KilledWorker as error:
                outcome = _crashed(tasks[index][1], "Each worker that took this study died.", str(error))
            yield index, outcome


def _analyze(module: str, study: Study, result: Path) -> None:
    # A process for each study: a crash or a lack of memory then costs only that study.
    program = f"import sys; from {module}Lib.files.cli import main; sys.exit(main())"
    command = [sys.executable, "-P", "-X", "utf8", "-c", program, "analyze", "--out", result, *study.arguments]
    run = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if run.returncode == BAD_INPUT_STATUS:
        raise InputError(run.stderr.strip().rpartition(": error: ")[2])
    run.check_returncode()


def _files(path: Path) -> list[Path]:
    """All in a folder; or a file and those it names, as an image header names its data and an echo table its loops."""
    if path.is_dir():
        return list(files_under(path))
    if not path.is_file() or path.stat().st_size > _MOST_LISTING_BYTES:
        return [path]
    cells = re.split(r'[,;=:"\t\n]', path.read_text(encoding="utf-8-sig", errors="ignore").replace("\\", "/"))
    named = {path.parent / cell.strip() for cell in cells if re.search("[a-z]", cell, re.IGNORECASE)}
    return [path, *sorted(filter(os.path.isfile, named))]


def _fingerprint(path: Path) -> str:
    """Of contents, not names or dates, so that a cohort may be moved or copied."""
    digest = hashlib.sha256()
    for file in filter(Path.is_file, _files(path)):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def _input_fingerprint(module: str, study: Study) -> str:
    words = [_fingerprint(word) if isinstance(word, Path) else word for word in study.arguments]
    return hashlib.sha256(repr([module, __version__, *words]).encode()).hexdigest()


def _numbers(results: dict[str, Any]) -> dict[str, Any]:
    numbers = {"method": results["method"]}
    for key, value in results.items():
        if isinstance(value, float):
            numbers[key] = value
            numbers.update(zip((f"{key}_low", f"{key}_high"), results["intervals"].get(key, ()), strict=False))
    return numbers


def _without_paths(message: str, paths: list[Path]) -> str:
    """File and folder names often hold a patient's name, so they stay on the console.

    A folder called "images" or a file called "2" must not blot out that word. Messages name those only at their start.
    """
    folders = set(filter(os.path.isdir, paths))  # Path.is_dir raises on an overlong name.
    names = {path.name for path in paths if path not in folders and not path.name.isdigit()}
    names |= {path.name for path in paths if message.startswith(path.name)}
    for text in sorted(filter(None, {*map(str, paths), *names}), key=len, reverse=True):
        if text in message:
            message = re.sub(rf"(?<![\w/\\]){re.escape(text)}(?!\w)([/\\].*?(?=\. |$))?", "[file]", message)
    return message
