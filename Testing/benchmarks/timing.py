"""What all jobs share: the seed, and how they report to the main process."""

import statistics
import time

SEED = 8801


def report(work, figure):
    print(f"| {work} | {figure} |", flush=True)


def timed(work, action, repeats=1):
    """Report the median wall time of `action` and return its last value. If repeated, it gets the repeat's number."""
    seconds = []
    for repeat in range(repeats):
        start = time.perf_counter()
        value = action(repeat) if repeats > 1 else action()
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds)
    report(work, f"{median:.2f} s" if median >= 0.3 else f"{1000 * median:.1f} ms")
    return value
