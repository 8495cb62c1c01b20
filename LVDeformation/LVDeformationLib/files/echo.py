"""The table that describes 2D echo views: their files, presets, clicks, borders and markers."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError
from LVCommon.files.dicom import reading
from LVCommon.files.dicom_values import identity_of
from LVCommon.files.tables import Table, read_table
from LVCommon.identity import check_one_examination
from LVDeformationLib.echo.views import PRESETS, EchoView
from LVDeformationLib.files.echo_dicom import MOST_PIXELS, pixel_count, read_echo_header, read_echo_loop

MOST_VIEWS, MOST_MARKERS = 24, 200
MOST_STUDY_PIXELS = 4 * MOST_PIXELS
BORDERS = ("endo", "epi")


def read_echo_views(path: Path, frame_ms: float | None = None) -> list[EchoView]:
    """The table ``file,view,point,frame,column,row``; files are relative to it. `frame_ms` replaces their timing."""
    table = read_table(path, ["file", "view", "point", "frame", "column", "row"])
    groups = defaultdict(list)
    for row, (file, view) in enumerate(zip(table.text("file"), table.text("view"), strict=True)):
        if any("\n" in cell for cell in table.rows[row]):  # It may have swallowed file names, so it is never quoted.
            raise InputError(f"{table.name}, line {table.lines[row]}: a cell spans lines. Check the quotation marks.")
        if view.lower() not in PRESETS:
            raise InputError(f"{table.name}, line {table.lines[row]}: the view must be one of {', '.join(PRESETS)}.")
        groups[view.lower(), path.parent / file.replace("\\", "/")].append(row)
    if len(groups) > MOST_VIEWS:
        raise InputError(f"{table.name} lists {len(groups)} loops; the limit is {MOST_VIEWS}. Keep the best of each.")
    views = [_Rows(table.of_rows(rows), *key) for key, rows in sorted(groups.items())]
    _check_headers(views)
    return [view.read(frame_ms) for view in views]


class _Rows:
    """The rows of one view. They are checked here, before any pixels are read."""

    def __init__(self, table: Table, preset: str, file: Path) -> None:
        self.table, self.preset, self.file = table, preset, file
        labels, wanted = table.text("point"), PRESETS[preset].clicks
        names = np.array([label.lower().replace("centre", "center") for label in labels])
        points, frames = np.column_stack([table.numbers("row"), table.numbers("column")]), self._frames("frame")
        at_ed = np.isin(names, wanted + BORDERS)
        if any(np.count_nonzero(names == name) != 1 for name in wanted) or np.ptp(frames[at_ed]):
            raise InputError(
                f"{table.name}, from line {table.lines[0]}: view {preset} needs one each of the points "
                f"{', '.join(wanted)}. They and any borders must all be on its ED frame."
            )
        self.clicks, self.ed_frame = np.vstack([points[names == name] for name in wanted]), int(frames[at_ed][0])
        self.borders = [points[names == name] if name in names else None for name in BORDERS]
        next_ed = self._setting("next_ed_frame", self._frames("next_ed_frame", optional=True))
        self.next_ed_frame = None if next_ed is None else int(next_ed)
        self.mm_per_pixel = self._setting("mm_per_pixel", table.numbers("mm_per_pixel", optional=True))
        self.markers: dict[str, dict[int, FloatArray]] = defaultdict(dict)
        for row in np.flatnonzero(~at_ed):
            if not labels[row] or int(frames[row]) in self.markers[labels[row]]:
                raise InputError(
                    f"{table.name}, line {table.lines[row]}: a marker needs a name of its own, and one row a frame. "
                    f"Name the points of borders {' and '.join(BORDERS)}."
                )
            self.markers[labels[row]][int(frames[row])] = points[row]
        if len(self.markers) > MOST_MARKERS:
            raise InputError(f"{table.name}: view {preset} has over {MOST_MARKERS} markers. Keep the clearest.")

    def read(self, frame_ms: float | None) -> EchoView:
        with self.known_by_line():
            loop = read_echo_loop(self.file, self.clicks.mean(axis=0))
        if frame_ms is not None:
            loop = replace(loop, time_ms=np.arange(len(loop.frames)) * frame_ms, r_waves_ms=())
        (endo, epi), beat = self.borders, (self.ed_frame, self.next_ed_frame)
        return EchoView(loop, self.preset, self.clicks, *beat, self.mm_per_pixel, endo, epi, dict(self.markers))

    @contextmanager
    def known_by_line(self) -> Iterator[None]:
        """A cohort's table keeps the message, and a file's name may be the patient's."""
        place = f"{self.table.name}, line {self.table.lines[0]}"
        try:
            with reading(self.file):
                yield
        except InputError as error:
            cause = str(error).removeprefix(f"{self.file.name} ")
            raise InputError(f"{place}: {cause}" if cause == str(error) else f"{place}: the file {cause}") from None

    def _frames(self, column: str, optional: bool = False) -> FloatArray:
        frames = self.table.numbers(column, optional=optional)
        if (broken := frames % 1 > 0).any():
            line = self.table.lines[broken.argmax()]
            raise InputError(
                f"{self.table.name}, line {line}: column '{column}' must be a whole number, counted from 0."
            )
        return frames

    def _setting(self, column: str, values: FloatArray) -> float | None:
        stated = set(values[~np.isnan(values)].tolist())
        if len(stated) > 1:
            raise InputError(f"{self.table.name}: view {self.preset} has several values under '{column}'. Give one.")
        return stated.pop() if stated else None


def _check_headers(views: list[_Rows]) -> None:
    identities, pixels, name = [], 0, views[0].table.name
    for view in views:
        with view.known_by_line():
            header = read_echo_header(view.file)
            identities.append(identity_of(header))
            pixels += pixel_count(header)
    check_one_examination(identities)
    if pixels > MOST_STUDY_PIXELS:
        raise InputError(f"The loops in {name} have over {MOST_STUDY_PIXELS:,} pixels. Export a few beats only.")
