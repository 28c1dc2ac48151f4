"""Attention in plain JAX, for a block of queries at a time if there are many, so that its memory is linear."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from ._layer_inputs import widened
from ._numbers import finite_part
from ._registry import Array, Key
from .dropout import Dropout, split_key

# A block has this many scores for each head, but no fewer queries than keep its products efficient.
BLOCK_SCORES = 512 * 512
FEWEST_QUERIES = 128


@jax.custom_jvp
def _weights(scores: Array, allowed: Array) -> Array:
    return jnp.where(allowed, jax.nn.softmax(jnp.where(allowed, scores, -jnp.inf)), 0)


@functools.partial(jax.checkpoint, prevent_cse=False)  # so that backward keeps only the weights
def _weights_tangent(tangent: Array, weights: Array) -> Array:
    # The gradient of a hidden weight overflows if its value is huge, so multiplying by 0 would not remove it.
    change = weights * jnp.where(weights == 0, 0, tangent)
    return jnp.where(weights == 0, 0, change - weights * change.sum(-1, keepdims=True))


_weights.defjvps(lambda tangent, weights, *_: _weights_tangent(tangent, weights), None)


def _mixed(queries: Array, keys: Array, values: Array, allowed: Array, drop: float, key: Any) -> Array:
    """The attention of arrays that are ``(batch, length, heads, width)``."""
    batch, q, heads, width = queries.shape
    groups = keys.shape[2], heads // keys.shape[2]
    grouped = (queries / math.sqrt(width)).reshape(batch, q, *groups, width)
    allowed = allowed.reshape(allowed.shape[0], *(groups if allowed.shape[1] > 1 else (1, 1)), *allowed.shape[2:])
    weights = _weights(jnp.einsum("bqsgw,bksw->bsgqk", grouped, keys), allowed)
    return jnp.einsum("bsgqk,bksw->bqsgw", Dropout(weights, drop, key=key, training=True), values).reshape(
        queries.shape
    )


def _spoilt(queries: Array, keys: Array, values: Array, allowed: Array) -> Array:
    """Where a query meets a NaN or an infinity, its own or in what it may see: ``(batch, q, heads, 1)``."""
    own, theirs = ~jnp.isfinite(queries).all(3), ~(jnp.isfinite(keys) & jnp.isfinite(values)).all(3)
    theirs = jnp.repeat(theirs, queries.shape[2] // keys.shape[2], 2).swapaxes(1, 2)
    met = (allowed & theirs[:, :, None]).any(3) | (allowed.any(3) & own.swapaxes(1, 2))
    return met.swapaxes(1, 2)[..., None]


def _allowed(rows: Array, k: int, causal: bool, lengths: Array | None, mask: Array | None) -> Array | None:
    """Which scores of the queries ``rows`` count, in a shape that broadcasts to ``(batch, heads, rows, k)``."""
    places = jnp.arange(k)[None, None, None]
    parts = [] if mask is None else [mask > 0]
    if lengths is not None:
        parts.append(places < lengths.reshape(lengths.shape[0], 1, -1, 1))
    if causal:
        parts.append(places <= rows[None, None, :, None])
    return functools.reduce(jnp.logical_and, parts) if parts else None


def _block(queries: Array, keys: Array, values: Array, allowed: Array | None, drop: float, key: Any) -> Array:
    if allowed is None:
        return _mixed(queries, keys, values, jnp.ones((1,) * 4, bool), drop, key)
    result = _mixed(finite_part(queries), finite_part(keys), finite_part(values), allowed, drop, key)
    return jax.checkpoint(jnp.where, prevent_cse=False)(_spoilt(queries, keys, values, allowed), jnp.nan, result)


def _rows_of(x: Array | None, rows: Array, axis: int) -> Array | None:
    return x if x is None or x.ndim <= axis or x.shape[axis] == 1 else jnp.take(x, rows, axis, mode="clip")


def _block_count(q: Any, k: Any) -> int:
    if not (isinstance(q, int) and isinstance(k, int)):  # lengths that an export leaves free
        return 1
    return math.ceil(q / max(FEWEST_QUERIES, BLOCK_SCORES // k))


def blockwise_attention(
    causal: bool,
    queries: Array,
    keys: Array,
    values: Array,
    lengths: Array | None = None,
    mask: Array | None = None,
    drop: float = 0,
    key: Key | None = None,
) -> Array:
    """The attention of ``(batch, length, heads, width)``. ``mask`` has four axes, and ``lengths`` one or two."""
    (batch, q, heads, width), k = queries.shape, keys.shape[1]
    count = _block_count(q, k)
    if count == 1:
        allowed = _allowed(jnp.arange(q), k, causal, lengths, mask)
        return _block(widened(queries), widened(keys), widened(values), allowed, drop, key).astype(queries.dtype)
    size = math.ceil(q / count)

    @jax.checkpoint  # so that backward keeps the inputs, and no wider copies
    def in_blocks(queries: Array, keys: Array, values: Array) -> Array:
        keys, values = widened(keys), widened(values)  # out here, their gradients add up in float32

        @functools.partial(jax.checkpoint, prevent_cse=False)
        def one(given: tuple[Array, Array, Key | None]) -> Array:
            some, rows, key = given
            allowed = _allowed(rows, k, causal, _rows_of(lengths, rows, 1), _rows_of(mask, rows, 2))
            return _block(widened(some), keys, values, allowed, drop, key).astype(some.dtype)

        padded = jnp.pad(queries, ((0, 0), (0, count * size - q), (0, 0), (0, 0)))
        blocks = padded.reshape(batch, count, size, heads, width).swapaxes(0, 1)
        rows = jnp.arange(count * size).reshape(count, size)
        results = lax.map(one, (blocks, rows, split_key(key, count) if key is not None else None))
        return results.swapaxes(0, 1).reshape(padded.shape)[:, :q]

    return in_blocks(queries, keys, values)
