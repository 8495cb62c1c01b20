"""Reading and correcting the borders that the network finds.

The calls of `LVDeformationLogic` with the same names say what each function does.
"""

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError, quoted
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress
from LVDeformationLib.logic.corrections import frame_at
from LVDeformationLib.logic.session import Session
from LVDeformationLib.measures.echo import TracedView
from LVDeformationLib.segmentation.cine.contours import Contours
from LVDeformationLib.segmentation.cine.drawn import LAYER_NAMES, contour_through


def border_points(session: Session, series: str, frame: int | None) -> dict[str, FloatArray]:
    if found := _view(session, series, frame):
        view, own = found
        return dict(zip(LAYER_NAMES, flip_lps_ras(view.series.to_lps(view.tracing.borders[own])), strict=True))
    contours, index, frame = _place(session, series, frame)
    points = contours.points[index, frame]
    return {
        name: flip_lps_ras(points[side]) for side, name in enumerate(LAYER_NAMES) if contours.exists[index, frame, side]
    }


def suggested_borders(session: Session, series: str, frame: int | None) -> dict[str, FloatArray]:
    if _view(session, series, frame):
        return border_points(session, series, frame)
    contours, index, frame = _place(session, series, frame)
    rises, suggested = contours.heights_mm[index] - contours.heights_mm, {}
    for side, name in enumerate(LAYER_NAMES):
        nearest = np.where(contours.exists[:, frame, side], np.abs(rises), np.inf).argmin()
        suggested[name] = flip_lps_ras(contours.points[nearest, frame, side] + rises[nearest] * contours.axes[0])
    return {name: points for name, points in suggested.items() if np.isfinite(points).all()}


def correct_borders(
    session: Session,
    series: str,
    endo: ArrayLike | None,
    epi: ArrayLike | None,
    frame: int | None,
    progress: Progress,
    wait: bool,
) -> None:
    given = {side: flip_lps_ras(points) for side, points in enumerate((endo, epi)) if points is not None}
    if found := _view(session, series, frame):
        if not all(points.ndim == 2 and len(points) and np.isfinite(points).all() for points in given.values()):
            raise InputError("These are no points of a border. Give one or more, each with three numbers.")
        _correct(session, series, found[1], given, progress, wait)
        return
    contours, _, frame = _place(session, series, frame)
    for points in given.values():
        if points.ndim != 2 or not np.isfinite(points).all() or contour_through(points, contours.axes) is None:
            raise InputError("These points do not go round the ventricle. Give four or more, all round it.")
    _correct(session, series, frame, given, progress, wait)


def remove_borders(session: Session, series: str, frame: int | None, progress: Progress, wait: bool) -> None:
    contours, index, frame = _place(session, series, frame)
    others = np.delete(contours.exists[:, frame, 0], index)
    if others[:index].any() and others[index:].any():
        raise InputError(f"{series} has ventricle on both sides. Correct its borders, or leave the series out.")
    _correct(session, series, frame, dict.fromkeys((0, 1), np.empty((0, 3))), progress, wait)


def clear_corrections(session: Session, progress: Progress, wait: bool) -> None:
    with session.state.all_or_nothing():
        session.state["corrections"] = []
        _follow(session, progress, wait)


def _view(session: Session, series: str, frame: int | None) -> tuple[TracedView, int] | None:
    """The outlined echo view of this name, and its own frame that shows on this one of the study."""
    pipeline = session.build()[1]
    for view in pipeline.echo_views:
        if view.series.name == series:
            time_ms = pipeline.schedule.time_ms[session.frame(frame)]
            return view, frame_at(view.series, pipeline.clock, time_ms)
    return None


def _place(session: Session, series: str, frame: int | None) -> tuple[Contours, int, int]:
    contours = session.build()[1].contours
    if contours is None or series not in contours.names:
        listed = ", ".join(contours.names) if contours else "none"
        raise InputError(f"The network did not outline {quoted(series)}. The short-axis slices are: {listed}.")
    return contours, contours.names.index(series), session.frame(frame)


def _correct(
    session: Session, series: str, frame: int, borders: dict[int, FloatArray], progress: Progress, wait: bool
) -> None:
    study = session.build()[1].study
    with session.state.all_or_nothing():
        session.borders.correct(study, series, frame, borders)
        _follow(session, progress, wait)


def _follow(session: Session, progress: Progress, wait: bool) -> None:
    if session.result():
        session.analyze(progress, wait=wait)
    else:
        session.fit()
