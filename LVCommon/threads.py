"""Our own threads, for NumPy and SciPy work that releases the interpreter lock, in place of the BLAS's."""

import ctypes
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
import scipy

from LVCommon.errors import Cancelled
from LVCommon.progress import Progress

Value = TypeVar("Value")

MAX_THREADS = 8
"""Beyond this, memory bandwidth and the interpreter lock leave nothing to gain."""
CORES_VARIABLE = "LVMOTION_WORKER_CORES"
"""In the environment of a cohort's process: its part of the machine's cores."""


# glibc hands freed memory back to the system until it has seen a block this large freed, and each temporary array then
# costs page faults: a quarter of a network's time. The block is never touched.
np.empty(32_000_000, np.uint8)

_worker = threading.local()
"""On our threads, `errors` is the set that collects the kinds of floating-point error."""


def _collect_errors(errors: set[str]) -> None:
    _worker.errors = errors
    np.seterrcall(lambda kind, _: errors.add(kind))
    np.seterr(divide="call", over="call", invalid="call")


def _pass_on(errors: set[str]) -> None:
    """Printed from a worker, warnings would reach Slicer's console on the wrong thread."""
    if hasattr(_worker, "errors"):
        _worker.errors |= errors
        return
    for kind in sorted(errors):
        warnings.warn(f"{kind} encountered in a worker thread", RuntimeWarning, stacklevel=4)


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """A pool with a thread for each core. Its floating-point warnings are given at the end, on the calling thread."""
    errors: set[str] = set()
    cores = int(os.environ.get(CORES_VARIABLE) or os.cpu_count() or 1)
    with ThreadPoolExecutor(min(cores, MAX_THREADS), initializer=_collect_errors, initargs=(errors,)) as pool:
        yield pool
    _pass_on(errors)


class Background(Generic[Value]):
    """Work on a thread of its own. It takes a `Progress`, and must touch neither the scene nor Qt."""

    def __init__(self, work: Callable[[Progress], Value]) -> None:
        self._is_cancelled, self._errors = False, set[str]()
        pool = ThreadPoolExecutor(1, initializer=_collect_errors, initargs=(self._errors,))
        self._future = pool.submit(work, self._progress)
        pool.shutdown(wait=False)

    def has_ended(self, timeout_s: float) -> bool:
        """Wait at most this long. In Slicer a thread runs only while the main one waits or computes."""
        return bool(wait([self._future], timeout_s).done)

    def result(self) -> Value:
        """Wait for what the work returns or raises."""
        value = self._future.result()
        _pass_on(self._errors)
        return value

    def cancel(self) -> None:
        """Stop the work when it next reports progress."""
        self._is_cancelled = True

    def _progress(self, fraction: float, step: str) -> None:
        if self._is_cancelled:
            raise Cancelled


_blas_lock = threading.Lock()
_blas_counts: list[list[int]] = []
"""For each open `one_blas_thread`, on any thread, the counts that it found. The last to end restores the first."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Within this block or decorated function, matrix products run on the thread that asks for them.

    NumPy and SciPy each bring an OpenBLAS whose idle threads spin. With our small matrices that halves the speed, and
    on a busy machine leaves a tenth of it. Slicer has started them before it loads us, and has no threadpoolctl.
    """
    with _blas_lock:
        _blas_counts.append([get_count() for get_count, _ in _openblas_controls()])
        for _, set_count in _openblas_controls():
            set_count(1)
    try:
        yield
    finally:
        with _blas_lock:
            for (_, set_count), count in zip(_openblas_controls(), _blas_counts.pop(), strict=True):
                set_count(count)


@cache
def _openblas_controls() -> list[tuple[Callable[[], int], Callable[[int], None]]]:
    """The getter and setter of the thread count in each OpenBLAS that a wheel has brought."""
    controls = []
    for package, suffix in ((np, "64_"), (scipy, "")):
        folder = Path(package.__path__[0])
        for beside in (folder.with_suffix(".libs"), folder / ".dylibs"):
            for library in map(ctypes.CDLL, map(str, beside.glob(f"libscipy_openblas{suffix}[-.]*"))):
                controls.append(tuple(library[f"scipy_openblas_{verb}_num_threads{suffix}"] for verb in ("get", "set")))
    return controls  # type: ignore[return-value]
