"""Triangles over the mesh's surfaces, with vertices fixed in the material."""

from functools import cache

import numpy as np

from LVCommon.arrays import FloatArray, IntArray
from LVDeformationLib.ventricle.mesh import material_grid


@cache
def triangulate(w: float, around: int = 48, along: int = 24) -> tuple[FloatArray, IntArray]:
    """Material coordinates (V, 3) and outward faces (F, 3) of the cup at depth ``w``, which is open at the base.

    The first ``around`` vertices are the basal ring and the last is the apex.
    """
    material = np.vstack([material_grid(np.arange(around) / around, np.arange(along) / along, [w]), [0, 1, w]])
    here = np.arange(around * along).reshape(along, around)
    beside = np.roll(here, -1, axis=1)
    apex = np.full(around, around * along)
    faces = [(here[:-1], beside[:-1], beside[1:]), (here[:-1], beside[1:], here[1:]), (here[-1], beside[-1], apex)]
    return material, np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in faces])


def close_base(vertices: FloatArray, faces: IntArray, around: int = 48) -> tuple[FloatArray, IntArray]:
    """Close cups (..., V, 3) from ``triangulate`` with a fan from the center of the basal ring, a new last vertex."""
    ring = np.arange(around)
    fan = np.column_stack([np.roll(ring, -1), ring, np.full(around, vertices.shape[-2])])
    center = vertices[..., :around, :].mean(axis=-2, keepdims=True)
    return np.concatenate([vertices, center], axis=-2), np.vstack([faces, fan])
