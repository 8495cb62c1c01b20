"""The network that labels the ventricle and what lies beyond its two valves in an ungated volume."""

from dataclasses import dataclass, replace
from functools import cache
from importlib import resources

import numpy as np
from scipy import ndimage

from LVAngioModelLib.static.cavity import Cavity, Valve
from LVAngioModelLib.static.pool import points_of, resample_whole
from LVCommon.arrays import FloatArray, unit
from LVCommon.network import Network
from LVCommon.units import MM3_PER_ML
from LVCommon.volume import Volume

BACKGROUND, CAVITY, ATRIUM, AORTA = range(4)
VOXEL_MM = 3.0
SHIPPED_WEIGHTS = resources.files("LVAngioModelLib") / "files" / "shipped" / "static_network.npz"
NECK_VOXELS = 3
SWELLING = 0.65
"""A power of the probability, which takes in what is unsure. The fit recovers better from too large a start."""
BASE_WIDTH_MM = 60.0
"""The mitral valve lies this near to the middle of the aortic one."""
POINT_TOLERANCE_MM = 8.0
MIN_CAVITY_ML = 12.0
MIN_VALVE_RADIUS_MM = 4.0


@dataclass(frozen=True, eq=False)
class Labels:
    """Probabilities on one grid."""

    cavity: Volume
    atrium: Volume
    """The first part of it, behind the mitral valve, whether it is opacified or not."""
    aorta: Volume
    """Its root."""

    def cavity_at(self, point: FloatArray | None) -> Cavity | None:
        """The ventricle that holds a (3,) LPS point, or with no point the largest; None if there is none."""
        inside = _body(self.cavity, 0.5, NECK_VOXELS, point)
        if np.count_nonzero(inside.voxels > 0.5) * VOXEL_MM**3 < MIN_CAVITY_ML * MM3_PER_ML:
            return None
        touching = ndimage.maximum_filter(inside.voxels > 0.5, 9)
        aortic = _valve(inside, _body(replace(self.aorta, voxels=self.aorta.voxels * touching), 0.2))
        if aortic is not None:
            touching[touching] = np.linalg.norm(points_of(inside, touching) - aortic.center, axis=1) < BASE_WIDTH_MM
        inside = replace(inside, voxels=inside.voxels**SWELLING)
        return Cavity(
            inside, aortic, _valve(inside, _body(replace(self.atrium, voxels=self.atrium.voxels * touching), 0.2))
        )


def _body(probability: Volume, level: float, neck: int = 1, point: FloatArray | None = None) -> Volume:
    """The probability in and round one body above a level: the surest and largest, of those at a given (3,) point.

    Bodies that meet by a neck of under so many voxels count as separate.
    """
    bodies, count = ndimage.label(ndimage.minimum_filter(probability.voxels > level, neck))
    members = bodies[bodies > 0]
    weights = np.bincount(members, (probability.voxels[bodies > 0] - level) ** 2, count + 1)
    if point is not None:
        near = np.linalg.norm(points_of(probability, bodies > 0) - point, axis=1) < POINT_TOLERANCE_MM
        weights *= np.isin(np.arange(count + 1), members[near])
    chosen = (bodies == weights.argmax()) & weights.any()
    return replace(probability, voxels=probability.voxels * ndimage.maximum_filter(chosen, neck + 4))


def _valve(inside: Volume, beyond: Volume) -> Valve | None:
    """The disc in which two regions meet."""
    # Across their common face one rises as the other falls, so these sum to that face's area vector.
    here, there = inside.voxels, beyond.voxels
    slopes = zip(np.gradient(here), np.gradient(there), strict=True)
    areas = np.array([here * rising - there * falling for falling, rising in slopes])[::-1] * VOXEL_MM**2
    area = areas.sum(axis=(1, 2, 3))
    radius_mm = float(np.sqrt(np.linalg.norm(area) / np.pi))
    if radius_mm < MIN_VALVE_RADIUS_MM:
        return None
    weights = np.linalg.norm(areas, axis=0)
    return Valve(inside.to_patient(ndimage.center_of_mass(weights)[::-1]), unit(area), radius_mm)


@cache
def shipped_network() -> Network:
    """Return the network that comes with LVMotion, which was trained on simulated patients alone."""
    return Network.from_resource(SHIPPED_WEIGHTS)


def label_volume(volume: Volume) -> Labels:
    """Label a volume of any unit. Mirrored ventricles are found as they lie."""
    coarse, network = resample_whole(volume, VOXEL_MM), shipped_network()
    padding = [(0, -size % 2**network.levels) for size in coarse.voxels.shape]
    voxels = np.pad(standardized(coarse.voxels), padding)
    upright, mirrored = network.probabilities(np.array([voxels, np.flip(voxels)]))
    mean = (upright + np.flip(mirrored, (1, 2, 3))) / 2
    return Labels(*(replace(coarse, voxels=mean[label]) for label in (CAVITY, ATRIUM, AORTA)))


def standardized(voxels: FloatArray) -> FloatArray:
    """Return voxels on one scale whatever their unit, with soft tissue near 0 and with 0 in place of NaN."""
    known = voxels[np.isfinite(voxels)]
    if known.size == 0:
        return np.zeros_like(voxels)
    low, tissue, high = np.percentile(known, [5, 70, 99]).astype(np.float32)
    return np.asarray(np.nan_to_num(np.arcsinh(4 * (voxels - tissue) / max(high - low, np.float32(1e-20)))))
