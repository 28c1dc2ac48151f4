"""Random draws.

A distribution's parameters are numbers or arrays. With numbers the result has ``shape``, by default ``(1,)``. With
arrays, ``shape`` is appended to theirs: so many draws for each element. No gradient flows to a parameter.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._dtypes import FLOAT32, FLOATS
from .._errors import OperatorError
from ._axes import at_least_1d, valid_shape
from ._faults import Complaint, Fault, comparable
from ._numbers import convert, is_number, largest_whole, working_float
from ._registry import Array, DType, Key, Operand, Placement, Shape, operator

_INT32 = np.dtype("int32")
_Check = Callable[..., list[Fault]]
# The operators whose draws depend only on the key and the flat position, so that a longer draw begins with a shorter.
DRAWN_BY_POSITION = {"random.randn", "sample_normal", "sample_exponential"} | {
    form.format(name)
    for name in ("uniform", "normal", "exponential")
    for form in ("random.{}", "random_{}", "random.{}_like")
}


def _sample(draw: Callable[..., Array], parameters: Sequence[Operand], shape: Shape | None, dtype: DType) -> Array:
    """Call ``draw(shape, dtype, *parameters)`` in at least single precision, with parameters that broadcast."""
    if dtype not in FLOATS:
        raise ValueError(f"dtype must be a float type, not {dtype}. Convert the result, or use random.randint.")
    if shape is None:
        shape = (1,) if all(map(is_number, parameters)) else ()
    batch = jnp.broadcast_shapes(*map(jnp.shape, parameters))
    working = working_float(dtype)
    constants = [lax.stop_gradient(convert(parameter, working)) for parameter in parameters]
    aligned = [constant.reshape(constant.shape + (1,) * len(shape)) for constant in constants]
    return draw(batch + valid_shape(shape), working, *aligned).astype(dtype)


def _unless(holds: Any, rule: str, given: Mapping[str, Any]) -> Fault:
    is_traced = isinstance(holds, jax.core.Tracer)
    shown = "" if is_traced or np.all(holds) else ", but " + ", ".join(f"{key}={x}" for key, x in given.items())
    return Fault(~holds, 0, Complaint(OperatorError, f"Cannot draw random numbers: {rule}{shown}."))


def _requires(holds: Callable[..., Any], rule: str) -> _Check:
    """A check that the arguments which ``holds`` names, with its defaults, satisfy it."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(holds).parameters.items()}

    def check(**arguments: Any) -> list[Fault]:
        given = {name: arguments.get(name, default) for name, default in defaults.items()}
        return [_unless(holds(**dict(zip(given, map(comparable, given.values()), strict=True))), rule, given)]

    return check


_ORDERED = _requires(lambda low=0, high=1: low <= high, "low cannot exceed high")
_SCALE = _requires(lambda scale=1: scale >= 0, "scale cannot be negative")
_SIGMA = _requires(lambda sigma: sigma >= 0, "sigma cannot be negative")
_RATE = _requires(lambda lam=1: lam > 0, "lam must be positive")
_GAMMA = _requires(lambda alpha=1, beta=1: (alpha > 0) & (beta > 0), "alpha and beta must be positive")
_POISSON = _requires(lambda lam=1: lam >= 0, "lam cannot be negative")
_TRIALS = _requires(lambda k=1, p=1: (k > 0) & (p > 0) & (p <= 1), "k must be positive, and p above 0 and at most 1")
_DISPERSED = _requires(lambda mu=1, alpha=1: (mu >= 0) & (alpha >= 0), "mu and alpha cannot be negative")


@operator("random.uniform", "sample_uniform", check=_ORDERED)
def uniform(
    low: Operand = 0,
    high: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    ctx: Placement = None,
    *,
    key: Key,
) -> Array:
    """Draws spread evenly from ``low`` up to ``high``, of shape ``(*low.shape, *shape)``."""
    return _sample(lambda *arguments: jax.random.uniform(key, *arguments), (low, high), shape, dtype)


@operator("random.normal", check=_SCALE)
def normal(
    loc: Operand = 0,
    scale: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    ctx: Placement = None,
    *,
    key: Key,
) -> Array:
    """Gaussian draws with mean ``loc`` and standard deviation ``scale``, of shape ``(*loc.shape, *shape)``."""

    def draw(shape: Shape, dtype: DType, loc: Array, scale: Array) -> Array:
        return loc + scale * jax.random.normal(key, shape, dtype)

    return _sample(draw, (loc, scale), shape, dtype)


@operator(check=_SIGMA)
def sample_normal(
    mu: Operand, sigma: Operand, shape: Shape | None = None, dtype: DType = FLOAT32, *, key: Key
) -> Array:
    """Gaussian draws with mean ``mu`` and standard deviation ``sigma``, of shape ``(*mu.shape, *shape)``."""
    return normal(mu, sigma, shape, dtype, key=key)


@operator("random.randn", check=_SCALE)
def randn(
    *shape: int, loc: Operand = 0, scale: Operand = 1, dtype: DType = FLOAT32, ctx: Placement = None, key: Key
) -> Array:
    """``random.normal`` with the sizes as separate arguments."""
    return normal(loc, scale, shape or None, dtype, key=key)


@operator("random.exponential", check=_SCALE)
def exponential(
    scale: Operand = 1, shape: Shape | None = None, dtype: DType = FLOAT32, ctx: Placement = None, *, key: Key
) -> Array:
    """Exponential draws with mean ``scale``, of shape ``(*scale.shape, *shape)``."""
    return _sample(
        lambda shape, dtype, scale: scale * jax.random.exponential(key, shape, dtype), (scale,), shape, dtype
    )


@operator(check=_RATE)
def sample_exponential(
    lam: Operand = 1, shape: Shape | None = None, dtype: DType = FLOAT32, ctx: Placement = None, *, key: Key
) -> Array:
    """Exponential draws with mean ``1 / lam``, of shape ``(*lam.shape, *shape)``."""
    return exponential(1 / lam, shape, dtype, key=key)


@operator("random.gamma", "sample_gamma", check=_GAMMA)
def gamma(
    alpha: Operand = 1,
    beta: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    ctx: Placement = None,
    *,
    key: Key,
) -> Array:
    """Gamma draws with shape parameter ``alpha`` and scale ``beta``, of shape ``(*alpha.shape, *shape)``."""

    def draw(shape: Shape, dtype: DType, alpha: Array, beta: Array) -> Array:
        return beta * jax.random.gamma(key, alpha, shape, dtype)

    return _sample(draw, (alpha, beta), shape, dtype)


@operator("random.poisson", "sample_poisson", check=_POISSON)
def poisson(
    lam: Operand = 1, shape: Shape | None = None, dtype: DType = FLOAT32, ctx: Placement = None, *, key: Key
) -> Array:
    """Poisson counts with mean ``lam``, as floats of shape ``(*lam.shape, *shape)``."""
    return _sample(lambda shape, _, lam: jax.random.poisson(key, lam, shape, _INT32), (lam,), shape, dtype)


@operator("random.negative_binomial", "sample_negative_binomial", check=_TRIALS)
def negative_binomial(
    k: Operand = 1,
    p: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    ctx: Placement = None,
    *,
    key: Key,
) -> Array:
    """Counts of failures before ``k`` successes of probability ``p``, as floats of shape ``(*k.shape, *shape)``."""
    k, p = (value if is_number(value) else value.astype(working_float(value.dtype)) for value in (k, p))
    return generalized_negative_binomial(k * (1 - p) / p, 1 / k, shape, dtype, key=key)


@operator("random.generalized_negative_binomial", "sample_generalized_negative_binomial", check=_DISPERSED)
def generalized_negative_binomial(
    mu: Operand = 1,
    alpha: Operand = 1,
    shape: Shape | None = None,
    dtype: DType = FLOAT32,
    ctx: Placement = None,
    *,
    key: Key,
) -> Array:
    """Counts with mean ``mu`` and variance ``mu + alpha * mu ** 2``, as floats of shape ``(*mu.shape, *shape)``."""
    rate_key, count_key = jax.random.split(key)

    def draw(shape: Shape, dtype: DType, mu: Array, alpha: Array) -> Array:
        spread = alpha * jax.random.gamma(rate_key, 1 / jnp.where(alpha == 0, 1, alpha), shape, dtype)
        return jax.random.poisson(count_key, mu * jnp.where(alpha == 0, 1, spread), shape, _INT32)

    return _sample(draw, (mu, alpha), shape, dtype)


def _check_randint(low: Operand, high: Operand, dtype: DType = _INT32, **_: Any) -> list[Fault]:
    if isinstance(low, jax.core.Tracer) or isinstance(high, jax.core.Tracer):
        return [_unless(comparable(low) < comparable(high), "low must be below high", {})]
    if not np.all(np.asarray(low) < np.asarray(high)):
        raise OperatorError(f"randint: low must be below high, but low={low}, high={high}.")
    if dtype.kind in "iu" and (np.min(low) < np.iinfo(dtype).min or int(np.max(high)) - 1 > np.iinfo(dtype).max):
        raise OperatorError(f"randint: {dtype} cannot hold the range from {low} to {high}. Pass dtype='int64'.")
    return []


@operator("random.randint", check=_check_randint)
def randint(
    low: Operand, high: Operand, shape: Shape | None = None, dtype: DType = _INT32, ctx: Placement = None, *, key: Key
) -> Array:
    """Integers spread evenly from ``low`` to ``high - 1``, of ``shape``."""
    if dtype.kind not in "iu":
        raise ValueError(f"dtype must be an integer type, not {dtype}.")
    working = jnp.promote_types(dtype, _INT32)
    shape = (1,) if shape is None else valid_shape(shape)
    return jax.random.randint(key, shape, convert(low, working), convert(high, working), working).astype(dtype)


@operator("random.multinomial", "sample_multinomial")
def multinomial(
    data: Array, shape: Shape | None = None, get_prob: bool = False, dtype: DType = _INT32, *, key: Key
) -> Array | list[Array]:
    """Class indices, ``(*batch, *shape)``, drawn with the probabilities in ``data``, ``(*batch, classes)``.

    With ``get_prob`` it gives a list of them and the logarithms of their entries in ``data``, which have a gradient.
    """
    if data.ndim == 0 or data.shape[-1] == 0:
        raise ValueError("data needs a last axis with at least one class.")
    if data.shape[-1] - 1 > largest_whole(dtype):
        raise ValueError(f"{dtype} cannot hold the indices of {data.shape[-1]} classes. Pass dtype='int32'.")
    shape = valid_shape(shape or ())
    rows = data.reshape(-1, data.shape[-1])
    weights = lax.stop_gradient(rows).astype(working_float(data.dtype))
    # A parallel sum may wobble by a rounding error, which must not give an impossible class a chance.
    bounds = lax.cummax(jnp.where(weights > 0, jnp.cumsum(weights, 1), 0), 1)
    points = jax.random.uniform(key, (len(rows), math.prod(shape)), weights.dtype) * bounds[:, -1:]
    classes = jax.vmap(lambda row, point: jnp.searchsorted(row[:-1], point, side="right"))(bounds, points)
    results = [classes.astype(dtype)]
    if get_prob:
        results.append(jnp.log(jnp.take_along_axis(rows, classes, 1)).astype(data.dtype))
    results = [at_least_1d(result.reshape(data.shape[:-1] + shape)) for result in results]
    return results if get_prob else results[0]


@operator("random.shuffle", "shuffle")
def shuffle(data: Array, *, key: Key) -> Array:
    """``data`` with its slices along axis 0 in random order."""
    if data.ndim == 0:
        raise ValueError("data needs an axis to shuffle.")
    return data[jax.random.permutation(key, len(data))]


def _declare(
    function: Any, parameters: list[inspect.Parameter], doc: str | None, names: list[str], check: _Check
) -> None:
    function.__signature__ = inspect.Signature(parameters, return_annotation="Array")
    function.__name__ = function.__qualname__ = names[0].rpartition(".")[2]
    function.__doc__ = doc
    operator(*names, check=check)(function)


def _declare_flat(sampler: Callable[..., Array], check: _Check, *names: str) -> None:
    """Declare ``sampler`` under its older names, which take ``ctx`` before ``dtype``."""
    *leading, dtype, ctx, key = inspect.signature(sampler).parameters.values()
    _declare(lambda **arguments: sampler(**arguments), [*leading, ctx, dtype, key], sampler.__doc__, list(names), check)


def _declare_like(sampler: Callable[..., Array], check: _Check, name: str) -> None:
    """Declare the form of ``sampler`` that takes its shape and dtype from an array."""

    def like(data: Array, **arguments: Any) -> Array:
        return sampler(shape=data.shape, dtype=data.dtype, **arguments)

    *leading, _shape, _dtype, _ctx, key = inspect.signature(sampler).parameters.values()
    numbers = [parameter.replace(annotation="Scalar") for parameter in leading]
    doc = f"The draws of ``random_{name}``, in the shape and dtype of ``data``."
    _declare(like, [inspect.signature(like).parameters["data"], *numbers, key], doc, [f"random.{name}_like"], check)


_declare_flat(randint, _check_randint, "random_randint")
_DISTRIBUTIONS: list[tuple[str, Callable[..., Array], _Check, list[str]]] = [
    ("uniform", uniform, _ORDERED, ["uniform"]),
    ("normal", normal, _SCALE, ["normal"]),
    ("exponential", sample_exponential, _RATE, []),
    ("gamma", gamma, _GAMMA, []),
    ("poisson", poisson, _POISSON, []),
    ("negative_binomial", negative_binomial, _TRIALS, []),
    ("generalized_negative_binomial", generalized_negative_binomial, _DISPERSED, []),
]
for _name, _sampler, _check, _aliases in _DISTRIBUTIONS:
    _declare_flat(_sampler, _check, f"random_{_name}", *_aliases)
    _declare_like(_sampler, _check, _name)
