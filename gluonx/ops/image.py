"""Operators that prepare images for a network."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from ._layer_inputs import along, widened
from ._registry import Array, Shape, operator


def _need_image(data: Array, axes: str) -> None:
    if data.ndim not in (3, 4):
        raise ValueError(f"data must be one image ({axes}) or a batch of them, but it has {data.ndim} axes.")


@operator("image.to_tensor")
def to_tensor(data: Array) -> Array:
    """Turn ``([batch,] height, width, channels)`` in 0 to 255 into float32 ``([batch,] channels, height, width)`` in 0
    to 1."""
    _need_image(data, "height, width, channels")
    return jnp.moveaxis(data, -1, -3).astype("float32") / 255


@operator("image.normalize")
def normalize(data: Array, mean: Shape = (0.0,), std: Shape = (1.0,)) -> Array:
    """``(data - mean) / std`` on ``([batch,] channels, height, width)``; each is one number, or one per channel."""
    _need_image(data, "channels, height, width")
    wide, channels = widened(data), data.shape[-3]
    for name, values in (("mean", mean), ("std", std)):
        if len(values) not in (1, channels):
            raise ValueError(f"{name} must be one number, or one for each of the {channels} channels, not {values}.")
    shift, spread = (np.array(values, wide.dtype).reshape(along(data.ndim - 3, data.ndim)) for values in (mean, std))
    return ((wide - shift) / spread).astype(data.dtype)
