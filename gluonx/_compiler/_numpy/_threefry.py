"""JAX's random bits in NumPy: Threefry-2x32 with 20 rounds, of each element's position. A key is a two-word record."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ._numbers import require

_KEY = np.dtype([("first", "uint32"), ("second", "uint32")])
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_PARITY = 0x1BD11BDA


def _hash_positions(key: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    require(key.ndim == 0 and jax.config.values["jax_threefry_partitionable"])
    first, second = key.item()
    schedule = (first, second, first ^ second ^ _PARITY)
    right = np.arange(math.prod(shape), dtype="uint32") + second
    left = np.full_like(right, first)
    for step in range(20):
        turn = _ROTATIONS[step % 8]
        left += right
        carried = right >> (32 - turn)
        right <<= turn
        right |= carried
        right ^= left
        if step % 4 == 3:
            count = step // 4 + 1
            left += schedule[count % 3]
            right += (schedule[(count + 1) % 3] + count) % 2**32
    return left.reshape(shape), right.reshape(shape)


def _wrap(words: np.ndarray, impl: Any) -> np.ndarray:
    require(str(impl) == "fry")
    return np.ascontiguousarray(words).view(_KEY)[..., 0]


def _bits(key: np.ndarray, bit_width: int, shape: Sequence[int], **_: Any) -> np.ndarray:
    left, right = _hash_positions(key, shape)
    if bit_width == 64:
        return left.astype("uint64") << 32 | right
    return (left ^ right).astype(f"uint{bit_width}", copy=False)


RANDOM: dict[str, Callable[..., Any]] = {
    "random_wrap": _wrap,
    "random_split": lambda key, shape, **_: np.stack(_hash_positions(key, shape), -1).view(_KEY)[..., 0],
    "random_bits": _bits,
}
