"""A study whose short-axis stack has contours on every frame: its ED mesh, its evidence of motion, and its volumes."""

from dataclasses import replace

import numpy as np

from LVCommon.arrays import FloatArray, exactly_equal
from LVDeformationLib.checks import NEAR_FRAME_BEATS
from LVDeformationLib.measures.measures import Measures
from LVDeformationLib.measures.stack import (
    BASE_MISSING,
    stack_notes,
    stack_warnings,
    with_disc_volumes,
    with_visible_cavity,
    with_visible_thickening,
)
from LVDeformationLib.modalities.borders import BorderSource, Evidence
from LVDeformationLib.motion.estimator import UNFINISHED_WARNING
from LVDeformationLib.segmentation.cine.evidence import border_observations, lining_ml, ring_observations, slice_shifts
from LVDeformationLib.segmentation.cine.outlined import Outlined, is_dense
from LVDeformationLib.settings import Settings
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.geometry import Geometry, Moment
from LVDeformationLib.study.images import FULL_LOOP_FRAMES, CineStudy, middle_of
from LVDeformationLib.study.observations import Borders, Markers
from LVDeformationLib.study.schedule import Schedule
from LVDeformationLib.tracking.cine.long_axis import long_axis_landmarks
from LVDeformationLib.ventricle.fit import MARKED_BASE_SD_MM, OUTLINED_BASE_SD_MM, VentricleFit, fit_ventricle
from LVDeformationLib.ventricle.model import cavity_volume_ml
from LVDeformationLib.ventricle.motion import Motion
from LVDeformationLib.ventricle.reference import Reference, observed
from LVDeformationLib.ventricle.refinement import through_guide_points
from LVDeformationLib.ventricle.slices import PARALLEL_COSINE, SliceNames

MAX_EF_DISCORD = 20.0
BESIDE_MARKERS = 4.0
"""Factor on the contours' errors when the user gives markers, which then decide the motion wherever they lie."""
BY_DISCS = "Volumes and mass are sums of the short-axis contours' discs."
BY_MODEL = "Volumes and mass are the model's, which closes at the mitral ring."


class StackBorders(BorderSource):
    """Making it fits the ED mesh. ``plain`` holds the study's untagged loops.

    If an ``earlier`` source of the same study had the same borders at ED, its mesh is kept.

    Attributes
    ----------
    by_discs
        Whether the stack alone says where the ventricle ends. Volumes are then sums of its discs, as experts' are.
    borders
        The contours, as observations of the motion.
    """

    def __init__(
        self,
        outlined: Outlined,
        plain: CineStudy,
        schedule: Schedule,
        settings: Settings,
        earlier: BorderSource | None = None,
    ) -> None:
        self._fits_borders, self.contours, rr_ms = settings.fits_borders, outlined.contours, schedule.rr_ms
        self._excluded = [each for each in schedule.study.series if each.name in settings.excluded_slices]
        self.outlined, contours, time_ms = outlined, outlined.contours, outlined.time_ms
        is_pair = len(time_ms) == 2
        ed_ms = float(time_ms[outlined.ed_frame]) if settings.ed_ms is None or is_pair else settings.ed_ms
        es_ms = settings.es_ms
        # Of two frames the other is ES, unless the user puts ES at neither.
        if is_pair and (
            es_ms is None or Clock(rr_ms).gap_ms(time_ms, es_ms).min() < NEAR_FRAME_BEATS * Clock(rr_ms).beat_ms
        ):
            es_ms = float(time_ms[outlined.es_frame])
        self.clock = Clock(rr_ms, ed_ms, es_ms)
        loose = outlined.loose.get(outlined.ed_frame, Moment())
        borders, stack_base = outlined.ed_borders(), outlined.stack_base()
        self._at_ed: tuple[object, ...] = borders, stack_base, loose, contours.slabs_mm, self.clock
        if isinstance(earlier, StackBorders) and all(map(exactly_equal, self._at_ed, earlier._at_ed)):
            self._fitted: tuple[Moment, VentricleFit] = earlier._fitted
        else:
            self._fitted = self._fit(plain, borders, stack_base, loose)
        ed_borders, fit = self._fitted
        clicks = (points[:0] if is_dense(points) else points for points in (loose.endo, loose.epi))
        fit = replace(fit, ventricle=through_guide_points(fit.ventricle, *clicks))
        later = [observed(each, time_ms[frame]) for frame, each in outlined.loose.items() if frame != outlined.ed_frame]
        self.reference = Reference(ed_borders, fit, ed_ms, Borders.join(later))
        # A few frames that are not ED and ES leave the least volume to the model.
        shows_es = es_ms in time_ms.tolist() if is_pair else len(time_ms) >= FULL_LOOP_FRAMES
        self.by_discs = shows_es and outlined.is_all_in_stack and not len(ed_borders.base)
        if es_ms is None and self.by_discs:
            self.clock = replace(self.clock, es_ms=float(time_ms[outlined.es_frame]))
        shifts = slice_shifts(contours, outlined.ed_frame, fit.ventricle)
        if plain.series:
            shifts |= SliceNames(plain.series, fit.slices).shifts
        self.shifts = shifts
        self.borders = border_observations(contours, outlined.ed_frame, fit.ventricle, self.shifts)

    @property
    def edv_ml(self) -> float:
        outlined = self.outlined
        return float(outlined.contours.cavity_ml[outlined.ed_frame]) if self._reports_discs else super().edv_ml

    @property
    def mass_g(self) -> float:
        return self.outlined.contours.mass_g(self.outlined.ed_frame) if self._reports_discs else super().mass_g

    @property
    def _reports_discs(self) -> bool:
        return self.by_discs and self._fits_borders

    def decides(self, key: str) -> bool:
        return super().decides(key) or (self._reports_discs and key in ("esv_ml", "ef_percent"))

    def evidence(self, markers: Markers, has_own_markers: bool) -> Evidence:
        """Add the contours and, unless the ``markers`` follow the ring better, the slices that it passes."""
        if not self._fits_borders:
            return super().evidence(markers, has_own_markers)
        ventricle, borders = self.reference.fit.ventricle, self.borders
        if ventricle.is_short_axis(markers.normal).all() and not len(self.reference.later):
            borders = Borders.join(
                [borders, ring_observations(self.outlined.contours, self.outlined.ed_frame, ventricle)]
            )
        factor = BESIDE_MARKERS if has_own_markers else 1.0
        borders = replace(borders, sd_mm=factor * borders.sd_mm, slip_sd_mm=factor * borders.slip_sd_mm)
        return Evidence(markers, (borders,), has_own_markers)

    def visible(self, measures: Measures, motion: Motion) -> tuple[Measures, FloatArray | None]:
        if not self._fits_borders:
            return measures, None
        visible_ml = self._visible_ml(motion)
        return self._with_thickening(self._with_volumes(measures, visible_ml), motion), visible_ml

    def used_geometry(self, given: Geometry, schedule: Schedule) -> Geometry:
        return self.outlined.geometry(self.reference.borders, schedule.rr_ms if schedule.timed else None)

    def warnings(self, measures: Measures, motion: Motion) -> list[str]:
        """Return reasons to check the contours, or the ``motion`` beside them."""
        outlined = self.outlined
        es_frame = int(self.clock.gap_ms(outlined.time_ms, measures.es_ms).argmin())
        warnings = stack_warnings(outlined.contours, outlined.ed_frame, es_frame, self.by_discs)
        if self.by_discs and self.clock.rr_ms is None and es_frame == len(outlined.time_ms) - 1 > 1:
            warnings.append(UNFINISHED_WARNING)
        contours, ventricle = outlined.contours, motion.ventricle
        top_mm = contours.heights_mm[contours.basal_slices.min()]
        parallel = [each for each in self._excluded if abs(each.plane.normal @ contours.axes[0]) > PARALLEL_COSINE]
        if (
            self.by_discs
            and top_mm == contours.heights_mm[0]
            and any(middle_of(each) @ contours.axes[0] < top_mm for each in parallel)
        ):
            warnings.append(BASE_MISSING)
        ef = 100 * (
            1
            - cavity_volume_ml(ventricle.mesh, ventricle.parameters + motion.displacements(measures.es_ms))
            / ventricle.cavity_ml
        )
        if abs(ef - measures.totals["ef_percent"].value) > MAX_EF_DISCORD:
            warnings.append(
                f"The wall's motion gives an EF of {ef:.0f}%, unlike the borders. Check both, and any markers."
            )
        return warnings

    def notes(self) -> list[str]:
        by_discs = self._reports_discs
        about_stack = stack_notes(self.outlined.contours, self.outlined.ed_frame, by_discs)
        return [*self.outlined.notes, BY_DISCS if by_discs else BY_MODEL, *about_stack]

    def _visible_ml(self, motion: Motion) -> FloatArray | None:
        """Return the model's cavity (T,) out to the visible border; None if the user's own points decide it."""
        outlined, ventricle = self.outlined, motion.ventricle
        if any(len(each.endo) for frame, each in outlined.loose.items() if frame != outlined.ed_frame):
            return None
        compact_ml = cavity_volume_ml(ventricle.mesh, ventricle.parameters + motion.displacements(outlined.time_ms))
        return compact_ml + lining_ml(self.borders, motion, outlined.time_ms)

    def _with_volumes(self, measures: Measures, visible_ml: FloatArray | None) -> Measures:
        """Return the measures with the volumes of the visible cavity, in place of the compact wall's."""
        if self.by_discs:
            return with_disc_volumes(measures, self.outlined.contours, self.clock)
        return measures if visible_ml is None else with_visible_cavity(measures, visible_ml, self.clock)

    def _with_thickening(self, measures: Measures, motion: Motion) -> Measures:
        """Return the measures with the visible wall's thickening, if a frame shows ES."""
        if self.clock.gap_ms(self.outlined.time_ms, measures.es_ms).min() > NEAR_FRAME_BEATS * self.clock.beat_ms:
            return measures
        return with_visible_thickening(measures, self.outlined.contours, motion)

    def _fit(
        self, plain: CineStudy, borders: Moment, stack_base: FloatArray, loose: Moment
    ) -> tuple[Moment, VentricleFit]:
        if is_dense(loose.endo):
            return borders, fit_ventricle(borders)
        if len(borders.base):
            fit, base_sd_mm = fit_ventricle(borders), MARKED_BASE_SD_MM
        else:
            base_sd_mm = OUTLINED_BASE_SD_MM
            fit = fit_ventricle(replace(borders, base=stack_base), base_sd_mm=base_sd_mm)
        slab_mm = float(np.median(self.outlined.contours.slabs_mm))
        found = long_axis_landmarks(plain, fit.ventricle, self.clock, slab_mm)
        missing = {kind: points for kind, points in found.items() if not len(getattr(borders, kind))}
        if not missing:
            return borders, fit
        borders = replace(borders, **missing)  # type: ignore[arg-type]
        base = borders.base if len(borders.base) else stack_base
        return borders, fit_ventricle(replace(borders, base=base), base_sd_mm=base_sd_mm)
