"""Activation functions, chosen by name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from ._layer_inputs import from_data, need_float, need_if, widened
from ._registry import Array, Key, Shape, one_of, operator, same_dtype
from ._rounding import keeping_nan

# Backward keeps the arguments of such a function and nothing else.
_recomputed = functools.partial(jax.checkpoint, prevent_cse=False)


@jax.custom_jvp
def _relu(data: Array) -> Array:
    return keeping_nan(jnp.maximum(data, 0))


@_relu.defjvp
def _relu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # The result tells the slope, and the next layer usually keeps it anyway.
    result = _relu(*primals)
    return result, _recomputed(lambda result, tangent: jnp.where(result > 0, tangent, 0))(result, *tangents)


def _gelu(data: Array) -> Array:
    return jax.nn.gelu(widened(data), approximate=False).astype(data.dtype)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": _relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "softrelu": _recomputed(jax.nn.softplus),
    "softsign": _recomputed(jax.nn.soft_sign),
    "gelu": _recomputed(_gelu),
    "silu": _recomputed(jax.nn.silu),
}


@operator()
def Activation(data: Array, act_type: str) -> Array:
    """Apply ``"relu"``, ``"sigmoid"``, ``"tanh"``, ``"softrelu"`` (``log(1 + exp(x))``) or ``"softsign"``.

    gluonx adds ``"gelu"``, in its exact form, and ``"silu"`` (``x * sigmoid(x)``).
    """
    one_of("act_type", act_type, tuple(ACTIVATIONS))
    need_float(data)
    return ACTIVATIONS[act_type](data)


def _leak(data: Array, slope: Array | float) -> Array:
    return jnp.where(data > 0, data, slope * data)


@operator("contrib.gelu_tanh")
def gelu_tanh(data: Array) -> Array:
    """``x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))``, which is near GELU. MXNet has no such operator."""
    need_float(data)
    return _recomputed(lambda x: jax.nn.gelu(widened(x), approximate=True).astype(x.dtype))(data)


def _line_up(gamma: Array, data: Array) -> Array:
    """PReLU's slopes, shaped to broadcast: a vector lies along the channels, and anything else starts at axis 0."""
    shape = (1, *gamma.shape) if gamma.ndim == 1 < data.ndim else gamma.shape
    if len(shape) > data.ndim or any(size not in (1, data.shape[axis]) for axis, size in enumerate(shape)):
        raise ValueError(f"gamma must hold one slope, or one for each channel on axis 1, not {gamma.shape}.")
    return gamma.reshape(shape + (1,) * (data.ndim - len(shape)))


def _gamma_shape(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    return {"gamma": data[1:2] or data} if static["act_type"] == "prelu" else {}


@operator(shapes=from_data(_gamma_shape), draws=lambda static: static["act_type"] == "rrelu" and static["training"])
def LeakyReLU(
    data: Array,
    gamma: Array | None = None,
    act_type: str = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    *,
    key: Key,
    training: bool,
) -> Array:
    """The relatives of ReLU that let negative inputs through. For ``x <= 0``, ``act_type`` gives:

    - ``"leaky"``: ``slope * x``.
    - ``"prelu"``: ``gamma * x``, where ``gamma`` has shape ``(1,)`` or ``(channels,)``.
    - ``"rrelu"``: ``x`` times a uniform draw between the bounds in training, and times their mean in prediction.
    - ``"elu"``: ``slope * (exp(x) - 1)``. ``"selu"`` is the scaled, self-normalizing form.

    ``"gelu"`` is ``x`` times the normal distribution function of ``x``, everywhere.
    """
    one_of("act_type", act_type, ("leaky", "prelu", "rrelu", "elu", "selu", "gelu"))
    need_if("gamma", gamma, act_type == "prelu", f"act_type={act_type!r}")
    same_dtype(data, gamma)
    need_float(data)
    if gamma is not None:
        return _recomputed(_leak)(data, _line_up(gamma, data))
    if act_type == "leaky":
        return _leak(data, slope)
    if act_type == "rrelu":
        if lower_bound > upper_bound:
            raise ValueError(f"lower_bound {lower_bound} must not exceed upper_bound {upper_bound}.")
        if not training:
            return _leak(data, (lower_bound + upper_bound) / 2)
        return _leak(data, jax.random.uniform(key, data.shape, "float32", lower_bound, upper_bound).astype(data.dtype))
    if act_type == "elu":
        return _recomputed(lambda x: jax.nn.elu(x, slope))(data)
    return _recomputed(jax.nn.selu if act_type == "selu" else _gelu)(data)
