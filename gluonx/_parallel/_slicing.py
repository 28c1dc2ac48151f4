"""How an array of any shape is cut into one equal slice for each device."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from .._compiler import AXIS
from .._dtypes import is_key

X = TypeVar("X", jax.Array, np.ndarray)

# An array that would need more padding than this along every axis is flattened first.
_MOST_PADDING = 1 / 8


class Slicing(NamedTuple):
    """An array of ``shape`` is *packed* by reshaping it to ``view`` and padding ``axis`` to a multiple of ``count``."""

    shape: tuple[int, ...]
    view: tuple[int, ...]
    axis: int
    count: int  # type: ignore[assignment]  # in place of the tuple's method

    @property
    def spec(self) -> PartitionSpec:
        """The sharding of the packed array."""
        return PartitionSpec(*[None] * self.axis, AXIS)

    @property
    def slice_shape(self) -> tuple[int, ...]:
        """The shape of one slice."""
        return self._with_length(-(-self.view[self.axis] // self.count))

    @property
    def packed_shape(self) -> tuple[int, ...]:
        """The shape of all slices together."""
        return self._with_length(self.slice_shape[self.axis] * self.count)

    def _with_length(self, length: int) -> tuple[int, ...]:
        return (*self.view[: self.axis], length, *self.view[self.axis + 1 :])

    def pack(self, whole: X) -> X:
        """``whole`` with ``packed_shape``."""
        padding = [(0, new - old) for old, new in zip(self.view, self.packed_shape, strict=True)]
        pad = np.pad if isinstance(whole, np.ndarray) else jnp.pad
        return whole.reshape(self.view) if self.view == self.packed_shape else pad(whole.reshape(self.view), padding)

    def unpack(self, packed: jax.Array) -> jax.Array:
        """The reverse of ``pack``."""
        return lax.slice_in_dim(packed, 0, self.view[self.axis], axis=self.axis).reshape(self.shape)

    def cut(self, whole: X, positions: tuple[int, ...]) -> list[X]:
        """The slices at ``positions``."""
        packed, length = self.pack(whole), self.slice_shape[self.axis]
        return [packed[(*[slice(None)] * self.axis, slice(i * length, (i + 1) * length))] for i in positions]

    def among_zeros(self, own: jax.Array, position: int) -> jax.Array:
        """The whole array that has this slice, and zeros for the others."""
        start = position * self.slice_shape[self.axis]
        return self.unpack(
            lax.dynamic_update_slice_in_dim(jnp.zeros(self.packed_shape, own.dtype), own, start, self.axis)
        )

    def gather(self, own: jax.Array) -> jax.Array:
        """Under a mapped function, the whole array from each device's slice."""
        return self.unpack(lax.all_gather(own, AXIS, axis=self.axis, tiled=True))

    def scatter(self, whole: jax.Array) -> jax.Array:
        """Under a mapped function, this device's slice of the sum of all devices' arrays."""
        return lax.psum_scatter(self.pack(whole), AXIS, scatter_dimension=self.axis, tiled=True)


@functools.lru_cache(maxsize=4096)
def _slicing(shape: tuple[int, ...], count: int) -> Slicing:
    padding, axis = min((-size % count / size, axis) for axis, size in enumerate(shape))
    if padding <= _MOST_PADDING:
        return Slicing(shape, shape, axis, count)
    return Slicing(shape, (math.prod(shape),), 0, count)


def slicing_of(like: jax.Array | jax.ShapeDtypeStruct | jax.core.ShapedArray, count: int) -> Slicing | None:
    """How an array of this type is cut for ``count`` devices. None if there is nothing to cut, as in a step count."""
    return _slicing(tuple(like.shape), count) if count > 1 and math.prod(like.shape) > 1 and not is_key(like) else None
