"""Functions of each element alone. The result has the input's shape and, casts apart, its dtype."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from .._dtypes import FLOATS
from ._numbers import convert, working_float, working_integer
from ._registry import Array, DType, Hint, Scalar, operator, same_shape
from ._rounding import keeping_nan, rounded, with_rounded_gradient

_Unary = Callable[[Array], Array]


def _unary(name: str, function: _Unary, meaning: str) -> _Unary:
    def unary(data: Array) -> Array:
        return convert(function(data), data.dtype)

    unary.__name__ = unary.__qualname__ = name.rpartition(".")[2]
    unary.__doc__ = f"{meaning}, for each element ``x``. The shape and dtype stay."
    return operator(name, shapes=same_shape)(unary)


def _floating(data: Array) -> Array:
    return data if data.dtype in FLOATS else data.astype(working_float(data.dtype))


def _apart(function: _Unary) -> _Unary:
    return lambda x: rounded(function(with_rounded_gradient(x)))


def _real(name: str, function: _Unary, meaning: str, saves_result: bool = False) -> _Unary:
    """Declare a function of real numbers. Integers go through floats and are cut back."""
    function = function if saves_result else _apart(function)
    return _unary(name, lambda x: function(_floating(x)), meaning)


def _rounding(name: str, function: _Unary, meaning: str) -> _Unary:
    return _unary(name, lambda x: function(x) if x.dtype in FLOATS else x, meaning)


# JAX's own slope at 0 is 1.
@jax.custom_jvp
def _absolute(x: Array) -> Array:
    return jnp.abs(x)


_absolute.defjvps(lambda tangent, _, x: tangent * jnp.sign(x))


@jax.custom_jvp
def _exp(x: Array) -> Array:
    return rounded(jnp.exp(x))


_exp.defjvps(lambda tangent, result, _: rounded(tangent) * result)


def _logarithm(function: _Unary, base: float) -> _Unary:
    """``function``, made exact at the powers of ``base``, where a following floor() would expose its error."""

    def logarithm(x: Array) -> Array:
        result = function(x)
        whole = jnp.round(result)
        exact = jnp.isfinite(result) & (jnp.power(base, whole) == x)
        return result + lax.stop_gradient(jnp.where(exact, whole - result, 0))

    return logarithm


def _round_half_down(x: Array) -> Array:
    below, above = jnp.floor(x), jnp.ceil(x)
    return jnp.where(x - below <= above - x, below, above)


negative = _unary("negative", jnp.negative, "``-x``")
abs_ = _unary("abs", lambda x: _absolute(x) if x.dtype in FLOATS else jnp.abs(x), "``|x|``, with slope 0 at 0")
sign = _unary("sign", lambda x: jnp.where(jnp.isnan(x), 0, jnp.sign(x)), "-1, 0 or 1 by the sign of ``x``")
square = _unary("square", _apart(lambda x: x * x), "``x * x``")
relu = _unary("relu", lambda x: keeping_nan(jax.nn.relu(x)), "``max(x, 0)``, with slope 0 at 0")
logical_not = _unary("logical_not", jnp.logical_not, "1 if ``x`` is 0 and 0 otherwise")
isfinite = _unary("contrib.isfinite", jnp.isfinite, "0 if ``x`` is infinite or NaN and 1 otherwise")
isinf = _unary("contrib.isinf", jnp.isinf, "1 if ``x`` is infinite and 0 otherwise")
isnan = _unary("contrib.isnan", jnp.isnan, "1 if ``x`` is NaN and 0 otherwise")

round_ = _rounding("round", lax.round, "The nearest integer, with halves going away from zero")
rint = _rounding("rint", _round_half_down, "The nearest integer, with halves going down")
ceil = _rounding("ceil", jnp.ceil, "The least integer not below ``x``")
floor = _rounding("floor", jnp.floor, "The greatest integer not above ``x``")
trunc = _rounding("trunc", jnp.trunc, "``x`` without its fraction")
fix = _rounding("fix", jnp.trunc, "``x`` rounded towards zero")

reciprocal = _real("reciprocal", jnp.reciprocal, "``1 / x``")
sqrt = _real("sqrt", jnp.sqrt, "The square root")
rsqrt = _real("rsqrt", lax.rsqrt, "``1 / sqrt(x)``")
cbrt = _real("cbrt", jnp.cbrt, "The cube root")
rcbrt = _real("rcbrt", lambda x: 1 / jnp.cbrt(x), "``1 / cbrt(x)``")
exp = _real("exp", _exp, "``e ** x``", saves_result=True)
expm1 = _real("expm1", jnp.expm1, "``exp(x) - 1``, accurate near 0")
log = _real("log", jnp.log, "The natural logarithm")
log2 = _real("log2", _logarithm(jnp.log2, 2.0), "The logarithm to base 2")
log10 = _real("log10", _logarithm(jnp.log10, 10.0), "The logarithm to base 10")
log1p = _real("log1p", jnp.log1p, "``log(1 + x)``, accurate near 0")
sin = _real("sin", jnp.sin, "The sine of ``x`` radians")
cos = _real("cos", jnp.cos, "The cosine of ``x`` radians")
tan = _real("tan", jnp.tan, "The tangent of ``x`` radians")
arcsin = _real("arcsin", jnp.arcsin, "The inverse sine, in radians")
arccos = _real("arccos", jnp.arccos, "The inverse cosine, in radians")
arctan = _real("arctan", jnp.arctan, "The inverse tangent, in radians")
sinh = _real("sinh", jnp.sinh, "The hyperbolic sine")
cosh = _real("cosh", jnp.cosh, "The hyperbolic cosine")
tanh = _real("tanh", lambda x: jnp.tanh(with_rounded_gradient(x)), "The hyperbolic tangent", saves_result=True)
arcsinh = _real("arcsinh", jnp.arcsinh, "The inverse hyperbolic sine")
arccosh = _real("arccosh", jnp.arccosh, "The inverse hyperbolic cosine")
arctanh = _real("arctanh", jnp.arctanh, "The inverse hyperbolic tangent")
degrees = _real("degrees", jnp.degrees, "``x`` radians in degrees")
radians = _real("radians", jnp.radians, "``x`` degrees in radians")
erf = _real("erf", lax.erf, "The error function")
erfinv = _real("erfinv", lax.erf_inv, "The inverse of the error function")
gamma = _real("gamma", special.gamma, "The gamma function")
gammaln = _real("gammaln", lax.lgamma, "``log(abs(gamma(x)))``")
sigmoid = _real("sigmoid", lax.logistic, "``1 / (1 + exp(-x))``")
softsign = _real("softsign", jax.nn.soft_sign, "``x / (1 + |x|)``")


@operator(shapes=same_shape)
def hard_sigmoid(data: Array, alpha: Scalar = 0.2, beta: Scalar = 0.5) -> Array:
    """``alpha * x + beta`` held within 0 and 1, for each element ``x``. The slope is 0 at both corners."""
    line = alpha * _floating(data) + beta
    return convert(jnp.where(line <= 0, 0, jnp.where(line >= 1, 1, line)), data.dtype)


@operator(shapes=same_shape)
def clip(data: Array, a_min: Scalar, a_max: Scalar) -> Array:
    """``data`` held within ``a_min`` and ``a_max``. The slope is 1 at both bounds."""
    # A bound may lie outside the range of a small integer type.
    wide = data if data.dtype in FLOATS else data.astype(working_integer(data.dtype))

    @functools.partial(jax.checkpoint, prevent_cse=False)  # so that backward keeps no masks
    def clipped(data: Array, wide: Array) -> Array:
        floored = jnp.where(wide < a_min, convert(a_min, data.dtype), data)
        bounded = jnp.where(wide > a_max, convert(a_max, data.dtype), floored)
        return jnp.where((wide < a_min) | (wide > a_max), jax.lax.stop_gradient(bounded), data)

    return clipped(data, wide)


@operator(shapes=same_shape)
def smooth_l1(data: Array, scalar: Scalar = 1.0) -> Array:
    """``(scalar * x) ** 2 / 2`` where ``|x| < 1 / scalar ** 2`` and ``|x| - 0.5 / scalar ** 2`` elsewhere."""
    x = _floating(data)
    curvature = convert(scalar, x.dtype) ** 2
    near = jnp.abs(x) * curvature < 1
    return convert(
        jnp.where(near, 0.5 * curvature * jnp.where(near, x, 0) ** 2, jnp.abs(x) - 0.5 / curvature), data.dtype
    )


@operator("contrib.div_sqrt_dim", shapes=same_shape)
def div_sqrt_dim(data: Array) -> Array:
    """``data`` divided by the square root of the size of its last axis."""
    return convert(_floating(data) / math.sqrt(data.shape[-1]), data.dtype)


@operator("cast", "Cast", shapes=same_shape)
def cast(data: Array, dtype: DType) -> Array:
    """``data`` as ``dtype``. Conversion to an integer type drops the fraction."""
    return convert(data, dtype)


@operator(shapes=same_shape)
def amp_cast(data: Array, dtype: DType) -> Array:
    """``data`` as ``dtype`` if it holds floats, and unchanged otherwise."""
    return convert(data, dtype) if data.dtype in FLOATS else data


@operator()
def amp_multicast(*data: Array, num_outputs: Hint = None, cast_narrow: bool = False) -> list[Array]:
    """The arrays, with those that hold floats cast to the widest float type among them, or to the narrowest."""
    floats = [array.dtype for array in data if array.dtype in FLOATS]
    if not floats:
        return list(data)
    dtype = min(floats, key=lambda dtype: dtype.itemsize) if cast_narrow else jnp.result_type(*floats)
    return [amp_cast(array, dtype) for array in data]


@operator("identity", "_internal._copy", shapes=same_shape)
def identity(data: Array) -> Array:
    """A copy of ``data``."""
    return data


@operator("stop_gradient", "BlockGrad", shapes=same_shape)
def stop_gradient(data: Array) -> Array:
    """A copy of ``data`` through which no gradient flows."""
    return lax.stop_gradient(data)
