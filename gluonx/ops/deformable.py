"""Convolutions whose taps move by learned offsets (Dai et al. 2017; Zhu et al. 2019)."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp

from ._bilinear import interpolate
from ._exact import need_coordinates
from ._layer_inputs import from_data, need_shape, whole, widened
from ._registry import Array, Hint, Shape, one_of, operator, same_dtype
from .convolution import _add_bias, _check_inputs, _shapes
from .patches import tap_positions

_SHAPES = from_data(functools.partial(_shapes, transposed=False))


@operator("contrib.DeformableConvolution", shapes=_SHAPES)
def DeformableConvolution(
    data: Array,
    offset: Array,
    weight: Array,
    bias: Array | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: Hint = None,
    no_bias: bool = False,
    layout: str | None = None,
) -> Array:
    """``Convolution`` of ``(batch, channels, height, width)``, with each tap read at a shifted position.

    ``offset`` is ``(batch, num_deformable_group * taps * 2, *result's size)``: a shift down and one across for each
    group of channels and each tap. A tap outside the image reads 0, except within a pixel past the last row or column.
    """
    sizes = {"kernel": kernel, "num_filter": num_filter, "num_group": num_group}
    _check_inputs(data, weight, bias, False, no_bias=no_bias, layout=layout, **sizes)
    result = _convolve(data, offset, None, weight, (kernel, stride, dilate, pad), num_deformable_group, layout)
    return _add_bias(result, bias, "NCHW")


@operator("contrib.ModulatedDeformableConvolution", shapes=_SHAPES)
def ModulatedDeformableConvolution(
    data: Array,
    offset: Array,
    mask: Array,
    weight: Array,
    bias: Array | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    num_deformable_group: int = 1,
    workspace: Hint = None,
    no_bias: bool = False,
    im2col_step: Hint = None,
    layout: str | None = None,
) -> Array:
    """``DeformableConvolution`` whose taps are scaled by ``mask``, which has half as many channels as ``offset``.

    The image fades to 0 over one pixel on every side.
    """
    sizes = {"kernel": kernel, "num_filter": num_filter, "num_group": num_group}
    _check_inputs(data, weight, bias, False, no_bias=no_bias, layout=layout, **sizes)
    result = _convolve(data, offset, mask, weight, (kernel, stride, dilate, pad), num_deformable_group, layout)
    return _add_bias(result, bias, "NCHW")


def _convolve(
    data: Array, offset: Array, mask: Array | None, weight: Array, window: Shape, groups: int, layout: str | None
) -> Array:
    if data.ndim != 4:
        raise ValueError("only images are supported: data must have 4 axes, and kernel two sizes.")
    one_of("layout", layout, (None, "NCHW"))
    same_dtype(data, mask)
    need_coordinates("offset", offset, data)
    batch, channels, height, width = data.shape
    if channels % whole("num_deformable_group", groups):
        raise ValueError(f"{channels} input channels cannot be split into num_deformable_group={groups} equal groups.")
    (rows, columns), size = tap_positions((height, width), *window)
    taps, places = rows.shape
    need_shape("offset", offset, (batch, groups * taps * 2, *size))
    if mask is not None:
        need_shape("mask", mask, (batch, groups * taps, *size))

    # The four corners of every tap are many times the input's size, so backward reads them again.
    @jax.checkpoint
    def convolve(data: Array, offset: Array, mask: Array | None, weight: Array) -> Array:
        shifts = widened(offset).reshape(batch, groups, taps, 2, places)
        y, x = rows + shifts[:, :, :, 0], columns + shifts[:, :, :, 1]
        if mask is None:
            scale = ((y >= 0) & (y < height) & (x >= 0) & (x < width)).astype(y.dtype)
            y, x = jnp.where(y >= height - 1, height - 1, y), jnp.where(x >= width - 1, width - 1, x)
        else:
            scale = jnp.where((y > -1) & (x > -1), mask.reshape(y.shape), 0)
        images = jnp.moveaxis(data.reshape(batch, groups, channels // groups, height, width), 2, -1)
        which = jnp.arange(batch).reshape(-1, 1, 1, 1), jnp.arange(groups).reshape(-1, 1, 1)
        read = (interpolate(images, which, y, x) * scale[..., None]).astype(data.dtype)
        split = (channels // weight.shape[1], weight.shape[1])
        read = read.transpose(0, 3, 2, 1, 4).reshape(batch, places, taps, *split)
        filters = weight.reshape(split[0], -1, split[1], taps)
        return jnp.einsum("nptgc,gfct->ngfp", read, filters).reshape(batch, len(weight), *size)

    return convolve(data, offset, mask, weight)
