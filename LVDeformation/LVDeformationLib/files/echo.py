"""2D echo: multi-frame ultrasound DICOM, and the table that describes the views."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.dicom import frame_count, read_header, read_pixels, reading
from LVCommon.files.tables import Table, read_table
from LVDeformationLib.echo.loop import EchoLoop, grey_sector
from LVDeformationLib.echo.views import PRESETS, EchoView

MOST_PIXELS = 1_000_000_000
MOST_VIEWS = 24
TWO_DIMENSIONAL, TISSUE, COLOR_FLOW, CENTIMETERS = 1, 1, 2, 3
"""Codes of the ultrasound region: its spatial format, two of its data types, and its physical unit."""
MM_PER_CM = 10.0


def read_echo_loop(path: Path) -> EchoLoop:
    """A grey, RGB, YBR or palette loop, with its scale if the file states a possible one."""
    header = read_header(path) if path.is_file() else None
    if header is None:
        raise InputError(f"{path} is missing or is not DICOM. Give an echo loop as multi-frame DICOM.")
    with reading(path):
        if header.get("Modality") != "US":
            raise InputError(f"{path.name} is not ultrasound. Give MR and CT as images, with a geometry.")
        if frame_count(header) * header.Rows * header.Columns > MOST_PIXELS:
            raise InputError(f"{path.name} has over {MOST_PIXELS:,} pixels. Export a few beats only.")
        pixels = read_pixels(path)
        if header.PhotometricInterpretation == "PALETTE COLOR":
            pixels = apply_color_lut(pixels, header)
        elif header.PhotometricInterpretation == "MONOCHROME1":
            pixels = pixels.max() - pixels
        box, spacing_mm = _region(header)
        frames = np.zeros(pixels.shape[:3], np.uint8)
        frames[:, *box] = grey_sector(pixels[:, *box])
        waves = np.atleast_1d(np.array(header.get("RWaveTimeVector") or [], float))
        return EchoLoop(frames, _times(header), spacing_mm, tuple(waves.tolist()))


def read_echo_views(path: Path, frame_ms: float | None = None) -> list[EchoView]:
    """The table ``file,view,point,frame,column,row``; files are relative to it. ``frame_ms`` replaces their timing."""
    table = read_table(path, ["file", "view", "point", "frame", "column", "row"])
    groups = defaultdict(list)
    for row, (file, view) in enumerate(zip(table.text("file"), table.text("view"), strict=True)):
        groups[view.lower(), file.replace("\\", "/")].append(row)
    if len(groups) > MOST_VIEWS:
        raise InputError(
            f"{path.name} lists {len(groups)} loops; the limit is {MOST_VIEWS}. Keep the best of each view."
        )
    patients, views = set(), []
    for (preset, file), rows in sorted(groups.items()):
        if preset not in PRESETS:
            raise InputError(f"{path.name}, line {table.lines[rows[0]]}: the view must be one of {', '.join(PRESETS)}.")
        try:
            loop = read_echo_loop(path.parent / file)
        except InputError as error:
            # A cohort's table keeps this message, and a file's name may be the patient's.
            cause = str(error).removeprefix(str(path.parent / file)).removeprefix(Path(file).name)
            raise InputError(f"{path.name}, line {table.lines[rows[0]]}: the file{cause}") from None
        patients.add(str((read_header(path.parent / file) or pydicom.Dataset()).get("PatientID", "")))
        if frame_ms is not None:
            loop = replace(loop, time_ms=np.arange(len(loop.frames)) * frame_ms, r_waves_ms=())
        views.append(_view(table, np.array(rows), preset, loop))
    if len(patients - {""}) > 1:
        raise InputError(f"The loops in {path.name} are of more than one patient. List one patient's views.")
    return views


def _region(header: pydicom.Dataset) -> tuple[tuple[slice, slice], FloatArray | None]:
    """The largest 2D region and its pixel size. One that overhangs the picture was measured before a resize."""
    whole = slice(None), slice(None)
    regions = [
        (
            slice(each.RegionLocationMinY0, each.RegionLocationMaxY1 + 1),
            slice(each.RegionLocationMinX0, each.RegionLocationMaxX1 + 1),
            each,
        )
        for each in header.get("SequenceOfUltrasoundRegions") or ()
        if each.RegionSpatialFormat == TWO_DIMENSIONAL and each.RegionDataType in (TISSUE, COLOR_FLOW)
    ]
    if not regions:
        return whole, _possible(header.get("PixelSpacing") or (0, 0))
    rows, columns, region = max(
        regions, key=lambda each: (each[0].stop - each[0].start) * (each[1].stop - each[1].start)
    )
    if not (rows.start < rows.stop <= header.Rows + 1 and columns.start < columns.stop <= header.Columns + 1):
        return whole, None
    in_cm = region.PhysicalUnitsXDirection == region.PhysicalUnitsYDirection == CENTIMETERS
    return (rows, columns), _possible(in_cm * MM_PER_CM * np.abs([region.PhysicalDeltaY, region.PhysicalDeltaX]))


def _possible(spacing_mm: FloatArray | tuple[float, float]) -> FloatArray | None:
    spacing = np.array(spacing_mm, float).reshape(2)
    return spacing if ((spacing > 0.01) & (spacing < 3)).all() else None


def _times(header: pydicom.Dataset) -> FloatArray | None:
    count = frame_count(header)
    steps = np.atleast_1d(np.array(header.get("FrameTimeVector") or [], float))[1:]
    if len(steps) != count - 1:
        rate = float(header.get("CineRate") or 0)
        steps = np.full(count - 1, float(header.get("FrameTime") or (1000 / rate if rate else 0)))
    return np.append(0, steps.cumsum()) if (steps > 0).all() else None


def _view(table: Table, rows: np.ndarray, preset: str, loop: EchoLoop) -> EchoView:
    labels = np.array(table.text("point"))[rows]
    names = np.char.replace(np.char.lower(labels), "centre", "center")
    points = np.column_stack([table.numbers("row"), table.numbers("column")])[rows]
    frames, wanted = table.numbers("frame")[rows].round(), PRESETS[preset].clicks
    at_ed = np.isin(names, [*wanted, "endo", "epi"])
    if any(np.count_nonzero(names == name) != 1 for name in wanted) or np.ptp(frames[at_ed]):
        raise InputError(
            f"{table.name}: view {preset} needs one each of the points {', '.join(wanted)}, all on its ED frame."
        )
    markers: dict[str, dict[int, FloatArray]] = defaultdict(dict)
    for label, frame, point in zip(labels[~at_ed], frames[~at_ed], points[~at_ed], strict=True):
        markers[str(label)][int(frame)] = point
    next_ed, scale = (
        next((value for value in table.numbers(column, optional=True)[rows] if not np.isnan(value)), None)
        for column in ("next_ed_frame", "mm_per_pixel")
    )
    endo, epi = (points[names == name] if name in names else None for name in ("endo", "epi"))
    clicks = np.vstack([points[names == name] for name in wanted])
    next_ed_frame = None if next_ed is None else round(next_ed)
    return EchoView(loop, preset, clicks, int(frames[at_ed][0]), next_ed_frame, scale, endo, epi, markers)
