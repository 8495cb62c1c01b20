"""What the phantom's heart and chest look like in bright-blood cine MR. Everything is in the heart frame, mm."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import griddata
from scipy.ndimage import gaussian_filter, maximum_filter

from LVCommon.arrays import BoolArray, FloatArray, IntArray
from LVDeformationLib.segmentation.segmenter import BACKGROUND, CAVITY, RV, WALL
from LVDeformationLib.ventricle.mesh import ENDO, EPI, material_grid
from LVDeformationLib.ventricle.model import Ventricle

BLOOD, FAT, LIVER, LUNG = 1.0, 1.15, 0.33, 0.03
OUTSIDE = -1.0
RAY_TABLE = 96
ATRIUM_MM = 44.0
RV_MM = 32.0
PAPILLARY_ANGLES = (2.0, 4.1)  # Radians from mid-septum.
# Muscle inside the cavity keeps its volume while the blood round it leaves, so in ED coordinates it seems to grow.
PAPILLARY_GROWTH = 1.45


@dataclass(frozen=True, eq=False)
class HeartTissue:
    """Brightness by ED position, on a 1 mm grid (x, y, z) that starts at `corner`; `OUTSIDE` beyond the pericardium.

    `relaxed` is the look at ED and `squeezed` that in a normal end-systole. `lining` marks the voxels near the
    endocardium, and `surroundings` those that the heart can reach. `labels` are as an expert would draw them.
    """

    corner: FloatArray
    relaxed: FloatArray
    squeezed: FloatArray
    lining: BoolArray
    surroundings: BoolArray
    labels: IntArray

    def cells(self, points: FloatArray) -> IntArray:
        """Flat indices (...) of the voxels nearest to `points` (3, ...)."""
        starts = (self.corner - 0.5).astype(np.float32)
        indices = [(axis - start).astype(np.intp) for axis, start in zip(points, starts, strict=True)]
        return np.ravel_multi_index(indices, self.relaxed.shape, mode="clip")


def heart_tissue(ventricle: Ventricle, muscle: float, texture: float, rng: np.random.Generator) -> HeartTissue:
    """Both ventricles, the left atrium, papillary muscles, trabeculae and fat. Blood has brightness 1."""
    length = ventricle.length_mm
    radius = np.abs(ventricle.frame.to_heart(ventricle.surface(EPI)[0])[:, 1:]).max()
    corner = np.floor([-ATRIUM_MM - 10, -radius - 14, -radius - 14])
    far = [length + 22, radius + RV_MM + 9, radius + 14]
    x, y, z = np.ix_(*(np.arange(*ends, dtype=np.float32) for ends in zip(corner, far, strict=True)))
    endo, epi = _wall_distances(ventricle, x, y, z)
    wall = muscle * (1 + texture * smooth_noise(epi.shape, (3, 1.6, 1.6), rng))
    ridges = smooth_noise(epi.shape, (7, 1.3, 1.3), rng)

    right = _ellipsoid(x - 0.2 * length, y - 0.62 * radius, z, (0.72 * length, 0.38 * radius + RV_MM, radius + 3))
    right = np.maximum(right, -ATRIUM_MM / 2 - x)
    atrium = _ellipsoid(x + 0.4 * ATRIUM_MM, y, z, (0.6 * ATRIUM_MM, 0.85 * radius, 0.85 * radius))
    fat_mm = np.clip(1 + 3 * smooth_noise(epi.shape, (14, 9, 9), rng), 0, 5)
    image = _paint(FAT, 0.7, x + 2)
    image = _paint(image, wall, right)
    image = _paint(image, np.where((ridges > 1.2) & (x > length / 3), wall, 0.9 * BLOOD), right + 3)
    image = _paint(image, wall, np.maximum(atrium, x))
    image = _paint(image, BLOOD, np.maximum(atrium + 2, x))
    image = _paint(image, wall, np.maximum(epi, -x))
    inside = np.minimum(np.minimum(np.maximum(epi - fat_mm, -x - 8), right), atrium) < 0.5
    cavity = np.maximum(endo, -x - 2)

    def look(growth: float) -> FloatArray:
        depth = 3.0 * np.clip(x / length * 2 - 0.4, 0, 1) * np.clip(1 - y / radius, 0, 1)
        trabeculae = -endo - depth * np.clip(ridges + 2 * (growth - 1), 0, 1.2) * growth
        papillary = _papillary_distance(ventricle, x, y, z, growth)
        filled = _paint(image, BLOOD, np.maximum(cavity, -np.minimum(trabeculae, papillary)))
        return np.where(inside, filled, OUTSIDE).astype(np.float32)

    lining, surroundings = (np.abs(endo) < 4) & (x > -4), maximum_filter(inside, 15)
    labels = np.select([x < 0, endo < 0, epi < 0, right < -3], [BACKGROUND, CAVITY, WALL, RV], BACKGROUND)
    return HeartTissue(corner, look(1.0), look(PAPILLARY_GROWTH), lining, surroundings, labels)


def chest(points: FloatArray, radius_mm: float) -> FloatArray:
    """Brightness (...) of what stands still at `points` (..., 3): lung, liver, and the chest wall with its fat."""
    x, y, z = np.moveaxis(points, -1, 0)
    image = LUNG + 0.3 * np.clip(np.sin(x / 3.1 + y / 7) * np.sin(y / 2.7) * np.sin(z / 2.9 + x / 5) - 0.7, 0, 1)
    image = _paint(image, LIVER, radius_mm - 6 - z - 0.25 * y)
    depth = radius_mm + 22 - (0.45 * (x - 40) + 0.35 * y - 0.82 * z)
    return _paint(_paint(image, 0.22, depth), FAT, depth + 9)


def smooth_noise(shape: tuple[int, ...], width: tuple[float, ...], rng: np.random.Generator) -> FloatArray:
    """Noise of unit variance, correlated over `width` samples along each axis."""
    noise = rng.standard_normal([int(size / sigma) + 2 for size, sigma in zip(shape, width, strict=True)], np.float32)
    for size in shape:
        coarse = len(noise)
        weights = np.exp(-0.5 * (np.linspace(0, coarse - 1, size) - np.arange(coarse)[:, None]) ** 2)
        noise = np.tensordot(noise, (weights / np.linalg.norm(weights, axis=0)).astype(np.float32), (0, 0))
    return noise


def _paint(under: FloatArray | float, over: FloatArray | float, distance: FloatArray) -> FloatArray:
    """`over` where the signed distance is negative, with an edge 1 mm wide."""
    return under + np.clip(0.5 - distance, 0, 1) * (over - under)


def _ellipsoid(x: FloatArray, y: FloatArray, z: FloatArray, semi_axes: tuple[float, float, float]) -> FloatArray:
    a, b, c = map(float, semi_axes)
    return (np.sqrt((x / a) ** 2 + (y / b) ** 2 + (z / c) ** 2) - 1) * min(a, b, c)


def _wall_distances(ventricle: Ventricle, x: FloatArray, y: FloatArray, z: FloatArray) -> list[FloatArray]:
    """Distances outside the endocardium and the epicardium, along rays from the middle of the cavity."""
    middle = np.float32(0.45 * ventricle.length_mm)

    def chart(x: FloatArray, y: FloatArray, z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        across = np.hypot(y, z) + np.float32(1e-6)
        scale = np.arctan2(across, x - middle) / across * np.float32(RAY_TABLE / np.pi)
        return y * scale + RAY_TABLE, z * scale + RAY_TABLE, np.hypot(across, x - middle)

    row, column, reach = chart(x, y, z)
    cells = np.rint(row).astype(np.intp) * (2 * RAY_TABLE + 1) + np.rint(column).astype(np.intp)
    distances = []
    for depth in (ENDO, EPI):
        material = material_grid(np.arange(48) / 48, np.linspace(-0.15, 0.995, 40), [depth])
        *places, radii = chart(*(ventricle.mesh.basis(material) @ ventricle.parameters).T)
        table = griddata(
            tuple(places), radii, tuple(np.indices((2 * RAY_TABLE + 1,) * 2)), fill_value=radii[:48].mean()
        )
        distances.append(reach - gaussian_filter(table, 0.5).astype(np.float32).take(cells))
    return distances


def _papillary_distance(ventricle: Ventricle, x: FloatArray, y: FloatArray, z: FloatArray, growth: float) -> FloatArray:
    """Two cones that rise from the wall of the apical third and end free at the basal third."""
    distances = []
    for angle in PAPILLARY_ANGLES:
        anchors = np.array([[angle / (2 * np.pi), v, ENDO] for v in (0.22, 0.65)])
        tip, root = (ventricle.mesh.basis(anchors) @ ventricle.parameters).astype(np.float32)
        tip[1:] *= 0.62
        along = np.clip((x - tip[0]) / (root[0] - tip[0]), 0, 1)
        squares = sum((axis - tip[k] - along * (root[k] - tip[k])) ** 2 for k, axis in enumerate((x, y, z)))
        distances.append(np.sqrt(squares) - growth * (2.5 + 3.5 * np.sqrt(along) - 2 * along**2))
    return np.minimum(*distances)
