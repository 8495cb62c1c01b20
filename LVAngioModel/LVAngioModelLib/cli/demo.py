"""``lvangio demo``: a simulated sweep, analyzed from its DICOM file alone."""

import shutil
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from LVAngioModelLib.cli.analyze import print_headlines
from LVAngioModelLib.files.results import MODULE, write_result
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.files.xa.writer import write_simulated_xa
from LVAngioModelLib.measures.function import measure
from LVAngioModelLib.pipeline import Pipeline
from LVAngioModelLib.simulation.patients import typical_sweep
from LVCommon.cli.command import console_progress
from LVCommon.files.folders import check_result_destination
from LVCommon.progress import part

SWEEP_NAME = "simulated-sweep.dcm"


def demo(arguments: Namespace) -> None:
    """Write a result folder that also holds the sweep, for trying the other commands."""
    folder, progress = arguments.out, console_progress()
    check_result_destination(folder, MODULE)
    simulated = typical_sweep(progress=part(progress, 0, 0.4))
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / SWEEP_NAME
        write_simulated_xa(path, simulated)
        sweep = read_sweep(path)
        analysis = Pipeline(sweep).run(progress=part(progress, 0.4, 0.95))
        progress(0.95, "Writing the result")
        write_result(folder, analysis, sweep)
        shutil.move(path, folder / SWEEP_NAME)
    print_headlines(analysis, measure(simulated.truth, analysis.beats.rr_ms))
    print("The networks learned from other patients of this simulator, so real sweeps will agree less well.")
    print(f"The result and the simulated sweep are in {folder}.")
