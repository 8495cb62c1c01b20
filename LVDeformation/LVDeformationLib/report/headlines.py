"""The headline numbers of a result: their names, definitions and normal ranges, wherever they are shown."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from LVCommon.body import INDEXED_KEYS
from LVCommon.report.headlines import INDEXED_HEADLINES, MASS_HEADLINE, SHORT_NAMES, VOLUME_HEADLINES, Headline, Normal
from LVDeformationLib.measures.result import Result
from LVDeformationLib.settings import APICAL_VIEWS

_GCS = Normal.of("Mangion 2016, DENSE", (-19.5, 2.6))
_ENDO_GLS = Normal.of("PMC5234340, echo", (-20.4, 2.2))
_DESCENT = replace(Normal.of("Young 1994, tagged MR", (12.5, 2.0)), high=math.inf)  # Cine MR reads it higher.
STRAIN_HEADLINES = (
    Headline("gls_percent", "Longitudinal strain", "%", "GLS: change in length from base to apex."),
    Headline("gcs_percent", "Circumferential strain", "%", "GCS: change in length around the wall.", _GCS),
    Headline("grs_percent", "Radial strain", "%", "GRS: change in wall thickness; differs widely between methods."),
    Headline("twist_deg", "Twist", "°", "Apical minus basal rotation, anticlockwise from the apex."),
    Headline("torsion_deg_per_cm", "Torsion", "°/cm", "Twist over the distance between its two levels."),
    Headline("mitral_descent_mm", "Mitral descent", "mm", "Travel of the mitral ring towards the apex.", _DESCENT),
    Headline("post_systolic_index_gls_percent", "Post-systolic index", "%", "The part of peak GLS after ES.", None, 0),
)
HEADLINES = (
    *VOLUME_HEADLINES,
    MASS_HEADLINE,
    *INDEXED_HEADLINES,
    Headline("gls_endo_percent", "Endocardial GLS", "%", "As most echo reports it.", _ENDO_GLS),
    *STRAIN_HEADLINES,
)
_ECHO_NORMALS = {
    "ef_percent": Normal(52, 74, "Lang 2015, 2D echo"),
    "edv_ml_per_m2": Normal(29, 74, "Lang 2015, 2D echo"),
}
ECHO_HEADLINES = (
    Headline("gls_endo_percent", "Endocardial GLS", "%", "Shortening of the border; mean of views.", _ENDO_GLS),
    *(
        Headline(f"gls_endo_{name}_percent", f"Endocardial GLS, {name}", "%", "From hinge to hinge.")
        for name in APICAL_VIEWS
    ),
    # The other normal ranges are MR's.
    *(replace(line, normal=_ECHO_NORMALS.get(line.key)) for line in HEADLINES if line.key != "gls_endo_percent"),
)


VOLUME_KEYS = ("edv_ml", "esv_ml", "ef_percent", "mass_g")
STRAIN_KEYS = ("gls_percent", "gcs_percent", "grs_percent", "twist_deg", "mitral_descent_mm")
_VIEW_NAMES = {f"gls_endo_{view}_percent": (f"  in {view}", "%") for view in APICAL_VIEWS}
_NAMES = SHORT_NAMES | _VIEW_NAMES
ECHO_KEYS = ("gls_endo_percent", *_VIEW_NAMES)


def short_title(key: str) -> str:
    """Return a total's name with its unit, such as ``EDV (ml)``."""
    name, unit = _NAMES[key]
    return f"{name} ({unit})"


def measured_keys(result: Result, keys: Iterable[str]) -> list[str]:
    """Return those of the ``keys`` that the result has a number for, each once."""
    totals = result.measures.totals
    return [key for key in dict.fromkeys(keys) if key in totals and np.isfinite(totals[key].value)]


class SummaryRow(NamedTuple):
    """A number, its 95% interval and the fraction of it that the data decided. The last three may be NaN."""

    name: str
    unit: str
    value: float
    low: float
    high: float
    data_share: float


def summary_rows(result: Result, body_surface_m2: float | None) -> list[SummaryRow]:
    """The headlines, then volumes and mass over the body surface area if there is one."""

    def row(key: str, title: tuple[str, str], divisor: float = 1.0) -> SummaryRow:
        quantity = result.measures.totals[key]
        value, low, high, share = np.array([quantity.value, quantity.low, quantity.high, quantity.data_share], float)
        return SummaryRow(*title, value / divisor, low / divisor, high / divisor, share)

    volumes = ("ef_percent", "edv_ml", "esv_ml")
    keys = (*((*ECHO_KEYS, *volumes) if result.beats else ()), *STRAIN_KEYS, *volumes, "mass_g")
    rows = [row(key, _NAMES[key]) for key in measured_keys(result, keys)]
    if body_surface_m2:
        rows += [row(key, _NAMES[f"{key}_per_m2"], body_surface_m2) for key in measured_keys(result, INDEXED_KEYS)]
    return rows
