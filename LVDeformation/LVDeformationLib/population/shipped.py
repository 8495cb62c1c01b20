"""The simulated population behind the shipped PDM."""

import numpy as np

from LVDeformationLib.population.pdm import Pdm, build_pdm
from LVDeformationLib.population.simulator import Kind, simulate_heart

HEARTS: dict[Kind, int] = {"normal": 140, "weak": 25, "scarred": 20, "dyssynchronous": 15}
FIRST_SEED = 10_000


def simulated_pdm(hearts: dict[Kind, int] = HEARTS) -> Pdm:
    """The PDM of this many hearts of each kind, the same on every run."""
    kinds = np.repeat(list(hearts), list(hearts.values()))
    subjects = [simulate_heart(FIRST_SEED + index, kind).motion() for index, kind in enumerate(kinds)]
    counts = ", ".join(f"{count} {kind}" for kind, count in hearts.items())
    return build_pdm(subjects, [f"Simulated by a kinematic model, not measured: {counts} hearts."], simulated=True)
