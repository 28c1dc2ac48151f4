"""Convolutions and their kernels' gradients as matrix products or, for each channel alone, as shifted products."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._windows import Windows, rows


def _grouped_patches(data: Any, windows: Windows, groups: int) -> Any:
    """``(groups, windows, taps * channels of a group)``."""
    patches = windows.patches(data)
    return patches.reshape(*patches.shape[:2], groups, -1).transpose(2, 0, 1, 3).reshape(groups, len(patches), -1)


def convolve(data: Any, kernel: Any, windows: Windows, groups: int) -> Any:
    """The convolution, as the product of the patches and the kernel."""

    def of_part(data: Any) -> Any:
        patches = _grouped_patches(data, windows, groups)
        if groups == 1:
            result = patches[0] @ rows(kernel)
        else:
            result = jnp.einsum("gpk,kgo->pgo", patches, kernel.reshape(patches.shape[2], groups, -1))
        return result.reshape(len(data), *windows.number, -1)

    return windows.mapped(of_part, data)


def kernel_gradient(data: Any, heads: Any, windows: Windows, groups: int) -> Any:
    """The gradient of its kernel."""

    def of_part(data: Any, heads: Any) -> Any:
        patches, heads = _grouped_patches(data, windows, groups), rows(heads)
        if groups > 1:
            return jnp.einsum("gpk,pgo->kgo", patches, heads.reshape(len(heads), groups, -1))
        return (heads.T @ patches[0]).T if heads.shape[1] >= 128 else patches[0].T @ heads

    return windows.summed(of_part, data, heads).reshape(*windows.size, -1, heads.shape[-1])


def _repeated(data: Any, channels: int) -> Any:
    return data if data.shape[-1] == channels else jnp.repeat(data, channels // data.shape[-1], -1)


def depthwise(data: Any, kernel: Any, windows: Windows) -> Any:
    """The convolution with a group for each input channel."""
    weights = kernel.reshape(math.prod(windows.size), *[1] * (data.ndim - 1), -1)
    return functools.reduce(lax.add, map(lax.mul, windows.taps(_repeated(data, kernel.shape[-1])), weights))


def depthwise_gradient(data: Any, heads: Any, windows: Windows) -> Any:
    """The gradient of its kernel."""

    def of_part(data: Any, heads: Any) -> Any:
        return jnp.stack([rows(tap * heads).sum(0) for tap in windows.taps(_repeated(data, heads.shape[-1]))])

    return windows.summed(of_part, data, heads).reshape(*windows.size, 1, -1)
