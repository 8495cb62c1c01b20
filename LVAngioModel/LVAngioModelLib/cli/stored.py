"""The earlier result that a command builds on."""

from pathlib import Path

import numpy as np

from LVAngioModelLib.files.results import read_result
from LVAngioModelLib.measures.analysis import Analysis
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.cli.command import print_warnings
from LVCommon.errors import InputError


def result_of(sweep: Sweep, folder: Path) -> Analysis:
    """Read a result folder, which must be of this sweep."""
    analysis = read_result(folder)
    if not analysis.is_of(sweep):
        raise InputError(f"{folder} is the result of another sweep or geometry. Give what analyze was given.")
    if not np.allclose(analysis.matrices, sweep.matrices):
        print_warnings([f"{folder} was made without correcting the detector offset. Analyze the sweep again."])
    return analysis
