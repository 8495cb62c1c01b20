import subprocess
import sys

import numpy as np
import pytest

from LVCommon.errors import Cancelled
from LVCommon.threads import Background, thread_pool
from Testing.harness.processes import python_environment

COUNTS = """
from LVCommon.threads import _openblas_controls, one_blas_thread
def counts():
    return [get_count() for get_count, _ in _openblas_controls()]
for _, set_count in _openblas_controls():
    set_count(2)
try:
    with one_blas_thread():
        print(counts())
        raise KeyError
except KeyError:
    print(counts())
"""


def test_both_blas_libraries_are_held_to_one_thread_and_released_after_an_error():
    printed = subprocess.check_output([sys.executable, "-c", COUNTS], env=python_environment(), text=True)
    assert printed.splitlines() in (["[1, 1]", "[2, 2]"], ["[]", "[]"] * (sys.platform == "darwin"))


def test_a_workers_floating_point_error_is_reported_on_the_calling_thread():
    with pytest.warns(RuntimeWarning, match="divide by zero encountered in a worker"), thread_pool() as pool:
        pool.submit(np.log, np.zeros(1)).result()


def test_an_error_in_a_pool_of_background_work_waits_for_the_thread_that_asks_for_the_result():
    def work(_):
        with thread_pool() as pool:
            return pool.submit(np.log, np.zeros(1)).result()

    background = Background(work)
    assert background.has_ended(60)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert background.result() == -np.inf


def test_cancelled_background_work_stops_at_its_next_report():
    def work(progress):
        while True:
            progress(0, "Working")

    background = Background(work)
    assert not background.has_ended(0.01)
    background.cancel()
    with pytest.raises(Cancelled):
        background.result()
