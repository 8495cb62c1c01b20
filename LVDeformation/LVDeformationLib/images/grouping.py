"""Sort loose frames into slice loops, by where and when they were taken.

File names and instance numbers mean different things to different scanners, so they only break ties.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVDeformationLib.images.plane import ImagePlane
from LVDeformationLib.images.series import FULL_LOOP_FRAMES, CineSeries, CineStudy
from LVDeformationLib.tags.pattern import same_tagging

SAME_PLANE_MM = 0.2  # How far the corners of two frames of one slice may differ, through rounding.
LEAST_LOOP_MS = 150.0  # Frames closer together than this show one moment of many beats: perfusion, or a T1 map.
MOST_FRAMES = 1000
MOST_PIXELS = 2**31


@dataclass(frozen=True, eq=False)
class LooseFrame:
    """One 2D image whose place in the study is not yet known.

    ``read_pixels`` returns ``shape`` = (rows, columns) values, and is called only for frames that are kept.
    ``source`` tells one acquisition from another (a series UID, a node). ``order`` rises with acquisition time.
    ``frames_per_beat`` is 0 if unknown.
    Of two loops in one plane with the same ``protocol``, the later is a repeat that replaces the earlier.
    """

    plane: ImagePlane
    shape: tuple[int, int]
    read_pixels: Callable[[], NDArray[np.number]]
    trigger_ms: float | None = None
    rr_ms: float | None = None
    frames_per_beat: int = 0
    source: Hashable = ""
    order: tuple[float, ...] = ()
    protocol: Hashable = ""
    is_derived: bool = False
    """A workstation's copy, perhaps with contours drawn in, comes later than the original but does not replace it."""


Frames = list[LooseFrame]


def group_frames(frames: Iterable[LooseFrame]) -> CineStudy:
    """The slice loops among ``frames``, named ``slice-1``, ``slice-2``, ... stack by stack, in order of position."""
    ordered = sorted(frames, key=lambda frame: frame.order)
    slices = [_loops(alike) for plane in _by_plane(ordered) for alike in _by(plane, lambda frame: frame.protocol)]
    candidates = [loop for loops in slices for loop in loops]
    if not candidates:
        raise InputError(
            "None of the images is a cine loop: no slice position has several frames with their own trigger times or "
            "instance numbers. Give the series that show the heart beating."
        )
    is_cine = _cine_test(candidates)
    slices = [kept for loops in slices if (kept := [loop for loop in loops if is_cine(loop)])]
    cines = [loop for loops in slices for loop in loops]
    check_size(max(map(len, cines)), sum(len(loop) * math.prod(loop[0].shape) for loop in cines))
    kinds = [kind for loops in slices for kind in _by_tagging([_series(loop) for loop in loops])]
    chosen = sorted(map(_last_complete, kinds), key=lambda series: _position(series.plane))
    repeats = sum(len(kind) > 1 for kind in kinds)
    others = len(ordered) - sum(map(len, cines))
    untimed = sum(series.time_ms is None for series in chosen)
    notes = {
        f"{repeats} slices were acquired more than once; the last complete loop of each is used.": repeats,
        f"{others} images that are copies or belong to no cine loop were left out.": others,
        f"{untimed} slices have no trigger times; their frames are taken as evenly spaced over one beat.": untimed,
    }
    series = tuple(replace(one, name=f"slice-{number}").with_clock() for number, one in enumerate(chosen, 1))
    return CineStudy(series, warnings=tuple(note for note, count in notes.items() if count))


def check_size(frames: int, pixels: int) -> None:
    """Refuse a study with too many `frames` in one loop, or too many `pixels` in all."""
    if frames > MOST_FRAMES:
        raise InputError(f"A loop has {frames:,} frames; the limit is {MOST_FRAMES:,}. Export a single beat.")
    if pixels > MOST_PIXELS:
        raise InputError(f"The loops hold {pixels:,} pixels; the limit is {MOST_PIXELS:,}. Crop them to the heart.")


def _by(frames: Frames, key: Callable[[LooseFrame], Hashable]) -> list[Frames]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return list(groups.values())


def _by_plane(frames: Frames) -> list[Frames]:
    """Frames whose corners coincide."""
    groups: list[Frames] = []
    for sized in _by(frames, lambda frame: frame.shape):
        corner_indices = np.vstack([np.zeros(2), np.diag(sized[0].shape)])
        corners = np.array([frame.plane.to_lps(corner_indices) for frame in sized])
        left = np.arange(len(sized))
        while left.size:
            same = np.abs(corners[left] - corners[left[0]]).max(axis=(1, 2)) <= SAME_PLANE_MM
            groups.append([sized[index] for index in left[same]])
            left = left[~same]
    return groups


def _loops(frames: Frames) -> list[Frames]:
    """The loops in one plane, in the order they were acquired, each in time order."""
    sources = _by(frames, lambda frame: frame.source)
    if all(len(source) == 1 for source in sources):  # Exported as one series for each phase.
        sources = [frames]
    loops = [_in_time_order(run) for source in sources for run in _runs(source)]
    return sorted((loop for loop in loops if len(loop) > 1), key=lambda loop: not loop[0].is_derived)


def _runs(frames: Frames) -> list[Frames]:
    """Split a slice that was repeated within its series: where the trigger time starts again, else after each beat."""
    times = _times(frames)
    if times is None:
        # Frames that nothing puts in order are copies of one another, or else cannot make a loop.
        frames, beat = list({frame.order: frame for frame in frames}.values()), frames[0].frames_per_beat
        if beat < FULL_LOOP_FRAMES or len(frames) % beat:
            return [frames]
        return [frames[start : start + beat] for start in range(0, len(frames), beat)]
    runs = np.split(np.arange(len(frames)), np.flatnonzero(np.diff(times) < 0) + 1)
    if all(len(run) >= FULL_LOOP_FRAMES // 2 and times[run[0]] < times.min() + np.ptp(times) / 4 for run in runs):
        return [[frames[index] for index in run] for run in runs]
    return [frames]


def _in_time_order(frames: Frames) -> Frames:
    if _times(frames) is None:
        return frames
    latest = {frame.trigger_ms: frame for frame in frames}
    return sorted(latest.values(), key=lambda frame: frame.trigger_ms or 0.0)


def _times(frames: Sequence[LooseFrame]) -> FloatArray | None:
    """Trigger times, unless some are missing or all were overwritten with one value."""
    times = np.array([frame.trigger_ms for frame in frames], dtype=float)
    return times if np.isfinite(times).all() and np.ptp(times) > 0 else None


def _cine_test(candidates: list[Frames]) -> Callable[[Frames], bool]:
    """A test that tells cine loops from the other repeated images of the same study."""

    def spans_a_beat(loop: Frames) -> bool:
        times = _times(loop)
        return times is not None and np.ptp(times) >= LEAST_LOOP_MS

    timed_lengths = {len(loop) for loop in candidates if spans_a_beat(loop)}
    longest = max(timed_lengths or map(len, candidates))

    def is_cine(loop: Frames) -> bool:
        if longest >= FULL_LOOP_FRAMES and len(loop) < FULL_LOOP_FRAMES // 2:
            return False
        return not timed_lengths or spans_a_beat(loop) or (_times(loop) is None and len(loop) in timed_lengths)

    return is_cine


def _by_tagging(loops: list[CineSeries]) -> list[list[CineSeries]]:
    """Tell a plain loop from a tagged one in its plane, and line tags from those across them, which headers may not."""
    kinds: list[list[CineSeries]] = []
    for loop in loops:
        if kind := next((kind for kind in kinds if same_tagging(kind[0], loop)), None):
            kind.append(loop)
        else:
            kinds.append([loop])
    return kinds


def _last_complete(loops: list[CineSeries]) -> CineSeries:
    """The last of a slice's loops that was not cut short."""
    longest = max(len(loop.frames) for loop in loops)
    return [loop for loop in loops if len(loop.frames) >= 0.75 * longest][-1]


def _position(plane: ImagePlane) -> tuple[float, ...]:
    """A sort key that puts parallel slices together and in order, whichever way their normals point."""
    normal = plane.normal * np.sign(plane.normal[np.argmax(np.abs(plane.normal))])
    return (*np.round(normal, 2), float(plane.origin @ normal))


def _series(loop: Frames) -> CineSeries:
    times = _times(loop)
    # A stated interval that the loop outlasts is the operator's guess before the scan, not the patient's beat.
    least_ms = LEAST_LOOP_MS if times is None else np.ptp(times)
    intervals = [frame.rr_ms for frame in loop if frame.rr_ms and frame.rr_ms > least_ms]
    return CineSeries(
        name="",
        frames=np.stack([frame.read_pixels() for frame in loop]),
        plane=loop[0].plane,
        time_ms=times,
        rr_ms=float(np.median(intervals)) if intervals else None,
    )
