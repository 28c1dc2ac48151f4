"""The attention operators that MXNet lacks, in those that it has, for any batch size and lengths."""

from __future__ import annotations

import functools
import math
from typing import Any


def dot_product_attention(
    queries: Any,
    keys: Any,
    values: Any,
    mask: Any = None,
    valid_length: Any = None,
    num_heads: int = 1,
    num_kv_heads: int | None = None,
    causal: bool = False,
    dropout: float = 0.0,
) -> Any:
    """The graph of the operator. The number of axes of ``mask`` must be known."""

    def op(path: str, *args: Any, **kwargs: Any) -> Any:
        return queries._apply(path, args, kwargs)

    def by_head(x: Any, heads: int) -> Any:
        x = op("transpose", op("reshape", x, (0, 0, heads, -1)), (0, 2, 1, 3))
        return x if heads == num_heads else op("repeat", x, num_heads // heads, axis=1)

    def positions(x: Any, shape: tuple[int, ...]) -> Any:
        return op("reshape", op("contrib.arange_like", op("cast", x, "float32"), axis=1), shape)

    shared = num_kv_heads or num_heads
    scaled = op("contrib.div_sqrt_dim", by_head(queries, num_heads))
    scores = op("batch_dot", scaled, by_head(keys, shared), transpose_b=True)
    parts = []
    if mask is not None:
        new_axes = [1] if mask.ndim == 3 else [0] * (4 - mask.ndim)
        parts.append(functools.reduce(functools.partial(op, "expand_dims"), new_axes, op("cast", mask, "float32") > 0))
    if valid_length is not None:
        ends = op("reshape", op("expand_dims", op("cast", valid_length, "float32"), 1), (0, 1, -1, 1))
        parts.append(op("broadcast_lesser", positions(keys, (1, 1, 1, -1)), ends))
    if causal:
        parts.append(op("broadcast_lesser_equal", positions(keys, (1, 1, 1, -1)), positions(queries, (1, 1, -1, 1))))
    if parts:
        allowed = op("broadcast_like", functools.reduce(functools.partial(op, "broadcast_mul"), parts), scores)
        zeros = op("zeros_like", scores)
        weights = op("where", allowed, op("softmax", op("where", allowed, scores, zeros - 1e30)), zeros)
    else:
        weights = op("softmax", scores)
    if dropout:
        weights = op("Dropout", weights, p=dropout)
    mixed = op("batch_dot", weights, by_head(values, shared))
    return op("reshape", op("transpose", mixed, (0, 2, 1, 3)), (0, 0, -3))


def _op(path: str, first: Any, *args: Any, **kwargs: Any) -> Any:
    return first._apply(path, (first, *args), kwargs)


def _places(x: Any, axis: int) -> Any:
    return _op("contrib.arange_like", _op("cast", x, "float32"), axis=axis)


def rotary_embedding(data: Any, offset: Any = None, num_heads: int = 1, base: float = 10000.0) -> Any:
    """The graph of the operator."""
    pairs = _op("reshape", _op("reshape", data, (0, 0, 2 * num_heads, -1)), (0, 0, -4, num_heads, 2, 0))
    first, second = (_op("slice_axis", pairs, 3, half, half + 1) for half in (0, 1))
    positions, features = _op("reshape", _places(data, 1), (1, -1, 1, 1, 1)), _places(pairs, 4)
    if offset is not None:
        positions = _op("broadcast_add", positions, _op("reshape", _op("cast", offset, "float32"), (-1, 1, 1, 1, 1)))
    rates = _op("exp", _op("broadcast_div", features, _op("max", features) + 1) * -math.log(base))
    angles = _op("broadcast_mul", positions, _op("reshape", rates, (1, 1, 1, 1, -1)))
    cos, sin = (functools.partial(_op, "broadcast_mul", _op(name, angles)) for name in ("cos", "sin"))
    return _op("reshape", _op("concat", cos(first) - sin(second), cos(second) + sin(first), dim=3), (0, 0, -1))


def write_cache(cache: Any, data: Any, length: Any) -> Any:
    """The graph of the operator. It drops what does not fit."""
    like = _op("transpose", _op("slice_axis", cache, 2, 0, 1), (0, 2, 1, 3))
    rows = _op("reshape_like", data, like, lhs_begin=2, lhs_end=3, rhs_begin=2, rhs_end=4)
    sources = _op("broadcast_sub", _places(cache, 2), _op("cast", length, "float32"))
    is_new = (sources >= 0) * _op("broadcast_lesser_equal", sources, _op("max", _places(data, 1)))
    spread = _op("take", _op("transpose", rows, (0, 2, 1, 3)), sources, axis=2, mode="clip")
    return _op("where", _op("broadcast_like", _op("reshape", is_new, (1, 1, -1, 1)), cache), spread, cache)


def cached_attention(
    queries: Any,
    keys: Any,
    values: Any,
    key_cache: Any,
    value_cache: Any,
    length: Any,
    mask: Any = None,
    valid_length: Any = None,
    causal: bool = False,
    **options: Any,
) -> Any:
    """The graph of the operator: plain attention to the leading positions of the written caches."""
    keys, values = (
        _op("reshape", _op("transpose", write_cache(cache, data, length), (0, 2, 1, 3)), (0, 0, -3))
        for cache, data in ((key_cache, keys), (value_cache, values))
    )
    own = _places(queries, 1)
    ends = _op("broadcast_add", own if causal else _op("max", own), _op("cast", length, "float32")) + 1
    ends = _op("reshape", ends, (1, -1))
    if valid_length is not None:
        ends = _op("broadcast_minimum", ends, _op("reshape", _op("cast", valid_length, "float32"), (0, -1)))
    return dot_product_attention(queries, keys, values, mask, ends, **options)
