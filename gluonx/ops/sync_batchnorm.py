"""The arithmetic of SyncBatchNorm: summarize a shard, pool the summaries, normalize with the result.

A summary is ``(3, channels)``, in at least float32: the number of values, their mean, and their biased variance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._axes import axis_index
from ._layer_inputs import from_data, widened
from ._moments import check_parameters
from ._registry import Array, Updating, operator
from .batchnorm import batch_moments, moving_average, normalize_channels, parameter_shapes


@operator("_internal._summarize_shard")
def summarize_shard(data: Array, axis: int = 1) -> Array:
    """The summary of each channel along ``axis``. An empty shard gives zeros."""
    channels = data.shape[axis_index(axis, data.ndim)]
    if data.size == 0:
        return jnp.broadcast_to(widened(data).sum(), (3, channels))
    mean, variance = batch_moments(data, axis)
    return jnp.stack([jnp.full_like(mean, data.size // channels), mean, variance])


def _pooled(summaries: Array, average: Callable[[Array], Array]) -> Array:
    # The second round is centred on the pooled mean, so a large mean costs the variance no precision.
    count, mean, variance = jnp.unstack(summaries, axis=-2)
    count = lax.stop_gradient(count)
    size, total = jnp.unstack(average(jnp.stack([count, count * mean], -2)))
    divisor = lax.stop_gradient(jnp.where(size > 0, size, 1))
    centre = total / divisor
    return jnp.stack([size, centre, average(count * (variance + lax.square(mean - centre))) / divisor])


def pool_moments(summary: Array, axis_name: Any) -> Array:
    """The summary of all shards along a mapped axis. Its count is their mean count."""
    return _pooled(summary, lambda value: lax.pmean(value, axis_name))


def pool_parts(summaries: Sequence[Array]) -> Array:
    """The summary of the shards whose summaries are all at hand."""
    return _pooled(jnp.stack(summaries), lambda value: value.sum(0))


@operator("_internal._normalize_shard", shapes=from_data(parameter_shapes))
def normalize_shard(
    data: Array,
    summary: Array,
    gamma: Array,
    beta: Array,
    moving_mean: Array,
    moving_var: Array,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    axis: int = 1,
) -> Updating:
    """``BatchNorm`` in training, with the moments of a pooled summary."""
    count, mean, variance = jnp.unstack(summary)
    check_parameters(data, mean.shape, gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var)
    result = normalize_channels(data, mean, variance, jnp.ones_like(gamma) if fix_gamma else gamma, beta, axis, eps)
    moves = {"moving_mean": (moving_mean, mean), "moving_var": (moving_var, variance)}
    return Updating(
        result,
        {name: jnp.where(count > 0, moving_average(old, new, momentum), old) for name, (old, new) in moves.items()},
    )
