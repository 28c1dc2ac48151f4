"""The arithmetic of SyncBatchNorm: summarize a shard, pool the summaries, normalize with the result.

A summary is ``(3, channels)``, in at least float32: the number of values, their mean, and their biased variance.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._axes import axis_index
from ._layer_inputs import from_data, whole, widened
from ._moments import check_parameters
from ._registry import Array, Hint, Updating, operator
from .batchnorm import BatchNorm, batch_moments, moving_average, normalize_channels, parameter_shapes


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


@operator("contrib.SyncBatchNorm", shapes=from_data(lambda data, _: parameter_shapes(data, {"axis": 1})))
def SyncBatchNorm(
    data: Array,
    gamma: Array,
    beta: Array,
    moving_mean: Array,
    moving_var: Array,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: int = 1,
    key: Hint = None,
    *,
    training: bool,
) -> Array | list[Array] | Updating:
    """``BatchNorm`` along axis 1, whose ``output_mean_var`` gives the variance itself. Only the layer pools shards."""
    uses_batch = training and not use_global_stats
    if whole("ndev", ndev) > 1 and uses_batch:
        raise ValueError(f"the operator cannot pool ndev={ndev} devices. Use the layer gluon.contrib.nn.SyncBatchNorm.")
    vectors = gamma, beta, moving_mean, moving_var
    result: Any = BatchNorm(data, *vectors, eps, momentum, fix_gamma, use_global_stats, training=training)
    if not output_mean_var:
        return result
    if uses_batch:
        return Updating([result.result, *batch_moments(data, 1)], result.updates)
    return [result, *lax.stop_gradient((moving_mean, moving_var))]
