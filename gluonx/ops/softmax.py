"""Softmax and its relatives."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from .._dtypes import FLOATS
from ._axes import axis_index
from ._layer_inputs import need_if, need_rank, need_shape, widened
from ._numbers import quotient
from ._registry import Array, DType, Scalar, one_of, operator
from .indexing import pick
from .reduction import mean

# MXNet floors the label's probability at 1e-8.
_LARGEST_CROSS_ENTROPY = -math.log(1e-8)


def _logits(data: Array, temperature: Scalar | None, dtype: DType | None) -> tuple[Array, DType]:
    """The scores to exponentiate, and the dtype of the result."""
    if dtype is None:
        dtype = data.dtype
    elif dtype not in FLOATS:
        raise ValueError(f"dtype must be floating point, not {dtype}.")
    logits = widened(data)
    logits = logits.astype(jnp.promote_types(logits.dtype, dtype))
    return (logits if temperature is None else quotient(logits, jnp.asarray(temperature, logits.dtype))), dtype


def _refuse_length(use_length: bool | None) -> None:
    if use_length:
        raise ValueError("there is no length input for use_length to read. Only softmax takes one.")


@operator()
def softmax(
    data: Array,
    length: Array | None = None,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Array:
    """``exp(data / temperature)``, scaled to sum to 1 along ``axis``.

    With ``use_length``, ``length`` has the shape of ``data`` without ``axis`` and says how many leading entries take
    part. The others become 0.
    """
    need_if("length", length, bool(use_length), f"use_length={use_length}")
    axis = axis_index(axis, data.ndim)
    logits, dtype = _logits(data, temperature, dtype)
    if length is None:
        return jax.nn.softmax(logits, axis).astype(dtype)
    rows = data.shape[:axis] + data.shape[axis + 1 :]
    if rows or length.size != 1:
        need_shape("length", length, rows)
    ends = jnp.expand_dims(length.reshape(rows).astype("int32"), axis)
    valid = lax.broadcasted_iota("int32", data.shape, axis) < ends
    # A finite filler keeps rows of length 0 free of NaN.
    weights = jax.nn.softmax(jnp.where(valid, logits, jnp.finfo(logits.dtype).min), axis)
    return jnp.where(valid, weights, 0).astype(dtype)


@operator()
def log_softmax(
    data: Array,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Array:
    """The logarithm of ``softmax``, computed without underflow."""
    _refuse_length(use_length)
    logits, dtype = _logits(data, temperature, dtype)
    return jax.nn.log_softmax(logits, axis_index(axis, data.ndim)).astype(dtype)


@operator("_internal._softmax_loss")
def _softmax_loss(pred: Array, label: Array, axis: int, batch_axis: int) -> Array:
    """``SoftmaxCrossEntropyLoss`` of class numbers as one kernel, which is a quarter as many to compile and call."""
    return mean(-pick(log_softmax(pred, axis), label, axis, keepdims=True), (batch_axis,), exclude=True)


@operator()
def softmin(
    data: Array,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Array:
    """``softmax(-data)``."""
    _refuse_length(use_length)
    return softmax(-data, None, axis, temperature, dtype)


@operator()
def SoftmaxActivation(data: Array, mode: str = "instance") -> Array:
    """``softmax`` along the last axis (``"instance"``) or along axis 1 (``"channel"``)."""
    one_of("mode", mode, ("instance", "channel"))
    return softmax(data, axis=-1 if mode == "instance" else 1)


@operator()
def softmax_cross_entropy(data: Array, label: Array) -> Array:
    """The summed cross-entropy, of shape ``(1,)``, of scores ``(batch, classes)`` and class indices ``(batch,)``.

    A sample adds at most ``-log(1e-8)`` to the value, but its gradient is never cut off.
    """
    need_rank(data, 2, "batch, classes")
    need_shape("label", label, data.shape[:1])
    losses = -jnp.take_along_axis(log_softmax(widened(data)), label.astype("int32")[:, None], 1, mode="clip")[:, 0]
    values = lax.stop_gradient(losses)
    return (jnp.minimum(values, _LARGEST_CROSS_ENTROPY) + (losses - values)).sum(keepdims=True).astype(data.dtype)
