"""Simulated patients with the conditions of those who really get a ventriculogram, in anatomy unseen in training."""

import os
import sys
from pathlib import Path

import numpy as np

from LVAngioModelLib import InputError, Pipeline, read_sweep
from LVAngioModelLib.simulation.heart import with_ef, with_late_wall, with_scar
from LVAngioModelLib.simulation.patients import CONDITIONS, imaged_patient, varied_chest
from LVAngioModelLib.sweep.intensity import Encoding
from LVAngioModelLib.sweep.offset import correct_offset
from LVAngioModelLib.sweep.recording import develop
from Testing.phantoms.ct_sweeps import chest_round
from Testing.phantoms.real_ventricles import MESA_SUBJECTS, bivme_ventricle, mesa_ventricle, placed
from Testing.validation.markdown import heading, row

NAMES = (*CONDITIONS, "offset", "poor mixing")
CALIBRATION = range(1000, 1048)
TEST = range(4040, 4080)
KEYS = ("ef_percent", "edv_ml", "esv_ml")
GOOD_EF_POINTS = 5
GOOD_EDV_PERCENT = 8
GROSS_EF_POINTS = 8


def hard_patient(data, number):
    """The conditions and the `Patient`. Each has one condition in turn, and each other one with a chance of 1 in 5.

    Ventricles are MESA's, and every fifth is biv-me's. Those of `TEST` beat in `ct-chest`, and the rest in
    procedural chests.
    """
    random = np.random.default_rng(number)
    conditions = [name for name in NAMES if random.random() < 0.2 or name == NAMES[number % len(NAMES)]]
    # Even subjects serve the calibration, and odd ones the test.
    subject = 2 * int(random.integers(MESA_SUBJECTS // 2)) + (number in TEST)
    heart = bivme_ventricle(data) if number % 5 == 0 else mesa_ventricle(data, subject)
    for disease in (with_scar, with_late_wall):
        if random.random() < 0.15:
            heart = disease(heart, random.uniform(0, 2 * np.pi))
    heart = placed(with_ef(heart, random.uniform(20, 68)), center=random.uniform(-20, 20, 3))

    def chest(ventricle):
        if number in TEST:
            return chest_round(data, ventricle)
        return varied_chest(random, ventricle)

    return conditions, imaged_patient(random, heart, chest, conditions)


def other_simulator(data):
    """Yield the name, the sweep and the true volumes of each of `sweeps-hard`."""
    for path in sorted((data / "sweeps-hard").glob("*.dcm")):
        yield path.stem, read_sweep(path), np.load(path.with_suffix(".npz"))["volume_ml"]


def our_simulator(data, numbers):
    """Yield the conditions, the sweep and the true volumes of each patient."""
    for number in numbers:
        conditions, patient = hard_patient(data, number)
        sweep = correct_offset(develop(patient.recording, Encoding()))
        yield ", ".join(conditions), sweep, patient.simulated.truth.volumes_ml


def scored(sweeps):
    """Print a row for each sweep. Return its name, errors, whether it warned, and which `KEYS` are covered."""
    heading("Sweep", "True EDV, ml", "True EF, %", "EF error, points", "EDV error, %", "EF interval, ±", "Warnings")
    scores = []
    for name, sweep, volumes in sweeps:
        true = dict(zip(KEYS, (100 * (1 - volumes.min() / volumes.max()), volumes.max(), volumes.min()), strict=True))
        sizes = round(true["edv_ml"]), round(true["ef_percent"])
        try:
            analysis = Pipeline(sweep).run()
        except InputError as error:
            row(name, *sizes, "", "", "", f"Refused: {str(error).partition('. ')[0]}")
            continue
        found, intervals = analysis.measures.values, analysis.measures.intervals
        errors = found["ef_percent"] - true["ef_percent"], 100 * (found["edv_ml"] / true["edv_ml"] - 1)
        starts = "; ".join(" ".join(warning.split()[:7]) + " ..." for warning in analysis.warnings)
        row(name, *sizes, *(f"{error:+.1f}" for error in errors), f"{np.ptp(intervals['ef_percent']) / 2:.1f}", starts)
        covered = [intervals[key][0] <= true[key] <= intervals[key][1] for key in KEYS]
        scores.append((name, *errors, bool(analysis.warnings), *covered))
    return scores


def summarize(scores):
    names, *columns = zip(*scores, strict=True)
    ef, edv, warned, *covered = map(np.array, columns)
    good = (np.abs(ef) <= GOOD_EF_POINTS) & (np.abs(edv) <= GOOD_EDV_PERCENT)
    heading("Condition", "Measured", "EF error, median (worst)", "EDV error in %, median (worst)", "Within both limits")
    for condition in ("", *NAMES):
        has = np.array([condition in name for name in names])
        cells = (f"{np.median(np.abs(each[has])):.1f} ({np.abs(each[has]).max():.1f})" for each in (ef, edv))
        row(condition or "All", has.sum(), *cells, good[has].sum())
    print(f"\nBias: {ef.mean():+.1f} points of EF, {edv.mean():+.1f}% of EDV.")
    gross = np.abs(ef) > GROSS_EF_POINTS
    print(f"Warned: {warned[good].sum()} of {good.sum()} good, {warned[gross].sum()} of {gross.sum()} gross errors.")
    print("Intervals cover", ", ".join(f"{key} in {each.sum()}" for key, each in zip(KEYS, covered, strict=True)))


if __name__ == "__main__":
    folder = Path(os.environ["LVMOTION_DATA"])
    if sys.argv[1:] == ["calibration"]:
        summarize(scored(our_simulator(folder, CALIBRATION)))
    else:
        scored(other_simulator(folder))
        summarize(scored(our_simulator(folder, TEST)))
