"""An array that is zero outside some rows, kept as those rows alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import jax
import numpy as np

from ..context import Context
from ._array import BaseArray
from ._buffer import Lazy
from ._tape import put
from ._waiting import computed

# Row numbers ``(k,)`` with their values ``(k, ...)``. Repeats add up, and numbers outside the array are padding.
Part: TypeAlias = "tuple[jax.Array | np.ndarray, jax.Array | np.ndarray]"


class SomeRows(Lazy):
    """The sum of some ``parts``. A read makes the whole array and does not keep it, so the rows stay known."""

    __slots__ = ("shape", "dtype", "parts", "_is_merged")
    is_kept = False

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype, parts: Sequence[Part]) -> None:
        self.shape, self.dtype, self.parts = shape, dtype, list(parts)
        self._is_merged = False

    @classmethod
    def of(cls, array: BaseArray) -> SomeRows:
        """The rows that an array is known to have, or else those that are not all 0."""
        like = array._type
        if isinstance(like, cls):
            return like
        if array._is_unallocated():
            return cls(like.shape, like.dtype, [])
        whole = np.asarray(array)
        indices = np.flatnonzero((whole != 0).any(axis=tuple(range(1, whole.ndim))))
        return cls(like.shape, like.dtype, [(indices, whole[indices])])

    def __add__(self, other: SomeRows) -> SomeRows:
        return SomeRows(self.shape, self.dtype, [*self.parts, *other.parts])

    def merged(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct row numbers in order, and each one's sum. How many there are varies, so NumPy finds them."""
        if not self._is_merged:
            nothing = np.zeros(0, np.int64), np.zeros((0, *self.shape[1:]), self.dtype)
            indices, values = (np.concatenate(list(map(_on_host, x))) for x in zip(nothing, *self.parts, strict=True))
            order = np.argsort(indices, kind="stable")
            order = order[(indices[order] >= 0) & (indices[order] < self.shape[0])]
            indices, starts = np.unique(indices[order], return_index=True)
            values = values[order]
            if len(indices) < len(order):
                wide = values.astype(np.promote_types(self.dtype, np.float32), copy=False)
                values = np.add.reduceat(wide, starts).astype(self.dtype, copy=False)
            self.parts, self._is_merged = [(indices, values)], True
        return self.parts[0]  # type: ignore[return-value]

    def resolve(self, ctx: Context) -> jax.Array:
        indices, values = self.merged()
        whole = np.zeros(self.shape, self.dtype)
        whole[indices] = values
        with jax.core.eval_context():
            return put(whole, ctx._device)


def _on_host(value: jax.Array | np.ndarray) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.asarray(computed(value))
