"""CPU time of the posterior method on Remme's marker protocol."""

import time
from dataclasses import replace

import numpy as np

from LVDeformationLib.files.pdm import read_pdm
from LVDeformationLib.motion.clock import Clock
from LVDeformationLib.motion.estimator import Estimator
from LVDeformationLib.motion.observations import Observations
from Testing.validation.known_hearts import prolate_heart
from Testing.validation.marker_accuracy import print_head, print_row
from Testing.validation.marker_protocol import exact_markers, with_noise


def cpu_ms(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return 1000 * (time.process_time() - start)


def main():
    heart, rng = prolate_heart(0), np.random.default_rng(0)
    markers, clock = with_noise(exact_markers(heart, rng), rng), Clock(heart.clock.rr_ms)
    estimator, observations = Estimator(heart.ventricle, read_pdm()), Observations(markers)
    first = cpu_ms(estimator.fit, observations, clock)
    quick, again = (cpu_ms(estimator.fit, observations, clock, quick=quick) for quick in (True, False))
    row = (markers.label == "m5") & np.isclose(markers.time_ms, heart.clock.es_ms)
    drags = [replace(markers, position=markers.position + np.outer(row, [0, mm, 0]), pinned=row) for mm in range(1, 8)]
    refit = np.median([cpu_ms(estimator.refit, Observations(dragged), clock) for dragged in drags])
    print_head("Markers", "First fit, ms", "Later fit", "Quick fit", "One marker dragged")
    print_row(*(f"{figure:.0f}" for figure in (len(set(markers.label)), first, again, quick, refit)))


if __name__ == "__main__":
    main()
