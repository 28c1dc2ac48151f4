"""Recognizing a convolution, its input's gradient and its weight's gradient, and choosing how to compute each.

JAX expresses all three as ``conv_general_dilated``. Here data is ``(batch, *space, channels)`` and a kernel is
``(*taps, inputs, outputs)``, where a *tap* is one spatial position in the kernel.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from .._jaxprs import array_type
from . import _products
from ._layout import Operand, permuted, plain, stored_as
from ._windows import Windows

# The depthwise algorithm is unrolled over the taps, so a larger kernel would take long to compile.
_MOST_DEPTHWISE_TAPS = 49
# XLA's own convolution needs no patches, so it takes over where those of one sample would be huge.
_MOST_PATCH_VALUES = 2**26


def _forward(data: jax.Array, kernel: jax.Array, windows: Windows) -> jax.Array:
    groups = data.shape[-1] // kernel.shape[-2]
    if 1 < groups == data.shape[-1] and math.prod(windows.size) <= _MOST_DEPTHWISE_TAPS:
        return _products.depthwise(data, kernel, windows)
    if groups == 1 and 1 < data.shape[-1] < 8 and data.ndim == 4:  # too few channels to gather patches efficiently
        numbers, margins = ("NHWC", "HWIO", "NHWC"), windows.margins(data)
        return lax.conv_general_dilated(data, kernel, windows.stride, margins, None, windows.dilation, numbers)
    return _products.convolve(data, kernel, windows, groups)


def _by_phase(
    data: jax.Array, kernel: jax.Array, windows: Windows, spacing: Sequence[int], sizes: Sequence[int]
) -> jax.Array:
    """A convolution of data that is dilated by ``spacing``, as in the input gradient of a strided convolution.

    A *phase* is the set of outputs whose positions are equal modulo ``spacing``. They all meet the inserted zeros with
    the same taps, so each phase is a dense convolution with the other taps. The phases are then interleaved.
    """
    counts = [math.ceil(size / step) for size, step in zip(sizes, spacing, strict=True)]
    shape, parts = (data.shape[0], *counts, kernel.shape[-1]), []
    for phases in itertools.product(*map(range, spacing)):
        firsts = [(low - phase) % step for low, phase, step in zip(windows.before, phases, spacing, strict=True)]
        taps = kernel[tuple(map(slice, firsts, [None] * len(firsts), spacing))]
        before = [
            (low - phase - first) // step
            for low, phase, first, step in zip(windows.before, phases, firsts, spacing, strict=True)
        ]
        own = windows._replace(size=taps.shape[:-2], before=tuple(before), number=tuple(counts))
        parts.append(_forward(data, taps, own) if taps.size else jnp.zeros(shape, data.dtype))
    for axis in reversed(range(1, len(spacing) + 1)):
        step = spacing[axis - 1]
        stacks = (jnp.stack(parts[start : start + step], axis + 1) for start in range(0, len(parts), step))
        parts = [lax.slice_in_dim(lax.collapse(part, axis, axis + 2), 0, sizes[axis - 1], axis=axis) for part in stacks]
    return parts[0]


def _kernel_gradient(data: jax.Array, cotangent: jax.Array, windows: Windows, groups: int) -> jax.Array:
    if 1 < groups == data.shape[-1] and math.prod(windows.size) <= _MOST_DEPTHWISE_TAPS:
        return _products.depthwise_gradient(data, cotangent, windows)
    return _products.kernel_gradient(data, cotangent, windows, groups)


def convolution(eqn: core.JaxprEqn, lhs: Operand, rhs: Operand) -> Sequence[Operand] | None:
    """The result of a ``conv_general_dilated``, channels last, or None if XLA's own is to run."""
    params, aval = eqn.params, array_type(eqn.outvars[0])
    left, right, out = params["dimension_numbers"]
    if aval.dtype != lhs.dtype or not all(math.prod(each.shape) for each in (aval, lhs, rhs)):
        return None
    sizes, taps = tuple(aval.shape[axis] for axis in out[2:]), tuple(rhs.shape[axis] for axis in right[2:])
    before, spacing = tuple(low for low, _ in params["padding"]), params["lhs_dilation"]
    strides, dilations = params["window_strides"], params["rhs_dilation"]
    if math.prod((*sizes, *taps, lhs.shape[left[0 if left[1] == 0 else 1]])) > _MOST_PATCH_VALUES:
        return None
    # XLA's CPU arithmetic in 16 bits is far slower than converting.
    working = jnp.promote_types(aval.dtype, jnp.float32)
    kernel = stored_as(rhs, (*right[2:], right[1], right[0])).astype(working)
    if left[1] == 0:  # it contracts the batch axis, so it is a kernel's gradient
        if max(spacing) > 1 or params["feature_group_count"] > 1:
            return None
        data = stored_as(lhs, (left[1], *left[2:], left[0])).astype(working)
        cotangent = stored_as(rhs, (right[1], *right[2:], right[0])).astype(working)
        # In terms of the forward convolution, this one's outputs are the taps, and its dilation is the stride.
        windows = Windows(sizes, dilations, strides, before, taps)
        result = _kernel_gradient(data, cotangent, windows, params["batch_group_count"])
        return [plain(permuted(result.astype(aval.dtype), (*out[2:], out[0], out[1])))]
    if params["batch_group_count"] > 1 or (max(spacing) > 1 and max(*dilations, *strides) > 1):
        return None
    data = stored_as(lhs, (left[0], *left[2:], left[1])).astype(working)
    windows = Windows(taps, strides, dilations, before, sizes)
    result = _by_phase(data, kernel, windows, spacing, sizes) if max(spacing) > 1 else _forward(data, kernel, windows)
    return [permuted(result.astype(aval.dtype), (out[0], *out[2:], out[1]))]
