"""The model cut by the images at ED and ES, for the report."""

from collections.abc import Iterator, Sequence

import numpy as np

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.files.report.markup import Markup
from LVCommon.files.report.page import gallery
from LVCommon.files.report.pictures import picture
from LVCommon.volume import Volume
from LVDeformationLib.analysis.echo_measures import View
from LVDeformationLib.analysis.result import Result
from LVDeformationLib.echo.sector import free_of_text
from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import CineSeries, CineStudy, VolumeSequence
from LVDeformationLib.motion.result import Motion
from LVDeformationLib.segmentation.contours import Contours
from LVDeformationLib.tracking.loops import Images, study_times
from LVDeformationLib.ventricle.mesh import ENDO, EPI
from LVDeformationLib.ventricle.triangles import triangulate

MOST_PICTURES_IN_A_ROW = 4
RESLICE_PIXELS = 128
RESLICED_FRAMES = 6
RESLICE_WIDTH = 1.6
"""Of a plane through a volume, in ventricle lengths."""


def model_over_images(
    result: Result, study: CineStudy, contours: Contours | None = None, views: Sequence[View] = ()
) -> list[Markup]:
    """An ED row above an ES row: a stack's ``contours``, the borders of echo ``views``, and elsewhere the model."""
    motion, ventricle = result.motion, result.motion.ventricle
    loops = [*study.series, *(series for volumes in study.volumes[:1] for series in _reslice(volumes, result))]
    loops = [series for series in loops if series.name not in result.settings.excluded_slices]
    stack = [series for name in (contours.names if contours else ()) for series in loops if series.name == name]
    loops = [series for series in loops if series not in stack and all(view.series is not series for view in views)]
    loops = [series for series in loops if len(outline_in_slice(motion, series, motion.clock.ed_ms, ENDO))]
    is_short = {series.name: ventricle.is_short_axis(series.plane.normal) for series in loops}
    loops.sort(key=lambda series: abs(series.plane.distance(ventricle.frame.origin)))

    galleries = [gallery(row) for row in zip(*(_traced_pair(view, result) for view in views), strict=True)]
    for short in (False, True):
        group = [series for series in loops if is_short[series.name] == short]
        count = min(len(group), MOST_PICTURES_IN_A_ROW)
        pairs = [_pair(group[int((place + 0.5) * len(group) / count)], result) for place in range(count)]
        galleries += [gallery(row) for row in zip(*pairs, strict=True)]
    for start in range(0, len(stack), MOST_PICTURES_IN_A_ROW):
        pairs = [_pair(series, result, contours) for series in stack[start : start + MOST_PICTURES_IN_A_ROW]]
        galleries += [gallery(row) for row in zip(*pairs, strict=True)]
    return galleries


def _pair(series: CineSeries, result: Result, contours: Contours | None = None) -> list[Markup]:
    """Each picture has the model at that frame's own time, moved back by the slice's breath-hold shift."""
    motion, plane = result.motion, series.plane
    frames, times_ms = _ed_and_es(series, result)
    if contours:
        index = contours.names.index(series.name)
        pixels = plane.to_indices(contours.points)[..., ::-1]
        own = pixels[index, motion.clock.gap_ms(times_ms[:, None], contours.time_ms[index]).argmin(axis=1)]
        sides = np.stack([own, np.roll(own, 1, axis=2)], axis=3)
        outlines = [[lines[np.isfinite(lines).all(axis=(1, 2))] for lines in moment] for moment in sides]
        around = pixels[contours.exists]
    else:
        outlines = [[outline_in_slice(motion, series, time_ms, w) for w in (ENDO, EPI)] for time_ms in times_ms]
        around = np.concatenate([lines for layers in outlines for lines in layers])
    return _pictures(series, frames, outlines, around, result)


def _traced_pair(view: View, result: Result) -> list[Markup]:
    frames = np.array([0, view.es_frame])
    pixels = (view.tracing.borders[frames] / view.series.plane.spacing_mm)[..., ::-1]
    return _pictures(view.series, frames, [list(moment[:, None]) for moment in pixels], pixels, result)


def _pictures(
    series: CineSeries, frames: IntArray, outlines: Sequence[Sequence[FloatArray]], around: FloatArray, result: Result
) -> list[Markup]:
    aspect = series.plane.spacing_mm[0] / series.plane.spacing_mm[1]
    shown = np.where(free_of_text(series.frames, result.settings.speckle), series.frames[frames], series.frames.min())
    return [
        picture(f"{series.name}, {moment}", image, layers, around, aspect)
        for moment, image, layers in zip(("ED", "ES"), shown, outlines, strict=True)
    ]


def _ed_and_es(loop: Images, result: Result) -> tuple[IntArray, FloatArray]:
    """The frames nearest to ED and ES, and their study times."""
    clock = result.motion.clock
    times_ms = study_times(loop, clock)
    frames = clock.gap_ms(times_ms, [[result.measures.ed_ms], [result.measures.es_ms]]).argmin(axis=1)
    return frames, times_ms[frames]


def outline_in_slice(motion: Motion, series: CineSeries, time_ms: float, layer: float) -> FloatArray:
    """The lines (L, 2, 2), in (column, row), along which the slice cuts a layer of the wall."""
    material, faces = triangulate(layer)
    vertices = motion.ventricle.positions(material, motion.displacements(time_ms))
    return _cut(vertices - motion.slice_shifts.get(series.name, 0), faces, series.plane)


def _cut(vertices: FloatArray, faces: IntArray, plane: ImagePlane) -> FloatArray:
    """The lines (L, 2, 2), in (column, row), along which a plane cuts triangles."""
    heights, pixels = plane.distance(vertices), plane.to_indices(vertices)[:, ::-1]
    ends = np.roll(faces, 1, axis=1)
    crossing = (heights[faces] > 0) != (heights[ends] > 0)
    start, end = faces[crossing], ends[crossing]
    share = heights[start] / (heights[start] - heights[end])
    return (pixels[start] + share[:, None] * (pixels[end] - pixels[start])).reshape(-1, 2, 2)


def _reslice(volumes: VolumeSequence, result: Result) -> Iterator[CineSeries]:
    """Two long-axis planes and one short-axis plane, on ED, ES and a few frames that show what stands still."""
    ventricle = result.motion.ventricle
    count = len(volumes.frames)
    frames = np.union1d(_ed_and_es(volumes, result)[0], np.arange(0, count, -(-count // RESLICED_FRAMES)))
    times_ms = study_times(volumes, result.motion.clock)[frames]
    center = ventricle.frame.to_patient([ventricle.length_mm / 2, 0, 0])
    indices = np.moveaxis(np.indices((RESLICE_PIXELS, RESLICE_PIXELS)), 0, -1)
    for name, axes in (("septal to lateral", [0, 1]), ("anterior to inferior", [0, 2]), ("short axis", [2, 1])):
        steps = ventricle.frame.axes[axes] * [[1], [-1]] * RESLICE_WIDTH * ventricle.length_mm / RESLICE_PIXELS
        plane = ImagePlane(center - steps.sum(axis=0) * RESLICE_PIXELS / 2, steps)
        pixels = [Volume(volumes.frames[frame], volumes.index_to_lps).sample(plane.to_lps(indices)) for frame in frames]
        yield CineSeries(name=name, frames=np.array(pixels), plane=plane, time_ms=times_ms)
