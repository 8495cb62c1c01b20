"""What the module keeps in the scene's parameter node."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from LVAngioModelLib.files.sweep_options import SweepOptions
from LVAngioModelLib.methods import METHODS
from LVCommon.scene.state import State

MODULE = "LVAngioModel"

SWEEP_DEFAULTS: dict[str, Any] = {"file": None, "problem": "", **asdict(SweepOptions())}
"""These describe one sweep, and never carry over to the next."""

RUN_DEFAULTS: dict[str, Any] = {"shift_left_mm": 0, "shift_posterior_mm": 0, "shift_superior_mm": 0, "run_phase": None}
SHIFT_KEYS = ("shift_left_mm", "shift_posterior_mm", "shift_superior_mm")

DEFAULTS: dict[str, Any] = {
    **SWEEP_DEFAULTS,
    **RUN_DEFAULTS,
    "method": METHODS[0],
    "detector": None,
    "segment": None,
    "sharp_voxel_mm": 1.0,
    "bullseye": "segment_wall_motion_mm",
    "static_checksum": None,
    "analyzed_checksum": None,
}


def sweep_options(state: State) -> SweepOptions:
    """The options as the readers take them; an empty text counts as not given."""
    values: dict[str, Any] = {field.name: state[field.name] or field.default for field in fields(SweepOptions)}
    paths: dict[str, Any] = {key: Path(values[key]) for key in ("geometry", "r_peaks") if values[key]}
    return SweepOptions(**values | paths)
