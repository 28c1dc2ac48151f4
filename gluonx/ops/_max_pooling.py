"""Max pooling over small windows. Backward keeps one byte for each result: which position in its window won."""

from __future__ import annotations

import functools
import itertools
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._layer_inputs import along
from ._registry import Array

# For each pooled axis, its `_Windows`.
Geometry: TypeAlias = tuple[Any, ...]


def _part(data: Array, geometry: Geometry, starts: Any, lengths: Any, strided: bool = False) -> Array:
    bounds = [(0, size, 1) for size in data.shape]
    for windows, start, length in zip(geometry, starts, lengths, strict=True):
        step = windows.stride if strided else 1
        bounds[windows.axis] = slice(start, start + (length - 1) * step + 1, step).indices(data.shape[windows.axis])
    return lax.slice(data, *zip(*bounds, strict=True))


def _members(data: Array, geometry: Geometry) -> list[Array]:
    """For each position in a window, in row-major order, its value in all of the windows."""
    for windows in geometry:
        data = windows.padded(data, float(jnp.finfo(data.dtype).min))
    # Without barriers, XLA's CPU compiler repeats earlier work for each position, and does not vectorize it.
    data, numbers = lax.optimization_barrier(data), [windows.number for windows in geometry]
    positions = itertools.product(*(range(windows.size) for windows in geometry))
    return [_part(data, geometry, position, numbers, strided=True) for position in positions]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def max_pool(data: Array, geometry: Geometry) -> Array:
    """The largest value of each window. The first of tied values gets the gradient."""
    return functools.reduce(lax.max, _members(data, geometry))


@max_pool.defjvp
def _max_pool_jvp(geometry: Geometry, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result, members = max_pool(*primals, geometry), _members(lax.stop_gradient(*primals), geometry)
    winners = lax.full_like(result, len(members) - 1, np.int8)
    for position in reversed(range(len(members) - 1)):
        winners = jnp.where(members[position] == result, np.int8(position), winners)
    return result, jax.checkpoint(_picked, prevent_cse=False, static_argnums=2)(*tangents, winners, geometry)


def _picked(tangent: Array, winners: Array, geometry: Geometry) -> Array:
    """The winners' tangents, written so that the transpose is one pass over the data.

    Each axis is split into cells of one stride. A window reaches its own cell and up to ``reach`` more.
    """
    reach = [(windows.size - 1) // windows.stride for windows in geometry]
    cells = [windows.number + more for windows, more in zip(geometry, reach, strict=True)]
    widths = [(0, 0, 0)] * winners.ndim
    for windows, count, more in reversed(list(zip(geometry, cells, reach, strict=True))):
        tangent, axis = windows.padded(tangent, 0, count * windows.stride), windows.axis
        tangent = tangent.reshape(*tangent.shape[:axis], count, windows.stride, *tangent.shape[axis + 1 :])
        widths[axis] = (more, more, 0)
    tangent, winners = lax.optimization_barrier(tangent), lax.optimization_barrier(lax.pad(winners, np.int8(0), widths))
    phases = tuple(windows.axis + 1 + earlier for earlier, windows in enumerate(geometry))
    sizes, parts = [windows.size for windows in geometry], []
    for shift in itertools.product(*(range(more + 1) for more in reach)):
        # Which position of the window `shift` cells back each phase is, or -1 beyond that window.
        offsets = np.broadcast_arrays(
            *(
                (cell * windows.stride + np.arange(windows.stride)).reshape(along(phase, tangent.ndim))
                for cell, windows, phase in zip(shift, geometry, phases, strict=True)
            )
        )
        inside = np.all([offset < size for offset, size in zip(offsets, sizes, strict=True)], 0)
        positions = np.where(inside, np.ravel_multi_index(offsets, sizes, "clip"), -1).astype(np.int8)
        won = jnp.expand_dims(_part(winners, geometry, np.subtract(reach, shift).tolist(), cells), phases) == positions
        part = lax.optimization_barrier(jnp.where(won, tangent, 0).sum(phases))
        parts.append(_part(part, geometry, shift, [windows.number for windows in geometry]))
    return functools.reduce(lax.add, parts)
