"""3x3 convolutions with fewer multiplications, by Winograd's transform of tiles (Lavin and Gray 2015)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from ._windows import Windows

# A tile of results is 4x4. Its polynomials are evaluated at these points and at infinity, which rounds least.
_SIDE = 4
_POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


# The matrices that take a flat tile of data, a kernel and a tile of results to their values at the points.
_OF_DATA, _OF_KERNEL, _OF_RESULTS = (
    np.kron(matrix, matrix).round(12) for matrix in (np.linalg.inv(_evaluation(6)).T, _evaluation(3), _evaluation(4))
)


def pays(shape: Sequence[int], outputs: int, windows: Windows, least_tiles: int) -> bool:
    """Whether it applies, and saves more than the transforms and the overhang of its tiles cost."""
    if windows.size != (3, 3) or not windows.stride == windows.gap == (1, 1) or min(shape[-1], outputs) < 64:
        return False
    return min(windows.number) >= 6 and shape[0] * math.prod(_tiles(windows).number) >= least_tiles


def _tiles(windows: Windows) -> Windows:
    number = tuple(math.ceil(count / _SIDE) for count in windows.number)
    return windows._replace(size=(_SIDE + 2,) * 2, stride=(_SIDE,) * 2, number=number)


def _transformed(matrix: np.ndarray, values: Any) -> Any:
    """``matrix`` applied to the first axis."""
    return (matrix.astype(values.dtype) @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


def convolve(data: Any, kernel: Any, windows: Windows) -> Any:
    """The convolution."""
    tiles, weights = _tiles(windows), _transformed(_OF_KERNEL, lax.collapse(kernel, 0, 2))

    def of_part(data: Any) -> Any:
        results = _transformed(_OF_RESULTS.T, _transformed(_OF_DATA, tiles.patches(data, taps_first=True)) @ weights)
        results = results.reshape(_SIDE, _SIDE, len(data), *tiles.number, -1).transpose(2, 3, 0, 4, 1, 5)
        results = results.reshape(len(data), *(_SIDE * count for count in tiles.number), -1)
        return results[:, : windows.number[0], : windows.number[1]]

    # The barrier keeps the reordering out of the loops that follow, which it would slow.
    return lax.optimization_barrier(tiles.mapped(of_part, data))


def kernel_gradient(data: Any, heads: Any, windows: Windows) -> Any:
    """The gradient of its kernel."""
    tiles = _tiles(windows)

    def of_part(data: Any, heads: Any) -> Any:
        results = tiles._replace(size=(_SIDE, _SIDE), before=(0, 0)).patches(heads, taps_first=True)
        factors = _transformed(_OF_DATA, tiles.patches(data, taps_first=True)), _transformed(_OF_RESULTS, results)
        return lax.dot_general(*factors, (((1,), (1,)), ((0,), (0,))))

    return _transformed(_OF_KERNEL.T, tiles.summed(of_part, data, heads)).reshape(3, 3, data.shape[-1], -1)
