"""Attention by cuDNN's fused kernel, which is given nothing that it could let through a mask."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from ._cuda_kernels import has_old_gpu
from ._registry import Array

_SHORTEST = 128
_WIDEST = 128
# The kernel multiplies hidden numbers too, and then by a weight of 0. Below this, no such product overflows float32.
_LARGEST = 2.0**56


def suits_cudnn(queries: Array, keys: Array, valid_length: Array | None, causal: bool) -> bool:
    """Whether to offer cuDNN these ``(batch, length, heads, width)``, which have no mask and no dropout."""
    if queries.dtype.itemsize != 2 or not all(isinstance(size, int) for size in (*queries.shape, *keys.shape)):
        return False
    q, k, width = queries.shape[1], keys.shape[1], queries.shape[3]
    return (
        min(q, k) >= _SHORTEST
        and width <= _WIDEST
        and (q == k or not causal)
        and (valid_length is None or valid_length.ndim == 1)
        # JAX leaves it to the compiler to refuse a GPU from before Ampere, which is too late to fall back.
        and not has_old_gpu()
    )


def _tame(x: Array) -> Array:
    return jnp.abs(x) <= min(_LARGEST, float(jnp.finfo(x.dtype).max))


def cudnn_attention(causal: bool, queries: Array, keys: Array, values: Array, lengths: Array | None = None) -> Array:
    """The attention of ``(batch, length, heads, width)``, to as many leading keys as ``lengths`` gives each sample."""
    if lengths is None and not causal:
        return jax.nn.dot_product_attention(queries, keys, values, implementation="cudnn")
    (batch, _, heads, _), k = queries.shape, keys.shape[1]
    ends = jnp.full(batch, k, "int32") if lengths is None else jnp.clip(lengths, 0, k)
    places = jnp.arange(k, dtype="int32")[None, :, None]
    present = (places < ends[:, None, None])[..., None]
    result = jax.nn.dot_product_attention(
        jnp.where(_tame(queries), queries, 0),
        *(jnp.where(present & _tame(x), x, 0) for x in (keys, values)),
        is_causal=causal,
        # A sample with no keys is shown one, whose value is 0.
        key_value_seq_lengths=None if lengths is None else jnp.maximum(ends, 1),
        implementation="cudnn",
    )
    # Each query sees a run of leading keys, so only the first wild one matters.
    first = jnp.where((_tame(keys) & _tame(values)).all(3), k, places).min(1, keepdims=True)
    seen = jnp.minimum(ends[:, None, None], places + 1) if causal else ends[:, None, None]
    spoilt = (jnp.repeat(first, heads // keys.shape[2], 2) < seen) | (~_tame(queries).all(3) & (seen > 0))
    return jnp.where(spoilt[..., None], jnp.nan, result)
