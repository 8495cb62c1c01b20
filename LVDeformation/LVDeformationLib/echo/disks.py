"""What echocardiographers measure on the endocardium: volume by the method of disks, and its length."""

from collections.abc import Sequence

import numpy as np

from LVCommon.arrays import FloatArray, unit
from LVCommon.units import MM3_PER_ML
from LVDeformationLib.echo.outline import arc_mm, axis_of

DISKS = 20


def disk_volume_ml(views: Sequence[FloatArray]) -> FloatArray:
    """Return the volume (...) from one endocardium (..., POINTS, 2), in mm, for each view.

    The disks are circles for one view and ellipses for two, and they share out the longest view's length.
    """
    lengths, diameters = zip(*map(_chords, views), strict=True)
    areas = np.pi / 4 * np.prod(diameters, axis=0) ** (2 / len(views))
    return areas.mean(axis=-1) * np.max(lengths, axis=0) / MM3_PER_ML


def strain_percent(endo: FloatArray, ed_endo: FloatArray) -> FloatArray:
    """Return the change (...) in length, from hinge to hinge, of borders (..., POINTS, 2) since ``ed_endo``."""
    return 100 * (arc_mm(endo)[..., -1] / arc_mm(ed_endo)[..., -1] - 1)


def _chords(endo: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The long axis' length (...), and the cavity's width (..., DISKS) across it."""
    base, apex = axis_of(endo)
    length, axis = np.linalg.norm(apex - base, axis=-1), unit(apex - base)
    along, across = (np.matvec(endo - base[..., None, :], each) for each in (axis, axis[..., ::-1] * [1, -1]))
    heights = (along / length[..., None])[..., None] - (np.arange(DISKS) + 0.5) / DISKS
    before, across = np.roll(heights, 1, axis=-2), across[..., None]
    # Sides that rise through a disk count for, and those that fall against.
    crossings = (heights > 0).astype(int) - (before > 0)
    fractions = heights / np.where(crossings, heights - before, 1)
    return length, np.abs(np.sum(crossings * (across + fractions * (np.roll(across, 1, axis=-2) - across)), axis=-2))
