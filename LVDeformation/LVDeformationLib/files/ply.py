"""PLY surfaces. VTK's reader trusts a file's counts, so a damaged one would crash the process."""

import re
import struct
from collections.abc import Callable
from itertools import islice

import numpy as np

from LVCommon.arrays import FloatArray, IntArray

_NAMES = ("char int8", "uchar uint8", "short int16", "ushort uint16", "int int32", "uint uint32", "float float32")
_CODES = {
    name: code for names, code in zip((*_NAMES, "double float64"), "bBhHiIfd", strict=True) for name in names.split()
}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}

Take = Callable[[str, int], tuple[float, ...]]
"""Gives the next values of a PLY type, so many of them."""


def parse_ply(content: bytes) -> tuple[FloatArray, IntArray] | None:
    """Vertices (V, 3) and triangles (F, 3) of a file's bytes; None if it is damaged or holds no surface."""
    try:
        text, body = re.split(rb"(?m)^end_header\r?\n", content, maxsplit=1)
        header = text.decode("latin-1")
        take = _values(re.findall(r"(?m)^format (\S+)", header)[0], body)
        elements = {
            name: _rows(int(count), properties, take)
            for name, count, properties in re.findall(r"(?ms)^element (\S+) +(\d+)(.*?)(?=^element|\Z)", header)
        }
        vertices = np.column_stack([np.array(elements["vertex"][axis], float) for axis in "xyz"])
        polygons = elements["face"].get("vertex_indices") or elements["face"]["vertex_index"]
        fans = [(each[0], each[corner - 1], each[corner]) for each in polygons for corner in range(2, len(each))]
        faces = np.array(fans, float)
    except (ValueError, LookupError, OverflowError, struct.error):
        return None
    if not fans or min(map(len, polygons)) < 3 or not np.isin(faces, np.arange(len(vertices))).all():
        return None
    return vertices, faces.astype(int)


def _values(form: str, body: bytes) -> Take:
    words, offset = iter(body.split() if form == "ascii" else ()), 0

    def from_text(_: str, count: int) -> tuple[float, ...]:
        values = tuple(map(float, islice(words, count)))
        if len(values) < count:
            raise ValueError("the file ends early")
        return values

    def from_bytes(kind: str, count: int) -> tuple[float, ...]:
        nonlocal offset
        layout = f"{_BYTE_ORDERS[form]}{count}{_CODES[kind]}"
        values = struct.unpack_from(layout, body, offset)
        offset += struct.calcsize(layout)
        return values

    return from_text if form == "ascii" else from_bytes


def _rows(count: int, properties: str, take: Take) -> dict[str, list[tuple[float, ...]]]:
    """Each property's values in each of an element's `count` rows."""
    layout = re.findall(r"(?m)^property +(?:list +(\S+) +)?(\S+) +(\S+)", properties)
    columns: dict[str, list[tuple[float, ...]]] = {name: [] for _, _, name in layout}
    for _ in range(count if layout else 0):
        for counter, kind, name in layout:
            columns[name].append(take(kind, int(take(counter, 1)[0]) if counter else 1))
    return columns
