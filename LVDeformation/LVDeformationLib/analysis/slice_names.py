"""Which slice each observation was made in, so that a slice can be shifted, timed or excluded as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from LVCommon.arrays import FloatArray
from LVDeformationLib.images.series import CineSeries
from LVDeformationLib.motion.observations import Borders, Markers
from LVDeformationLib.ventricle.slices import PARALLEL_COSINE, PLANE_TOLERANCE_MM, SliceShift

SAME_SLICE_MM = 1.0


@dataclass(frozen=True, eq=False)
class _Slice:
    name: str
    point: FloatArray
    normal: FloatArray
    rr_ms: float = np.nan
    reach_mm: float = SAME_SLICE_MM

    def holds(self, point: FloatArray, normal: FloatArray) -> bool:
        parallel = abs(normal @ self.normal) > PARALLEL_COSINE
        return bool(parallel and abs((point - self.point) @ self.normal) < self.reach_mm)


class SliceNames:
    """The image series, then the planes of the geometry that are none of them, which are named ``contour-1``, ..."""

    def __init__(self, series: Sequence[CineSeries], fitted: Sequence[SliceShift]) -> None:
        self._slices = [
            _Slice(
                each.name,
                each.plane.origin,
                each.plane.normal,
                each.rr_ms or np.nan,
                min(SAME_SLICE_MM, 2 * each.plane.spacing_mm.min()),
            )
            for each in series
        ]
        self.shifts: dict[str, FloatArray] = {}
        for number, plane in enumerate(fitted, 1):
            if not any(known.holds(plane.center, plane.normal) for known in self._slices):
                self._slices.append(_Slice(f"contour-{number}", plane.center, plane.normal))
            self.shifts |= {
                known.name: plane.shift for known in self._slices if known.holds(plane.center, plane.normal)
            }

    def of_markers(self, markers: Markers) -> Markers:
        """Give slice markers that name no slice its name (``plane-1``, ... if it is new) and its RR interval."""
        unnamed = np.flatnonzero((markers.slice_id == "") & markers.normal.any(axis=1))
        if not len(unnamed):
            return markers
        unnamed = unnamed[np.argsort(markers.time_ms[unnamed], kind="stable")]
        _, first_rows, owners = np.unique(markers.label[unnamed], return_index=True, return_inverse=True)
        slices, homes = list(self._slices), []
        for point, normal in zip(
            markers.position[unnamed[first_rows]], markers.normal[unnamed[first_rows]], strict=True
        ):
            home = next((known for known in slices if known.holds(point, normal)), None)
            if home is None:
                home = _Slice(f"plane-{len(slices) - len(self._slices) + 1}", point, normal)
                slices.append(home)
            homes.append(home)
        names, rr_ms = markers.slice_id.astype(object), markers.rr_ms.copy()
        names[unnamed] = np.array([home.name for home in homes], object)[owners]
        series_rr = np.array([home.rr_ms for home in homes])[owners]
        rr_ms[unnamed] = np.where(np.isnan(rr_ms[unnamed]), series_rr, rr_ms[unnamed])
        return replace(markers, slice_id=names, rr_ms=rr_ms)

    def of_borders(self, borders: Borders) -> Borders:
        """Give border points the name of the slice that they lie in, if any."""
        if not self._slices:
            return borders
        distances = np.abs([(borders.position - known.point) @ known.normal for known in self._slices])
        names = np.array([known.name for known in self._slices])[distances.argmin(axis=0)]
        return replace(borders, slice_id=np.where(distances.min(axis=0) < PLANE_TOLERANCE_MM, names, ""))
