"""The sliding windows of a convolution over data of shape ``(batch, *space, channels)``, and their patches."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

# Patches are gathered this many bytes at a time, which bounds their memory and keeps them near the cache.
_CHUNK_BYTES = 15 * 2**20


def rows(data: jax.Array) -> jax.Array:
    """``data`` as a matrix, with all axes but the last flattened."""
    return data.reshape(-1, data.shape[-1])


class Windows(NamedTuple):
    """The geometry of a convolution. Each field has an entry for each spatial axis."""

    size: tuple[int, ...]  # taps in a window
    stride: tuple[int, ...]
    dilation: tuple[int, ...]  # the step from one tap to the next
    before: tuple[int, ...]  # padding before the data
    number: tuple[int, ...]  # of windows, which is the size of the output

    def margins(self, data: jax.Array) -> list[tuple[int, int]]:
        """The padding that makes ``data`` span the windows exactly. It is negative where the data reaches further."""
        return [
            (before, (number - 1) * stride + (size - 1) * dilation + 1 - length - before)
            for size, stride, dilation, before, number, length in zip(*self, data.shape[1:-1], strict=True)
        ]

    def padded(self, data: jax.Array) -> jax.Array:
        """``data`` with its margins."""
        widths = [(*margin, 0) for margin in self.margins(data)]
        if np.any(widths):
            data = lax.pad(data, np.zeros((), data.dtype), [(0, 0, 0), *widths, (0, 0, 0)])
        # Without the barrier, XLA would compute and pad the data again for each tap.
        return lax.optimization_barrier(data) if math.prod(self.size) > 1 else data

    def taps(self, data: jax.Array) -> list[jax.Array]:
        """For each tap, the strided slice of ``data`` that it multiplies: one position for each window."""
        data, found = self.padded(data), []
        for tap in itertools.product(*map(range, self.size)):
            starts = np.multiply(tap, self.dilation)
            ends = starts + np.subtract(self.number, 1) * self.stride + 1
            limits = (len(data), *ends.tolist(), data.shape[-1])
            found.append(lax.slice(data, (0, *starts.tolist(), 0), limits, (1, *self.stride, 1)))
        return found

    def patches(self, data: jax.Array) -> jax.Array:
        """The data in each window, as ``(windows, taps, channels)``."""
        taps, rank, channels = math.prod(self.size), len(self.size), data.shape[-1]
        shape = (-1, taps, channels)
        if taps == 1:
            return self.taps(data)[0].reshape(shape)
        data = self.padded(data)
        # Neighbouring taps on the last axis are contiguous, so they are gathered as one slice.
        run = self.size[-1] if self.dilation[-1] == 1 else 1
        grid = (len(data), *self.number, *self.size[:-1], self.size[-1] // run)
        places, *indices = (lax.broadcasted_iota("int32", grid, axis) for axis in range(len(grid)))
        for axis in range(rank):
            places = (
                places * data.shape[1 + axis]
                + indices[axis] * self.stride[axis]
                + indices[rank + axis] * self.dilation[axis]
            )
        numbers = lax.GatherDimensionNumbers(offset_dims=(1, 2), collapsed_slice_dims=(), start_index_map=(0,))
        return lax.gather(
            rows(data), places.reshape(-1, 1), numbers, (run, channels), mode="promise_in_bounds"
        ).reshape(shape)

    def _chunks(self, data: jax.Array, *others: jax.Array) -> list[jax.Array]:
        """The arrays with a new leading axis, of the fewest equal chunks whose patches fit ``_CHUNK_BYTES``."""
        batch, size = len(data), math.prod((*self.number, *self.size, data.shape[-1], data.dtype.itemsize))
        limit = _CHUNK_BYTES if math.prod(self.size) > 1 else math.inf
        count = next((n for n in range(1, batch) if batch % n == 0 and size * batch / n <= limit), batch)
        return [each.reshape(count, -1, *each.shape[1:]) for each in (data, *others)]

    def mapped(self, function: Callable[[jax.Array], jax.Array], data: jax.Array) -> jax.Array:
        """``function(data)``, computed one chunk of the batch at a time."""
        [chunks] = self._chunks(data)
        return function(data) if len(chunks) == 1 else lax.collapse(lax.map(function, chunks), 0, 2)

    def summed(
        self, function: Callable[[jax.Array, jax.Array], jax.Array], data: jax.Array, cotangent: jax.Array
    ) -> jax.Array:
        """``function(data, cotangent)``, which sums over the batch, computed one chunk at a time."""
        chunks = self._chunks(data, cotangent)
        if len(chunks[0]) == 1:
            return function(data, cotangent)
        result = jax.eval_shape(function, *(jax.ShapeDtypeStruct(each.shape[1:], each.dtype) for each in chunks))
        return lax.scan(lambda total, pair: (total + function(*pair), None), jnp.zeros_like(result), chunks)[0]
