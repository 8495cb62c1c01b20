"""A small U-Net for images or volumes, run in NumPy. `network_training` fits its weights.

Each 2 x 2 block of pixels enters as four channels and leaves as four sets of scores, so no layer works at full
resolution. Every level has two 3 x 3 convolutions on the way down. On the way up, a 1 x 1 convolution of the level
below is enlarged and added, and two more follow. For a volume, read 2 x 2 x 2 and 3 x 3 x 3.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.resources.abc import Traversable
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np

from LVCommon.arrays import FloatArray
from LVCommon.convolution import convolve, transform_kernel
from LVCommon.threads import thread_pool

Layer = tuple[FloatArray, FloatArray]
"""Kernel (*window, inputs, outputs) and bias (outputs,), float32."""

PIXELS_PER_BATCH = 75_000  # More would gain little, and leave threads idle.


@dataclass(frozen=True, eq=False)
class Network:
    """The layers in the order in which they run, with batch normalization folded in."""

    layers: tuple[Layer, ...]

    @property
    def levels(self) -> int:
        """The number of resolutions. An image's sides must be multiples of ``2 ** levels``."""
        return (len(self.layers) + 2) // 5

    def probabilities(self, images: FloatArray) -> FloatArray:
        """Return each class's probability (n, classes, *grid) for standardized images (n, *grid[, channels])."""
        size = max(PIXELS_PER_BATCH // prod(images.shape[1 : self.layers[0][0].ndim - 1]), 1)
        with thread_pool() as pool:
            return np.concatenate(list(pool.map(self.forward, np.split(images, range(size, len(images), size)))))

    def forward(self, images: FloatArray) -> FloatArray:
        """As `probabilities`, in one batch on the calling thread."""
        dimensions = self.layers[0][0].ndim - 2
        layers = iter(self._transformed)
        skips = [_convolve_twice(np.moveaxis(in_blocks(images, dimensions), 0, -2), layers)]
        for _ in range(self.levels - 1):
            skips.append(_convolve_twice(_max_pool(skips[-1]), layers))
        features = skips.pop()
        for skip in reversed(skips):
            features = _convolve_twice(_add_enlarged(skip, _mix(features, next(layers))), layers)
        scores = np.moveaxis(_mix(features, next(layers)), -2, 0)
        scores = scores.reshape(*scores.shape[:-1], -1, *(2,) * dimensions).transpose(block_order(dimensions))
        scores = scores.reshape(len(images), -1, *images.shape[1 : dimensions + 1])
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    @cached_property
    def _transformed(self) -> list[Layer]:
        return [(transform_kernel(kernel) if len(kernel) == 3 else kernel, bias) for kernel, bias in self.layers]

    def to_arrays(self) -> dict[str, Any]:
        """Return named arrays to store, with the kernels in half precision."""
        arrays: dict[str, Any] = {}
        for number, (kernel, bias) in enumerate(self.layers):
            arrays |= {f"kernel_{number}": kernel.astype(np.float16), f"bias_{number}": bias}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Undo `to_arrays`."""
        numbers = range(sum(name.startswith("kernel_") for name in arrays))
        layers = ((arrays[f"kernel_{n}"].astype(np.float32), arrays[f"bias_{n}"].astype(np.float32)) for n in numbers)
        return cls(tuple(layers))

    @classmethod
    def from_resource(cls, resource: Traversable) -> Self:
        """Read one of a package's own files of `to_arrays`."""
        with resource.open("rb") as stream:
            return cls.from_arrays(np.load(stream))


def in_blocks(images: FloatArray, dimensions: int) -> FloatArray:
    """Return images (n, *grid[, channels]) on a grid half as fine, with each block's values as its channels."""
    halves = [size // 2 for size in images.shape[1 : dimensions + 1]]
    split = images.reshape(len(images), *(size for half in halves for size in (half, 2)), -1)
    order = (0, *range(1, 2 * dimensions, 2), *range(2, 2 * dimensions + 1, 2), -1)
    return split.transpose(order).reshape(len(images), *halves, -1)


def block_order(dimensions: int) -> list[int]:
    """Return the transposition of scores (n, *halves, classes, *block) that puts each block's axis beside its own."""
    return [0, dimensions + 1, *(axis for half in range(1, dimensions + 1) for axis in (half, half + dimensions + 1))]


def standardize(images: FloatArray) -> FloatArray:
    """Return images (..., rows, columns), each with its brightest 1% clipped, a mean of 0 and a variance of 1."""
    top = np.quantile(images[..., ::3, ::3], 0.99, axis=(-2, -1), keepdims=True).astype(np.float32)
    values = np.minimum(images, top)
    values -= values.mean(axis=(-2, -1), keepdims=True)
    return values / np.maximum(values.std(axis=(-2, -1), keepdims=True), np.float32(1e-20))


def _convolve_twice(features: FloatArray, layers: Iterator[Layer]) -> FloatArray:
    return convolve(convolve(features, *next(layers)), *next(layers))


def _mix(features: FloatArray, layer: Layer) -> FloatArray:
    kernel, bias = layer
    mixed = features.reshape(-1, features.shape[-1]) @ kernel.reshape(kernel.shape[-2:]) + bias
    return mixed.reshape(*features.shape[:-1], -1)


def _max_pool(features: FloatArray) -> FloatArray:
    for axis in range(features.ndim - 2):
        before = (slice(None),) * axis
        features = np.maximum(features[*before, ::2], features[*before, 1::2])
    return features


def _add_enlarged(fine: FloatArray, coarse: FloatArray) -> FloatArray:
    """Add each pixel of `coarse` (*grid, n, channels) to its block of `fine`, in place."""
    for corner in product((0, 1), repeat=fine.ndim - 2):
        fine[tuple(slice(start, None, 2) for start in corner)] += coarse
    return fine
