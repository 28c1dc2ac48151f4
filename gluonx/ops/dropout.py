"""Dropout."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ._axes import axis_index
from ._layer_inputs import need_float
from ._registry import Array, Hint, Key, Shape, one_of, operator


def _drops(static: Mapping[str, Any]) -> bool:
    return static["p"] != 0 and (static["training"] or static["mode"] == "always")


@operator(draws=_drops)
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
    if not isinstance(p, (int, float)) or not 0 <= p <= 1:
        raise ValueError(f"p must be between 0 and 1, not {p!r}.")
    shared = {axis_index(axis, data.ndim) for axis in axes or ()}
    if not _drops({"p": p, "mode": mode, "training": training}):
        return data
    need_float(data)
    shape = [1 if axis in shared else size for axis, size in enumerate(data.shape)]
    # Drawing in float32 gives the same mask whether or not 64-bit types are enabled.
    kept = jax.random.uniform(key, shape, "float32") >= p
    return jnp.where(kept, data if p == 1 else data / (1 - p), 0)
