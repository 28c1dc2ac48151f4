"""3x3 convolutions with fewer multiplications, by Winograd's algorithm F(4x4, 3x3) (Lavin and Gray 2015)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax

from ._windows import Windows

# The output is computed in 4x4 tiles, each from 6x6 inputs. The interpolation points are these and infinity, a choice
# that gives the least rounding error.
_SIDE = 4
_POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> np.ndarray:
    """The matrix from a polynomial's ``terms`` coefficients to its values at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# The two-dimensional transforms, as matrices that act on a flattened input tile, kernel and output tile.
_OF_DATA, _OF_KERNEL, _OF_RESULTS = (
    np.kron(matrix, matrix).round(12) for matrix in (np.linalg.inv(_evaluation(6)).T, _evaluation(3), _evaluation(4))
)


def pays_off(shape: Sequence[int], outputs: int, windows: Windows, least_tiles: int) -> bool:
    """Whether the algorithm applies, and saves more than it spends on transforms and on tiles that overhang."""
    if windows.size != (3, 3) or not windows.stride == windows.dilation == (1, 1) or min(shape[-1], outputs) < 64:
        return False
    return min(windows.number) >= 6 and shape[0] * math.prod(_tiles(windows).number) >= least_tiles


def _tiles(windows: Windows) -> Windows:
    number = tuple(math.ceil(count / _SIDE) for count in windows.number)
    return windows._replace(size=(_SIDE + 2,) * 2, stride=(_SIDE,) * 2, number=number)


def _transformed(matrix: np.ndarray, values: jax.Array) -> jax.Array:
    """``matrix`` applied to the first axis."""
    return (matrix.astype(values.dtype) @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def convolve(data: jax.Array, kernel: jax.Array, windows: Windows) -> jax.Array:
    """The convolution, as one matrix product for each of the 36 positions in a transformed tile."""
    tiles, weights = _tiles(windows), _transformed(_OF_KERNEL, lax.collapse(kernel, 0, 2))

    def of_chunk(data: jax.Array) -> jax.Array:
        results = _transformed(_OF_RESULTS.T, _transformed(_OF_DATA, tiles.patches(data, taps_first=True)) @ weights)
        results = results.reshape(_SIDE, _SIDE, len(data), *tiles.number, -1).transpose(2, 3, 0, 4, 1, 5)
        results = results.reshape(len(data), *(_SIDE * count for count in tiles.number), -1)
        return results[:, : windows.number[0], : windows.number[1]]

    # Without the barrier, XLA would fuse the transpose into the loops that follow, and slow them.
    return lax.optimization_barrier(tiles.mapped(of_chunk, data))


def kernel_gradient(data: jax.Array, cotangent: jax.Array, windows: Windows) -> jax.Array:
    """The gradient of ``convolve`` with respect to its kernel."""
    tiles = _tiles(windows)

    def of_chunk(data: jax.Array, cotangent: jax.Array) -> jax.Array:
        results = tiles._replace(size=(_SIDE, _SIDE), before=(0, 0)).patches(cotangent, taps_first=True)
        factors = _transformed(_OF_DATA, tiles.patches(data, taps_first=True)), _transformed(_OF_RESULTS, results)
        return lax.dot_general(*factors, (((1,), (1,)), ((0,), (0,))))

    return _transformed(_OF_KERNEL.T, tiles.summed(of_chunk, data, cotangent)).reshape(3, 3, data.shape[-1], -1)
