"""How a geometry's coordinates lie in the patient."""

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.errors import InputError

DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0)}
DIRECTIONS |= {"S": (0, 0, 1), "H": (0, 0, 1), "I": (0, 0, -1), "F": (0, 0, -1)}
"""LPS unit vectors by letter. DICOM writes head and foot for superior and inferior."""

CLEARLY_WRONG = 0.25
"""A component of the unit long axis. Hearts point left, forwards or both, well beyond this."""


def to_patient(matrices: FloatArray, axes: str) -> FloatArray:
    """Matrices from LPS, given matrices whose x, y and z point as the three letters of ``axes`` say."""
    change = np.eye(4)
    letters = axes.strip().upper()
    if len(letters) == 3:
        change[:3, :3] = [DIRECTIONS.get(letter, (0, 0, 0)) for letter in letters]
    if len(letters) != 3 or np.linalg.matrix_rank(change) < 4:
        raise InputError(
            f"'{axes}' names no patient axes. Give one letter each of L/R, P/A and S/I, for where the geometry's "
            "x, y and z point: LPS, for example."
        )
    return matrices @ change


def check_apex_direction(long_axis: FloatArray) -> None:
    """Refuse a ventricle whose unit ``long_axis`` (3,), base to apex in LPS, shows mirrored or misnamed axes."""
    wrong = [
        name
        for name, letter in (("to the right", "R"), ("backwards", "P"), ("to the head", "S"))
        if long_axis @ DIRECTIONS[letter] > CLEARLY_WRONG
    ]
    if wrong:
        raise InputError(
            f"The apex points {' and '.join(wrong)}, so the images or angles are mirrored, or the patient axes are "
            "wrong; segments would be misnamed. Correct it with --patient-axes: for DICOM, RPS swaps left and right, "
            "LAS front and back, LPI head and foot. Analyze a heart that lies on the right as its mirror image."
        )
