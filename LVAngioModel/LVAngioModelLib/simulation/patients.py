"""Whole procedural patients, each from one seed: plain ones, and those who really get a ventriculogram."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from LVAngioModelLib.mesh.outlines import Silhouettes
from LVAngioModelLib.mesh.ventricle import BeatingMesh
from LVAngioModelLib.motion.views import drifted
from LVAngioModelLib.simulation.chest import Chest, cluttered, procedural_chest, water_phantom, with_wider_heart
from LVAngioModelLib.simulation.heart import (
    ellipsoid_phantom,
    procedural_ventricle,
    unusual_ventricle,
    with_aneurysm,
    with_late_wall,
    with_scar,
)
from LVAngioModelLib.simulation.protocol import Mixing, Protocol
from LVAngioModelLib.simulation.scanner import (
    SimulatedSweep,
    for_display,
    ideal_matrices,
    primary_angles,
    simulate_sweep,
)
from LVAngioModelLib.sweep.intensity import Encoding
from LVAngioModelLib.sweep.projection import pixel_size_at, resampled
from LVAngioModelLib.sweep.recording import Recording
from LVCommon.arrays import FloatArray
from LVCommon.progress import Progress, silent

USUAL_VIEW_COUNT = 133
USUAL_SHAPE = (480, 620)


SHAPE = (240, 310)
CONDITIONS = {
    "processed": 0.35,
    "regurgitation": 0.25,
    "dense aorta": 0.15,
    "aneurysm": 0.2,
    "leads": 0.25,
    "ectopy": 0.15,
    "short bolus": 0.15,
}
"""What makes a sweep hard, and how often training meets it. Two more may be asked for: "poor mixing", which every third
training patient has, and "offset", of the detector."""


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


@dataclass(frozen=True, eq=False)
class Patient:
    """A recording, whose geometry is the ideal one that a header states, and the truth behind it."""

    recording: Recording
    simulated: SimulatedSweep

    def true_outlines(self, first_pixel: tuple[int, int], point_count: int) -> Silhouettes:
        """The ventricle's outline in views that are cropped to begin at this (column, row)."""
        cropped = replace(self.simulated, matrices=resampled(self.simulated.matrices, first_pixel))
        return cropped.true_outlines(point_count)


def training_patient(seed: int) -> Patient:
    """A procedural patient with any mix of the `CONDITIONS`, or now and then a bench phantom."""
    random = np.random.default_rng(seed)
    if random.random() < 0.06:
        return _phantom(random)
    heart = unusual_ventricle(random)
    for disease in (with_scar, with_late_wall):
        if random.random() < 0.2:
            heart = disease(heart, random.uniform(0, 2 * np.pi))
    conditions = [name for name, chance in CONDITIONS.items() if random.random() < chance]
    if seed % 3 == 0:
        conditions.append("poor mixing")
    return imaged_patient(
        random,
        moved_by(heart, random.uniform(-30, 30, 3)),
        partial(varied_chest, random),
        conditions,
        evenly_filled=random.random() < 0.2 and not {"aneurysm", "poor mixing"} & {*conditions},
    )


def varied_chest(random: np.random.Generator, ventricle: BeatingMesh) -> Chest:
    """A procedural chest with clutter, and mostly with a heart that is wider than the ventricle's wall."""
    chest = cluttered(random, procedural_chest(random, ventricle), ventricle)
    return with_wider_heart(random, chest, ventricle) if random.random() < 0.85 else chest


def imaged_patient(
    random: np.random.Generator,
    heart: BeatingMesh,
    chest_round: Callable[[BeatingMesh], Chest],
    conditions: Collection[str],
    evenly_filled: bool = False,
) -> Patient:
    """Image a ventricle under the named `conditions`, with a random protocol and a C-arm that wobbles."""
    sac = None
    if "aneurysm" in conditions:
        heart, sac = with_aneurysm(random, heart)
    protocol = replace(_usual_protocol(random), mixing=None if evenly_filled else _mixing(random, sac))
    protocol = _with_conditions(random, protocol, conditions)
    stated = ideal_matrices(primary_angles(USUAL_VIEW_COUNT, reverse=random.random() < 0.5), SHAPE)
    pixel_mm = float(pixel_size_at(stated[0], np.zeros(3)))
    shifts_mm = gaussian_filter1d(random.normal(0, 0.8, (len(stated), 2)), 4, axis=0)
    if "offset" in conditions:
        shifts_mm[:, 0] += random.choice([-1, 1]) * random.uniform(3, 7)
    actual = np.array([resampled(*pair) for pair in zip(stated, shifts_mm / pixel_mm, strict=True)])
    actual = drifted(actual, random.normal(0, 1) * np.linspace(-1, 1, len(stated)))
    simulated = simulate_sweep(heart, chest_round(heart), actual, SHAPE, protocol, random)
    recording = _recorded(simulated, stated)
    if "processed" in conditions:
        pixels = for_display(simulated.intensities, pixel_mm, random)
        recording = replace(recording, pixels=pixels, encoding=Encoding("display", False))
    return Patient(recording, simulated)


def _recorded(simulated: SimulatedSweep, matrices: FloatArray) -> Recording:
    times, peaks = simulated.times_ms, simulated.r_peaks_ms
    within = peaks[(peaks >= 0) & (peaks <= times[-1])]
    return Recording(simulated.intensities, matrices, times, within, encoding=Encoding("linear", False))


def _usual_protocol(random: np.random.Generator) -> Protocol:
    return Protocol(
        rr_ms=random.uniform(600, 1100),
        rr_spread=0.03,
        contrast_hu=np.exp(random.uniform(np.log(400), np.log(1800))),
        arrival_ms=random.uniform(-1500, -100),
        washout_ms=random.uniform(4800, 7000),
        inflow=random.uniform(0, 0.8),
        ascending_aorta=random.uniform(0.5, 1.4),
        descending_aorta=random.uniform(0.4, 1),
        coronaries=random.random() < 0.3,
        catheter_per_mm=random.uniform(0.05, 0.3),
        metal=("electrodes",) if random.random() < 0.6 else (),
        photons=np.exp(random.uniform(np.log(2000), np.log(20000))),
        scatter=random.uniform(0.05, 0.6),
        hardening=random.uniform(0, 0.04),
        lag=random.uniform(0, 0.12),
    )


def _mixing(random: np.random.Generator, sac: FloatArray | None) -> Mixing:
    return Mixing(
        trabeculae=random.uniform(0, 0.6),
        trabecular_depth_mm=random.uniform(2.5, 9),
        papillary_radius_mm=random.uniform(4, 9),
        closure=random.uniform(0, 0.35),
        delay_ms=random.uniform(100, 700),
        patchiness=random.uniform(0.03, 0.35),
        rim_blur_mm=random.uniform(0, 1),
        sac=sac,
        sac_delay_ms=random.uniform(500, 2500),
    )


def _with_conditions(random: np.random.Generator, protocol: Protocol, conditions: Collection[str]) -> Protocol:
    if "poor mixing" in conditions and protocol.mixing:
        mixing = replace(
            protocol.mixing,
            trabeculae=random.uniform(0.2, 0.65),
            trabecular_depth_mm=random.uniform(4, 11),
            papillary_radius_mm=random.uniform(6, 11),
            delay_ms=random.uniform(400, 1000),
            patchiness=random.uniform(0.25, 0.5),
            rim_blur_mm=random.uniform(0.5, 1.8),
        )
        protocol = replace(protocol, mixing=mixing, inflow=random.uniform(0.5, 0.95), photons=2 * protocol.photons)
    if "regurgitation" in conditions:
        protocol = replace(protocol, atrium=random.uniform(0.3, 1), atrium_scale=random.uniform(0.9, 1.6))
    if "dense aorta" in conditions:
        protocol = replace(protocol, descending_aorta=random.uniform(1.2, 2.5), metal=(*protocol.metal, "stent"))
    if "leads" in conditions:
        protocol = replace(protocol, metal=(*protocol.metal, "leads", "wires"))
    if "ectopy" in conditions:
        first = int(random.integers(1, 5))
        protocol = replace(protocol, ectopic_beats=tuple(range(first, first + random.integers(1, 4))))
    if "short bolus" in conditions:
        arrival_ms = random.uniform(-300, 1200)
        protocol = replace(protocol, arrival_ms=arrival_ms, washout_ms=arrival_ms + random.uniform(2600, 3400))
    return protocol


def _phantom(random: np.random.Generator) -> Patient:
    heart = moved_by(ellipsoid_phantom(random), random.uniform(-10, 10, 3))
    outflow = random.choice([0.0, 1.0])
    protocol = replace(
        _usual_protocol(random),
        mixing=Mixing(0, 1, -10, 0, 0, 0, rim_blur_mm=random.uniform(0, 3.5)),
        inflow=0,
        ascending_aorta=outflow,
        descending_aorta=0,
        coronaries=False,
        catheter_per_mm=0.2 * outflow,
        metal=(),
    )
    matrices = ideal_matrices(primary_angles(USUAL_VIEW_COUNT), SHAPE)
    simulated = simulate_sweep(heart, water_phantom(random), matrices, SHAPE, protocol, random)
    return Patient(_recorded(simulated, matrices), simulated)
