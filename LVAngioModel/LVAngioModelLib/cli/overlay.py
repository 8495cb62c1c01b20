"""What ``lvangio overlay`` does with its arguments."""

from argparse import Namespace

from LVAngioModelLib.cli.main import sweep_options
from LVAngioModelLib.cli.stored import result_of
from LVAngioModelLib.cli.sweep import read_noted_sweep
from LVAngioModelLib.files.overlay import read_fluoroscopy, write_overlay
from LVAngioModelLib.files.results import read_result
from LVAngioModelLib.overlay import fluoroscopy_outlines, model_outlines
from LVCommon.cli.command import console_progress
from LVCommon.errors import InputError
from LVCommon.files.folders import check_result_destination


def overlay(arguments: Namespace) -> None:
    check_result_destination(arguments.out, module=None)
    if not arguments.own_sweep:
        analysis, run = read_result(arguments.result), read_fluoroscopy(arguments.sweep, sweep_options(arguments))
        shift = arguments.table_shift or (0, 0, 0)
        outlines = fluoroscopy_outlines(analysis.heart, analysis.matrices, run, shift, arguments.phase)
        write_overlay(arguments.out, run.frames, outlines, progress=console_progress())
    elif arguments.phase is None and arguments.table_shift is None:
        sweep = read_noted_sweep(arguments)
        analysis = result_of(sweep, arguments.result)
        outlines = model_outlines(analysis.heart, analysis.heart_matrices, analysis.beats.phases)
        write_overlay(arguments.out, -sweep.projections, outlines, sweep.first_pixel, console_progress())
    else:
        raise InputError("--phase and --table-shift apply to a fluoroscopy run. Leave them out with --own-sweep.")
