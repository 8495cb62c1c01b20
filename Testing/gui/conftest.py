"""Fixtures for tests of the logic (`scene`) and of the panels (`user`)."""

import os

import pytest

from Testing.harness import graphics, problems
from Testing.harness.core import core


@pytest.fixture
def scene():
    """An empty, real MRML scene. The test fails on any VTK error or warning, or exception in an observer."""
    yield core().scene
    core().close_scene()
    core_problems = problems.take()
    assert not core_problems, "\n".join(core_problems)


@pytest.fixture(scope="session")
def application():
    if missing := graphics.prepare():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(missing)
    from Testing.harness.application import application

    return application()


@pytest.fixture
def user(application, scene):
    """Someone at the main window. The test also fails on a message box that it did not read."""
    from Testing.harness import dialogs
    from Testing.harness.user import User

    yield User(application)
    application.close_module()
    unread = list(dialogs.messages)
    dialogs.messages.clear()
    dialogs.chosen_paths.clear()
    assert not unread, "\n".join(unread)
