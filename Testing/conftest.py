"""Fixtures and settings for every suite."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def small_disk():
    """Gives a block in which the system fails any write beyond 50 kB of a file, as it would on a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def limited():
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, usual[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    return limited


@pytest.fixture(scope="session")
def outside_data():
    """The folder of other people's data, which the repository does not hold."""
    folder = os.environ.get("LVMOTION_DATA")
    if not folder:
        pytest.skip("LVMOTION_DATA is not set")
    return Path(folder)
