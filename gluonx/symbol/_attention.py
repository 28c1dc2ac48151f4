"""``contrib.dot_product_attention`` in MXNet's operators, for any batch size and lengths."""

from __future__ import annotations

import functools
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
