"""A C-arm that images a beating ventricle in a chest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from LVAngioModelLib.mesh.outlines import Silhouettes
from LVAngioModelLib.mesh.silhouette import POINT_COUNT, extract_silhouettes
from LVAngioModelLib.mesh.ventricle import BeatingMesh, interpolation_weights
from LVAngioModelLib.simulation import anatomy
from LVAngioModelLib.simulation.chest import LUNG, MUSCLE, Chest
from LVAngioModelLib.sweep.projection import c_arm_matrices, resampled
from LVAngioModelLib.sweep.projector import VolumeProjector, warp
from LVAngioModelLib.sweep.raster import path_integral
from LVAngioModelLib.sweep.sweep import WATER_PER_MM, Sweep
from LVCommon.arrays import FloatArray
from LVCommon.progress import Progress, silent

SOURCE_ISOCENTER_MM = 750.0
SOURCE_DETECTOR_MM = 1200.0
DETECTOR_MM = (295.68, 381.92)
"""Height and width."""
ARC_DEG = 200.0
CATHETER_PER_MM = 0.2
FULL_SCALE = 65535
MIDDLE_LEVEL = 1500.0
"""Exposure control aims at this pixel value in the middle of the view; thin tissue saturates."""
AORTA_DELAYS_MS = (200.0, 800.0)


@dataclass(frozen=True)
class Protocol:
    """The injection, the exposure and the rhythm."""

    duration_ms: float = 5000.0
    rr_ms: float = 860.0
    rr_spread: float = 0.04
    """Standard deviation of the beats' length, as a fraction."""
    premature_beat: int | None = None
    """This beat, counted from 0, is cut short and followed by a pause."""
    contrast_hu: float = 1000.0
    """Enhancement of the blood at the plateau."""
    arrival_ms: float = -300.0
    washout_ms: float = 5500.0
    """The times, from the first view, at which the contrast passes half of the plateau."""
    inflow: float = 0.15
    """The share of contrast that fresh blood displaces in the mitral jet."""
    atrium: float = 0.0
    """Contrast in the left atrium, relative to the ventricle's."""
    photons: float = 2000.0
    """Detected in one pixel in the middle of the view."""
    scatter: float = 0.1
    """Scattered over primary radiation in the middle of the view."""


@dataclass(frozen=True, eq=False)
class SimulatedSweep:
    """What the detector recorded, and the truth behind it."""

    intensities: FloatArray
    """(views, rows, columns) uint16, proportional to the dose."""
    exposures: FloatArray
    """(views,) the pixel value that air would give."""
    matrices: FloatArray
    times_ms: FloatArray
    r_peaks_ms: FloatArray
    phases: FloatArray
    """(views,) the true cardiac phase."""
    truth: BeatingMesh

    @cached_property
    def sweep(self) -> Sweep:
        """The views as line integrals, with the true exposures."""
        projections = np.log(self.exposures.astype(np.float32)[:, None, None] / self.intensities)
        return Sweep(projections, self.matrices, self.times_ms, self.r_peaks_ms)

    def true_outlines(self, point_count: int = POINT_COUNT) -> Silhouettes:
        """The ventricle's outline in every view."""
        return extract_silhouettes(self.truth.mesh, self.matrices, self.truth.at(self.phases), point_count=point_count)


def primary_angles(view_count: int, reverse: bool = False) -> FloatArray:
    """Degrees from RAO 100 to LAO 100, or back."""
    return np.linspace(-ARC_DEG / 2, ARC_DEG / 2, view_count) * (-1 if reverse else 1)


def ideal_matrices(primary_deg: FloatArray, shape: tuple[int, int]) -> FloatArray:
    """(views, 3, 4) for a 30 x 38 cm detector of (rows, columns) pixels on a perfect circle."""
    return c_arm_matrices(primary_deg, 0, SOURCE_ISOCENTER_MM, SOURCE_DETECTOR_MM, DETECTOR_MM[0] / shape[0], shape)


def simulate_sweep(
    ventricle: BeatingMesh,
    chest: Chest,
    matrices: FloatArray,
    shape: tuple[int, int],
    protocol: Protocol,
    random: np.random.Generator,
    progress: Progress = silent,
) -> SimulatedSweep:
    """Image a ventricle through normalized (views, 3, 4) matrices onto (rows, columns) pixels."""
    times = np.linspace(0, protocol.duration_ms, len(matrices))
    r_peaks = _r_peaks(protocol, random)
    phases = np.interp(times, r_peaks, np.arange(len(r_peaks))) % 1
    weights = interpolation_weights(len(ventricle.vertices), phases)

    bodies, attenuations = zip(*_bodies(ventricle, chest, protocol, times, phases, random), strict=True)
    starts = np.cumsum([0, *(body.vertices.shape[1] for body in bodies)])
    vertices = np.concatenate([body.vertices for body in bodies], axis=1)
    faces = np.vstack([body.faces + start for body, start in zip(bodies, starts, strict=False)])
    body_of_face = np.repeat(np.arange(len(bodies)), [len(body.faces) for body in bodies])
    background = _Background(ventricle, chest, shape)

    intensities, exposures = np.empty((len(matrices), *shape), np.uint16), np.empty(len(matrices))
    for view, (matrix, attenuation) in enumerate(zip(matrices, np.transpose(attenuations), strict=True)):
        progress(view / len(matrices), "Simulating views")
        integrals = path_integral(
            np.tensordot(weights[view], vertices, 1), faces, matrix, shape, attenuation[body_of_face]
        )
        integrals += background.project(matrix, weights[view])
        intensities[view], exposures[view] = _detect(integrals, protocol, random)
    return SimulatedSweep(intensities, exposures, matrices, times, r_peaks, phases, ventricle)


def _r_peaks(protocol: Protocol, random: np.random.Generator) -> FloatArray:
    """From the last R wave before the sweep to the first one after it."""
    lengths = protocol.rr_ms * (
        1 + protocol.rr_spread * random.normal(size=int(protocol.duration_ms / protocol.rr_ms * 2) + 4)
    )
    if protocol.premature_beat is not None:
        lengths[protocol.premature_beat : protocol.premature_beat + 2] *= [0.6, 1.4]
    peaks = np.append(0, np.cumsum(lengths)) - random.uniform(0, lengths[0])
    return peaks[: np.searchsorted(peaks, protocol.duration_ms) + 1]


def _bodies(
    ventricle: BeatingMesh,
    chest: Chest,
    protocol: Protocol,
    times: FloatArray,
    phases: FloatArray,
    random: np.random.Generator,
) -> list[tuple[anatomy.Body, FloatArray]]:
    """Each moving body with the attenuation per mm that it adds in each view."""

    def contrast(delay_ms: float) -> FloatArray:
        wash = expit((times - delay_ms - protocol.arrival_ms) / 300) * expit(
            (protocol.washout_ms + delay_ms - times) / 600
        )
        return protocol.contrast_hu / 1000 * WATER_PER_MM * wash

    # The injector enriches the blood steadily, and each filling dilutes it.
    blood = contrast(0) * (1 + 0.04 * np.cos(2 * np.pi * (phases - 0.45)))
    filling = np.exp(-(((phases - 0.62) / 0.12) ** 2))
    ascending, descending, catheter = anatomy.aorta_and_catheter(random, ventricle, chest)
    jet, atrium = anatomy.inflow_and_atrium(ventricle)
    return [
        (anatomy.Body(ventricle.vertices, ventricle.mesh.faces), blood),
        *((muscle, -blood) for muscle in anatomy.papillary_muscles(random, ventricle)),
        (jet, -protocol.inflow * filling * blood),
        (atrium, protocol.atrium * contrast(0)),
        (ascending, random.uniform(0.8, 1) * contrast(AORTA_DELAYS_MS[0])),
        (descending, 0.8 * contrast(AORTA_DELAYS_MS[1])),
        (catheter, np.full(len(times), CATHETER_PER_MM)),
    ]


class _Background:
    """The chest, and the lung that follows the heart inwards. Both are smooth, so half the resolution will do."""

    def __init__(self, ventricle: BeatingMesh, chest: Chest, shape: tuple[int, int]) -> None:
        self._projector, self._shape = VolumeProjector(chest.density), shape
        self._resting, self._pericardium = anatomy.pericardium(ventricle, chest)

    def project(self, matrix: FloatArray, phase_weights: FloatArray) -> FloatArray:
        coarse, shape = resampled(matrix, (-2, -2), 2), (self._shape[0] // 2 + 3, self._shape[1] // 2 + 3)
        moved, faces = np.tensordot(phase_weights, self._pericardium.vertices, 1), self._pericardium.faces
        both = np.vstack([moved, self._resting]), np.vstack([faces, faces[:, ::-1] + len(moved)])
        vacated = gaussian_filter(path_integral(*both, coarse, shape, MUSCLE - LUNG), 1.0, truncate=2)
        integrals = WATER_PER_MM * (self._projector.project(coarse, shape) + vacated)
        return warp(integrals, resampled(np.eye(3), (-2, -2), 2), self._shape)


def _detect(integrals: FloatArray, protocol: Protocol, random: np.random.Generator) -> tuple[FloatArray, float]:
    """Pixel values after scatter, exposure control, photon noise and the scintillator's blur; and the exposure."""
    rows, columns = integrals.shape
    transmitted = np.exp(-integrals)
    middle = float(np.exp(-integrals[rows // 4 : -rows // 4, columns // 4 : -columns // 4].mean()))
    gain = random.lognormal(0, 0.03) / middle / (1 + protocol.scatter)
    photons = (transmitted + protocol.scatter * middle) * (gain * protocol.photons)
    photons += np.sqrt(photons) * random.standard_normal(photons.shape, np.float32)
    photons[1:-1] += 0.1 * (photons[2:] + photons[:-2] - 2 * photons[1:-1])
    photons[:, 1:-1] += 0.1 * (photons[:, 2:] + photons[:, :-2] - 2 * photons[:, 1:-1])
    return np.rint(photons * (MIDDLE_LEVEL / protocol.photons)).clip(1, FULL_SCALE), gain * MIDDLE_LEVEL
