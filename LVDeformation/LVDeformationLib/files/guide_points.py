"""Guide-point files of biv-me (``GPFile_000.txt``): both ventricles' contours, in LPS mm."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from LVCommon.arrays import BoolArray
from LVCommon.files.tables import read_table, read_text
from LVDeformationLib.ventricle.geometry import Borders, pooled

SLICE_COLUMNS = ("frameid", "sliceid")


def is_guide_point_file(path: Path) -> bool:
    """Whether a text file's header is biv-me's."""
    return bool(re.search(r"contour[ _]type", read_text(path)[:2000], re.IGNORECASE))


def read_guide_points(path: Path) -> Borders:
    """The left ventricle's points."""
    table = read_table(path, ("x", "y", "z", "contour_type"))
    points = np.column_stack([table.numbers(axis) for axis in "xyz"])
    types = np.char.upper(table.text("contour_type"))
    slices = np.array(table.text(next((name for name in SLICE_COLUMNS if table.has(name)), SLICE_COLUMNS[0])))
    frames, counts = np.unique(np.nan_to_num(table.numbers("time_frame", optional=True)), return_counts=True)

    def named(text: str) -> BoolArray:
        return np.char.find(types, text) >= 0

    # The septum is the LV's outer wall, except in a view of the RV outflow that misses the LV.
    septum = named("RV_SEPTUM") & np.isin(slices, slices[named("LV_E")])
    kinds = {
        "endo": named("LV_ENDOCARDIAL"),
        "epi": named("LV_EPICARDIAL") | septum,
        "rv": named("RV_INSERT") if named("RV_INSERT").any() else septum,
        "apex": named("APEX_POINT"),
        "base": named("MITRAL_VALVE"),
        "anterior": named("PULMONARY_VALVE") | named("AORTA_VALVE"),
    }
    # A file is one frame, though biv-me writes a wrong number on the rows of some slices.
    frame = int(frames[counts.argmax()])
    return replace(pooled([Borders.of_kind(kind, points[rows]) for kind, rows in kinds.items()]), frame=frame)
