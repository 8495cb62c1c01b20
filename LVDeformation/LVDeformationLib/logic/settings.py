"""Everything that the module keeps in its parameter node."""

from typing import Any

from LVCommon.body import check_body_surface
from LVCommon.errors import InputError
from LVCommon.scene.body import BODY_DEFAULTS
from LVCommon.scene.state import State
from LVDeformationLib.settings import METHODS, Settings

USER_SETTINGS: dict[str, Any] = {
    "modality": "mr",
    "method": METHODS[0],
    "prior": "shipped",
    "rr_ms": None,
    "frame_ms": None,
    "ed_ms": None,
    "es_ms": None,
    "excluded_series": [],
    "body_surface_m2": None,
    "strain": "longitudinal",
    "chart": "strain",
}
"""What `LVDeformationLogic.configure` accepts. The Python console page of the manual describes each."""

CHOICES = {
    "modality": ("mr", "echo2d", "echo3d"),
    "prior": ("shipped", "own", "none"),
    "strain": ("longitudinal", "circumferential", "radial"),
    "chart": ("strain", "twist", "volume"),
}
OUTPUT_ROLES = ("result", "markers", "tracked", "mesh", "guide", "loop", "placing")
"""Of the nodes that the module shows, which can never be its inputs."""

_ECHO: dict[str, Any] = {"echo_views": {}, "echo_preset": "a4c", "echo_next_ed": None, "echo_mm_per_pixel": None}
_GEOMETRY: dict[str, Any] = {
    "geometry_source": "clicks",
    "cavity_segment": "",
    "wall_segment": "",
    "rv_segment": "",
    "contour_kind": "endo",
    "automatic": False,
    "corrections": [],
}
_BOOKKEEPING: dict[str, Any] = {
    "loops": {},
    "examination": "",
    "image_warnings": [],
    "shown_Red": "",
    "shown_Green": "",
    "shown_Yellow": "",
    "own_pdm": None,
    "own_segmenter": None,
    "no_segmenter": False,
    "exported": "",
    "updating": "",
    "opened": None,
    "fit": None,
    "fit_problem": "",
    "tracked": None,
    "followed_markers": {},
    "current_marker": "",
    "doubtful_markers": [],  # The outliers' labels. Saved scenes hold this name.
}


def new_state() -> State:
    """The module's state in the current scene."""
    return State("LVDeformation", BODY_DEFAULTS | USER_SETTINGS | _ECHO | _GEOMETRY | _BOOKKEEPING)


def analysis_settings(state: State) -> Settings:
    """The settings as the pipeline takes them. Impossible ones are refused."""
    for key, choices in CHOICES.items():
        if state[key] not in choices:
            raise InputError(f"There is no {key} '{state[key]}'. Choose one of {', '.join(choices)}.")
    check_body_surface(state["body_surface_m2"])
    # A result that was opened without images may exclude slices of its tables.
    of_tables = bool(state["opened"]) and not state["loops"]
    excluded = tuple(name for name in state["excluded_series"] if state.node(f"loop/{name}/sequence") or of_tables)
    times = {key: state[key] for key in ("rr_ms", "ed_ms", "es_ms", "frame_ms")}
    return Settings(method=state["method"], excluded_slices=excluded, speckle=state["modality"] != "mr", **times)
