"""How long computations report progress and get cancelled."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called on the main thread with the fraction done (0 to 1) and the current step. May raise `Cancelled`."""


def silent(fraction: float, step: str) -> None:
    """Report nothing."""


def part(progress: Progress, start: float, end: float) -> Progress:
    """Give a sub-task its own 0 to 1, shown as `start` to `end` of `progress`."""
    return lambda fraction, step: progress(start + (end - start) * fraction, step)
