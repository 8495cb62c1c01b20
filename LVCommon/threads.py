"""Threads for NumPy and SciPy work that releases the interpreter lock."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

MOST_THREADS = 8
"""Beyond this, memory bandwidth and the interpreter lock leave nothing to gain."""


def thread_pool() -> ThreadPoolExecutor:
    """A pool with a thread for each core, to be used in a ``with`` block."""
    # A warning printed from a worker would reach Slicer's console on the wrong thread.
    return ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS), initializer=lambda: np.seterr(all="ignore"))
