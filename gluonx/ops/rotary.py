"""Rotary positions (Su et al. 2021)."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from ._layer_inputs import need_axes, need_float, need_shape, whole, widened
from ._registry import Array, operator


def rotary_base(name: str, base: Any, units: int, heads: int) -> float:
    """``base`` as a float, after checking it and that the features of each head form pairs."""
    if not units or units % (2 * heads):
        raise ValueError(
            f"rotary positions turn pairs of features, so units must be a multiple of 2 * num_heads = {2 * heads}, "
            f"not {units}."
        )
    if not isinstance(base, (int, float, np.number)) or not 0 < base < math.inf:
        raise ValueError(f"{name} must be a positive number, such as 10000, not {base!r}.")
    return float(base)


@operator("contrib.rotary_embedding")
def rotary_embedding(data: Array, offset: Array | None = None, num_heads: int = 1, base: float = 10000.0) -> Array:
    """Queries or keys, turned so that their products depend on the distance between them. MXNet has no such operator.

    ``data`` and the result are ``(batch, length, num_heads * width)``. In each head, features ``i`` and
    ``i + width / 2`` are a pair, which is turned by the angle ``position * base ** (-2 * i / width)``. Positions count
    from ``offset``, which is ``(1,)`` or ``(batch,)``, or else from 0. The arithmetic is in at least float32.
    """
    need_axes("data", data, "batch", "length", "units")
    need_float(data)
    (batch, length, units), heads = data.shape, whole("num_heads", num_heads)
    base, half = rotary_base("base", base, units, heads), units // heads // 2
    first, second = jnp.unstack(widened(data).reshape(batch, length, heads, 2, half), axis=3)
    positions = jnp.arange(length, dtype=first.dtype)[None]
    if offset is not None:
        need_shape("offset", offset, (1,) if offset.size == 1 else (batch,))
        positions += offset.astype(first.dtype)[:, None]
    angles = positions[..., None, None] * (base ** (-np.arange(half) / half)).astype(first.dtype)[None, None, None]
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    turned = jnp.stack([first * cos - second * sin, second * cos + first * sin], 3)
    return turned.reshape(data.shape).astype(data.dtype)
