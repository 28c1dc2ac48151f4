"""Dropout."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._axes import axis_index
from ._layer_inputs import need_float
from ._registry import Array, Hint, Key, Shape, one_of, operator


def _drops(static: Mapping[str, Any]) -> bool:
    return static["p"] != 0 and (static["training"] or static["mode"] == "always")


def _drops_some(p: object) -> bool:
    return isinstance(p, float) and 0 < p < 1 - 2**-24


def _mix(words: Array) -> Array:
    """MurmurHash3's finalizer: a bijection in which every bit affects every other."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return words ^ words >> 16


def _random_words(key: Key, shape: Sequence[int]) -> Array:
    """A keyed hash of each position. Threefry would take XLA's CPU compiler a second for each layer."""
    high, low = jax.random.key_data(key)
    first = _mix(high ^ _mix(low + np.uint32(0x9E3779B9)))
    second = _mix(low ^ _mix(first + np.uint32(0x7F4A7C15)))
    return _mix(_mix(jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape) ^ first) + second)


def split_key(key: Key, count: int) -> Key:
    """``count`` unrelated keys, for the parts of one array."""
    return jax.random.wrap_key_data(_random_words(key, (count, 2)), impl="threefry2x32")


@operator(draws=_drops, varies={"p": _drops_some})
def Dropout(
    data: Array,
    p: float = 0.5,
    mode: str = "training",
    axes: Shape = (),
    cudnn_off: Hint = None,
    *,
    key: Key,
    training: bool,
) -> Array:
    """Zero each element with probability ``p`` and divide the rest by ``1 - p``.

    It acts only in training unless ``mode`` is ``"always"``. One draw is shared along each of ``axes``.
    """
    one_of("mode", mode, ("training", "always"))
    is_traced = isinstance(p, jax.Array)
    if not is_traced and not (isinstance(p, (int, float)) and 0 <= p <= 1):
        raise ValueError(f"p must be between 0 and 1, not {p!r}.")
    shared = {axis_index(axis, data.ndim) for axis in axes or ()}
    if not _drops({"p": is_traced or p, "mode": mode, "training": training}):
        return data
    need_float(data)
    shape = [1 if axis in shared else size for axis, size in enumerate(data.shape)]
    # The rate is a float32, as in MXNet, so a traced one gives the same result as a static one.
    xp: Any = jnp if is_traced else np
    rate = xp.asarray(p, "float32")
    kept = _random_words(key, shape) >> 8 >= xp.ceil(rate * 2**24).astype("uint32")
    return jnp.where(kept, data / xp.where(rate == 1, 1, 1 - rate).astype(data.dtype), 0)
