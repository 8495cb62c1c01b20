"""A small 2D U-Net, run in NumPy. `network_training` fits its weights.

Each 2 x 2 block of pixels enters as four channels and leaves as four sets of scores, so no layer works at full
resolution. Every level has two 3 x 3 convolutions on the way down. On the way up, a 1 x 1 convolution of the level
below is enlarged and added, and two more follow.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from LVCommon.arrays import FloatArray
from LVCommon.threads import thread_pool

Layer = tuple[FloatArray, FloatArray]
"""Kernel (rows, columns, inputs, outputs) and bias (outputs,), float32."""

PIXELS_PER_BATCH = 40_000  # More would leave the processor's cache.


@dataclass(frozen=True, eq=False)
class Network:
    """The layers in the order in which they run, with batch normalization folded in."""

    layers: tuple[Layer, ...]

    @property
    def levels(self) -> int:
        """The number of resolutions. An image's sides must be multiples of ``2 ** levels``."""
        return (len(self.layers) + 2) // 5

    def probabilities(self, images: FloatArray) -> FloatArray:
        """Return each class's probability (n, classes, rows, columns) for standardized images (n, rows, columns)."""
        size = max(PIXELS_PER_BATCH // images[0].size, 1)
        with thread_pool() as pool:
            return np.concatenate(list(pool.map(self._forward, np.split(images, range(size, len(images), size)))))

    def _forward(self, images: FloatArray) -> FloatArray:
        count, rows, columns = images.shape
        blocks = images.astype(np.float32).reshape(count, rows // 2, 2, columns // 2, 2).swapaxes(2, 3)
        layers = iter(self.layers)
        skips = [_convolve_twice(blocks.reshape(count, rows // 2, columns // 2, 4), layers)]
        for _ in range(self.levels - 1):
            skips.append(_convolve_twice(_max_pool(skips[-1]), layers))
        features = skips.pop()
        for skip in reversed(skips):
            features = _convolve_twice(_mix(features, next(layers)).repeat(2, axis=2).repeat(2, axis=1) + skip, layers)
        scores = _mix(features, next(layers)).reshape(count, rows // 2, columns // 2, -1, 2, 2)
        scores = scores.transpose(0, 3, 1, 4, 2, 5).reshape(count, -1, rows, columns)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)


def standardize(images: FloatArray) -> FloatArray:
    """Return images (..., rows, columns), each with its brightest 1% clipped, a mean of 0 and a variance of 1."""
    top = np.quantile(images[..., ::3, ::3], 0.99, axis=(-2, -1), keepdims=True).astype(np.float32)
    values = np.minimum(images, top)
    values -= values.mean(axis=(-2, -1), keepdims=True)
    return values / np.maximum(values.std(axis=(-2, -1), keepdims=True), np.float32(1e-20))


def _convolve_twice(features: FloatArray, layers: Iterator[Layer]) -> FloatArray:
    return _convolve(_convolve(features, next(layers)), next(layers))


def _convolve(features: FloatArray, layer: Layer) -> FloatArray:
    """A 3 x 3 convolution and ReLU of (n, rows, columns, channels).

    In a padded, flattened array three neighbors in a row lie side by side. Every third pixel's neighbors therefore
    form a matrix without being copied.
    """
    kernel, bias = layer
    count, rows, columns, channels = features.shape
    width, pixels = columns + 1, count * (rows + 1) * (columns + 1)
    thirds = -(-pixels // 3)
    flat = np.zeros((3 * thirds + 2 * width + 2, channels), np.float32)
    flat[width + 1 :][:pixels].reshape(count, rows + 1, width, channels)[:, :-1, :-1] = features
    pixel, value = flat.strides
    total, term = np.empty((2, thirds, 3, len(bias)), np.float32)
    for row, out in enumerate((total, term, term)):
        neighbors = as_strided(flat[row * width :], (3, thirds, 3 * channels), (pixel, 3 * pixel, value))
        np.matmul(neighbors, kernel[row].reshape(3 * channels, -1), out=out.swapaxes(0, 1))
        if row:
            total += term
    total += bias
    np.maximum(total, 0, out=total)
    return total.reshape(-1, len(bias))[:pixels].reshape(count, rows + 1, width, -1)[:, :-1, :-1]


def _mix(features: FloatArray, layer: Layer) -> FloatArray:
    kernel, bias = layer
    return (features.reshape(-1, features.shape[-1]) @ kernel[0, 0] + bias).reshape(*features.shape[:-1], -1)


def _max_pool(features: FloatArray) -> FloatArray:
    rows = np.maximum(features[:, ::2], features[:, 1::2])
    return np.maximum(rows[:, :, ::2], rows[:, :, 1::2])
