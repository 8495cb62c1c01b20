"""Cardiac phases of a sweep's views."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from LVCommon.arrays import FloatArray, IntArray
from LVCommon.errors import InputError


@dataclass(frozen=True, eq=False)
class Beats:
    """When in its beat each view was taken, and which views must not shape the model."""

    phases: FloatArray
    """(views,) in [0, 1): time since the R wave over the length of that beat."""
    numbers: IntArray
    """(views,) the beat that each view belongs to, counted from 0."""
    rr_ms: float | None
    """The median length of the regular beats; None if the sweep has no clock."""
    source: str = "ECG"
    """Where the beats came from: "ECG" or "images"."""
    left_out: Mapping[int, str] = field(default_factory=dict)
    """The reason, by view index."""
    warnings: tuple[str, ...] = ()

    @property
    def used(self) -> IntArray:
        """Indices of the views that are not left out."""
        return np.setdiff1d(np.arange(len(self.phases)), list(self.left_out))


def check_phase(phase: float) -> None:
    """Refuse what is no part of a beat."""
    if not 0 <= phase <= 1:
        raise InputError(f"The phase must be from 0 to 1, as a part of the beat from the R wave; not {phase:g}.")
