"""Convolutions in plain JAX, channels last, for where oneDNN is absent or has no fast way."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from .._jaxprs import array_type
from ._layout import Operand, permuted, plain, stored_as

# XLA's depthwise convolution is very slow. Ours is unrolled over the taps, so many would take long to compile.
_MOST_TAPS = 49


def is_depthwise(eqn: core.JaxprEqn) -> bool:
    """Whether ``in_jax`` computes it tap by tap, as it has a group for each channel and a small kernel."""
    (left, right, out), (lhs, rhs) = eqn.params["dimension_numbers"], map(array_type, eqn.invars)
    if eqn.params["batch_group_count"] > 1:  # a kernel's gradient
        channels, groups = lhs.shape[left[0]], eqn.params["batch_group_count"]
        taps = [array_type(eqn.outvars[0]).shape[axis] for axis in out[2:]]
    else:
        channels, groups = lhs.shape[left[1]], eqn.params["feature_group_count"]
        taps = [rhs.shape[axis] for axis in right[2:]]
    return 1 < groups == channels and math.prod(taps) <= _MOST_TAPS


def _padded(data: jax.Array, eqn: core.JaxprEqn) -> jax.Array:
    """Channels-last ``data`` with the zeros that the convolution puts around and between its positions."""
    widths = [(*ends, step - 1) for ends, step in zip(eqn.params["padding"], eqn.params["lhs_dilation"], strict=True)]
    return lax.pad(data, np.zeros((), data.dtype), [(0, 0, 0), *widths, (0, 0, 0)])


def _shifted(data: jax.Array, taps: Sequence[int], gaps: Sequence[int], steps: Sequence[int]) -> list[jax.Array]:
    """For each tap of a kernel, the positions in padded ``data`` that it multiplies."""
    found = []
    for tap in itertools.product(*map(range, taps)):
        starts = np.multiply(tap, gaps)
        ends = data.shape[1:-1] + starts - np.subtract(taps, 1) * gaps
        found.append(lax.slice(data, (0, *starts, 0), (len(data), *ends, data.shape[-1]), (1, *steps, 1)))
    return found


def _depthwise(eqn: core.JaxprEqn, lhs: Operand, rhs: Operand) -> Operand:
    params, shape = eqn.params, array_type(eqn.outvars[0]).shape
    left, right, out = params["dimension_numbers"]
    strides, dilations, of_kernel = params["window_strides"], params["rhs_dilation"], params["batch_group_count"] > 1
    data = stored_as(lhs, (left[of_kernel], *left[2:], left[not of_kernel]))
    data = jnp.repeat(data, shape[out[1]] // data.shape[-1], -1)
    # Without the barrier, XLA would compute and pad the data again for each tap.
    data = lax.optimization_barrier(_padded(data, eqn))
    other = stored_as(rhs, (right[1], *right[2:], right[0]))
    if of_kernel:
        taps = [shape[axis] for axis in out[2:]]
        window = tuple(map(slice, other.shape))
        parts = [part[window] * other for part in _shifted(data, taps, strides, dilations)]
        result = jnp.stack([part.reshape(-1, data.shape[-1]).sum(0) for part in parts]).reshape(1, *taps, -1)
    else:
        weights = other.reshape(-1, *[1] * (data.ndim - 1), data.shape[-1])
        parts = _shifted(data, other.shape[1:-1], dilations, strides)
        result = functools.reduce(lax.add, map(lax.mul, parts, weights))
    return permuted(result, (out[0], *out[2:], out[1]))


def in_jax(eqn: core.JaxprEqn, lhs: Operand, rhs: Operand) -> Operand:
    """The result of a ``conv_general_dilated``, in the dtype of ``lhs``. Only a kernel's gradient is not permuted."""
    left, right, out = eqn.params["dimension_numbers"]
    if is_depthwise(eqn):
        result = _depthwise(eqn, lhs, rhs)
    else:
        last = len(out) - 1
        layout = (0, last, *range(1, last))
        numbers = lax.ConvDimensionNumbers(layout, (last, last - 1, *range(last - 1)), layout)
        data, kernel = stored_as(lhs, (left[0], *left[2:], left[1])), stored_as(rhs, (*right[2:], right[1], right[0]))
        params = eqn.params | {"dimension_numbers": numbers, "preferred_element_type": None}
        if np.min(eqn.params["padding"]) < 0:  # XLA's own can then read outside the data
            data = lax.optimization_barrier(_padded(data, eqn))
            params |= {"padding": ((0, 0),) * (last - 1), "lhs_dilation": (1,) * (last - 1)}
        result = permuted(eqn.primitive.bind(data, kernel, **params), (out[0], *out[2:], out[1]))
    return plain(result) if left[1] == 0 else result
