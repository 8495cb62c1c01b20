"""Labelled stacks from our simulator, so that a segmenter also reads the sample data."""

import numpy as np

from LVDeformationLib.phantom.cine import Scan, labelled_phantom, phantom_heart
from LVDeformationLib.population.simulator import Kind
from LVDeformationLib.segmentation.training import LabelledStack

FIRST_SEED = 20_000
KINDS: tuple[Kind, ...] = ("normal", "normal", "weak", "scarred")


def simulated_stacks(hearts: int) -> list[LabelledStack]:
    """Return three frames of each of this many hearts, the same on every run."""
    stacks: list[LabelledStack] = []
    for seed in range(FIRST_SEED, FIRST_SEED + hearts):
        rng = np.random.default_rng(seed)
        scan = Scan(3, margin_mm=rng.uniform(4, 16), long_axis_degrees=(), texture=rng.uniform(0, 0.2), seed=seed)
        study, labels = labelled_phantom(phantom_heart(seed, KINDS[seed % len(KINDS)]), scan)
        images = np.stack([series.frames for series in study.series])
        spacing_mm = study.series[0].plane.spacing_mm
        stacks += [LabelledStack(images[:, frame], labels[:, frame], spacing_mm) for frame in range(scan.frames)]
    return stacks
