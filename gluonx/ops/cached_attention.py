"""Attention to a cache of fixed size, and writing to that cache.

The two are separate, and attention reads the cache as it was before the write. So no program needs the written cache
as a whole, and the write can be made afterwards, in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax import lax

from .._errors import OperatorError
from ._blockwise_attention import _allowed, _weights
from ._faults import Fault, outside
from ._layer_inputs import need_axes, need_float, need_shape, widened
from ._registry import Array, Key, operator
from .attention import _check_mask, _drops, _lengths_of, _mask_of, head_counts, probability
from .dropout import Dropout

_CURE = "Give init_cache a larger max_length."


def _by_head(name: str, data: Array, cache: Array, length: Array) -> Array:
    """New keys or values, in the layout and dtype of their cache."""
    need_axes("the cache", cache, "batch", "heads", "max_length", "width")
    need_axes(name, data, "batch", "length", "units")
    need_shape("length", length, (1,))
    need_float(cache)
    batch, heads, room, width = cache.shape
    if (data.shape[0], data.shape[2]) != (batch, heads * width):
        raise ValueError(
            f"the cache is for a batch of {batch} with {heads * width} features, and got {data.shape[0]} with "
            f"{data.shape[2]}. Make it with this layer's init_cache(batch_size={data.shape[0]}, max_length)."
        )
    if data.shape[1] > room:
        raise ValueError(f"{data.shape[1]} positions do not fit in a cache of {room}. {_CURE}")
    return data.reshape(batch, data.shape[1], heads, width).swapaxes(1, 2).astype(cache.dtype)


def _start(length: Array) -> Array:
    return length.astype("int32")[0]


def _check_room(cache: Array, data: Array, length: Array) -> Iterator[Fault]:
    room, count = cache.shape[2], data.shape[1]
    message = f"The cache holds {{}} of its {room} positions, and has no room for {count} more. {_CURE}"
    yield outside(length, 0, room - count + 1, OperatorError, message)


@operator("contrib.write_cache", check=_check_room, patches=True)
def write_cache(cache: Array, data: Array, length: Array) -> Array:
    """``cache`` with ``data`` written after its first ``length`` positions. MXNet has no such operator.

    ``cache`` and the result are ``(batch, heads, max_length, width)``, ``data`` is ``(batch, n, heads * width)``, and
    ``length`` is ``(1,)``. Writing past the end is an error. ``cache`` keeps its values. If it is large, and nothing
    refers to it any more when the result is first read, the result takes over its memory.
    """
    return lax.dynamic_update_slice_in_dim(cache, _by_head("data", data, cache, length), _start(length), 2)


def _check(key_cache: Array, keys: Array, length: Array, mask: Array | None = None, **_: Any) -> Iterator[Fault]:
    yield from _check_room(key_cache, keys, length)
    yield from _check_mask(mask)


@operator("contrib.cached_attention", draws=_drops, check=_check)
def cached_attention(
    queries: Array,
    keys: Array,
    values: Array,
    key_cache: Array,
    value_cache: Array,
    length: Array,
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
    """``dot_product_attention`` for ``n`` positions that follow those in a cache. MXNet has no such operator.

    ``queries`` and the result are ``(batch, n, num_heads * width)``, and ``keys`` and ``values`` are
    ``(batch, n, num_kv_heads * width)``. The caches are as for ``write_cache``, and do not change. Their first
    ``length`` positions come before the new ones, and the rest are not seen.

    ``mask`` and ``valid_length`` refer to all ``max_length`` positions, as they will be after the write. Values must
    be finite, even where they are not seen. Memory grows with ``n * max_length``.
    """
    need_axes("queries", queries, "batch", "length", "units")
    need_float(queries)
    batch, n, units = queries.shape
    heads, shared = head_counts(units, num_heads, num_kv_heads)
    width = units // heads
    need_shape("keys", keys, (batch, n, shared * width))
    need_shape("values", values, keys.shape)
    keys, values = _by_head("keys", keys, key_cache, length), _by_head("values", values, value_cache, length)
    room, start = key_cache.shape[2], _start(length)
    for cache in (key_cache, value_cache):
        need_shape("the cache", cache, (batch, shared, room, width))
    drop = probability("dropout", dropout) if training else 0

    mask = None if mask is None else _mask_of(mask, (batch, heads, n, room))
    lengths = None if valid_length is None else _lengths_of(valid_length, batch, n)
    allowed = _allowed(start + jnp.arange(n), room, causal, lengths, mask)
    allowed = jnp.broadcast_to(True if allowed is None else allowed, (batch, heads, n, room))
    earlier = allowed & (jnp.arange(room) < start)[None, None, None]
    allowed = jnp.concatenate([earlier, lax.dynamic_slice_in_dim(allowed, start, n, 3)], 3)

    scaled, rows = widened(queries) / math.sqrt(width), heads // shared * n

    def product(axes: str, small: Array, stored: Array) -> Array:
        # Converting or transposing `stored` would copy the cache.
        return jnp.einsum(axes, small.astype(stored.dtype), stored, preferred_element_type=scaled.dtype)

    grouped = scaled.reshape(batch, n, heads, width).swapaxes(1, 2).reshape(batch, shared, rows, width)
    scores = jnp.concatenate([product("bsqw,bskw->bsqk", grouped, each) for each in (key_cache, keys)], 3)
    weights = Dropout(_weights(scores, allowed.reshape(scores.shape)), drop, key=key, training=True)
    mixed = product("bsqk,bskw->bsqw", weights[..., :room], value_cache)
    mixed += product("bsqk,bskw->bsqw", weights[..., room:], values)
    return mixed.reshape(batch, heads, n, width).swapaxes(1, 2).reshape(queries.shape).astype(queries.dtype)
