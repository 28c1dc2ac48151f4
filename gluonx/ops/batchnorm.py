"""Batch normalization, in two halves between which the moments of several shards can be pooled."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._axes import axis_index
from ._layer_inputs import along, from_data, widened
from ._moments import check_parameters, moments, standardize
from ._registry import Array, Hint, Shape, Updating, operator


def batch_moments(data: Array, axis: int) -> tuple[Array, Array]:
    """The mean and biased variance of each channel along ``axis``: two vectors, in at least float32."""
    axis = axis_index(axis, data.ndim)
    mean, variance = moments(data, tuple(other for other in range(data.ndim) if other != axis))
    return mean.reshape(-1), variance.reshape(-1)


def normalize_channels(
    data: Array, mean: Array, variance: Array, gamma: Array, beta: Array, axis: int, eps: float
) -> Array:
    """Standardize the channels along ``axis`` with the given moments, then scale and shift them."""
    shape = along(axis_index(axis, data.ndim), data.ndim)
    return standardize(data, *(vector.reshape(shape) for vector in (mean, variance, gamma, beta)), eps)


def moving_average(old: Array, new: Array, momentum: float) -> Array:
    """A running statistic after one more batch."""
    return lax.stop_gradient(momentum * widened(old) + (1 - momentum) * new).astype(old.dtype)


def parameter_shapes(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    """The shapes of the four vectors."""
    return dict.fromkeys(("gamma", "beta", "moving_mean", "moving_var"), (data[axis_index(static["axis"], len(data))],))


@operator(shapes=from_data(parameter_shapes))
def BatchNorm(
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
    axis: int = 1,
    cudnn_off: Hint = None,
    min_calib_range: Hint = None,
    max_calib_range: Hint = None,
    *,
    training: bool,
) -> Array | list[Array] | Updating:
    """Normalize each channel along ``axis``. The other four arrays have shape ``(channels,)``.

    Training uses the batch's mean and biased variance, and moves ``moving_mean`` and ``moving_var`` towards them in
    place, keeping the fraction ``momentum``. Prediction, or ``use_global_stats``, uses those two instead.
    ``fix_gamma`` takes ``gamma`` to be 1. ``output_mean_var`` also returns the mean used and ``1 / sqrt(var + eps)``.
    """
    channels = (data.shape[axis_index(axis, data.ndim)],)
    check_parameters(data, channels, gamma=gamma, beta=beta, moving_mean=moving_mean, moving_var=moving_var)
    uses_batch = training and not use_global_stats
    if uses_batch and data.size != 0:  # the mean of an empty shard would be NaN
        mean, variance = batch_moments(data, axis)
    else:
        mean, variance = lax.stop_gradient((widened(moving_mean), widened(moving_var)))
    normalized = normalize_channels(data, mean, variance, jnp.ones_like(gamma) if fix_gamma else gamma, beta, axis, eps)
    result = [normalized, mean, lax.rsqrt(variance + eps)] if output_mean_var else normalized
    if not uses_batch:
        return result
    updates = {
        "moving_mean": moving_average(moving_mean, mean, momentum),
        "moving_var": moving_average(moving_var, variance, momentum),
    }
    return Updating(result, updates)
