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
    from .. import symbol  # it imports this module

    F: Any = symbol

    def by_head(x: Any, heads: int) -> Any:
        x = F.transpose(F.reshape(x, (0, 0, heads, -1)), (0, 2, 1, 3))
        return x if heads == num_heads else F.repeat(x, num_heads // heads, axis=1)

    def positions(x: Any, shape: tuple[int, ...]) -> Any:
        return F.reshape(F.contrib.arange_like(F.cast(x, "float32"), axis=1), shape)

    shared = num_kv_heads or num_heads
    scores = F.batch_dot(F.contrib.div_sqrt_dim(by_head(queries, num_heads)), by_head(keys, shared), transpose_b=True)
    parts = []
    if mask is not None:
        new_axes = [1] if mask.ndim == 3 else [0] * (4 - mask.ndim)
        parts.append(functools.reduce(F.expand_dims, new_axes, F.cast(mask, "float32") > 0))
    if valid_length is not None:
        ends = F.reshape(F.expand_dims(F.cast(valid_length, "float32"), 1), (0, 1, -1, 1))
        parts.append(F.broadcast_lesser(positions(keys, (1, 1, 1, -1)), ends))
    if causal:
        parts.append(F.broadcast_lesser_equal(positions(keys, (1, 1, 1, -1)), positions(queries, (1, 1, -1, 1))))
    if parts:
        allowed, zeros = F.broadcast_like(functools.reduce(F.broadcast_mul, parts), scores), F.zeros_like(scores)
        weights = F.where(allowed, F.softmax(F.where(allowed, scores, zeros - 1e30)), zeros)
    else:
        weights = F.softmax(scores)
    if dropout:
        weights = F.Dropout(weights, p=dropout)
    return F.reshape(F.transpose(F.batch_dot(weights, by_head(values, shared)), (0, 2, 1, 3)), (0, 0, -3))
