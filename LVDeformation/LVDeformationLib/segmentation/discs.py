"""Volumes of the visible cavity: sums of a stack's discs, as experts measure them, or the model's with its lining."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from LVCommon.arrays import FloatArray
from LVDeformationLib.measures.measures import NORMAL_95, POPULATION_SPREAD, Measures, Quantity
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.segmentation.contours import Contours
from LVDeformationLib.segmentation.quality import VolumeErrors

EF_SPREAD = 15.0
"""Standard deviation of EF among patients, in points: what is known of it without images."""


def with_disc_volumes(measures: Measures, contours: Contours, clock: Clock) -> Measures:
    """Return the measures with volumes, EF and mass from the ``contours``, which are on their frames."""
    ed_frame, es_frame = clock.gap_ms(measures.time_ms, [[measures.ed_ms], [measures.es_ms]]).argmin(axis=1)
    errors, cavity, mass = VolumeErrors(contours, ed_frame), contours.cavity_ml, contours.mass_g(ed_frame)
    edv, esv = cavity[ed_frame], np.interp(measures.es_ms, measures.time_ms, cavity, period=clock.rr_ms)
    (edv_sd, esv_sd), ef_sd = errors.cavity_ml[[ed_frame, es_frame]], errors.ef_points(es_frame)
    spread_ml = POPULATION_SPREAD * edv
    totals = {
        "edv_ml": quantity_of(edv, edv_sd, spread_ml),
        "esv_ml": quantity_of(esv, esv_sd, spread_ml),
        "stroke_volume_ml": quantity_of(edv - esv, np.hypot(edv_sd * (1 - esv / edv), edv * ef_sd / 100), spread_ml),
        "ef_percent": quantity_of(100 * (1 - esv / edv), ef_sd, EF_SPREAD),
        "mass_g": quantity_of(mass, errors.mass_fraction * mass, POPULATION_SPREAD * mass),
    }
    return _with(measures, totals, quantity_of(cavity, errors.cavity_ml, spread_ml))


def with_visible_cavity(measures: Measures, cavity_ml: FloatArray, clock: Clock) -> Measures:
    """Return the measures with ``cavity_ml`` (T,) in place of the model's. Intervals keep their width."""
    lining_ml = cavity_ml - measures.curves["volume_ml"].value
    at_es = np.interp(measures.es_ms, measures.time_ms, lining_ml, period=clock.rr_ms)
    changes = {
        "esv_ml": at_es,
        "stroke_volume_ml": -at_es,
        "ef_percent": -100 * at_es / measures.totals["edv_ml"].value,
    }
    totals = {name: _moved(measures.totals[name], change) for name, change in changes.items()}
    return _with(measures, totals, _moved(measures.curves["volume_ml"], lining_ml))


def _with(measures: Measures, totals: dict[str, Quantity], volume: Quantity) -> Measures:
    return replace(measures, totals={**measures.totals, **totals}, curves={**measures.curves, "volume_ml": volume})


def quantity_of(value: ArrayLike, sd: ArrayLike, prior_sd: float) -> Quantity:
    """Return a value with the interval of this standard deviation, and its share against that of the population."""
    value, sd = np.asarray(value), np.asarray(sd)
    return Quantity(value, value - NORMAL_95 * sd, value + NORMAL_95 * sd, np.clip(1 - (sd / prior_sd) ** 2, 0, 1))


def _moved(quantity: Quantity, change: FloatArray) -> Quantity:
    parts = {name: getattr(quantity, name) for name in ("value", "low", "high")}
    return replace(quantity, **{name: part + change for name, part in parts.items() if part is not None})
