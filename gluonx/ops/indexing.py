"""Operators that select or place elements by index. Indices may be floats, whose fractions are dropped."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax

from .._dtypes import FLOAT32
from .._errors import OperatorError
from ._axes import at_least_1d, axis_index, equal_shapes, positive, valid_shape
from ._faults import Complaint, Fault, comparable, outside
from ._numbers import convert, working_integer
from ._registry import Array, DType, Hint, Scalar, Shape, one_of, operator, same_dtype, same_shape


def _whole(indices: Array) -> Array:
    return indices.astype(working_integer(indices.dtype))


def _within(indices: Array, size: int, mode: str = "clip") -> Array:
    if size == 0 and indices.size != 0:
        raise ValueError("there is nothing to select along an axis of size 0.")
    return _whole(indices) % size if mode == "wrap" else jnp.clip(_whole(indices), 0, size - 1)


def _out_of_range(indices: Array, lowest: int, size: int, axis: int, error: type[Exception]) -> Fault:
    return outside(indices, lowest, size, error, f"index {{}} is out of range for axis {axis}, of size {size}.")


def _check_take(a: Array, indices: Array, axis: int = 0, mode: str = "clip") -> Iterator[Fault]:
    if mode == "raise":
        yield _out_of_range(indices, 0, a.shape[axis_index(axis, a.ndim)], axis, OperatorError)


@operator(check=_check_take)
def take(a: Array, indices: Array, axis: int = 0, mode: str = "clip") -> Array:
    """The slices of ``a`` at ``indices`` along ``axis``, whose place in the shape is taken by that of ``indices``.

    ``mode`` says what becomes of an index that is negative or too large: ``"clip"`` moves it to the nearest end,
    ``"wrap"`` takes it modulo the size, and ``"raise"`` refuses it.
    """
    one_of("mode", mode, ("clip", "wrap", "raise"))
    axis = axis_index(axis, a.ndim)
    return jnp.take(a, _within(indices, a.shape[axis], mode), axis, mode="clip")


def _embedding_shapes(known: Mapping[str, Shape], static: Mapping[str, Any]) -> Mapping[str, Shape]:
    return {"weight": (static.get("input_dim") or 0, static.get("output_dim") or 0)}


@operator("Embedding", shapes=_embedding_shapes)
def embedding(
    data: Array,
    weight: Array,
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: Hint = None,
    sparse_grad: bool = False,
) -> Array:
    """The rows of ``weight``, ``(input_dim, output_dim)``, at the indices ``data``: ``(*data.shape, output_dim)``.

    Indices out of range are clipped. The result has the dtype of ``weight``. With ``sparse_grad``, an Executor or a
    Module gives ``weight`` a row-sparse gradient. An array has the gradient that was attached to it.
    """
    if weight.ndim != 2 or weight.shape != (input_dim or weight.shape[0], output_dim or weight.shape[1]):
        raise ValueError(f"weight must have the shape (input_dim, output_dim), here ({input_dim}, {output_dim}).")
    return take(weight, data)


def _along(data: Array, index: Array, axis: int, mode: str) -> Array:
    """One valid position along ``axis`` for each line of ``data``, in its shape but with size 1 on that axis."""
    lines = data.shape[:axis] + data.shape[axis + 1 :]
    if [size for size in index.shape if size != 1] != [size for size in lines if size != 1]:
        raise ValueError(f"the indices must have the shape of the data without axis {axis}, which is {lines}.")
    return jnp.expand_dims(_within(index, data.shape[axis], mode).reshape(lines), axis)


@operator("pick", "choose_element_0index")
def pick(data: Array, index: Array, axis: int = -1, keepdims: bool = False, mode: str = "clip") -> Array:
    """One element from each line of ``data`` along ``axis``. ``index`` and the result lack that axis.

    ``mode`` is ``"clip"`` or ``"wrap"``, as in ``take``. ``keepdims`` leaves the axis with size 1.
    """
    one_of("mode", mode, ("clip", "wrap"))
    axis = axis_index(axis, data.ndim)
    picked = jnp.take_along_axis(data, _along(data, index, axis, mode), axis, mode="promise_in_bounds")
    return picked if keepdims else at_least_1d(picked.squeeze(axis))


@operator()
def batch_take(a: Array, indices: Array) -> Array:
    """``a[i, indices[i]]`` for each row ``i``, in the shape of ``indices``, which are clipped."""
    return pick(a, indices).reshape(indices.shape)


@operator()
def one_hot(indices: Array, depth: int, on_value: Scalar = 1, off_value: Scalar = 0, dtype: DType = FLOAT32) -> Array:
    """``(*indices.shape, depth)``, with ``on_value`` at each index. One out of range gives only ``off_value``."""
    positive("depth", depth)
    positions = _whole(indices)[..., None]
    hot = positions == lax.broadcasted_iota(positions.dtype, (*indices.shape, depth), indices.ndim)
    return jnp.where(hot, convert(on_value, dtype), convert(off_value, dtype))


def _coordinates(indices: Array, shape: Shape) -> tuple[Array, ...]:
    if indices.ndim == 0 or not 1 <= len(indices) <= len(shape):
        raise ValueError(f"axis 0 of indices runs over the axes to index, so its size must be 1 to {len(shape)}.")
    return tuple(_whole(indices))


def _check_coordinates(indices: Array, shape: Shape) -> Iterator[Fault]:
    for axis, (row, size) in enumerate(zip(comparable(indices), shape, strict=False)):
        yield _out_of_range(row, -size, size, axis, IndexError)


@operator(check=lambda data, indices: _check_coordinates(indices, data.shape))
def gather_nd(data: Array, indices: Array) -> Array:
    """``data[indices[0], ..., indices[M - 1]]``, of shape ``(*indices.shape[1:], *data.shape[M:])``.

    Negative indices count from the end. One out of range is an IndexError.
    """
    return at_least_1d(data.at[_coordinates(indices, data.shape)].get(mode="clip"))


@operator(check=lambda data, indices, shape: _check_coordinates(indices, shape))
def scatter_nd(data: Array, indices: Array, shape: Shape) -> Array:
    """Zeros of ``shape`` with ``data`` placed where ``gather_nd`` would read it. Of repeated indices, one wins.

    An index out of range is an IndexError.
    """
    coordinates = _coordinates(indices, valid_shape(shape))
    expected = indices.shape[1:] + shape[len(indices) :]
    if data.shape not in (expected, expected or (1,)):
        raise ValueError(f"for these indices and the shape {shape}, data must have the shape {expected}.")
    return jnp.zeros(shape, data.dtype).at[coordinates].set(data.reshape(expected), mode="drop")


def _where_shapes(known: Mapping[str, Shape], static: Mapping[str, Any]) -> Mapping[str, Shape]:
    return same_shape({name: shape for name, shape in known.items() if name != "condition"}, static)


@operator(shapes=_where_shapes)
def where(condition: Array, x: Array, y: Array) -> Array:
    """``x`` where ``condition`` is nonzero and ``y`` elsewhere. All have one shape, or a vector chooses whole rows."""
    same_dtype(x, y)
    equal_shapes(x, y)
    if condition.shape not in (x.shape, x.shape[:1]):
        raise ValueError("condition must have the shape of x, or be a vector with one element for each row of x.")
    return jnp.where(jnp.expand_dims(condition != 0, range(condition.ndim, x.ndim)), x, y)


def _sequence_lengths(data: Array, lengths: Array | None, use_lengths: bool, axis: int) -> Array | None:
    """The lengths, if there are any, with size 1 on every axis of ``data`` but the batch's."""
    one_of("axis", axis, (0, 1))
    if data.ndim < 2:
        raise ValueError("data needs a time axis and a batch axis.")
    if bool(use_lengths) != (lengths is not None):
        raise ValueError("give both sequence_length and use_sequence_length=True, or neither.")
    if lengths is None:
        return None
    batch = data.shape[1 - axis]
    if lengths.size != batch or batch not in (1, *lengths.shape):
        raise ValueError(f"sequence_length must have the shape ({batch},): one length for each sequence.")
    return _whole(lengths).reshape([batch if index == 1 - axis else 1 for index in range(data.ndim)])


def _check_lengths(
    name: str, least: int, data: Array, sequence_length: Array | None = None, axis: int = 0, **_: Any
) -> Iterator[Fault]:
    if sequence_length is not None:
        lengths, steps = comparable(sequence_length), data.shape[axis]
        message = f"{name}: each sequence_length must be from {least} to the {steps} steps on axis {axis}, not {{}}."
        yield Fault(~((lengths >= least) & (lengths < steps + 1)), lengths, Complaint(OperatorError, message))


def _time_steps(data: Array, axis: int, dtype: DType) -> Array:
    return lax.broadcasted_iota(dtype, [size if index == axis else 1 for index, size in enumerate(data.shape)], axis)


@operator("SequenceMask")
def sequence_mask(
    data: Array,
    sequence_length: Array | None = None,
    use_sequence_length: bool = False,
    value: Scalar = 0,
    axis: int = 0,
) -> Array:
    """``data``, ``(time, batch, ...)`` or with ``axis=1`` batch first, with ``value`` past each sequence's length."""
    lengths = _sequence_lengths(data, sequence_length, use_sequence_length, axis)
    if lengths is None:
        return data
    return jnp.where(_time_steps(data, axis, lengths.dtype) < lengths, data, convert(value, data.dtype))


@operator("SequenceLast", check=functools.partial(_check_lengths, "SequenceLast", 1))
def sequence_last(
    data: Array, sequence_length: Array | None = None, use_sequence_length: bool = False, axis: int = 0
) -> Array:
    """Each sequence's last step, ``(batch, ...)``, from ``(time, batch, ...)`` or with ``axis=1`` batch first."""
    lengths = _sequence_lengths(data, sequence_length, use_sequence_length, axis)
    if lengths is None:
        return lax.index_in_dim(data, -1, axis, keepdims=False)
    return jnp.take_along_axis(data, _within(lengths - 1, data.shape[axis]), axis, mode="clip").squeeze(axis)


@operator("SequenceReverse", check=functools.partial(_check_lengths, "SequenceReverse", 0))
def sequence_reverse(
    data: Array, sequence_length: Array | None = None, use_sequence_length: bool = False, axis: int = 0
) -> Array:
    """``data``, ``(time, batch, ...)`` or with ``axis=1`` batch first, with each sequence reversed. Padding stays."""
    lengths = _sequence_lengths(data, sequence_length, use_sequence_length, axis)
    if lengths is None:
        return jnp.flip(data, axis)
    steps = _time_steps(data, axis, lengths.dtype)
    lengths = jnp.minimum(lengths, data.shape[axis])
    return jnp.take_along_axis(data, jnp.where(steps < lengths, lengths - 1 - steps, steps), axis, mode="clip")
