"""Threads for NumPy and SciPy work that releases the interpreter lock."""

import os
from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 8
"""Beyond this, memory bandwidth and the interpreter lock leave nothing to gain."""


def thread_pool() -> ThreadPoolExecutor:
    """A pool with a thread for each core, to be used in a ``with`` block."""
    return ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
