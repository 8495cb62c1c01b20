"""Motion-compensated reconstruction."""

from LVAngioModelLib.beats.beats import Beats, check_phase
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.grid import Grid
from LVAngioModelLib.reconstruction.moving import Tissue
from LVAngioModelLib.sweep.sweep import Sweep
from LVCommon.progress import Progress, silent
from LVCommon.volume import Volume


def reconstruct_at_phase(
    sweep: Sweep, beats: Beats, heart: BeatingMesh, phase: float, grid: Grid, progress: Progress = silent
) -> Volume:
    """As `reconstruct`, with the ventricle standing still at ``phase`` (0 to 1, from the R wave)."""
    check_phase(phase)
    return reconstruct(sweep, grid, progress, Tissue(heart, beats.phases, phase))
