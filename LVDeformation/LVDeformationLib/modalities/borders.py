"""Where a study's borders come from, and what they add to the fit and to the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from LVCommon.arrays import FloatArray
from LVDeformationLib.measures.echo import TracedView
from LVDeformationLib.measures.measures import Measures
from LVDeformationLib.measures.result import Result
from LVDeformationLib.modalities.imaging import Imaging
from LVDeformationLib.segmentation.cine.contours import Contours
from LVDeformationLib.settings import Settings
from LVDeformationLib.study.clock import Clock
from LVDeformationLib.study.geometry import Geometry
from LVDeformationLib.study.observations import Borders, Markers
from LVDeformationLib.study.schedule import Schedule
from LVDeformationLib.ventricle.motion import Motion
from LVDeformationLib.ventricle.reference import Reference, find_reference


@dataclass(frozen=True, eq=False)
class Evidence:
    """The ``markers`` as they are fitted, and the source's own ``borders``.

    ``tracked_slices`` names the slices that had markers. ``speckle_excess`` says, for each outlined echo view, by what
    fraction its speckle moved further than its borders.
    """

    markers: Markers
    borders: tuple[Borders, ...] = ()
    has_own_markers: bool = False
    tracked_slices: frozenset[str] = frozenset()
    speckle_excess: Mapping[str, float] = field(default_factory=dict)


class BorderSource:
    """What every source gives the pipeline. By default it adds nothing to what is tracked.

    Attributes
    ----------
    reference
        The ED mesh, and the user's borders at other times.
    contours, views
        The short-axis contours or the apical views, if the source has those on every frame.
    shifts
        The breath-hold shift (3,), LPS mm, of each slice that the source has placed.
    """

    reference: Reference
    clock: Clock
    contours: Contours | None = None
    views: Sequence[TracedView] = ()
    shifts: Mapping[str, FloatArray] = {}

    @property
    def has_every_frame(self) -> bool:
        """Whether it outlines the ventricle through the beat."""
        return bool(self.contours or self.views)

    @property
    def edv_ml(self) -> float:
        """The cavity's volume at ED, as a result will have it."""
        return self.reference.fit.ventricle.cavity_ml

    @property
    def mass_g(self) -> float:
        """The wall's mass, as a result will have it."""
        return self.reference.fit.ventricle.mass_g

    def decides(self, key: str) -> bool:
        """Return whether this one of a result's totals follows from the borders alone, whatever the motion."""
        return key in ("edv_ml", "mass_g")

    def evidence(self, markers: Markers, has_own_markers: bool) -> Evidence:
        """Return what the motion is fitted to, besides tracked borders and tags."""
        return Evidence(markers, has_own_markers=has_own_markers)

    def widened(self, motion: Motion, evidence: Evidence, imaging: Imaging) -> Motion:
        """Return the motion with the errors that no residual can show: those of the images, unless borders prevail."""
        return imaging.widened(motion, evidence.has_own_markers)

    def visible(self, measures: Measures, motion: Motion) -> tuple[Measures, FloatArray | None]:
        """Return the measures of the visible border, and the model's cavity (T,), ml, out to it if that differs."""
        return measures, None

    def warnings(self, measures: Measures, motion: Motion) -> Sequence[str]:
        """Return reasons to check the borders."""
        return ()

    def notes(self) -> Sequence[str]:
        """Return how the borders were used."""
        return ()

    def completed(self, result: Result, evidence: Evidence) -> Result:
        """Return the result with what only this source reports."""
        return result

    def used_geometry(self, given: Geometry, schedule: Schedule) -> Geometry:
        """Return every border that is used, with its time."""
        rr_ms, times = schedule.rr_ms if schedule.timed else None, map(schedule.time_of, given.moments)
        return Geometry.of(
            replace(moment, time_ms=self.clock.ed_ms if time is None else time, frame=None, rr_ms=rr_ms)
            for moment, time in zip(given.moments, times, strict=True)
        )


class GivenBorders(BorderSource):
    """The user's geometry alone, at ED and perhaps at other times."""

    def __init__(self, geometry: Geometry, schedule: Schedule, settings: Settings) -> None:
        self.reference = find_reference(geometry, schedule, settings.ed_ms)
        self.clock = Clock(schedule.rr_ms, self.reference.ed_ms, settings.es_ms)
