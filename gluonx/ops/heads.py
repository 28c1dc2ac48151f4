"""Operators whose gradient is not the derivative of their result: the Symbol API's loss heads, and estimators."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from .._dtypes import FLOATS
from ._layer_inputs import from_data, widened
from ._numbers import convert, working_float
from ._registry import OPERATORS, Array, Hint, Scalar, Shape, one_of, operator, same_shape


def _class_labels(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    return {"label": (data[0], *data[2:]) if static.get("multi_output") else data[:-1] or (1,)}


def _targets(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    return {"label": data[:1] if data[1:] == (1,) else data}


# A backward pass that ignores the incoming gradient is not linear in it, so no JVP rule can express it.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _with_gradient(times_head: bool, data: Array, result: Array, gradient: Array) -> Array:
    return result


_with_gradient.defvjp(
    lambda times_head, data, result, gradient: (result, gradient),
    lambda times_head, gradient, head: (gradient * (head if times_head else jnp.ones_like(head)), None, None),
)


def _head(data: Array, result: Array, gradient: Array, times_head: bool = False) -> Array:
    result, gradient = (lax.stop_gradient(x).astype(data.dtype) for x in (result, gradient))
    return _with_gradient(times_head, data, result, gradient)


@operator("MakeLoss", "make_loss", shapes=same_shape)
def make_loss(data: Array, grad_scale: Scalar = 1.0, valid_thresh: Scalar = 0.0, normalization: str = "null") -> Array:
    """A copy of ``data`` whose gradient is ``grad_scale`` everywhere, whatever gradient reaches the result.

    ``normalization="batch"`` divides it by the size of axis 0, and ``"valid"`` by the number of elements above
    ``valid_thresh``. Forward-mode differentiation cannot pass through this operator.
    """
    one_of("normalization", normalization, ("null", "batch", "valid"))
    gradient = convert(grad_scale, working_float(data.dtype))
    if normalization == "batch":
        gradient /= data.shape[0]
    elif normalization == "valid":
        gradient /= jnp.maximum(jnp.sum(data > valid_thresh, dtype=gradient.dtype), 1)
    return _head(data, data, gradient) if data.dtype in FLOATS else data


@operator("SoftmaxOutput", "Softmax", shapes=from_data(_class_labels))
def softmax_output(
    data: Array,
    label: Array,
    grad_scale: Scalar = 1,
    ignore_label: Scalar = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: str = "null",
    out_grad: bool = False,
    smooth_alpha: Scalar = 0,
) -> Array:
    """The softmax of ``data``, whose gradient is that of the cross-entropy with ``label``.

    The classes lie along axis 1 with ``multi_output``, along the last with ``preserve_shape``, and otherwise along all
    but the first. ``label`` holds class numbers, or probabilities in the shape of ``data``. The gradient that reaches
    the result counts only with ``out_grad``.
    """
    one_of("normalization", normalization, ("null", "batch", "valid"))
    if data.ndim < (2 if multi_output else 1):
        raise ValueError("data needs an axis of classes.")
    if multi_output:
        scores = data.reshape(*data.shape[:2], -1)
    else:
        scores = data.reshape(-1, data.shape[-1], 1) if preserve_shape else data.reshape(len(data), -1, 1)
    rows, classes, positions = scores.shape
    chances = jax.nn.softmax(widened(scores), 1)
    if label.shape == data.shape:
        gradient = chances - label.reshape(scores.shape)
    elif label.size != rows * positions:
        raise ValueError(f"label needs {rows * positions} class numbers, or the shape of data.")
    else:
        label = label.reshape(rows, 1, positions).astype("int32")
        counted = label != ignore_label
        hit = label == jnp.arange(classes)[:, None]
        gradient = chances - jnp.where(hit, 1 - smooth_alpha, smooth_alpha / max(classes - 1, 1))
        gradient = jnp.where(counted, gradient, 0) if use_ignore else gradient
        divisors: dict[str, Scalar] = {
            "null": positions,
            "batch": positions * rows,
            "valid": jnp.maximum(counted.sum(), 1),
        }
        gradient /= divisors[normalization]
    return _head(data, chances.reshape(data.shape), grad_scale * gradient.reshape(data.shape), bool(out_grad))


def _regression(data: Array, result: Array, label: Array, scale: Scalar, slope: Callable[[Array], Array]) -> Array:
    if label.size != data.size or label.shape[:1] != data.shape[:1]:
        raise ValueError("label must have the shape of data.")
    error = widened(result) - label.reshape(data.shape)
    return _head(data, result, slope(error) * scale / math.prod(data.shape[1:]))


@operator(shapes=from_data(_targets))
def LinearRegressionOutput(data: Array, label: Array, grad_scale: Scalar = 1) -> Array:
    """A copy of ``data``, whose gradient is that of half of each sample's mean squared error."""
    return _regression(data, data, label, grad_scale, jnp.positive)


@operator(shapes=from_data(_targets))
def MAERegressionOutput(data: Array, label: Array, grad_scale: Scalar = 1) -> Array:
    """A copy of ``data``, whose gradient is that of each sample's mean absolute error."""
    return _regression(data, data, label, grad_scale, jnp.sign)


@operator(shapes=from_data(_targets))
def LogisticRegressionOutput(data: Array, label: Array, grad_scale: Scalar = 1) -> Array:
    """The sigmoid of ``data``, whose gradient is that of each sample's mean binary cross-entropy."""
    return _regression(data, jax.nn.sigmoid(data), label, grad_scale, jnp.positive)


@operator(shapes=from_data(_class_labels))
def SVMOutput(
    data: Array, label: Array, margin: Scalar = 1, regularization_coefficient: Scalar = 1, use_linear: bool = False
) -> Array:
    """A copy of ``data``, ``(batch, classes)``, whose gradient is that of the squared or linear one-vs-all hinge."""
    if data.ndim != 2 or label.size != len(data):
        raise ValueError("data must be (batch, classes), with one label for each row.")
    side = jnp.where(label.reshape(-1, 1).astype("int32") == jnp.arange(data.shape[1]), 1, -1)
    shortfall = jnp.maximum(margin - side * widened(data), 0)
    return _head(data, data, -side * regularization_coefficient * (shortfall > 0 if use_linear else 2 * shortfall))


@jax.custom_jvp
def _with_slope(data: Array, result: Array, slope: Scalar) -> Array:
    return result


_with_slope.defjvps(lambda tangent, result, data, _, slope: (slope * tangent).astype(result.dtype), None, None)


@operator("contrib.gradientmultiplier", shapes=same_shape)
def gradientmultiplier(data: Array, scalar: Scalar = 1, is_int: Hint = None) -> Array:
    """A copy of ``data`` whose gradient is multiplied by ``scalar``."""
    return _with_slope(data, data, scalar)


@operator("contrib.round_ste", shapes=same_shape)
def round_ste(data: Array) -> Array:
    """``round(data)``, through which the gradient passes unchanged."""
    return _with_slope(data, OPERATORS["round"].function(data), 1)


@operator("contrib.sign_ste", shapes=same_shape)
def sign_ste(data: Array) -> Array:
    """``sign(data)``, through which the gradient passes unchanged."""
    return _with_slope(data, OPERATORS["sign"].function(data), 1)
