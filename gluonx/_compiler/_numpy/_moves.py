"""NumPy's forms of the primitives that only move or choose elements. None writes to an operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from ._numbers import require

Sizes = Sequence[int]


def _broadcast(x: np.ndarray, shape: Sizes, broadcast_dimensions: Sizes, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _iota(dtype: np.dtype, shape: Sizes, dimension: int, **_: Any) -> np.ndarray:
    require(dtype.kind in "iu")
    return _broadcast(np.arange(shape[dimension]).astype(dtype), shape, [dimension])


def _reshape(x: np.ndarray, new_sizes: Sizes, dimensions: Sizes | None, **_: Any) -> np.ndarray:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def _slice(x: np.ndarray, start_indices: Sizes, limit_indices: Sizes, strides: Sizes | None) -> np.ndarray:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _window(x: np.ndarray, starts: Sequence[np.ndarray], sizes: Sizes) -> tuple[slice, ...]:
    """A window that would stick out is moved back in."""
    lows = [min(max(int(start), 0), whole - size) for start, whole, size in zip(starts, x.shape, sizes, strict=True)]
    return tuple(slice(low, low + size) for low, size in zip(lows, sizes, strict=True))


def _update_slice(x: np.ndarray, part: np.ndarray, *starts: np.ndarray) -> np.ndarray:
    result = x.copy()
    result[_window(x, starts, part.shape)] = part
    return result


def _pad(x: np.ndarray, value: np.ndarray, padding_config: Sequence[Sizes]) -> np.ndarray:
    shape, inner, kept = [], [], []
    for size, (low, high, gap) in zip(x.shape, padding_config, strict=True):
        end = max(low, 0) + size + max(size - 1, 0) * gap
        shape.append(end + max(high, 0))
        inner.append(slice(max(low, 0), end, gap + 1))
        kept.append(slice(max(-low, 0), max(end + high, 0)))
    result = np.full(shape, value, x.dtype)
    result[tuple(inner)] = x
    return result[tuple(kept)]


def _select(which: np.ndarray, *cases: np.ndarray) -> np.ndarray:
    require(len(cases) == 2)
    return np.where(which, cases[1], cases[0])


def _corners(
    x: np.ndarray, indices: np.ndarray, sizes: Sizes, indexed: Sizes, batched: dict[int, int], clips: bool
) -> tuple[np.ndarray, ...]:
    """For each axis of ``x``, where each of a gather's or a scatter's windows starts."""
    require(x.size and x.ndim and all(sizes))
    batch = indices.shape[:-1]
    corners = [np.broadcast_to(0, batch)] * x.ndim
    for position, axis in enumerate(indexed):
        given = indices[..., position].astype("int64")
        corners[axis] = np.clip(given, 0, x.shape[axis] - sizes[axis])
        require(clips or np.array_equal(corners[axis], given))
    for axis, source in batched.items():
        corners[axis] = _iota(np.dtype("int64"), batch, source)
    return tuple(corners)


def _gather(
    x: np.ndarray, indices: np.ndarray, dimension_numbers: Any, slice_sizes: Sizes, mode: Any, **_: Any
) -> np.ndarray:
    numbers = dimension_numbers
    batched = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))
    corners = _corners(x, indices, slice_sizes, numbers.start_index_map, batched, mode == lax.GatherScatterMode.CLIP)
    dropped = {*numbers.collapsed_slice_dims, *batched}
    windows = sliding_window_view(x, tuple(slice_sizes))[corners]
    windows = windows.squeeze(tuple(axis - x.ndim for axis in dropped))
    return np.moveaxis(windows, range(indices.ndim - 1, windows.ndim), numbers.offset_dims)


def _scatter(x: np.ndarray, indices: np.ndarray, new: np.ndarray, dimension_numbers: Any, **_: Any) -> np.ndarray:
    numbers = dimension_numbers
    batched = dict(zip(numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True))
    new = np.moveaxis(new, numbers.update_window_dims, range(indices.ndim - 1, new.ndim))
    new = np.expand_dims(new, tuple(axis - x.ndim for axis in {*numbers.inserted_window_dims, *batched}))
    sizes, indexed = new.shape[indices.ndim - 1 :], numbers.scatter_dims_to_operand_dims
    # Windows may coincide, and the last one wins in both. They may not overlap in part.
    require(indices.size == len(indexed) or all(sizes[axis] == 1 for axis in indexed))
    corners = _corners(x, indices, sizes, indexed, batched, False)
    result = x.copy()
    sliding_window_view(result, sizes, writeable=True)[tuple(map(np.ravel, corners))] = new.reshape(-1, *sizes)
    return result


MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "copy": lambda x: x,
    "dynamic_slice": lambda x, *starts, slice_sizes: x[_window(x, starts, slice_sizes)],
    "dynamic_update_slice": _update_slice,
    "gather": _gather,
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda x, dimensions: np.flip(x, tuple(dimensions)),
    "scatter": _scatter,
    "select_n": _select,
    "slice": _slice,
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes[:-1], dtype=int), axis),
    "squeeze": lambda x, dimensions: x.squeeze(tuple(dimensions)),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "stop_gradient": lambda x: x,
    "tile": lambda x, reps: np.tile(x, reps),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "unstack": lambda x, axis: list(np.moveaxis(x, axis, 0)),
}
