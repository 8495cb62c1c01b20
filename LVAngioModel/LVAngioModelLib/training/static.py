"""Training the network that labels the ungated volume."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from LVAngioModelLib.mesh.ventricle import AORTIC, MITRAL
from LVAngioModelLib.static.labels import VOXEL_MM, standardized
from LVAngioModelLib.sweep.raster import signed_distances
from LVAngioModelLib.training.examples import Example
from LVCommon.arrays import FloatArray
from LVCommon.network import Network
from LVCommon.progress import Progress, silent
from LVCommon.sampling import interpolate

CHANNELS = (16, 32, 48, 64)
CROP = 48
BATCH = 3
STEPS = 12_000
BEYOND_VALVE_MM = 16.0


def train_static_network(examples: Sequence[Example], steps: int = STEPS, progress: Progress = silent) -> Network:
    """Fit a network that gives the classes of `static.labels`. Needs PyTorch."""
    from LVCommon.network_training import train_network

    random, volumes = np.random.default_rng(0), [labelled_volume(example) for example in examples]

    def draw_batch() -> tuple[FloatArray, FloatArray]:
        crops = np.array([_crop(volumes[index], random) for index in random.integers(len(volumes), size=BATCH)])
        images = crops[:, 0].copy()
        crops[:, 0] = 1 - crops[:, 1:].sum(axis=1)
        return images, crops

    return train_network(draw_batch, CHANNELS, steps, progress)


def labelled_volume(example: Example) -> tuple[FloatArray, FloatArray]:
    """Return the standardized voxels over the fractions of cavity, atrium and aorta, (4, K, J, I); and the middle."""
    volume, mesh = example.volume, example.ventricle
    layers = np.zeros((4, *volume.voxels.shape), np.float32)
    layers[0] = standardized(volume.voxels)
    box, outside_mm = signed_distances(mesh.vertices, mesh.faces, volume, 2 * BEYOND_VALVE_MM)
    points = volume.to_patient(np.moveaxis(np.mgrid[box][::-1], 0, -1))
    layers[1][box] = np.clip(0.5 - outside_mm / VOXEL_MM, 0, 1)
    for layer, part in ((3, AORTIC), (2, MITRAL)):
        center, normal, radius = mesh.valve(part)
        beyond, aside = (points - center) @ normal, np.linalg.norm(np.cross(points - center, normal), axis=-1)
        outside_mm = np.maximum(np.maximum(beyond - BEYOND_VALVE_MM, -4 - beyond), aside - np.maximum(radius, 10))
        layers[layer][box] = np.clip(0.5 - outside_mm / VOXEL_MM, 0, 1) * (1 - layers[1:, *box].sum(axis=0))
    return layers, volume.to_index(mesh.vertices.mean(axis=0))[::-1]


def _crop(volume: tuple[FloatArray, FloatArray], random: np.random.Generator) -> FloatArray:
    """A turned, scaled and degraded cube of `labelled_volume`, mostly with the ventricle in it."""
    layers, middle = volume
    center = middle + random.normal(0, 5 if random.random() < 0.75 else 22, 3)
    # A mirrored sweep must be found as it lies, so that it can be refused.
    axes = Rotation.from_rotvec(random.normal(0, 0.2, 3)).as_matrix() * random.choice([1, -1], 3, p=[0.7, 0.3])
    axes *= random.lognormal(0, 0.1) * random.lognormal(0, 0.05, 3)
    cube = np.indices((CROP,) * 3, np.float32) - np.float32(CROP / 2)
    indices = np.tensordot(axes.astype(np.float32), cube, 1) + center.astype(np.float32)[:, None, None, None]
    crop = interpolate(layers, indices)
    crop *= np.all([(index > -1) & (index < size) for index, size in zip(indices, layers.shape[1:], strict=True)], 0)
    image = crop[0]
    if random.random() < 0.08:
        # A scanner's own volume may be gated, and so show a sharp, evenly filled cavity.
        image *= random.uniform(0.1, 0.7)
        image += random.uniform(0.7, 2) * (crop[1] + random.uniform(0, 1.3) * crop[3])
    if random.random() < 0.5:
        # Two interpolations have blurred it more than the analysis' one.
        image += random.uniform(0, 1.2) * (image - gaussian_filter(image, 0.8, truncate=2))
    image += max(random.normal(0, 0.1), 0) * random.standard_normal(image.shape, np.float32)
    crop[0] = image * random.lognormal(0, 0.2) + random.normal(0, 0.25)
    return crop
