"""The windows that a convolution sees in data of shape ``(batch, *space, channels)``."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Copies of the data are made for this many bytes at a time, which bounds memory and keeps them near the cache.
_CHUNK_BYTES = 15 * 2**20


def rows(data: Any) -> Any:
    """``data`` with all axes but the last as one."""
    return data.reshape(-1, data.shape[-1])


class Windows(NamedTuple):
    """For each spatial axis: taps in a window, steps between windows and between taps, padding, and windows."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    gap: tuple[int, ...]
    before: tuple[int, ...]
    number: tuple[int, ...]

    def margins(self, data: Any) -> list[tuple[int, int]]:
        """The padding that takes ``data`` from the first window's start to the last one's end."""
        return [
            (before, (number - 1) * stride + (size - 1) * gap + 1 - length - before)
            for size, stride, gap, before, number, length in zip(*self, data.shape[1:-1], strict=True)
        ]

    def padded(self, data: Any) -> Any:
        """``data`` with its margins."""
        widths = [(*margin, 0) for margin in self.margins(data)]
        if np.any(widths):
            data = lax.pad(data, np.zeros((), data.dtype), [(0, 0, 0), *widths, (0, 0, 0)])
        # Without the barrier, XLA would compute and pad the data again for each tap.
        return lax.optimization_barrier(data) if math.prod(self.size) > 1 else data

    def taps(self, data: Any) -> list[Any]:
        """For each tap, what it meets in all the windows."""
        data, found = self.padded(data), []
        for tap in itertools.product(*map(range, self.size)):
            starts = np.multiply(tap, self.gap)
            ends = starts + np.subtract(self.number, 1) * self.stride + 1
            limits = (len(data), *ends.tolist(), data.shape[-1])
            found.append(lax.slice(data, (0, *starts.tolist(), 0), limits, (1, *self.stride, 1)))
        return found

    def patches(self, data: Any, taps_first: bool = False) -> Any:
        """``(windows, taps, channels)``, or ``(taps, windows, channels)``."""
        taps, rank, channels = math.prod(self.size), len(self.size), data.shape[-1]
        shape = (taps, -1, channels) if taps_first else (-1, taps, channels)
        if taps == 1:
            return self.taps(data)[0].reshape(shape)
        data = self.padded(data)
        # Neighbouring taps on the last axis are copied as one run.
        run = self.size[-1] if self.gap[-1] == 1 and not taps_first else 1
        sizes = (len(data), *self.number, *self.size[:-1], self.size[-1] // run)
        shift = rank * taps_first
        grid = tuple(np.roll(sizes, shift).tolist())
        places, *indices = (lax.broadcasted_iota("int32", grid, (i + shift) % len(grid)) for i in range(len(grid)))
        for axis in range(rank):
            places = (
                places * data.shape[1 + axis]
                + indices[axis] * self.stride[axis]
                + indices[rank + axis] * self.gap[axis]
            )
        numbers = lax.GatherDimensionNumbers(offset_dims=(1, 2), collapsed_slice_dims=(), start_index_map=(0,))
        return lax.gather(
            rows(data), places.reshape(-1, 1), numbers, (run, channels), mode="promise_in_bounds"
        ).reshape(shape)

    def _chunks(self, data: Any, *others: Any) -> list[Any]:
        """The arrays with their batch in the fewest equal parts whose patches are small enough."""
        batch, size = len(data), math.prod((*self.number, *self.size, data.shape[-1], data.dtype.itemsize))
        limit = _CHUNK_BYTES if math.prod(self.size) > 1 else math.inf
        count = next((n for n in range(1, batch) if batch % n == 0 and size * batch / n <= limit), batch)
        return [each.reshape(count, -1, *each.shape[1:]) for each in (data, *others)]

    def mapped(self, function: Callable[[Any], Any], data: Any) -> Any:
        """``function(data)``, computed for part of the batch at a time."""
        [chunks] = self._chunks(data)
        return function(data) if len(chunks) == 1 else lax.collapse(lax.map(function, chunks), 0, 2)

    def summed(self, function: Callable[[Any, Any], Any], data: Any, heads: Any) -> Any:
        """``function(data, heads)``, which sums over the batch, computed for part of it at a time."""
        chunks = self._chunks(data, heads)
        if len(chunks[0]) == 1:
            return function(data, heads)
        result = jax.eval_shape(function, *(jax.ShapeDtypeStruct(each.shape[1:], each.dtype) for each in chunks))
        return lax.scan(lambda total, pair: (total + function(*pair), None), jnp.zeros_like(result), chunks)[0]
