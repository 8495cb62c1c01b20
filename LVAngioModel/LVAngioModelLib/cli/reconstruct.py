"""What ``lvangio reconstruct`` does with its arguments."""

from argparse import Namespace
from dataclasses import replace

from LVAngioModelLib.cli.sweep import read_noted_sweep
from LVAngioModelLib.reconstruction import fdk
from LVAngioModelLib.reconstruction.grid import Grid, cubic_grid
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.cli.command import console_progress, print_warnings
from LVCommon.errors import InputError
from LVCommon.files.volumes import check_volume_destination, write_volume
from LVCommon.progress import Progress, part
from LVCommon.volume import Volume


def reconstruct(arguments: Namespace) -> None:
    check_volume_destination(arguments.out)
    if arguments.phase is None and arguments.result:
        raise InputError("--result serves motion compensation. Add --phase, or leave it out.")
    progress = console_progress()
    sweep = read_noted_sweep(arguments)
    grid = cubic_grid(sweep, arguments.size, arguments.voxel_mm)
    if arguments.phase is None:
        volume, warnings = fdk.reconstruct(sweep, grid, progress), sweep.warnings
    else:
        volume, warnings = _at_phase(arguments, sweep, grid, progress)
    write_volume(arguments.out, volume)
    print_warnings(warnings)


def _at_phase(arguments: Namespace, sweep: Sweep, grid: Grid, progress: Progress) -> tuple[Volume, tuple[str, ...]]:
    # An ungated volume needs none of the analysis, whose import takes a while.
    from LVAngioModelLib.cli.stored import result_of
    from LVAngioModelLib.pipeline import Pipeline
    from LVAngioModelLib.reconstruction.moving import reconstruct_at_phase

    if arguments.result:
        analysis = result_of(sweep, arguments.result)
    else:
        analysis = Pipeline(sweep).run(progress=part(progress, 0, 0.5))
    sweep = replace(sweep, matrices=analysis.heart_matrices)
    volume = reconstruct_at_phase(sweep, analysis.beats, analysis.heart, arguments.phase, grid, part(progress, 0.5, 1))
    return volume, analysis.warnings
