"""Reading images between their pixels."""

from __future__ import annotations

import itertools

import jax.numpy as jnp

from ._registry import Array


def _neighbours(position: Array, size: int) -> list[tuple[Array, Array]]:
    """The pixels on either side of each position, with their weights. Those outside the image are at ``size``."""
    low = jnp.floor(position)
    return [
        (jnp.where(inside, pixel, size).astype("int32"), jnp.where(inside, weight, 0))
        for pixel, weight in ((low, 1 - (position - low)), (low + 1, position - low))
        for inside in [(pixel >= 0) & (pixel < size)]
    ]


def interpolate(images: Array, which: tuple[Array, ...], y: Array, x: Array) -> Array:
    """Read ``(*stack, height, width, channels)`` at the given pixel positions, with zeros all round.

    ``which`` has an index for each axis of the stack. It broadcasts with ``y`` and ``x`` to ``shape``, and the result
    is ``(*shape, channels)``. Channels come last so that each read is one contiguous run.
    """
    corners = itertools.product(_neighbours(y, images.shape[-3]), _neighbours(x, images.shape[-2]))
    first, *others = (
        images.at[(*which, row, column)].get(mode="fill", fill_value=0) * (down * across)[..., None]
        for (row, down), (column, across) in corners
    )
    return sum(others, first)
