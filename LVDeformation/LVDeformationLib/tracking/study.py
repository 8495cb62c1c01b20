"""Place and track markers and borders in a whole study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.progress import Progress, silent
from LVDeformationLib.images.series import CineStudy
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.observations import Borders, Markers, Observations
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.tracking.borders import track_borders
from LVDeformationLib.tracking.landmarks import track_ends, track_features
from LVDeformationLib.tracking.sections import WallLattice
from LVDeformationLib.tracking.view import View
from LVDeformationLib.tracking.volumes import track_volume
from LVDeformationLib.ventricle.model import Ventricle


@dataclass(frozen=True, eq=False)
class Tracking:
    """What the tracker saw, and what the user should know about it."""

    observations: Observations
    warnings: tuple[str, ...] = ()


def track_study(
    study: CineStudy,
    ventricle: Ventricle,
    clock: Clock,
    slice_shifts: Mapping[str, FloatArray],
    estimate: Callable[[Observations], Motion] | None = None,
    progress: Progress = silent,
) -> Tracking:
    """Track every loop that shows the ED `ventricle`.

    `slice_shifts` are the breath-hold shifts known from the geometry, by series name; the others are found from the
    images. `estimate` fits a motion to what has been seen so far, which then guides the search for the rest. Without
    it only markers are tracked, unguided, which is all that Remme's method takes.
    """
    wall = WallLattice(ventricle)
    views = [View(series, wall, clock, slice_shifts.get(series.name, np.zeros(3))) for series in study.series]
    views = [view if view.series.name in slice_shifts else view.aligned() for view in views if view.cuts_wall]
    if not views and not study.volumes:
        raise InputError("The geometry misses the images.")
    shifts = {view.series.name: view.shift for view in views}
    ends = Markers.join(map(track_ends, views))
    guide = estimate(Observations(ends, slice_shifts=shifts)) if estimate else None
    markers, borders = [ends], []
    for number, view in enumerate(views):
        progress(number / len(views), "Tracking the wall")
        markers.append(track_features(view, guide))
        if estimate:
            borders.append(track_borders(view, guide))
    markers += [track_volume(volume, wall, clock, guide) for volume in study.volumes]
    return Tracking(Observations(Markers.join(markers), Borders.join(borders), slice_shifts=shifts))
