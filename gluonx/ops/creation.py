"""Operators that make arrays from a description. The default dtype is float32."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._dtypes import FLOAT32, FLOATS
from ._axes import axis_index, positive, valid_shape
from ._exact import holding
from ._numbers import convert, working_float
from ._registry import Array, DType, Hint, Operand, Placement, Scalar, Shape, operator, same_shape
from .storage import check_stype


@operator()
def full(shape: Shape, val: Operand, ctx: Placement = None, dtype: DType = FLOAT32) -> Array:
    """An array of ``shape`` filled with ``val``, a number or an array that broadcasts to it."""
    return jnp.broadcast_to(convert(val, dtype), valid_shape(shape))


@operator()
def zeros(shape: Shape, ctx: Placement = None, dtype: DType = FLOAT32, stype: str | None = None) -> Array:
    """An array of ``shape`` filled with 0."""
    check_stype("stype", stype, shape)
    return full(shape, 0, dtype=dtype)


@operator()
def ones(shape: Shape, ctx: Placement = None, dtype: DType = FLOAT32, stype: str | None = None) -> Array:
    """An array of ``shape`` filled with 1."""
    check_stype("stype", stype, shape)
    return full(shape, 1, dtype=dtype)


@operator()
def empty(shape: Shape, ctx: Placement = None, dtype: DType = FLOAT32, stype: str | None = None) -> Array:
    """An array of ``shape`` that is meant to be written before it is read."""
    return zeros(shape, dtype=dtype, stype=stype)


@operator(shapes=same_shape)
def zeros_like(data: Array, dtype: Hint = None) -> Array:
    """Zeros in the shape and dtype of ``data``. As in MXNet, ``dtype`` has no effect."""
    return jnp.zeros_like(data, data.dtype)


@operator(shapes=same_shape)
def ones_like(data: Array, dtype: Hint = None) -> Array:
    """Ones in the shape and dtype of ``data``. As in MXNet, ``dtype`` has no effect."""
    return jnp.ones_like(data, data.dtype)


def _progression(length: int, start: Scalar, step: Scalar, repeat: int, dtype: np.dtype) -> Array:
    working = working_float(dtype) if dtype in FLOATS else dtype
    steps = (lax.iota("int32", length) // repeat).astype(working)
    return (convert(start, working) + steps * convert(step, working)).astype(dtype)


@operator()
def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Placement = None,
    dtype: DType = FLOAT32,
) -> Array:
    """The vector ``start, start + step, ...`` short of ``stop``, with each value ``repeat`` times.

    A single bound is ``stop``, and the values begin at 0.
    """
    if stop is None:
        if infer_range:
            raise ValueError("infer_range cannot find the length. Give stop, or use contrib.arange_like.")
        start, stop = 0, start
    if step == 0:
        raise ValueError("step cannot be 0.")
    positive("repeat", repeat)
    if not isinstance(stop, (int, float)) and start % 1 == step % 1 == 0:  # a size that jax.export leaves free
        count = jax.core.max_dim(-((int(start) - stop) // int(step)), 0)
    else:
        count = max(math.ceil((stop - start) / step), 0)
    if dtype in FLOATS:
        start, step = float(start), float(step)
    return _progression(count * repeat, start, step, repeat, dtype)


@operator("contrib.arange_like")
def arange_like(
    data: Array, start: float = 0, step: float = 1, repeat: int = 1, ctx: Placement = None, axis: int | None = None
) -> Array:
    """``start, start + step, ...`` in the dtype and shape of ``data``, or as a vector as long as its ``axis``.

    If that dtype could not hold every position, the result has the 32-bit one of its kind.
    """
    positive("repeat", repeat)
    shape = data.shape if axis is None else (data.shape[axis_index(axis, data.ndim)],)
    size = math.prod(shape)
    largest = max(abs(start), abs(start + (size - 1) // repeat * step)) if isinstance(size, int) else size
    dtype = holding(data.dtype, largest)
    if dtype in FLOATS:
        start, step = float(start), float(step)
    return _progression(size, start, step, repeat, dtype).reshape(shape)


@operator()
def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, ctx: Placement = None, dtype: DType = FLOAT32
) -> Array:
    """A vector of ``num`` evenly spaced values from ``start`` to ``stop``, which ``endpoint=False`` leaves out."""
    return jnp.asarray(np.linspace(start, stop, num, bool(endpoint)).astype(dtype))


@operator()
def eye(N: int, M: int = 0, k: int = 0, ctx: Placement = None, dtype: DType = FLOAT32) -> Array:
    """An ``(N, M)`` matrix, square if ``M`` is 0, with ones on diagonal ``k``. Positive ``k`` is above the main one."""
    rows, columns = valid_shape((N, M or N))
    return jnp.eye(rows, columns, k, dtype)
