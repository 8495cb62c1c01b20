"""Placing, correcting and importing markers.

The calls of `LVDeformationLogic` with the same names say what each function does.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.errors import InputError
from LVCommon.files.inputs import FilePath
from LVCommon.frames import flip_lps_ras
from LVCommon.progress import Progress
from LVCommon.scene.views import SLICE_VIEWS, show_image
from LVCommon.threads import one_blas_thread
from LVDeformationLib.checks import check_markers
from LVDeformationLib.files.markers import read_markers
from LVDeformationLib.logic import corrections, viewing
from LVDeformationLib.logic.session import Session
from LVDeformationLib.measures.result import Result
from LVDeformationLib.pipeline import Pipeline
from LVDeformationLib.study.images import CineSeries, CineStudy, loops_of
from LVDeformationLib.study.observations import Markers
from LVDeformationLib.study.schedule import make_schedule
from LVDeformationLib.tracking.markers import track_marker
from LVDeformationLib.tracking.tags.tracker import tag_patterns
from LVDeformationLib.ventricle.motion import Motion


def add_marker(session: Session, position: ArrayLike, frame: int | None, progress: Progress, wait: bool) -> str:
    pipeline, point = session.fit(), flip_lps_ras(position)
    loops, markers = loops_of(pipeline.study), session.store.markers()
    shown = [session.state[f"shown_{view}"] for view in SLICE_VIEWS]
    loop = corrections.loop_at(sorted(loops.values(), key=lambda each: each.name not in shown), point)
    if isinstance(loop, CineSeries) and tag_patterns(CineStudy((loop,)), pipeline.ventricle):
        raise InputError(f"{loop.name} is tagged, and its tags are followed without markers. Use a plain series.")
    label = next(label for n in range(1, len(markers) + 2) if (label := f"M{n}") not in markers.label)
    time_ms = pipeline.schedule.time_ms[session.frame(frame)]
    clicks = {corrections.frame_at(loop, pipeline.clock, time_ms): point}
    added = track_marker(loop, label, clicks, _motion(session))
    check_markers(added, pipeline.ventricle)
    _change(session, Markers.join([markers, added]), label, progress, wait, loop.name)
    return label


def move_marker(
    session: Session, label: str, position: ArrayLike, frame: int | None, progress: Progress, wait: bool
) -> None:
    pipeline = session.fit()
    markers, row = _row_of(session, pipeline, label, frame)
    markers = corrections.moved(markers, row, flip_lps_ras(position), pipeline.clock)
    if not session.store.is_tracked(label):
        _change(session, markers, label, progress, wait)
        return
    loops = loops_of(pipeline.study)
    loop = loops.get(markers.slice_id[row]) or corrections.loop_at([*pipeline.study.volumes], markers.position[row])
    markers = corrections.tracked_again(markers, label, loop, pipeline.clock, _motion(session))
    _change(session, markers, label, progress, wait, loop.name)


def drag_marker(session: Session, label: str) -> Callable[[ArrayLike], None]:
    pipeline = session.fit()
    markers, row = _row_of(session, pipeline, label, None)
    time_ms, rest = pipeline.schedule.time_ms[session.timeline.frame], session.store.tracked()

    @one_blas_thread()
    def preview(position: ArrayLike) -> None:
        if _motion(session):
            moved = corrections.moved(markers, row, flip_lps_ras(position), pipeline.clock)
            session.display.preview(pipeline.refit(rest.with_markers(moved).observations), pipeline.study, time_ms)

    return preview


def delete_markers(session: Session, labels: Sequence[str], progress: Progress, wait: bool) -> None:
    session.fit()
    markers = session.store.markers()
    if unknown := set(labels).difference(markers.label):
        raise InputError(f"There is no marker '{min(unknown)}'. Choose one of those in the scene.")
    _change(session, markers.select(~np.isin(markers.label, labels)), "", progress, wait)


def go_to_worst_marker(session: Session) -> str:
    session.finish_update()
    markers, motion = session.store.markers(), _motion(session)
    markers = markers.select(~np.isin(markers.slice_id, session.state["excluded_series"]))
    if motion is None or markers.pinned.all():
        raise InputError("There is no tracked marker to check. Track or analyze first.")
    rows, current = corrections.worst_rows(markers, motion), session.state["current_marker"]
    ranked = markers.label[rows].tolist()
    row = rows[(ranked.index(current) + 1) % len(rows) if current in ranked else 0]
    time_ms = motion.clock.study_time(markers.time_ms[row], markers.rr_ms[row])
    session.timeline.go_to_nearest(float(time_ms))
    name = next((name for name in (markers.slice_id[row], "volume-1") if name in session.loops.names), None)
    if name:
        field_mm = viewing.FIELD_PER_LENGTH * motion.ventricle.length_mm / 2
        show_image("Red", session.loops.proxy(name), markers.position[row], field_mm)
        session.state["shown_Red"] = str(name)
    session.state["current_marker"] = str(markers.label[row])
    return session.state["current_marker"]


def import_markers(session: Session, path: FilePath, progress: Progress) -> Result:
    markers = read_markers(Path(path))
    pipeline = session.build(markers)[1]
    # This refuses times that cannot be matched with the images'.
    make_schedule(session.loops.study(), markers, session.geometry.read(), pipeline.settings)
    session.follow_inputs()
    result = session.analyze(progress, markers)
    session.store.mark_all_imported()
    return result


def _motion(session: Session) -> Motion | None:
    result = session.result()
    return result.motion if result else None


def _row_of(session: Session, pipeline: Pipeline, label: str, frame: int | None) -> tuple[Markers, int]:
    ticks = pipeline.schedule.time_ms
    return corrections.with_row_at(session.store.markers(), label, pipeline.clock, ticks, session.frame(frame))


def _change(
    session: Session, markers: Markers, current: str, progress: Progress, wait: bool, followed_in: str = ""
) -> None:
    if session.result():
        session.analyze(progress, markers, wait=wait)
    else:
        session.show_markers(session.fit(), markers, ())
    if followed_in:
        session.state["followed_markers"] = {**session.state["followed_markers"], current: followed_in}
    session.state["current_marker"] = current
