"""The two products of multi-head attention, on projections that are interleaved head by head."""

from __future__ import annotations

import math

import jax.numpy as jnp

from ._axes import positive
from ._layer_inputs import need_shape
from ._registry import Array, operator, same_dtype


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
