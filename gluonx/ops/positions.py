"""Operators that compute positions, or that move values to them."""

from __future__ import annotations

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

from .._dtypes import HALVES
from .._errors import OperatorError
from ._axes import axis_index, valid_shape
from ._exact import holding
from ._faults import Fault
from ._layer_inputs import kernel_sizes, need_shape, per_axis
from ._registry import Array, DType, Shape, operator, same_dtype
from .indexing import _out_of_range, _whole

_INT64 = np.dtype("int64")


def _strides(shape: Shape) -> list[int]:
    # The first size does not matter, and may be given as -1.
    return [math.prod(valid_shape(shape[axis + 1 :])) for axis in range(len(shape))]


@operator()
def ravel_multi_index(data: Array, shape: Shape) -> Array:
    """Flat positions ``(n,)`` in an array of ``shape``, from the coordinates ``(len(shape), n)``."""
    if data.ndim < 2 or len(data) != len(shape):
        raise ValueError(f"data needs one row of coordinates for each axis of {shape}.")
    dtype = holding(data.dtype, math.prod(shape) - 1 if shape[0] > 0 else math.inf)
    return jnp.stack([_whole(row) * n for row, n in zip(data, _strides(shape), strict=True)]).sum(0).astype(dtype)


@operator()
def unravel_index(data: Array, shape: Shape) -> Array:
    """The coordinates ``(len(shape), *data.shape)`` of flat positions in an array of ``shape``."""
    rows = [_whole(data) // stride for stride in _strides(shape)]
    dtype = holding(data.dtype, max(shape) - 1 if shape[0] > 0 else math.inf) if data.dtype in HALVES else data.dtype
    return jnp.stack([row % size if size > 0 else row for row, size in zip(rows, shape, strict=True)]).astype(dtype)


@operator("contrib.index_array")
def index_array(data: Array, axes: Shape | None = None, *, dtype: DType = _INT64) -> Array:
    """Each element's own coordinates along ``axes``, by default all: ``(*data.shape, len(axes))``."""
    chosen = range(data.ndim) if axes is None else [axis_index(axis, data.ndim) for axis in axes]
    return jnp.stack([jax.lax.broadcasted_iota(dtype, data.shape, axis) for axis in chosen], -1)


def _check_rows(old_tensor: Array, index_vector: Array, new_tensor: Array) -> list[Fault]:
    return [_out_of_range(index_vector, 0, old_tensor.shape[0], 0, OperatorError)]


@operator("contrib.index_copy", check=_check_rows)
def index_copy(old_tensor: Array, index_vector: Array, new_tensor: Array) -> Array:
    """A copy of ``old_tensor`` in which row ``index_vector[i]`` is ``new_tensor[i]``."""
    same_dtype(old_tensor, new_tensor)
    need_shape("new_tensor", new_tensor, (index_vector.size, *old_tensor.shape[1:]))
    return old_tensor.at[_whole(index_vector).ravel()].set(new_tensor)


def _check_columns(lhs: Array, mhs: Array, rhs: Array) -> list[Fault]:
    return [_out_of_range(rhs, 0, lhs.shape[1], 1, OperatorError)]


@operator(check=_check_columns)
def fill_element_0index(lhs: Array, mhs: Array, rhs: Array) -> Array:
    """A copy of the matrix ``lhs`` in which element ``rhs[i]`` of row ``i`` is ``mhs[i]``."""
    same_dtype(lhs, mhs)
    if lhs.ndim != 2 or not mhs.shape == rhs.shape == lhs.shape[:1]:
        raise ValueError("lhs must be a matrix, and mhs and rhs vectors with one entry for each of its rows.")
    return lhs.at[jnp.arange(len(lhs)), _whole(rhs)].set(mhs)


@operator()
def im2col(data: Array, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> Array:
    """The windows of a convolution: ``(batch, channels, *size)`` gives ``(batch, channels * kernel size, windows)``."""
    rank = len(kernel_sizes(kernel))
    if data.ndim != rank + 2:
        raise ValueError(f"data must have {rank + 2} axes for the kernel {kernel}.")
    stride, dilate = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
    padded = jnp.pad(data, [(size, size) for size in (0, 0, *per_axis("pad", pad, rank, 0))])
    taps = []
    for size, width, step, gap in zip(padded.shape[2:], kernel, stride, dilate, strict=True):
        starts = size - gap * (width - 1)
        if starts < 1:
            raise ValueError(f"the kernel {kernel} is larger than the padded data.")
        taps.append([slice(tap * gap, tap * gap + starts, step) for tap in range(width)])
    columns = jnp.stack([padded[(..., *window)] for window in itertools.product(*taps)], 2)
    return columns.reshape(len(data), -1, math.prod(columns.shape[3:]))


@operator()
def col2im(
    data: Array, output_size: Shape, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> Array:
    """The windows of ``im2col`` added back into an image of ``(batch, channels, *output_size)``."""
    if data.ndim != 3:
        raise ValueError("data must be (batch, channels * kernel size, windows).")
    image = jnp.zeros((len(data), data.shape[1] // math.prod(kernel_sizes(kernel)), *output_size), data.dtype)
    columns, back = jax.vjp(lambda x: im2col(x, kernel, stride, dilate, pad), image)
    need_shape("data", data, columns.shape)
    return back(data)[0]
