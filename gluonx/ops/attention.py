"""Multi-head attention: whole, and as MXNet's two products on projections that are interleaved head by head."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from ._axes import positive
from ._blockwise_attention import blockwise_attention
from ._cuda_kernels import with_cuda_kernel
from ._cudnn_attention import cudnn_attention, suits_cudnn
from ._faults import Complaint, Fault, comparable
from ._layer_inputs import need_axes, need_float, need_shape, whole
from ._registry import Array, Key, operator, same_dtype


def _parts(packed: Array, heads: int, count: int) -> list[Array]:
    """``(length, batch, heads * count * width)`` as ``count`` arrays of ``(length, batch * heads, width)``."""
    positive("heads", heads)
    if packed.ndim != 3 or packed.shape[2] % (heads * count):
        raise ValueError(f"a projection must be (length, batch, units), with units a multiple of {heads * count}.")
    return list(jnp.unstack(packed.reshape(len(packed), packed.shape[1] * heads, count, -1), axis=2))


def _scores(queries: Array, keys: Array) -> Array:
    same_dtype(queries, keys)
    if queries.shape[1:] != keys.shape[1:]:
        raise ValueError("the queries and the keys must agree in batch size and in units.")
    return jnp.einsum("qbw,kbw->bqk", queries / math.sqrt(queries.shape[2]), keys)


def _attend(values: Array, attention: Array, heads: int) -> Array:
    same_dtype(values, attention)
    need_shape("attention", attention, (values.shape[1], *attention.shape[1:2], len(values)))
    return jnp.einsum("bqk,kbw->qbw", attention, values).reshape(attention.shape[1], -1, heads * values.shape[2])


@operator("contrib.interleaved_matmul_selfatt_qk")
def selfatt_qk(queries_keys_values: Array, heads: int) -> Array:
    """Scaled scores ``(batch * heads, length, length)`` from ``(length, batch, heads * 3 * width)``."""
    return _scores(*_parts(queries_keys_values, heads, 3)[:2])


@operator("contrib.interleaved_matmul_selfatt_valatt")
def selfatt_valatt(queries_keys_values: Array, attention: Array, heads: int) -> Array:
    """The values weighted by ``attention``, ``(batch * heads, length, length)``: ``(length, batch, heads * width)``."""
    return _attend(_parts(queries_keys_values, heads, 3)[2], attention, heads)


@operator("contrib.interleaved_matmul_encdec_qk")
def encdec_qk(queries: Array, keys_values: Array, heads: int) -> Array:
    """Scaled scores ``(batch * heads, q, k)``.

    The inputs are ``(q, batch, heads * width)`` and ``(k, batch, heads * 2 * width)``.
    """
    return _scores(_parts(queries, heads, 1)[0], _parts(keys_values, heads, 2)[0])


@operator("contrib.interleaved_matmul_encdec_valatt")
def encdec_valatt(keys_values: Array, attention: Array, heads: int) -> Array:
    """The values weighted by ``attention``, ``(batch * heads, q, k)``: ``(q, batch, heads * width)``."""
    return _attend(_parts(keys_values, heads, 2)[1], attention, heads)


def head_counts(units: int, num_heads: int, num_kv_heads: int | None) -> tuple[int, int]:
    """The checked numbers of heads that ``units`` are split into, and of heads of keys and values."""
    heads = whole("num_heads", num_heads)
    shared = heads if num_kv_heads is None else whole("num_kv_heads", num_kv_heads)
    if not units or units % heads:
        raise ValueError(f"units must be a positive multiple of num_heads, and {units} is not a multiple of {heads}.")
    if heads % shared:
        raise ValueError(f"num_heads must be a multiple of num_kv_heads, and {heads} is not a multiple of {shared}.")
    return heads, shared


def probability(name: str, value: Any) -> float:
    """``value`` as a float, which must be from 0 to 1."""
    if not isinstance(value, (int, float, np.number)) or not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value!r}.")
    return float(value)


def _mask_of(mask: Array, scores: tuple[int, ...]) -> Array:
    batch, _, q, k = scores
    shape = (mask.shape[0], 1, *mask.shape[1:]) if mask.ndim == 3 else (1,) * (4 - mask.ndim) + mask.shape
    if len(shape) != 4 or any(size not in (1, full) for size, full in zip(shape, scores, strict=True)):
        raise ValueError(
            f"mask must broadcast to (queries, keys) = {(q, k)}, (batch, queries, keys) = {(batch, q, k)} or "
            f"(batch, heads, queries, keys) = {scores}, and {mask.shape} does not. "
            "For padding, give a mask of (batch, 1, keys), or valid_length."
        )
    return mask.reshape(shape)


def _lengths_of(valid_length: Array, batch: int, q: int) -> Array:
    if valid_length.shape not in ((batch,), (batch, q)):
        raise ValueError(
            f"valid_length must have shape (batch,) = {(batch,)} or (batch, queries) = {(batch, q)}, "
            f"not {valid_length.shape}."
        )
    return valid_length.astype("int32")


# The same functions each time, so that equal equations compare equal.
_WAYS = {
    causal: (functools.partial(cudnn_attention, causal), functools.partial(blockwise_attention, causal))
    for causal in (False, True)
}


def _drops(static: Mapping[str, Any]) -> bool:
    return static["training"] and static["dropout"] != 0


def _check_mask(mask: Array | None = None, **_: Any) -> Iterator[Fault]:
    if mask is not None and mask.dtype != bool:
        values = comparable(mask)
        message = (
            "An attention mask must be 1 or True where a query may see a key, and 0 or False elsewhere, not {}. "
            "For a mask that is meant to be added to the scores, pass `mask == 0`."
        )
        yield Fault((values != 0) & (values != 1), values, Complaint(ValueError, message))


@operator("contrib.dot_product_attention", draws=_drops, check=_check_mask)
def dot_product_attention(
    queries: Array,
    keys: Array,
    values: Array,
    mask: Array | None = None,
    valid_length: Array | None = None,
    num_heads: int = 1,
    num_kv_heads: int | None = None,
    causal: bool = False,
    dropout: float = 0.0,
    *,
    key: Key,
    training: bool,
) -> Array:
    """``softmax(queries @ keys.T / sqrt(width)) @ values`` in each head. MXNet has no such operator.

    ``queries`` and the result are ``(batch, q, num_heads * width)``. ``keys`` and ``values`` are
    ``(batch, k, num_kv_heads * width)``; with fewer heads than the queries, each serves a run of neighbouring ones.

    A query sees the keys that all of the following allow, and gives zeros if there are none. ``mask`` is true or 1 for
    those, and broadcasts to ``(q, k)``, ``(batch, q, k)`` or ``(batch, num_heads, q, k)``. ``valid_length``,
    ``(batch,)`` or ``(batch, q)``, counts the leading keys. With ``causal``, query ``i`` sees keys 0 to ``i``.
    What a query does not see has no effect on it, even if that is NaN or infinite. If it sees one, it gives NaN.
    In training, each weight is dropped with probability ``dropout``.

    Memory is linear in the lengths. The arithmetic is in at least float32, except that cuDNN, where a GPU uses it,
    multiplies in 16 bits and adds in float32.
    """
    need_axes("queries", queries, "batch", "length", "units")
    batch, q, units = queries.shape
    heads, shared = head_counts(units, num_heads, num_kv_heads)
    width = units // heads
    need_axes("keys", keys, batch, "length", shared * width)
    need_shape("values", values, keys.shape)
    drop = probability("dropout", dropout) if training else 0
    for each in (queries, keys, values):
        need_float(each)
    dtype = jnp.result_type(queries, keys, values)
    mask = None if mask is None else _mask_of(mask, (batch, heads, q, keys.shape[1]))
    lengths = None if valid_length is None else _lengths_of(valid_length, batch, q)
    if 0 in (queries.size, keys.size):
        return jnp.zeros(queries.shape, dtype)
    queries, keys, values = (
        x.astype(dtype).reshape(*x.shape[:2], x.shape[2] // width, width) for x in (queries, keys, values)
    )
    if mask is None and not drop and suits_cudnn(queries, keys, lengths, causal):
        result = with_cuda_kernel(*_WAYS[bool(causal)], (queries, keys, values), () if lengths is None else (lengths,))
    else:
        result = blockwise_attention(causal, queries, keys, values, lengths, mask, drop, key)
    return result.reshape(batch, q, units)
