"""A study whose apical views have borders on every frame: its ED mesh, its evidence of motion, and its volumes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.errors import InputError
from LVDeformationLib.measures.echo import (
    Errors,
    TracedView,
    beat_summary,
    discord_warnings,
    disk_volumes_ml,
    echo_notes,
    echo_warnings,
    segment_verdicts,
    with_endocardial_measures,
)
from LVDeformationLib.measures.result import Result
from LVDeformationLib.modalities.borders import BorderSource, Evidence
from LVDeformationLib.modalities.imaging import Imaging
from LVDeformationLib.motion.uncertainty import ECHO_BORDER_GAIN, ECHO_MASS_SD, ECHO_NARROWING, widened
from LVDeformationLib.segmentation.cine.drawn import Correction
from LVDeformationLib.segmentation.echo.outline import POINTS, revolved
from LVDeformationLib.segmentation.echo.views import ENDO_INDEX, EPI_INDEX, PRESETS, EchoSeries, is_outlined
from LVDeformationLib.settings import Settings
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.geometry import Geometry, Moment, pooled
from LVDeformationLib.study.images import FULL_LOOP_FRAMES, CineStudy, study_times
from LVDeformationLib.study.observations import Borders, Markers, Surface
from LVDeformationLib.study.schedule import Schedule
from LVDeformationLib.tracking.echo.placement import ECHO_FRAME
from LVDeformationLib.tracking.echo.speckle import is_speckle, on_borders
from LVDeformationLib.ventricle.fit import fit_ventricle
from LVDeformationLib.ventricle.mesh import closest_on_layer
from LVDeformationLib.ventricle.motion import Motion
from LVDeformationLib.ventricle.reference import Reference, observed

# Lengths in mm.
SD_MM, RING_SD_MM = (1.0, 2.0), 2.0
SHARED_SD_MM = (0.3, 2.0)
"""Of the endocardium and the epicardium as a whole at ES. The second is often unseen, and the wall keeps its volume."""
EVEN_POINTS, EVEN_SLIP_MM = np.arange(2, POINTS, 4), 0.8
MAX_OBSERVED_FRAMES = 14
MAX_EXCESS = 0.3
"""Speckle errs by moving too little, so borders that fall this far behind it are suspect."""
MIN_GLS = 5.0
"""In %. The relative error of shortening is taken against at least this."""


def outlined_series(study: CineStudy, settings: Settings) -> list[EchoSeries]:
    """Return the views that the network has outlined, and that are not excluded."""
    apical = [each for each in study.series if isinstance(each, EchoSeries) and PRESETS[each.preset].is_apical]
    kept = [each for each in apical if is_outlined(each) and each.name not in settings.excluded_slices]
    if apical and not kept and all(map(is_outlined, apical)):
        raise InputError("Every apical view is left out, so nothing shows the ventricle. Keep at least one.")
    return kept


class ApicalBorders(BorderSource):
    """Making it fits the ED mesh to the outlined views, and to whatever else is ``given`` at ED.

    Attributes
    ----------
    views
        With the user's corrections, and on the study's clock, where each has its ES at the same time.
    borders
        The wall that they span, as observations of the motion.
    """

    def __init__(
        self, schedule: Schedule, given: Geometry, corrections: Sequence[Correction], settings: Settings
    ) -> None:
        if settings.ed_ms:
            raise InputError("Each echo view starts at its own ED. Leave out the time of ED, or click another frame.")
        self._settings, self.time_ms, clock = settings, schedule.time_ms, Clock(schedule.rr_ms)
        views = [_view(each, corrections, clock, settings) for each in outlined_series(schedule.study, settings)]
        movies = [each for each in views if len(each.time_ms) >= FULL_LOOP_FRAMES] or views
        es_ms = np.median([each.time_ms[each.es_frame] for each in movies])
        self._es_frame = 1 + int(np.abs(self.time_ms[1:] - es_ms).argmin())
        self.clock = replace(clock, es_ms=float(self.time_ms[self._es_frame]))
        self.views = [replace(each, time_ms=self._in_step(each)) for each in views]
        leader = max(self.views, key=lambda each: (len(each.time_ms) >= FULL_LOOP_FRAMES, each.time_ms[-1]))
        shapes = {view: view.borders_at(self.time_ms, leader) for view in self.views}
        self._endo = [each[:, ENDO_INDEX] for each in shapes.values()]
        sections = [ECHO_FRAME.to_heart(view.series.to_lps(each)) for view, each in shapes.items()]
        wall, ring = map(ECHO_FRAME.to_patient, revolved(sections))
        own = Moment(wall[0, ENDO_INDEX], wall[0, EPI_INDEX], apex=wall[0, EPI_INDEX, -1:], base=ring[0])
        moments = [(schedule.time_of(moment), moment) for moment in given.moments]
        at_ed = pooled([own, *(moment for time, moment in moments if not time)])
        later = Borders.join(observed(moment, time) for time, moment in moments if time)
        self.reference = Reference(at_ed, replace(fit_ventricle(at_ed), mass_error=ECHO_MASS_SD), 0.0, later)
        self.borders = self._observations(wall, ring)

    @property
    def edv_ml(self) -> float:
        if not self._settings.fits_borders:
            return super().edv_ml
        return float(disk_volumes_ml(self.views, self._endo, self._es_frame)[0])

    def decides(self, key: str) -> bool:
        is_traced = key in ("esv_ml", "ef_percent") or re.fullmatch(r"gls_endo(_a\dc)?_percent", key) is not None
        return super().decides(key) or (self._settings.fits_borders and is_traced)

    def evidence(self, markers: Markers, has_own_markers: bool) -> Evidence:
        """Add the borders, and make the speckle of the outlined views follow them. The user's markers stay."""
        if not self._settings.fits_borders:
            return super().evidence(markers, has_own_markers)
        position, time_ms, rr_ms = markers.position.copy(), markers.time_ms.copy(), markers.rr_ms.copy()
        tracked_slices, excesses = frozenset(markers.slice_id.tolist()), {}
        for view, rows, tracks, excess in self._speckle(markers):
            position[rows], time_ms[rows], rr_ms[rows] = view.series.to_lps(tracks), view.time_ms[:, None], np.nan
            excesses[view.series.name] = excess
        even = (_even_shortening(view) for view in self.views if view.series.name not in tracked_slices)
        carried = Markers.join([replace(markers, position=position, time_ms=time_ms, rr_ms=rr_ms), *even])
        return Evidence(carried, (self.borders,), has_own_markers, tracked_slices, excesses)

    def widened(self, motion: Motion, evidence: Evidence, imaging: Imaging) -> Motion:
        """The borders decide how far the wall contracts, so their error counts and not the speckle's."""
        shortening = max(-float(np.mean([view.strain_percent for view in self.views])), MIN_GLS)
        excess = sum(evidence.speckle_excess.values()) / len(self.views)
        relative_sd = np.hypot(Errors.of(view.tracing for view in self.views).gls / shortening, excess)
        return widened(widened(motion, ECHO_BORDER_GAIN, relative_sd), ECHO_NARROWING)

    def completed(self, result: Result, evidence: Evidence) -> Result:
        """Return the result with the borders' volumes and GLS in place of the model's, and with their verdicts."""
        measures = with_endocardial_measures(result.measures, self.views, self._endo, self._es_frame)
        discord = discord_warnings(result.measures, measures) if self._settings.uses_observations else []
        discord += [
            f"In view {name} the speckle moves {excess:.0%} further than the borders, so shortening may be "
            "understated. Check the hinges at ES."
            for name, excess in evidence.speckle_excess.items()
            if excess > MAX_EXCESS
        ]
        if self._settings.fits_borders:
            result = replace(
                result,
                measures=measures,
                surface_ml=measures.curves["volume_ml"].value,
                notes=(*result.notes, *echo_notes(self.views, evidence.tracked_slices)),
                beats=beat_summary(self.views),
            )
        return replace(
            result,
            warnings=(*echo_warnings(self.views), *discord, *result.warnings),
            segmenter_provenance=self.views[0].tracing.provenance,
            image_quality=segment_verdicts([(view.series, view.tracing) for view in self.views]),
        )

    def _speckle(self, markers: Markers) -> Iterator[tuple[TracedView, IntArray, FloatArray, float]]:
        """Each view's rows (T, n) of speckle, their tracks on its borders, and how much further it moved than those."""
        free = is_speckle(markers) & ~np.isin(markers.label, markers.label[markers.pinned])
        for view in self.views:
            rows = np.flatnonzero(free & (markers.slice_id == view.series.name))
            _, owners, counts = np.unique(markers.label[rows], return_inverse=True, return_counts=True)
            rows = rows[counts[owners] == len(view.time_ms)]
            if len(rows):
                rows = rows[np.lexsort([markers.label[rows], markers.time_ms[rows]])].reshape(len(view.time_ms), -1)
                tracks, gains = on_borders(view.series.to_mm(markers.position[rows]), view.tracing.borders)
                yield view, rows, tracks, max(float(gains[view.es_frame]) - 1, 0.0)

    def _in_step(self, view: TracedView) -> FloatArray:
        """The view's times, stretched so that its ES is the study's."""
        own_ms, es_ms, rr_ms = view.time_ms[view.es_frame], self.clock.systole_ms, self.clock.rr_ms
        ends = (rr_ms, rr_ms) if rr_ms and rr_ms > view.time_ms[-1] else view.time_ms[-1] + [1, 1 + es_ms - own_ms]
        return np.interp(view.time_ms, [0, own_ms, ends[0]], [0, es_ms, ends[1]])

    def _observations(self, wall: FloatArray, ring: FloatArray) -> Borders:
        """Less each point's misfit at ED, which is no motion."""
        ventricle, stride = self.reference.fit.ventricle, -(-len(self.time_ms) // MAX_OBSERVED_FRAMES)
        frames = np.arange(self._es_frame % stride or stride, len(self.time_ms), stride)
        tables = []
        for surface, points in zip(Surface, (wall[:, ENDO_INDEX], wall[:, EPI_INDEX], ring), strict=True):
            side = int(surface == Surface.EPI)
            placed = ventricle.frame.to_heart(points[0])
            material = closest_on_layer(ventricle.mesh, ventricle.parameters, placed, float(side))[0]
            material[:, 1] = 0 if surface == Surface.BASE else material[:, 1].clip(0, 1)
            tables.append(
                Borders(
                    position=points[frames] - points[0] + ventricle.positions(material),
                    time_ms=self.time_ms[frames].repeat(len(placed)),
                    sd_mm=RING_SD_MM if surface == Surface.BASE else SD_MM[side],
                    surface=surface,
                    slip_sd_mm=SHARED_SD_MM[side],
                    outlined=True,
                )
            )
        return Borders.join(tables)


def _even_shortening(view: TracedView) -> Markers:
    """Stands in for speckle. Without it the model's wall would slide past the borders, and shorten less than they."""
    places = view.series.to_lps(view.tracing.borders.mean(axis=1)[:, EVEN_POINTS])
    return Markers(
        position=places,
        time_ms=view.time_ms.repeat(len(EVEN_POINTS)),
        slice_id=view.series.name,
        label=np.tile([f"{view.series.name} border {point}" for point in EVEN_POINTS], len(places)),
        normal=view.series.plane.normal,
        slip_sd_mm=EVEN_SLIP_MM,
    )


def _view(series: EchoSeries, corrections: Sequence[Correction], clock: Clock, settings: Settings) -> TracedView:
    assert series.tracing
    own = (each for each in corrections if each.series == series.name and each.frame < len(series.frames))
    tracing = series.tracing.corrected({(each.frame, each.side): series.to_mm(each.points) for each in own})
    time_ms, es_frame = study_times(series, clock), tracing.es_frame
    if settings.es_ms is not None:
        es_frame = 1 + int(np.abs(time_ms[1:] - settings.es_ms).argmin())
        tracing = replace(tracing, other_beats=tracing.other_beats[:0])
    return TracedView(series, tracing, time_ms, es_frame)
