"""Edge width of the ventricle at end-systole, with and without compensation of the motion that was estimated."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from LVAngioModelLib.pipeline import Pipeline
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.reconstruction.moving import reconstruct_at_phase
from LVCommon.surfaces import vertex_normals
from Testing.phantoms.ct_sweeps import HARD_CASES, simulate
from Testing.validation.markdown import heading, row

STEP_MM = 0.05
OFFSETS_MM = np.arange(-7, 12, STEP_MM)
SIZE, VOXEL_MM = 160, 0.92


def edge_width_mm(volume, truth):
    """The 10-90% width of the median profile across the true wall, between blood 4-7 mm in and muscle 9-12 mm out."""
    wall = ~truth.is_cap
    normals = vertex_normals(truth.vertices, truth.faces)[wall]
    profile = np.median(volume.sample(truth.vertices[wall] + OFFSETS_MM[:, None, None] * normals), axis=1)
    blood, muscle = profile[OFFSETS_MM < -4].mean(), profile[OFFSETS_MM > 9].mean()
    share = (profile - muscle) / (blood - muscle)
    return np.count_nonzero((share > 0.1) & (share < 0.9)) * STEP_MM


def main():
    heading("Ventricle", "EF, %", "Views", "Ungated, mm", "Compensated, mm", "Ratio")
    for number, case in enumerate(HARD_CASES):
        if case.ef_percent > 50:
            simulated = simulate(Path(os.environ["LVMOTION_DATA"]), case, 100 + number)
            sweep, truth = simulated.sweep, simulated.truth
            found = Pipeline(sweep).run()
            phase = found.measures.phases[found.measures.es_index]
            grid = cubic_grid(sweep, SIZE, VOXEL_MM, found.heart.mesh.vertices.mean(axis=0))
            following = replace(sweep, matrices=found.heart_matrices)
            volumes = reconstruct(sweep, grid), reconstruct_at_phase(following, found.beats, found.heart, phase, grid)
            ungated, sharp = (edge_width_mm(volume, truth.mesh_at(phase)) for volume in volumes)
            name = "biv-me" if case.subject is None else f"MESA {case.subject}"
            row(name, case.ef_percent, case.views, ungated, sharp, sharp / ungated)


if __name__ == "__main__":
    main()
