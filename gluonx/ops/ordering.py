"""Sorting and selection. Equal elements keep their order, in either direction."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from .._dtypes import FLOAT32, FLOATS
from ._axes import axis_index
from ._numbers import largest_whole
from ._registry import Array, DType, one_of, operator


def _lines(data: Array, axis: int | None) -> tuple[Array, int]:
    return (data.ravel(), 0) if axis is None else (data, axis_index(axis, data.ndim))


def _order(data: Array, axis: int, is_ascend: bool) -> Array:
    return jnp.argsort(lax.stop_gradient(data), axis, stable=True, descending=not is_ascend)


def _positions_as(positions: Array, size: int, dtype: DType) -> Array:
    if size - 1 > largest_whole(dtype):
        raise ValueError(f"{dtype} cannot hold all positions along an axis of size {size}. Pass dtype='int32'.")
    return positions.astype(dtype)


@operator()
def sort(data: Array, axis: int | None = -1, is_ascend: bool = True) -> Array:
    """``data`` sorted along ``axis``, or flattened and sorted if that is None."""
    data, axis = _lines(data, axis)
    return jnp.take_along_axis(data, _order(data, axis, is_ascend), axis, mode="promise_in_bounds")


@operator()
def argsort(data: Array, axis: int | None = -1, is_ascend: bool = True, dtype: DType = FLOAT32) -> Array:
    """The positions that sort ``data`` along ``axis``, or that sort it flattened if that is None."""
    data, axis = _lines(data, axis)
    return _positions_as(_order(data, axis, is_ascend), data.shape[axis], dtype)


def _leading(data: Array, axis: int, k: int, is_ascend: bool) -> Array:
    keys = lax.stop_gradient(data)
    if is_ascend:
        keys = -keys if keys.dtype in FLOATS else ~keys
    if keys.dtype in FLOATS:
        keys = jnp.where(keys == 0, 0, keys)  # top_k would rank -0.0 below 0.0
    return jnp.moveaxis(lax.top_k(jnp.moveaxis(keys, axis, -1), k)[1], -1, axis)


@operator()
def topk(
    data: Array,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: str = "indices",
    is_ascend: bool = False,
    dtype: DType = FLOAT32,
) -> Array | list[Array]:
    """The ``k`` largest elements along ``axis``, or of the flattened array if that is None, in order.

    Args:
        k: How many, which is the result's size along ``axis``. Below 1 it means all.
        ret_typ: ``"indices"``, ``"value"``, ``"both"`` for the list of values and indices, or ``"mask"`` for ones at
            their places in the shape and dtype of ``data``.
        is_ascend: Take the smallest instead.
        dtype: That of the indices.
    """
    one_of("ret_typ", ret_typ, ("indices", "value", "both", "mask"))
    lines, axis = _lines(data, axis)
    size = lines.shape[axis]
    if k > size:
        raise ValueError(f"k={k} is more than the {size} elements to choose from.")
    positions = _leading(lines, axis, k if k > 0 else size, is_ascend)
    if ret_typ == "mask":
        return jnp.put_along_axis(jnp.zeros_like(lines), positions, 1, axis, inplace=False).reshape(data.shape)
    if ret_typ == "indices":
        return _positions_as(positions, size, dtype)
    values = jnp.take_along_axis(lines, positions, axis, mode="promise_in_bounds")
    return values if ret_typ == "value" else [values, _positions_as(positions, size, dtype)]
