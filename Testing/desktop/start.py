"""The script that Slicer runs: each planned part in turn, with its outcome added to a file."""

import importlib
import json
import os
import platform
import sys
import time
import traceback
import unittest
from pathlib import Path

import qt
import slicer

PLAN = json.loads(os.environ["LVMOTION_DESKTOP_PLAN"])
if PLAN["repository"] not in sys.path:
    sys.path.append(PLAN["repository"])


def attempt(part, action):
    """Return whether it passed. What it returns is printed beside its name."""
    start = time.monotonic()
    try:
        status, details = "passed", action() or ""
    except unittest.SkipTest as reason:
        status, details = "skipped", str(reason)
    except Exception:  # noqa: BLE001 - Whatever it is, it is the outcome.
        status, details = "FAILED", f"\n{traceback.format_exc()}"
        slicer.util.mainWindow().grab().save(str(Path(PLAN["out"]) / f"failed-{part}.png"))
    outcome = {"part": part, "status": status, "details": details, "seconds": time.monotonic() - start}
    with Path(PLAN["outcomes"]).open("a", encoding="utf-8") as outcomes:
        outcomes.write(json.dumps(outcome) + "\n")
    return status == "passed"


def check_start():
    assert (slicer.app.majorVersion, slicer.app.minorVersion) == (5, 12), f"This is {slicer.app.applicationVersion}"
    for name in ("LVDeformation", "LVAngioModel"):
        assert Path(slicer.util.modulePath(name)).is_relative_to(PLAN["repository"]), f"Another {name} is installed"
    return f"Slicer {slicer.app.applicationVersion}, Python {platform.python_version()}, {platform.system()}"


def walk(part):
    from Testing.desktop.parts import PARTS
    from Testing.desktop.user import User

    module, function = PARTS[part].split(":")
    folder = Path(PLAN["outcomes"]).with_name(part)
    manual = Path(PLAN["repository"]) / "Resources/Screenshots" if PLAN["manual"] else None
    with User(folder, Path(PLAN["out"]), manual, PLAN["data"]) as user:
        return getattr(importlib.import_module(f"Testing.desktop.walks.{module}"), function)(user)


def main():
    try:
        if attempt("start", check_start):
            for part in PLAN["parts"]:
                attempt(part, lambda part=part: walk(part))
    finally:
        slicer.mrmlScene.Clear(False)
        slicer.util.exit()


# Slicer runs this file before it has finished starting.
qt.QTimer.singleShot(0, main)
