"""The one kind of measurement: a material point, at a time, lies on a plane."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from LVCommon.arrays import FloatArray, IntArray

ROWS_IN_CACHE = 256


@dataclass(frozen=True, eq=False)
class PlaneConstraints:
    """N statements about a field with K spatial modes, M time terms and Q constant unknowns (slice shifts, say).

    With coefficients ``c``, shape (M, K), and constants ``q``, row n says that
    ``time_terms[time_index[n]] @ c @ modes[n] + constants[n] @ q`` is ``distance_mm[n]``, give or take ``sd_mm[n]``.

    Attributes
    ----------
    modes : (N, K) array
        How far each spatial mode moves the point along its plane's normal.
    time_index : (N,) array
        Row of the time basis that holds at the moment of measurement.
    distance_mm : (N,) array
        From the undisplaced point to the plane, along the normal.
    sd_mm : (N,) array
    group : (N,) array
        Rows with one number, such as the planes of one marker, are right or wrong together. Negative: never wrong.
    constants : (N, Q) array
    """

    modes: FloatArray
    time_index: IntArray
    distance_mm: FloatArray
    sd_mm: FloatArray
    group: IntArray
    constants: FloatArray

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Stack the rows of several sets, whose group numbers must already differ."""
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @cached_property
    def rows_by_time(self) -> list[tuple[int, IntArray]]:
        """Each time index in use, with its rows."""
        order = np.argsort(self.time_index, kind="stable")
        times, starts = np.unique(self.time_index[order], return_index=True)
        return list(zip(times.tolist(), np.split(order, starts)[1:], strict=True))

    def residual_mm(
        self, time_terms: FloatArray, unknowns: FloatArray, mode_counts: IntArray | None = None
    ) -> FloatArray:
        """Measured minus predicted distance, shape (N,), for `unknowns`: ``c`` flattened, then ``q``."""
        size = len(unknowns) - self.constants.shape[1]
        if mode_counts is None:
            amplitudes = time_terms @ unknowns[:size].reshape(time_terms.shape[1], -1)
        else:
            amplitudes = time_terms @ padded(unknowns[:size], mode_counts)
        predicted = self.constants @ unknowns[size:]
        for start in range(0, len(predicted), ROWS_IN_CACHE):
            rows = slice(start, start + ROWS_IN_CACHE)
            predicted[rows] += np.linalg.vecdot(self.modes[rows], amplitudes[self.time_index[rows]])
        return self.distance_mm - predicted


def modes_along(normals: FloatArray, scalar_basis: FloatArray) -> FloatArray:
    """`PlaneConstraints.modes`, shape (N, 3B), where B scalar functions, shape (N, B), each carry x, y and z."""
    return (scalar_basis[:, :, None] * normals[:, None, :]).reshape(len(normals), 3 * scalar_basis.shape[1])


def padded(unknowns: FloatArray, mode_counts: IntArray) -> FloatArray:
    """Coefficients, shape (..., M, K), from unknowns in which term m has only the first ``mode_counts[m]`` modes."""
    coefficients = np.zeros((*unknowns.shape[:-1], len(mode_counts), mode_counts.max()), unknowns.dtype)
    coefficients[..., np.arange(mode_counts.max()) < mode_counts[:, None]] = unknowns
    return coefficients
