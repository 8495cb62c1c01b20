"""Run ``analyze`` for every study of a manifest, on this machine's cores or on a Dask cluster."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from decimal import Decimal
from pathlib import Path
from typing import Any

from LVCommon import __version__
from LVCommon.cli.manifest import COHORT_NAME, PAGE_NAME, Study
from LVCommon.cli.worker import Worker, Workers
from LVCommon.errors import InputError, message_of, without_quoted
from LVCommon.files.folders import (
    RESULTS_NAME,
    check_file_destination,
    checksum,
    files_under,
    is_vacant,
    module_of,
    new_file,
)
from LVCommon.files.results import origin_of, read_results_json
from LVCommon.files.tables import write_table
from LVCommon.report.cohort import QUALITIES, Outcome, cohort_page
from LVCommon.report.headlines import inferred_keys
from LVCommon.threads import CORES_VARIABLE

STAMPS_NAME = ".lvmotion-cohort-1"
"""Marks a cohort folder (the number is the format version) and holds a stamp for each study, the table and the page."""

UNSTAMPED_NAME = "cohort-earlier.csv"
OWN_COLUMNS = ("study", "quality", "corrected", "message")
OUTDATED_CORRECTION = (
    "This result was saved from Slicer, and is kept. But it is no correction of what this row gives now: the inputs, "
    "the arguments or the LVMotion version differ. Check it, or delete its folder to have it analyzed again."
)

Task = tuple[str, Study, Path]
_cluster_workers: dict[str, Workers] = {}


def run_cohort(
    module: str, studies: list[Study], folder: Path, jobs: int | None = None, scheduler: str | None = None
) -> None:
    """Analyze what is missing or changed into ``folder/<study>`` with `module`'s command, and sum it up."""
    _check_destination(module, folder)
    tasks = [(module, study, folder.resolve()) for study in studies]
    outcomes: dict[int, Outcome] = {}
    with closing(_on_cluster(tasks, scheduler) if scheduler else _on_cores(module, tasks, jobs)) as finished:
        for index, outcome in finished:
            outcomes[index] = outcome
            print(f"[{len(outcomes)}/{len(tasks)}] {outcome.study}: {outcome.shown}", file=sys.stderr, flush=True)
    rows = [outcomes[index] for index in range(len(tasks))]
    kept = {column: [study.kept[column] for study in studies] for column in studies[0].kept}
    _check_destination(module, folder)  # The table may have been edited meanwhile.
    _write_table(folder / COHORT_NAME, rows, kept)
    _stamp_file(folder / COHORT_NAME)
    with new_file(folder / PAGE_NAME) as staging:
        staging.write_text(cohort_page(folder, rows, kept), encoding="utf-8")
    _stamp_file(folder / PAGE_NAME)
    counts = ", ".join(f"{sum(row.quality == flag for row in rows)} {flag}" for flag in reversed(QUALITIES))
    print(f"{counts}. See {folder / COHORT_NAME} and {folder / PAGE_NAME}")


def _write_table(path: Path, rows: list[Outcome], kept: dict[str, list[str]]) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row.numbers))
    # A kept column, such as an expert's ef_percent, must not pass for one of ours.
    names = [f"manifest_{column}" if column in (*OWN_COLUMNS, *keys) else column for column in kept]
    cells = (
        [
            row.study,
            row.quality,
            *map(row.numbers.get, keys),
            "yes" if row.is_corrected else "no",
            *(_kept_cell(column[index]) for column in kept.values()),
            row.message,
        ]
        for index, row in enumerate(rows)
    )
    write_table(path, ["study", "quality", *keys, "corrected", *names, "message"], cells)


def _kept_cell(text: str) -> str | Decimal:
    """A negative number stays one, where other text that begins with a minus is guarded as a formula."""
    return Decimal(text) if re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else text


def _stamp_file(path: Path) -> None:
    (path.parent / STAMPS_NAME / path.name).write_text(checksum(path))


def _check_destination(module: str, folder: Path) -> None:
    table, stamp = folder / COHORT_NAME, folder / STAMPS_NAME / COHORT_NAME
    if not (stamp.parent.is_dir() or is_vacant(folder)):
        raise InputError(f"{folder} exists and is not an LVMotion cohort. Name a new or empty folder.")
    for other in {module_of(folder / study.name) for study in stamp.parent.glob("*")} - {None, module}:
        raise InputError(f"{folder} is a cohort of {other}, whose table would be replaced. Name a new folder.")
    if table.is_file() and not stamp.exists() and not (folder / UNSTAMPED_NAME).exists():
        check_file_destination(table)
        shutil.copy2(table, folder / UNSTAMPED_NAME)  # The first release kept nothing that would show an edit.
        _stamp_file(table)
    for path in (table, folder / PAGE_NAME):
        check_file_destination(path)
        stamp = folder / STAMPS_NAME / path.name
        if path.exists() and not (stamp.exists() and stamp.read_text() == checksum(path)):
            raise InputError(f"{path} has been edited, and would be replaced. Rename or delete it, and run again.")


def run_study(module: str, study: Study, folder: Path, worker: Worker | None = None) -> Outcome:
    """Bring one study's result folder up to date, by default in a process of its own. Its failure is an outcome."""
    if worker is None:
        with closing(Worker(module)) as own:
            return run_study(module, study, folder, own)
    result, opened = folder / study.name, set[Path]()
    named = [folder, *study.inputs]
    try:
        (folder / STAMPS_NAME).mkdir(parents=True, exist_ok=True)
        if study.problem:
            raise InputError(study.problem)
        named += (file for path in study.inputs if path.is_dir() for file in files_under(path))
        stamp = Stamp(folder / STAMPS_NAME / study.name, module, study, result)
        origin = origin_of(result)
        is_current = stamp.is_current(origin.correction_of)
        if not (is_current or origin.made_in_slicer):
            _analyze(worker, study, result, opened)
            stamp.write(opened.difference(named))
        results = read_results_json(result, module)
    except (InputError, OSError) as error:
        message = message_of(error)
        kept = without_quoted(_without_paths(message, [*named, *opened]))
        return Outcome(study.name, "failed", kept, f"failed: {message}")
    except subprocess.CalledProcessError as crash:
        # Its last words are some library's, and may quote a header.
        last_words = crash.stderr.strip().rpartition("\n")[2]
        return _crashed(study, f"The analysis stopped with status {crash.returncode}.", last_words)
    warnings = [*([OUTDATED_CORRECTION] if origin.made_in_slicer and not is_current else []), *results["warnings"]]
    quality = "check" if warnings else "ok"
    remark = ", corrected" if origin.made_in_slicer else ", unchanged" if is_current else ""
    return Outcome(
        study=study.name,
        quality=quality,
        message=without_quoted(" ".join(warnings)),
        shown=quality + remark,
        numbers=_numbers(results),
        inferred=frozenset(inferred_keys(results)),
        warning_count=len(warnings),
        is_corrected=origin.made_in_slicer,
    )


def _crashed(study: Study, cause: str, detail: str) -> Outcome:
    message = f"{cause} It may have been killed, or have run out of memory. Run the cohort again."
    return Outcome(study.name, "failed", message, f"failed: {message} {detail}".rstrip())


def _on_cores(module: str, tasks: list[Task], jobs: int | None) -> Generator[tuple[int, Outcome]]:
    cores = os.cpu_count() or 1
    count = min(jobs or cores, len(tasks))
    workers = Workers(module, {CORES_VARIABLE: str(-(-cores // count))})

    def run(task: Task) -> Outcome:
        with workers.lend() as worker:
            return run_study(*task, worker)

    pool = ThreadPoolExecutor(count)
    try:
        index_of = {pool.submit(run, task): index for index, task in enumerate(tasks)}
        yield from ((index_of[future], future.result()) for future in as_completed(index_of))
    finally:
        pool.shutdown(cancel_futures=True)
        workers.close()


def _on_cluster(tasks: list[Task], scheduler: str) -> Generator[tuple[int, Outcome]]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install LVMotion with its 'cluster' extra.") from None
    with distributed.Client(scheduler) as client, ExitStack() as stack:
        stack.callback(client.run, _close_cluster_workers, on_error="ignore")
        index_of = {client.submit(_run_on_cluster, *task, pure=False): index for index, task in enumerate(tasks)}
        for future in distributed.as_completed(list(index_of)):
            index = index_of[future]
            try:
                outcome = future.result()
            except distributed.KilledWorker as error:
                outcome = _crashed(tasks[index][1], "Each worker that took this study died.", str(error))
            yield index, outcome


def _run_on_cluster(module: str, study: Study, folder: Path) -> Outcome:
    """In a Dask worker, whose tasks share the processes that it has started."""
    with _cluster_workers.setdefault(module, Workers(module)).lend() as worker:
        return run_study(module, study, folder, worker)


def _close_cluster_workers() -> None:
    for workers in list(_cluster_workers.values()):
        workers.close()


def _analyze(worker: Worker, study: Study, result: Path, opened: set[Path]) -> None:
    """Adds the files that the readers opened to `opened`, even if the analysis then fails."""
    inputs, error = worker.analyze(["--out", result, *study.arguments])
    opened.update(inputs)
    if error is not None:
        raise InputError(error)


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


class Stamp:
    """The file at `path`, for the `result` folder of a study. It goes by contents, so a cohort may be moved or copied.

    Its three words are a checksum of the arguments, the paths of the further files that were read (such as the loops
    in an echo table), and a checksum of those files and the result.
    """

    def __init__(self, path: Path, module: str, study: Study, result: Path) -> None:
        words = [_contents([word]) if isinstance(word, Path) else word for word in study.arguments]
        self._path, self._folder, self._results = path, study.folder, result / RESULTS_NAME
        self._arguments = repr([module, __version__, *words]).encode()

    def is_current(self, correction_of: str = "") -> bool:
        """Whether the result is as it was made, from these arguments and from files that have not changed.

        For a corrected result this is asked of the original, whose ``results.json`` had the checksum `correction_of`.
        """
        words = self._path.read_text().split() if self._path.is_file() else []
        if len(words) != 3 or words[0] != hashlib.sha256(self._arguments).hexdigest():
            return False
        return words == self._words(json.loads(self._masked(bytes.fromhex(words[1]))), correction_of)

    def write(self, further: Iterable[Path]) -> None:
        """Record the present result, and the `further` files that its readers opened."""
        paths = (path.relative_to(self._folder) if path.is_relative_to(self._folder) else path for path in further)
        self._path.write_text(" ".join(self._words(sorted(path.as_posix() for path in paths))))

    def _words(self, further: list[str], correction_of: str = "") -> list[str]:
        original = [] if correction_of else [self._results]
        return [
            hashlib.sha256(self._arguments).hexdigest(),
            self._masked(json.dumps(further).encode()).hex(),
            _contents([*original, *(self._folder / name for name in further)], correction_of),
        ]

    def _masked(self, text: bytes) -> bytes:
        """Its own inverse. A path may hold a patient's name, so it can be read only with the inputs that name it."""
        mask = hashlib.shake_256(self._arguments).digest(len(text))
        return bytes(byte ^ other for byte, other in zip(text, mask, strict=True))


def _contents(paths: Iterable[Path], first_checksum: str = "") -> str:
    files = (file for path in paths for file in (files_under(path) if path.is_dir() else [path]))
    return hashlib.sha256("".join([first_checksum, *map(checksum, filter(Path.is_file, files))]).encode()).hexdigest()
