"""The network's 3 x 3 (x 3) convolution, by Winograd's minimal filtering F(4, 3).

A tile of 4 outputs along an axis depends on 6 inputs. Tile and kernel are taken as polynomials and evaluated at 0, ±1,
±2 and infinity, where convolving is multiplying. That takes a quarter of the products in 2D, and an eighth in 3D.
Arrays are (*grid, n, channels), so that every step is a matrix product over long runs of memory.
"""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from LVCommon.arrays import FloatArray

TILE = 4
SPAN = TILE + 2
VALUES_PER_STRIP = 120_000  # More would leave the processor's cache.


def _evaluation(terms: int) -> FloatArray:
    """The matrix (SPAN, terms) from a polynomial's coefficients to its values."""
    return np.vstack([np.vander([0.0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])


_OF_KERNEL = _evaluation(3).astype(np.float32)
_OF_INPUT = np.linalg.inv(_evaluation(SPAN)).T.astype(np.float32, order="C")
_TO_OUTPUT = _evaluation(TILE).T.astype(np.float32, order="C")


def transform_kernel(kernel: FloatArray) -> FloatArray:
    """Return a kernel (3, 3[, 3], inputs, outputs) as `convolve` takes it, (6, 6[, 6], inputs, outputs)."""
    for axis in range(kernel.ndim - 2):
        kernel = np.moveaxis(np.tensordot(_OF_KERNEL, kernel, (1, axis)), 0, axis)
    return np.ascontiguousarray(kernel, np.float32)


def convolve(features: FloatArray, kernel: FloatArray, bias: FloatArray) -> FloatArray:
    """Return the ReLU (*grid, n, outputs) of a convolution of `features` (*grid, n, inputs), with zeros beyond them.

    The `kernel` is that of `transform_kernel`, and `bias` is (outputs,). All are float32.
    """
    *grid, count, inputs = features.shape
    whole = [TILE * -(-size // TILE) for size in grid]
    padded = np.empty((*(size + 2 for size in whole), count, inputs), np.float32)
    padded[tuple(slice(1, size + 1) for size in grid)] = features
    for axis, size in enumerate(grid):
        layers = np.moveaxis(padded, axis, 0)
        layers[0] = layers[size + 1 :] = 0
    result = np.empty((*whole, count, len(bias)), np.float32)
    rows = TILE * max(VALUES_PER_STRIP // result[:TILE].size, 1)
    for start in range(0, whole[0], rows):
        strip = result[start : start + rows]
        values = _evaluate(padded[start : start + rows + 2])
        products = values.reshape(*kernel.shape[:-2], -1, inputs) @ kernel
        products[(1,) * len(grid)] += bias  # The value at 1 counts once in every output of its tile.
        _interpolate(products, strip)
        np.maximum(strip, 0, out=strip)
    return result[tuple(map(slice, grid))]


def _evaluate(padded: FloatArray) -> FloatArray:
    """The values of each tile of `padded` (*grid, n, channels), in the order (*points, *tiles, n, channels)."""
    values, points, done = padded, 1, 1
    for size in padded.shape[:-2]:
        values, tiles = values.reshape(points, done, size, -1), size // TILE
        length, (*outer, step, item) = values.shape[-1], values.strides
        spans = as_strided(values, (points, done, tiles, SPAN, length), (*outer, TILE * step, step, item))
        values = np.empty((points, SPAN, done, tiles, length), np.float32)
        np.matmul(_OF_INPUT, spans, out=values.transpose(0, 2, 3, 1, 4))
        points, done = points * SPAN, done * tiles
    return values


def _interpolate(products: FloatArray, out: FloatArray) -> None:
    """Fill `out` (*grid, n, channels) from `products`, which are in the order of `_evaluate`."""
    tiles = [size // TILE for size in out.shape[:-2]]
    for axis in reversed(range(len(tiles))):
        spans = products.reshape(SPAN**axis, SPAN, prod(tiles[: axis + 1]), -1).swapaxes(1, 2)
        products = np.matmul(_TO_OUTPUT, spans, out=None if axis else out.reshape(1, tiles[0], TILE, -1))
