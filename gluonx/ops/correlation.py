"""Comparing the patches of two feature maps, as networks for optical flow and stereo do."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._layer_inputs import need_axes, need_shape, whole, widened
from ._registry import Array, operator


@operator()
def Correlation(
    data1: Array,
    data2: Array,
    kernel_size: int = 1,
    max_displacement: int = 1,
    stride1: int = 1,
    stride2: int = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> Array:
    """Compare patches of two ``(batch, channels, height, width)``, giving ``(batch, shifts**2, rows, columns)``.

    Each result is the mean product of a patch of ``data1`` and a shifted one of ``data2``, or without ``is_multiply``
    their mean absolute difference. The shifts are the multiples of ``stride2`` up to ``max_displacement`` either way,
    row by row. Patches are ``stride1`` apart, and lie ``max_displacement`` inside the maps, which ``pad_size`` extends.
    """
    need_axes("data1", data1, "batch", "channels", "height", "width")
    need_shape("data2", data2, data1.shape)
    if whole("kernel_size", kernel_size) % 2 == 0:
        raise ValueError(f"kernel_size must be odd, not {kernel_size}.")
    reach, pad = whole("max_displacement", max_displacement, 0), whole("pad_size", pad_size, 0)
    height, width = (size + 2 * (pad - reach) for size in data1.shape[2:])
    if min(height, width) < kernel_size:
        raise ValueError("no patch fits in the maps. Raise pad_size, or lower max_displacement or kernel_size.")
    first, second = (jnp.pad(widened(data), [(0, 0), (0, 0), (pad, pad), (pad, pad)]) for data in (data1, data2))
    first = first[:, :, reach : reach + height, reach : reach + width]

    # Recomputed in backward, which would otherwise keep a copy of the map for each of several hundred shifts.
    @jax.checkpoint
    def compare(corner: Array) -> Array:
        shifted = lax.dynamic_slice_in_dim(lax.dynamic_slice_in_dim(second, corner[0], height, 2), corner[1], width, 3)
        if is_multiply:
            return (first * shifted).mean(1)
        return jnp.where(first >= shifted, first - shifted, shifted - first).mean(1)  # MXNet's slope at a tie is 1

    starts = np.arange(reach % whole("stride2", stride2), 2 * reach + 1, stride2, dtype="int32")
    pixels = lax.map(compare, np.stack(np.meshgrid(starts, starts, indexing="ij"), -1).reshape(-1, 2))
    window, strides = (1, 1, kernel_size, kernel_size), (1, 1, whole("stride1", stride1), stride1)
    patches = lax.reduce_window(pixels.swapaxes(0, 1), 0.0, lax.add, window, strides, "VALID")
    return (patches / kernel_size**2).astype(data1.dtype)
