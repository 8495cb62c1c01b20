"""The verdict of ``run.py desktop``, with a script in the place of Slicer. The walk itself needs the application."""

import os
import sys

import pytest

from Testing.desktop.__main__ import main

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows cannot start a script as a program")
PROGRAM = """#!{python}
import json, os, sys
plan = json.loads(os.environ["LVMOTION_DESKTOP_PLAN"])
with open(plan["outcomes"], "a") as outcomes:
    for part, status in zip(["start", *plan["parts"]], {statuses}):
        print(json.dumps(dict(part=part, status=status, details="", seconds=0)), file=outcomes)
{ending}
"""


@pytest.mark.parametrize(
    ("statuses", "ending", "verdict"),
    [
        (["passed", "passed", "skipped"], "", "Passed."),
        (["passed", "FAILED", "passed"], "", "not reached: errors."),
        (["passed", "passed"], "", "not reached: real-xa."),
        (["passed"] * 3, "sys.exit(139)", "status 139"),
        (["passed"] * 3, "import atexit; atexit.register(lambda: 1 / 0)", "a Python error in the log"),
    ],
)
def test_it_passes_only_if_every_part_reports_and_slicer_closes_cleanly(tmp_path, capsys, statuses, ending, verdict):
    (tmp_path / "Slicer").write_text(PROGRAM.format(python=sys.executable, statuses=statuses, ending=ending))
    (tmp_path / "Slicer").chmod(0o755)
    assert main([str(tmp_path), "--out", str(tmp_path / "out"), "--only", "errors", "real-xa"]) == (
        verdict != "Passed."
    )
    assert verdict in capsys.readouterr().out


def test_a_folder_without_slicer_is_refused(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([str(tmp_path)])
    assert "neither Slicer's program nor the folder" in capsys.readouterr().err
