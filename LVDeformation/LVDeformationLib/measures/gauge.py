"""Strain gauges glued to the ED wall: they turn a batch of displacement fields into curves for each AHA segment."""

import numpy as np

from LVCommon.aha import APEX_SEGMENT, segment_of
from LVCommon.arrays import FloatArray, unit
from LVCommon.surfaces import MM3_PER_ML
from LVDeformationLib.ventricle.mesh import ENDO, EPI, MID_WALL, material_grid, on_layer
from LVDeformationLib.ventricle.model import Ventricle
from LVDeformationLib.ventricle.volumes import flare

COLUMNS = 24
"""Gauges round each ring. Both the 60 and the 90 degree segments hold a whole number of them."""
LEVEL_SEARCH_POINTS = 40
REGIONS = APEX_SEGMENT + 3
GLOBAL, BASAL, APICAL = range(APEX_SEGMENT, REGIONS)
"""A regional curve has a column for each segment, and then these: segments 1-16, 1-6 and 13-16."""
MM_PER_CM = 10.0


class Gauges:
    """Gauss points of every segment, with the circumferential and longitudinal directions that they have at ED."""

    def __init__(self, ventricle: Ventricle) -> None:
        mesh, rest = ventricle.mesh, ventricle.parameters
        material, weights, segments = _gauss_points(ventricle)
        positions, jacobians = mesh.evaluate(rest, material)
        normals = np.cross(jacobians[..., 0], jacobians[..., 1])
        areas = weights * np.linalg.norm(normals, axis=1)
        circumferential = unit(np.cross([1, 0, 0], normals))
        directions = np.stack([circumferential, np.cross(unit(normals), circumferential)], axis=2)
        steps = np.linalg.pinv(jacobians[..., :2]) @ directions
        layers = [on_layer(material, w) for w in (ENDO, EPI)]
        slopes = [np.einsum("nkd,kns->dns", steps, mesh.gradient_basis(layer)[:2]) for layer in layers]
        places = [mesh.basis(layer)[None] - mesh.mitral_centre for layer in layers]
        rows = np.concatenate([*slopes, *places]).reshape(-1, mesh.size)
        self._rows = np.vstack([rows, mesh.mitral_centre]).T
        self._rest = rest.T @ self._rows
        regions = [segments == number for number in range(1, APEX_SEGMENT + 1)]
        regions += [segments < APEX_SEGMENT, segments <= 6, (segments >= 13) & (segments < APEX_SEGMENT)]
        shares = areas * np.array(regions)
        self._averages = (shares / shares.sum(axis=1, keepdims=True)).T
        self._areas = areas
        levels, radii = np.stack([positions[:, 0], np.hypot(*positions[:, 1:].T)]) @ self._averages
        self._distance_mm, self._radius_mm = levels[APICAL] - levels[BASAL], (radii[APICAL] + radii[BASAL]) / 2
        self._rest_flare = flare(*self._face_areas(self._split(self._rest)))
        self._rest_lengths, self._rest_arms, _ = self._sense(self._rest)

    def read(self, fields: FloatArray, curves: FloatArray) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
        """Measure the displacements ``curves`` (T, J) times ``fields`` (S, J, size, 3), in the precision of the fields.

        Returns regional curves (S, T, REGIONS) and curves of the whole ventricle (S, T). The volume among those is a
        coarse one, good for its changes.
        """
        precision = fields.dtype
        by_field = np.moveaxis(fields, -1, 0).reshape(-1, fields.shape[2]) @ self._rows.astype(precision)
        moves = curves.astype(precision) @ by_field.reshape(3, *fields.shape[:2], -1)
        lengths, (y, z), volume = self._sense(moves + self._rest[:, None, None].astype(precision))
        averages = self._averages.astype(precision)
        regional = {}
        for name, length in lengths.items():
            stretch = length / self._rest_lengths[name].astype(precision)
            regional[f"{name}_percent"] = 100 * ((stretch - 1) @ averages)
            if "_" not in name:
                regional[f"{name}_green_percent"] = 50 * ((stretch**2 - 1) @ averages)
        rest_y, rest_z = self._rest_arms.astype(precision)
        rotation = np.degrees(np.arctan2(rest_y * z - rest_z * y, rest_y * y + rest_z * z) @ averages)
        twist = rotation[..., APICAL] - rotation[..., BASAL]
        return {**regional, "rotation_deg": rotation}, {
            "volume_ml": volume,
            "basal_rotation_deg": rotation[..., BASAL],
            "apical_rotation_deg": rotation[..., APICAL],
            "twist_deg": twist,
            "torsion_deg_per_cm": twist * MM_PER_CM / self._distance_mm,
            "torsion_shear_deg": twist * self._radius_mm / self._distance_mm,
            "mitral_descent_mm": moves[0, ..., -1],
        }

    @staticmethod
    def _split(sensed: FloatArray) -> list[FloatArray]:
        """Vectors (3, ..., n): both tangents on the endocardium, both on the epicardium, and the two positions."""
        return np.split(sensed[..., :-1], 6, axis=-1)

    @staticmethod
    def _face_areas(vectors: list[FloatArray]) -> tuple[FloatArray, FloatArray]:
        return _length(_cross(*vectors[:2])), _length(_cross(*vectors[2:4]))

    def _sense(self, sensed: FloatArray) -> tuple[dict[str, FloatArray], FloatArray, FloatArray]:
        """Each gauge's lengths, its arm (2, ..., n) from the centre of its ring, and the cavity's volume."""
        vectors = self._split(sensed)
        endo_round, endo_along, epi_round, epi_along, endo, epi = vectors
        sinking = flare(*self._face_areas(vectors)) - self._rest_flare.astype(sensed.dtype)
        depth = MID_WALL + MID_WALL * (1 - MID_WALL) * sinking
        mid_round = endo_round + depth * (epi_round - endo_round)
        mid_along = endo_along + depth * (epi_along - endo_along)
        normals, across = _cross(mid_round, mid_along), epi - endo
        lengths = {
            "circumferential": _length(mid_round),
            "longitudinal": _length(mid_along),
            "radial": _dot(across, normals) / _length(normals),
            "circumferential_endo": _length(endo_round),
            "longitudinal_endo": _length(endo_along),
            "circumferential_epi": _length(epi_round),
            "longitudinal_epi": _length(epi_along),
        }
        # As in the paper, each ring turns about its own centre, so that swinging sideways is no rotation.
        rings = (endo[1:] + depth * across[1:]).reshape(2, *depth.shape[:-1], -1, COLUMNS)
        arms = (rings - rings.mean(axis=-1, keepdims=True)).reshape(2, *depth.shape)
        return lengths, arms, _dot(endo, _cross(endo_round, endo_along)) @ self._areas / (3 * MM3_PER_ML)


def _gauss_points(ventricle: Ventricle) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Mid-wall points (n, 3), ring by ring, with their weights in material area and their segments."""
    u, v = (np.arange(COLUMNS) + 0.5) / COLUMNS, np.linspace(0, 1, LEVEL_SEARCH_POINTS)
    levels = np.maximum.accumulate(ventricle.levels(material_grid(u, v, [MID_WALL])).reshape(len(v), COLUMNS))
    edges = np.array([[*np.interp([0, 1 / 3, 2 / 3, 1], column, v).clip(max=0.99), 1] for column in levels.T]).T
    thirds = np.array([0, 0, 1, 1, 2, 2, 3])
    offset = 0.5 / np.sqrt(3)
    # The cap's area grows away from the apex, so its one ring lies at the centroid of a triangle.
    fractions = np.array([0.5 - offset, 0.5 + offset] * 3 + [1 / 3])[:, None]
    spans = np.diff(edges, axis=0)[thirds]
    rings = edges[thirds] + fractions * spans
    weights = spans * np.array([0.5] * 6 + [0.75])[:, None] / COLUMNS
    material = np.stack(np.broadcast_arrays(u, rings, MID_WALL), axis=-1).reshape(-1, 3)
    return material, weights.ravel(), segment_of((thirds[:, None] + 0.5) / 3, 2 * np.pi * u).ravel()


def _cross(a: FloatArray, b: FloatArray) -> FloatArray:
    """Components come first here, which NumPy handles several times faster than ``np.cross`` does with them last."""
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def _dot(a: FloatArray, b: FloatArray) -> FloatArray:
    return np.einsum("i...,i...->...", a, b)


def _length(a: FloatArray) -> FloatArray:
    return np.sqrt(_dot(a, a))
