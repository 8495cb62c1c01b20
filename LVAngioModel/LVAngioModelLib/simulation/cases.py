"""Whole procedural patients, each from one seed."""

from dataclasses import replace

import numpy as np

from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.simulation.chest import procedural_chest
from LVAngioModelLib.simulation.heart import procedural_ventricle, with_late_wall, with_scar
from LVAngioModelLib.simulation.scanner import Protocol, SimulatedSweep, ideal_matrices, primary_angles, simulate_sweep
from LVCommon.arrays import FloatArray
from LVCommon.progress import Progress, silent

USUAL_VIEW_COUNT = 133
USUAL_SHAPE = (480, 620)


def moved_by(ventricle: BeatingMesh, shift_mm: FloatArray) -> BeatingMesh:
    """The same ventricle, (3,) LPS mm farther on."""
    return BeatingMesh(ventricle.mesh.moved_to(ventricle.mesh.vertices + shift_mm), ventricle.vertices + shift_mm)


def typical_sweep(seed: int = 0, shape: tuple[int, int] = USUAL_SHAPE, progress: Progress = silent) -> SimulatedSweep:
    """A normal ventricle (150 ml, EF 58%) at the isocenter, imaged with the default protocol on an ideal circle."""
    random = np.random.default_rng(seed)
    ventricle = procedural_ventricle(random, edv_ml=150, ef_percent=58)
    matrices = ideal_matrices(primary_angles(USUAL_VIEW_COUNT), shape)
    return simulate_sweep(ventricle, procedural_chest(random, ventricle), matrices, shape, Protocol(), random, progress)


def varied_sweep(seed: int, shape: tuple[int, int] = USUAL_SHAPE, progress: Progress = silent) -> SimulatedSweep:
    """A patient and a protocol drawn from wide ranges: healthy or not, off center, faint or dense, clean or noisy."""
    random = np.random.default_rng(seed)
    ventricle = procedural_ventricle(random)
    for disease in (with_scar, with_late_wall):
        if random.random() < 0.3:
            ventricle = disease(ventricle, random.uniform(0, 2 * np.pi))
    ventricle = moved_by(ventricle, random.uniform(-25, 25, 3))
    protocol = Protocol(
        rr_ms=random.uniform(600, 1100),
        contrast_hu=np.exp(random.uniform(np.log(300), np.log(1800))),
        arrival_ms=random.uniform(-1200, 200),
        washout_ms=random.uniform(4800, 7000),
        inflow=random.uniform(0, 0.4),
        photons=np.exp(random.uniform(np.log(400), np.log(4000))) * np.prod(USUAL_SHAPE) / np.prod(shape),
        scatter=random.uniform(0, 0.4),
    )
    if random.random() < 0.25:
        protocol = replace(protocol, atrium=random.uniform(0.1, 0.4))
    matrices = ideal_matrices(primary_angles(USUAL_VIEW_COUNT, reverse=random.random() < 0.5), shape)
    return simulate_sweep(ventricle, procedural_chest(random, ventricle), matrices, shape, protocol, random, progress)
