"""What stands still in a simulated sweep: a procedural chest, or a CT."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from LVAngioModelLib.mesh.ventricle import AORTIC, MITRAL, BeatingMesh, VentricleMesh
from LVAngioModelLib.simulation.heart import relaxed_mesh
from LVAngioModelLib.sweep.raster import signed_distances
from LVCommon.arrays import FloatArray, unit
from LVCommon.volume import Volume

LUNG, FAT, MUSCLE = 0.18, 0.91, 1.045
"""Attenuation relative to water."""
WALL_MM = 9.0
MAX_OUTLINE_MM = 36.0
"""From the relaxed cavity to the lung."""
VOXEL_MM = 2.0
HALF_EXTENT_MM = np.array([200.0, 160.0, 150.0])

Triple = FloatArray | list[float]


@dataclass(frozen=True, eq=False)
class Chest:
    """A chest without contrast medium."""

    density: Volume
    """Attenuation relative to water, with k along the body."""
    descending_aorta: FloatArray
    """(3,) a point in the descending aorta level with the heart, LPS mm."""


def chest_from_ct(hounsfield: Volume, descending_aorta: FloatArray, ventricle: BeatingMesh) -> Chest:
    """Make room for a ventricle in a CT without contrast medium, which must already stand where the ventricle does."""
    density = Volume(np.maximum(1 + hounsfield.voxels.astype(np.float32) / 1000, 0), hounsfield.index_to_lps)
    return Chest(_with_myocardium(density, ventricle), descending_aorta)


def _with_myocardium(density: Volume, ventricle: BeatingMesh) -> Volume:
    """Fill the relaxed ventricle and its wall with muscle."""
    mesh = relaxed_mesh(ventricle)
    box, outside_mm = signed_distances(mesh.vertices, mesh.faces, density, WALL_MM + 2 * VOXEL_MM)
    voxels = density.voxels.copy()
    _paint(voxels[box], outside_mm - WALL_MM, MUSCLE)
    return Volume(voxels, density.index_to_lps)


def _paint(voxels: FloatArray, outside_mm: FloatArray, value: FloatArray | float) -> None:
    """Blend `value` in where a signed distance is negative, over the width of one voxel."""
    voxels += np.clip(0.5 - outside_mm / VOXEL_MM, 0, 1) * (value - voxels)


class _Grid:
    """Coordinates in mm from the middle of the chest, as float32 axes that broadcast to (K, J, I)."""

    def __init__(self, middle: FloatArray) -> None:
        x, y, z = (np.arange(-half, half, VOXEL_MM, dtype=np.float32) for half in HALF_EXTENT_MM)
        self.x, self.y, self.z = x[None, None], y[None, :, None], z[:, None, None]
        self.shape = (len(z), len(y), len(x))
        self.middle = middle
        self.index_to_lps = np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1])
        self.index_to_lps[:3, 3] = middle - HALF_EXTENT_MM

    def ellipsoid(self, center: Triple, semi_axes: Triple) -> FloatArray:
        """Roughly the signed mm from an upright ellipsoid. An infinite semi-axis makes it a cylinder."""
        squares = [
            ((axis - float(at)) / float(size)) ** 2
            for axis, at, size in zip((self.x, self.y, self.z), center, semi_axes, strict=True)
            if np.isfinite(size)
        ]
        return (np.sqrt(sum(squares)) - 1) * float(min(semi_axes))


def procedural_chest(random: np.random.Generator, ventricle: BeatingMesh) -> Chest:
    """A random chest round a ventricle: lungs with vessels, mediastinum, diaphragm, ribs, spine, sternum and table."""
    mesh = ventricle.mesh_at(0)
    half_width, half_depth = random.uniform(125, 155), random.uniform(90, 110)
    heart = np.array(
        [random.uniform(30, 45), min(-0.2 * half_depth, 25 - half_depth + np.ptp(mesh.vertices[:, 1]) / 2), 0]
    )
    grid = _Grid(mesh.vertices.mean(axis=0) - heart)
    cage = grid.ellipsoid([0, 0, 0], [half_width, half_depth, np.inf]) + 8e-4 * np.maximum(grid.z + 20, 0) ** 2
    spine_y, bone = half_depth - random.uniform(30, 40), random.uniform(1.5, 2.1)

    voxels = np.zeros(grid.shape, np.float32)
    _paint(voxels, grid.ellipsoid([0, 0, 0], [half_width + 30, half_depth + 30, np.inf]) + random.uniform(-8, 8), FAT)
    _paint(voxels, cage - 16, MUSCLE)
    _paint(voxels, cage, _lung(grid, random))
    _paint(voxels, np.maximum(_organs(grid, random, mesh, spine_y), cage - 2), MUSCLE)
    gas = [random.uniform(40, 80), random.uniform(-30, 30), mesh.vertices[:, 2].min() - grid.middle[2] - 50]
    _paint(voxels, grid.ellipsoid(gas, random.uniform(8, 28, 3)), 0.0)
    _paint(voxels, grid.ellipsoid([-5, 15, 150], [9, 9, 110]), 0.0)
    _paint(voxels, _ribs(grid, random, cage), bone)
    _paint(voxels, grid.ellipsoid([0, -half_depth - 4, 50], [16, 6, 95]), bone - 0.3)
    _paint_spine(voxels, grid, random, spine_y, bone)
    _paint(voxels, np.abs(grid.y - half_depth - 42 + 3e-4 * grid.x**2) - 2, 1.2)
    aorta = grid.middle + np.array([random.uniform(20, 30), spine_y - random.uniform(10, 25), 0])
    return Chest(_with_myocardium(Volume(voxels, grid.index_to_lps), ventricle), aorta)


def cluttered(random: np.random.Generator, chest: Chest, ventricle: BeatingMesh) -> Chest:
    """Add bodies of any density near the heart, which stand for all that real chests have and ours lack."""
    middle = chest.density.index_to_lps[:3, 3] + HALF_EXTENT_MM
    grid, voxels = _Grid(middle), chest.density.voxels.copy()
    for _ in range(random.integers(6, 20)):
        center = ventricle.vertices[0].mean(axis=0) - middle + random.uniform(55, 120) * unit(random.normal(size=3))
        semi_axes = np.exp(random.uniform(np.log(4), np.log(36))) * random.uniform(0.5, 1.5, 3)
        value = random.choice([LUNG, FAT, MUSCLE, 1.15, 1.6], p=[0.2, 0.25, 0.3, 0.15, 0.1])
        low, high = ((center + HALF_EXTENT_MM + side * (semi_axes + 4)) / VOXEL_MM for side in (-1, 1))
        box = tuple(map(slice, low[::-1].clip(0).astype(int), high[::-1].clip(0).astype(int)))
        _paint(voxels[box], grid.ellipsoid(center, semi_axes)[box], value)
    return replace(chest, density=_with_myocardium(Volume(voxels, grid.index_to_lps), ventricle))


def with_wider_heart(random: np.random.Generator, chest: Chest, ventricle: BeatingMesh) -> Chest:
    """Push the lung away by an uneven layer of muscle and then fat, so that the heart's outline hides the cavity's."""
    mesh, voxels = relaxed_mesh(ventricle), chest.density.voxels.copy()
    box, outside_mm = signed_distances(mesh.vertices, mesh.faces, chest.density, MAX_OUTLINE_MM + 2 * VOXEL_MM)

    def layer_mm(mean_mm: float, sd_mm: float) -> FloatArray:
        coarse = gaussian_filter(random.standard_normal([-(-size // 4) for size in outside_mm.shape]), 2.5, mode="wrap")
        field = zoom(coarse / coarse.std(), np.divide(outside_mm.shape, coarse.shape), order=1)
        return np.maximum(mean_mm + sd_mm * field, 0)

    muscle_mm = WALL_MM + layer_mm(random.uniform(-2, 9), random.uniform(1, 7))
    fat_mm = muscle_mm + layer_mm(random.uniform(-3, 9), random.uniform(1, 7))
    heart = np.zeros_like(voxels[box])
    for depth_mm, value in ((fat_mm, FAT), (muscle_mm, MUSCLE)):
        _paint(heart, outside_mm - np.minimum(depth_mm, MAX_OUTLINE_MM), value)
    np.maximum(voxels[box], heart, out=voxels[box])
    return replace(chest, density=Volume(voxels, chest.density.index_to_lps))


def water_phantom(random: np.random.Generator) -> Chest:
    """A cylinder of water round the isocenter, in place of a chest."""
    grid = _Grid(np.zeros(3))
    voxels = np.zeros(grid.shape, np.float32)
    _paint(voxels, grid.ellipsoid([0, 0, 0], [*random.uniform(75, 150, 2), np.inf]), 1.0)
    return Chest(Volume(voxels, grid.index_to_lps), np.array([-10.0, 65, 0]))


def _lung(grid: _Grid, random: np.random.Generator) -> FloatArray:
    """Air with winding vessels, which lie where two smooth random fields both cross zero."""
    half = tuple(size // 2 for size in grid.shape)
    fields = [gaussian_filter(random.standard_normal(half, np.float32), 3.0, truncate=2.5) for _ in range(2)]
    vessels = np.exp(-sum((field / field.std()) ** 2 for field in fields) / 0.03)
    return LUNG + 0.8 * vessels.repeat(2, axis=0).repeat(2, axis=1).repeat(2, axis=2)


def _organs(grid: _Grid, random: np.random.Generator, mesh: VentricleMesh, spine_y: float) -> FloatArray:
    """Signed mm from the soft tissue within the rib cage: the other chambers, the mediastinum and the abdomen."""
    frame, floor = mesh.frame, mesh.vertices[:, 2].min() - grid.middle[2]
    blobs: list[tuple[FloatArray, Triple]] = [
        (frame.to_patient([35, 35, 8]), random.uniform(36, 46, 3)),
        (frame.to_patient([-12, 50, 15]), random.uniform(28, 36, 3)),
        (mesh.center_of(MITRAL) - 20 * frame.axes[0], random.uniform(26, 34, 3)),
        (mesh.center_of(AORTIC) + 45 * unit([-0.3, 0, 1]), [36, 36, 75]),
        (grid.middle + np.array([5, spine_y - 25, 0]), [random.uniform(28, 40), 55, np.inf]),
        (grid.middle + np.array([-60, 0, floor - 110 + random.uniform(10, 55)]), [105, 125, 110]),
        (grid.middle + np.array([60, 0, floor - 110 + random.uniform(-5, 32)]), [105, 125, 110]),
    ]
    outside = np.broadcast_to(grid.z - float(floor) + 75, grid.shape).copy()
    for center, semi_axes in blobs:
        np.minimum(outside, grid.ellipsoid(center - grid.middle, semi_axes), out=outside)
    return outside


def _ribs(grid: _Grid, random: np.random.Generator, cage: FloatArray) -> FloatArray:
    """Signed mm from ribs that slope down towards the front and end in cartilage."""
    pitch = random.uniform(24, 32)
    height = (grid.z - random.uniform(0.25, 0.5) * grid.y + random.uniform(0, pitch)) % pitch - pitch / 2
    cartilage = np.where(grid.y < 0, random.uniform(40, 70) - np.abs(grid.x), np.float32(-np.inf))
    return np.maximum(np.sqrt((cage - 5) ** 2 + (0.55 * height) ** 2) - random.uniform(3, 4), cartilage)


def _paint_spine(voxels: FloatArray, grid: _Grid, random: np.random.Generator, spine_y: float, bone: float) -> None:
    """Waisted vertebrae with a dense shell, discs between them, and an arch behind each."""
    pitch = random.uniform(22, 28)
    height = np.abs((grid.z + random.uniform(0, pitch)) % pitch - pitch / 2)
    radius = random.uniform(15, 20)
    body = np.maximum(
        grid.ellipsoid([0, spine_y, 0], [radius, radius, np.inf]) + 2 - 0.2 * height, height - pitch / 2 + 2.5
    )
    _paint(voxels, body, np.where(body > -2.5, np.float32(bone), np.float32(1 + 0.35 * (bone - 1))))
    arch = np.abs(grid.ellipsoid([0, spine_y + radius + 8, 0], [12, 12, np.inf])) - 3
    _paint(voxels, np.maximum(arch, height - 8), bone)
