"""Runs Python in a new process that sees the modules only as Slicer would."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def python_environment(modules=None):
    """With `modules`, an installed ``qt-scripted-modules`` folder comes before the source tree."""
    folders = [modules] if modules else [REPOSITORY / "LVDeformation", REPOSITORY / "LVAngioModel"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [*folders, REPOSITORY]))}
    if modules:
        environment["LVMOTION_MODULES"] = str(modules)
    return environment


def run_python(*arguments, modules=None):
    """Return the output."""
    environment = python_environment(modules)
    command = [sys.executable, "-P", *map(str, arguments)]
    finished = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout
