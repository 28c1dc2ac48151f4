"""Convolutions and their kernels' gradients: as a matrix product of patches (im2col) or, if depthwise, tap by tap."""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp
from jax import lax

from ._windows import Windows, rows


def _grouped_patches(data: jax.Array, windows: Windows, groups: int) -> jax.Array:
    """The patches, with shape ``(groups, windows, taps * channels of a group)``."""
    patches = windows.patches(data)
    return patches.reshape(*patches.shape[:2], groups, -1).transpose(2, 0, 1, 3).reshape(groups, len(patches), -1)


def convolve(data: jax.Array, kernel: jax.Array, windows: Windows, groups: int) -> jax.Array:
    """The convolution, as the product of the patches and the kernel."""

    def of_chunk(data: jax.Array) -> jax.Array:
        patches = _grouped_patches(data, windows, groups)
        if groups == 1:
            result = patches[0] @ rows(kernel)
        else:
            result = jnp.einsum("gpk,kgo->pgo", patches, kernel.reshape(patches.shape[2], groups, -1))
        return result.reshape(len(data), *windows.number, -1)

    return windows.mapped(of_chunk, data)


def kernel_gradient(data: jax.Array, cotangent: jax.Array, windows: Windows, groups: int) -> jax.Array:
    """The gradient of ``convolve`` with respect to its kernel."""

    def of_chunk(data: jax.Array, cotangent: jax.Array) -> jax.Array:
        patches, cotangent = _grouped_patches(data, windows, groups), rows(cotangent)
        if groups > 1:
            return jnp.einsum("gpk,pgo->kgo", patches, cotangent.reshape(len(cotangent), groups, -1))
        return (cotangent.T @ patches[0]).T if cotangent.shape[1] >= 128 else patches[0].T @ cotangent

    return windows.summed(of_chunk, data, cotangent).reshape(*windows.size, -1, cotangent.shape[-1])


def _repeated(data: jax.Array, channels: int) -> jax.Array:
    return data if data.shape[-1] == channels else jnp.repeat(data, channels // data.shape[-1], -1)


def depthwise(data: jax.Array, kernel: jax.Array, windows: Windows) -> jax.Array:
    """A convolution with a group for each input channel, as a sum over the taps of shifted data times a weight."""
    weights = kernel.reshape(math.prod(windows.size), *[1] * (data.ndim - 1), -1)
    return functools.reduce(lax.add, map(lax.mul, windows.taps(_repeated(data, kernel.shape[-1])), weights))


def depthwise_gradient(data: jax.Array, cotangent: jax.Array, windows: Windows) -> jax.Array:
    """The gradient of ``depthwise`` with respect to its kernel."""

    def of_chunk(data: jax.Array, cotangent: jax.Array) -> jax.Array:
        return jnp.stack([rows(tap * cotangent).sum(0) for tap in windows.taps(_repeated(data, cotangent.shape[-1]))])

    return windows.summed(of_chunk, data, cotangent).reshape(*windows.size, 1, -1)
