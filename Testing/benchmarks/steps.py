"""Single steps of the libraries, and the limits of the machine."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from LVAngioModelLib.beats.rhythm import beats_from_peaks
from LVAngioModelLib.files.sweep import read_sweep
from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.reconstruction.fdk import reconstruct
from LVAngioModelLib.reconstruction.grid import cubic_grid
from LVAngioModelLib.reconstruction.moving import reconstruct_at_phase
from LVAngioModelLib.simulation.heart import procedural_ventricle
from LVCommon.threads import one_blas_thread, thread_pool
from Testing.benchmarks.timing import SEED, report, timed

WOBBLE_DEG, WOBBLE_MM = 0.15, 0.7


def calibrated_sweep():
    """The benchmark's views under matrices that wobble as a calibrated C-arm's do, and a grid of 256³."""
    sweep = read_sweep(Path("sweep.dcm"), SweepOptions())
    waves = np.sin(np.outer(np.linspace(0, 1, len(sweep)), [5, 8, 13, 4, 7, 11]) + np.arange(6))
    wobble = np.tile(np.eye(4), (len(sweep), 1, 1))
    wobble[:, :3, :3] = Rotation.from_rotvec(WOBBLE_DEG * waves[:, :3], degrees=True).as_matrix()
    wobble[:, :3, 3] = WOBBLE_MM * waves[:, 3:]
    sweep = replace(sweep, matrices=sweep.matrices @ wobble)
    return sweep, cubic_grid(sweep, 256)


def our_fdk():
    sweep, grid = calibrated_sweep()
    timed("LVMotion: FDK into 256³", lambda: reconstruct(sweep, grid))


def our_compensated_fdk():
    sweep, grid = calibrated_sweep()
    beats, heart = beats_from_peaks(sweep.times_ms, sweep.r_peaks_ms), procedural_ventricle(np.random.default_rng(SEED))
    timed("LVMotion: motion-compensated FDK into 256³", lambda: reconstruct_at_phase(sweep, beats, heart, 0.35, grid))


@one_blas_thread()
def deformation_steps():
    from LVDeformationLib.files.geometry import read_geometry
    from LVDeformationLib.files.markers import read_markers
    from LVDeformationLib.files.pdm import read_pdm
    from LVDeformationLib.motion.estimator import Estimator
    from LVDeformationLib.pipeline import Pipeline
    from LVDeformationLib.study.observations import Observations
    from LVDeformationLib.ventricle.fit import fit_ventricle

    geometry, markers, pdm = read_geometry([Path("geometry.csv")]), read_markers(Path("markers.csv")), read_pdm()
    timed("ED geometry fit", lambda _: fit_ventricle(geometry.moments[0]), 3)
    pipeline = Pipeline(geometry, pdm, markers=markers)
    size = f"{len(set(markers.label))} markers on {len(set(markers.time_ms))} frames"
    observations, clock = Observations(markers), pipeline.clock
    for method in ("remme", "posterior"):
        estimator = Estimator(pipeline.ventricle, pdm, method)
        timed(f"`{method}`: fit of {size}, with its set-up", partial(estimator.fit, observations, clock))
        timed(f"`{method}`: the same fit again", lambda _, estimator=estimator: estimator.fit(observations, clock), 5)


def tracking():
    from LVDeformationLib import Pipeline, read_cine, read_pdm

    pipeline = Pipeline(None, read_pdm(), timed("Read the cine DICOM", lambda: read_cine(Path("cine"))))
    timed("Track all series, with the prior's set-up", pipeline.track)
    timed("Track them again", pipeline.track)


def machine_limits():
    source, target = np.ones((2, 16, 2**23), np.float32)
    with thread_pool() as pool:
        start = time.perf_counter()
        list(pool.map(np.copyto, target, source))
    report(
        "This machine: memory, read plus write", f"{2 * source.nbytes / (time.perf_counter() - start) / 1e9:.0f} GB/s"
    )
    square = np.ones((3000, 3000))
    start = time.perf_counter()
    square @ square.copy()
    report(
        "This machine: matrix product, float64",
        f"{2 * len(square) ** 3 / (time.perf_counter() - start) / 1e9:.0f} GFLOP/s",
    )
