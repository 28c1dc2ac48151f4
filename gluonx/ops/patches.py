"""The sliding windows of an image as the columns of a matrix, and back."""

from __future__ import annotations

import math

import jax.numpy as jnp

from ._layer_inputs import kernel_sizes, need_axes, need_rank, per_axis
from ._registry import Array, Shape, operator


def tap_positions(space: Shape, kernel: Shape, stride: Shape, dilate: Shape, pad: Shape) -> tuple[list[Array], Shape]:
    """Where each tap of each window falls, as ``(taps, windows)`` for each axis, and the windows' count along each."""
    kernel, rank = kernel_sizes(kernel), len(kernel)
    stride, dilate = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
    pad = per_axis("pad", pad, rank, 0)
    size = tuple((space[i] + 2 * pad[i] - dilate[i] * (kernel[i] - 1) - 1) // stride[i] + 1 for i in range(rank))
    if min(size) < 1:
        raise ValueError(f"the kernel {kernel}, dilated by {dilate}, does not fit in {space} padded by {pad}.")
    taps, windows = jnp.indices(kernel).reshape(rank, -1, 1), jnp.indices(size).reshape(rank, 1, -1)
    return [taps[i] * dilate[i] + windows[i] * stride[i] - pad[i] for i in range(rank)], size


@operator()
def im2col(data: Array, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> Array:
    """The windows of a convolution: ``(batch, channels, *space)`` gives ``(batch, channels * taps, windows)``."""
    need_rank(data, len(kernel_sizes(kernel)) + 2, "batch, channels and one for each size in kernel")
    positions, size = tap_positions(data.shape[2:], kernel, stride, dilate, pad)
    columns = data.at[(..., *positions)].get(mode="fill", fill_value=0, wrap_negative_indices=False)
    return columns.reshape(len(data), data.shape[1] * math.prod(kernel), math.prod(size))


@operator()
def col2im(
    data: Array, output_size: Shape, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> Array:
    """The transpose of ``im2col``: add the windows back into ``(batch, channels, *output_size)``."""
    space = per_axis("output_size", output_size, len(kernel_sizes(kernel)), 1)
    positions, _ = tap_positions(space, kernel, stride, dilate, pad)
    taps, windows = positions[0].shape
    need_axes("data", data, "batch", "channels * taps", windows)
    if data.shape[1] % taps:
        raise ValueError(f"axis 1 of data must be a multiple of the kernel's {taps} taps.")
    leading = len(data), data.shape[1] // taps
    image = jnp.zeros((*leading, *space), data.dtype).at[(..., *positions)]
    return image.add(data.reshape(*leading, taps, windows), mode="drop", wrap_negative_indices=False)
