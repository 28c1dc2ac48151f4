"""Normalizations that treat each sample by itself."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._axes import axis_index
from ._layer_inputs import along, from_data, need_float, need_shape, whole, widened
from ._moments import check_parameters, moments, standardize
from ._registry import Array, Shape, one_of, operator


def _affine_shapes(size: int) -> dict[str, Shape]:
    return {"gamma": (size,), "beta": (size,)}


def _axis_shapes(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    return _affine_shapes(data[axis_index(static.get("axis", 1), len(data))])


def _group_shapes(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    return _affine_shapes(whole("num_groups", static["num_groups"]))


def _need_axes(data: Array, least: int) -> None:
    if data.ndim < least:
        raise ValueError(f"data must have at least {least} axes, starting with batch and channel, not {data.ndim}.")


def _normalize(data: Array, gamma: Array, beta: Array, axis: int, over: Shape, eps: float) -> list[Array]:
    """The result, mean and standard deviation, with moments taken ``over`` some axes and parameters along ``axis``."""
    check_parameters(data, (data.shape[axis],), gamma=gamma, beta=beta)
    mean, variance = moments(data, over)
    shape = along(axis, data.ndim)
    result = standardize(data, mean, variance, gamma.reshape(shape), beta.reshape(shape), eps)
    return [result, mean.astype(data.dtype), jnp.sqrt(variance + eps).astype(data.dtype)]


@operator(shapes=from_data(_axis_shapes))
def LayerNorm(
    data: Array, gamma: Array, beta: Array, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> Array | list[Array]:
    """Standardize along ``axis``, then scale and shift by vectors of that axis's size.

    ``output_mean_var`` also returns the mean and ``sqrt(var + eps)``, in which ``axis`` has size 1.
    """
    axis = axis_index(axis, data.ndim)
    outputs = _normalize(data, gamma, beta, axis, (axis,), eps)
    return outputs if output_mean_var else outputs[0]


@operator(shapes=from_data(_axis_shapes))
def RMSNorm(data: Array, gamma: Array, axis: int = -1, eps: float = 1e-5) -> Array:
    """Divide by ``sqrt(mean(data**2) + eps)`` along ``axis``, then scale by a vector of that axis's size."""
    axis = axis_index(axis, data.ndim)
    need_float(data)
    need_shape("gamma", gamma, (data.shape[axis],))

    @functools.partial(jax.checkpoint, prevent_cse=False)  # so that backward keeps only the input
    def normalized(data: Array, gamma: Array) -> Array:
        wide = widened(data)
        factor = lax.rsqrt(jnp.mean(wide * wide, axis, keepdims=True) + eps)
        return (wide * factor * jnp.expand_dims(gamma, range(1, data.ndim - axis))).astype(data.dtype)

    return normalized(data, gamma)


@operator(shapes=from_data(_group_shapes))
def GroupNorm(
    data: Array, gamma: Array, beta: Array, num_groups: int = 1, eps: float = 1e-5, output_mean_var: bool = False
) -> Array | list[Array]:
    """Standardize each group of channels in each sample of ``(batch, channels, ...)``.

    ``gamma`` and ``beta`` have shape ``(num_groups,)``. ``output_mean_var`` also returns the mean and
    ``sqrt(var + eps)``, of shape ``(batch, num_groups)``.
    """
    _need_axes(data, 2)
    batch, channels, *space = data.shape
    if channels % whole("num_groups", num_groups):
        raise ValueError(f"{channels} channels cannot be split into {num_groups} equal groups.")
    grouped = data.reshape(batch, num_groups, channels // num_groups, *space)
    result, *statistics = _normalize(grouped, gamma, beta, 1, tuple(range(2, grouped.ndim)), eps)
    result = result.reshape(data.shape)
    return [result, *(array.reshape(batch, num_groups) for array in statistics)] if output_mean_var else result


@operator(shapes=from_data(_axis_shapes))
def InstanceNorm(data: Array, gamma: Array, beta: Array, eps: float = 1e-3) -> Array:
    """Standardize each channel in each sample of ``(batch, channels, *space)``; the parameters are ``(channels,)``."""
    _need_axes(data, 3)
    return _normalize(data, gamma, beta, 1, tuple(range(2, data.ndim)), eps)[0]


@operator()
def L2Normalization(data: Array, eps: float = 1e-10, mode: str = "instance") -> Array:
    """``data / sqrt(sum(data ** 2) + eps)``.

    The sum covers all axes after the first (``"instance"``), axis 1 (``"channel"``) or all after it (``"spatial"``).
    """
    one_of("mode", mode, ("instance", "channel", "spatial"))
    first, last = {"instance": (1, data.ndim), "channel": (1, 2), "spatial": (2, data.ndim)}[mode]
    if mode != "instance":
        _need_axes(data, first + 1)
    wide = widened(data)
    return (wide / jnp.sqrt(lax.square(wide).sum(tuple(range(first, last)), keepdims=True) + eps)).astype(data.dtype)


@operator()
def LRN(data: Array, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2.0, nsize: int | None = None) -> Array:
    """Local response normalization of ``(batch, channels, ...)``: ``data / (knorm + alpha * m) ** beta``.

    ``m`` is the mean square of the ``nsize`` channels centred on each one, with zeros beyond the ends.
    """
    _need_axes(data, 2)
    size = whole("nsize", nsize)
    if size % 2 == 0:
        raise ValueError(f"nsize must be odd, so that the window has a centre, not {size}.")
    wide = widened(data)
    window = (1, size) + (1,) * (data.ndim - 2)
    total = lax.reduce_window(lax.square(wide), np.zeros((), wide.dtype), lax.add, window, (1,) * data.ndim, "SAME")
    return (wide * (knorm + alpha / size * total) ** -beta).astype(data.dtype)
