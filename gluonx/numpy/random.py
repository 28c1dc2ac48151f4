"""NumPy's samplers, drawing from the context's stream. ``size=None`` gives the shape of the parameters.

Samples are float32 unless ``dtype`` says otherwise. Gradients reach the parameters of continuous distributions.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import random as draw

from .. import nd
from .._core import BaseArray, Kinds, apply, as_kind, check_values, context_of, draw_keys, graph_writer, simple_kernel
from .._dtypes import WIDE, as_dtype
from .._errors import OperatorError
from ..context import _as_context
from ..ops import Complaint, Fault
from ..random import seed as seed
from ._making import array
from ._selecting import take
from ._wrapping import can_count_wide, into, plain


@functools.lru_cache(maxsize=1024)
def _kernel(name: str, sample: Callable[..., jax.Array], shape: tuple[int, ...], dtype: np.dtype) -> Any:
    def run(key: jax.Array, *parameters: jax.Array) -> jax.Array:
        floats = (jnp.asarray(x, "float64" if dtype == "float64" else "float32") for x in parameters)
        return sample(draw.wrap_key_data(key, impl="threefry2x32"), shape, *floats).astype(dtype)

    return simple_kernel(name, run, dtype in WIDE)


def _operand(value: Any, ctx: Any = None) -> Any:
    return value if isinstance(value, BaseArray | int | float) else array(value, "float32", ctx)


def _shape(size: Any, parameters: list[Any]) -> tuple[int, ...]:
    own = np.broadcast_shapes(*map(np.shape, parameters))
    shape = own if size is None else plain(size) if np.ndim(size) else (int(size),)
    if len(own) > len(shape) or np.broadcast_shapes(own, shape) != shape:
        raise OperatorError(f"Parameters of shape {own} do not broadcast to the size {shape}.")
    return shape


def _require(name: str, what: str, is_bad: Callable[[Any], Any], value: Any) -> None:
    def faults(x: Any) -> list[Fault]:
        return [Fault(is_bad(x), x, Complaint(ValueError, f"{name} needs {what}, and got {{}}."))]

    check_values(faults, [value if isinstance(value, BaseArray) else np.asarray(value)])


def _drawn(name: str, sample: Any, shape: tuple[int, ...], dtype: Any, ctx: Any, parameters: list[Any]) -> Any:
    if write := graph_writer(parameters):  # which refuses it, where a graph would keep one draw as a constant
        return write(f"random.{name}", parameters, {})
    ctx = _as_context(ctx or context_of(parameters))
    Kinds.in_use = True
    kernel = _kernel(name, sample, shape, as_dtype(dtype))
    return as_kind(Kinds.np, apply(Kinds.np, kernel, [draw_keys(ctx), *parameters], ctx)[0][0])


def _sampler(name: str, sample: Callable[..., jax.Array], positive: str = "") -> Callable[..., Any]:
    """``sample(key, shape, parameters...)`` as a function of those, ``size``, ``dtype``, ``ctx`` and ``out``."""
    own = list(inspect.signature(sample).parameters.values())[2:]
    rest = ("size", "dtype", "ctx", "out", "device")
    signature = inspect.Signature([*own, *(inspect.Parameter(x, own[0].kind, default=None) for x in rest)])

    def function(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        *given, size, dtype, ctx, out, device = bound.arguments.values()
        parameters = [_operand(value, ctx or device) for value in given]
        for each, value in zip(own, parameters, strict=True):
            if each.name in positive.split():
                _require(f"random.{name}", f"{each.name} of at least 0", lambda x: x < 0, value)
        shape = _shape(out.shape if size is None and out is not None else size, parameters)
        if name in ("normal", "uniform") and math.prod(shape) > 1:  # `nd` compiles nothing for a new size
            ctx = _as_context(ctx or device or context_of(parameters))
            unit = as_kind(Kinds.np, getattr(nd.random, name)(shape=shape, dtype=dtype, ctx=ctx))
            low, scale = parameters if name == "normal" else (parameters[0], parameters[1] - parameters[0])
            return into(name, (unit * scale + low).astype(unit.dtype, copy=False), out)
        return into(name, _drawn(name, sample, shape, dtype, ctx or device, parameters), out)

    function.__name__ = function.__qualname__ = name
    function.__doc__, function.__signature__ = f"Samples of NumPy's ``random.{name}``.", signature  # type: ignore[attr-defined]
    return function


def _unit(name: str, key: jax.Array, shape: tuple[int, ...], like: jax.Array) -> jax.Array:
    return getattr(draw, name)(key, shape, like.dtype)


def _gamma(key: jax.Array, size: tuple[int, ...], shape: jax.Array, scale: Any = 1.0) -> jax.Array:
    return scale * draw.gamma(key, shape, size, shape.dtype)


normal = _sampler("normal", lambda k, s, loc=0.0, scale=1.0: loc + scale * _unit("normal", k, s, loc), "scale")
uniform = _sampler("uniform", lambda k, s, low=0.0, high=1.0: low + (high - low) * _unit("uniform", k, s, low))
lognormal = _sampler(
    "lognormal", lambda k, s, mean=0.0, sigma=1.0: jnp.exp(mean + sigma * _unit("normal", k, s, mean)), "sigma"
)
gumbel = _sampler("gumbel", lambda k, s, loc=0.0, scale=1.0: loc + scale * _unit("gumbel", k, s, loc), "scale")
laplace = _sampler("laplace", lambda k, s, loc=0.0, scale=1.0: loc + scale * _unit("laplace", k, s, loc), "scale")
logistic = _sampler("logistic", lambda k, s, loc=0.0, scale=1.0: loc + scale * _unit("logistic", k, s, loc), "scale")
exponential = _sampler("exponential", lambda k, s, scale=1.0: scale * _unit("exponential", k, s, scale), "scale")
rayleigh = _sampler("rayleigh", lambda k, s, scale=1.0: scale * (2 * _unit("exponential", k, s, scale)) ** 0.5, "scale")
weibull = _sampler("weibull", lambda k, s, a: _unit("exponential", k, s, a) ** (1 / a), "a")
pareto = _sampler("pareto", lambda k, s, a: jnp.expm1(_unit("exponential", k, s, a) / a), "a")
power = _sampler("power", lambda k, s, a: jnp.exp(-_unit("exponential", k, s, a) / a), "a")
gamma = _sampler("gamma", _gamma, "shape scale")
chisquare = _sampler("chisquare", lambda k, s, df: _gamma(k, s, df / 2, 2), "df")
beta = _sampler("beta", lambda k, s, a, b: draw.beta(k, a, b, s, a.dtype), "a b")
poisson = _sampler("poisson", lambda k, s, lam=1.0: draw.poisson(k, lam, s), "lam")
binomial = _sampler("binomial", lambda k, s, n, p: draw.binomial(k, n, p, s, p.dtype), "n p")


def _counts() -> str:
    return "int64" if can_count_wide() else "int32"


def rand(*size: int, **options: Any) -> Any:
    """``uniform`` from 0 to 1, with the sizes one by one."""
    return uniform(size=size, **options)


def randn(*size: int, **options: Any) -> Any:
    """``normal`` with mean 0 and variance 1, with the sizes one by one."""
    return normal(size=size, **options)


def randint(
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Integers from ``low`` up to ``high``, or from 0 up to ``low``, as int64 by default."""
    low, high = (0, low) if high is None else (low, high)
    shape, dtype = _shape(size, []), as_dtype(dtype or _counts())
    wanted = "int32" if int(low) >= -(2**31) and int(high) < 2**31 else "int64"
    flat = nd.random.randint(int(low), int(high), (math.prod(shape),), wanted, ctx=ctx or device)
    return into("randint", as_kind(Kinds.np, flat).reshape(shape).astype(dtype, copy=False), out)


def _choice(key: jax.Array, shape: tuple[int, ...], weights: jax.Array) -> jax.Array:
    return draw.choice(key, len(weights), shape, True, weights)


def _distinct_choice(key: jax.Array, shape: tuple[int, ...], weights: jax.Array) -> jax.Array:
    return draw.choice(key, len(weights), shape, False, weights)


def choice(
    a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None, out: Any = None, device: Any = None
) -> Any:
    """Rows of ``a``, or numbers below it, with the probabilities ``p`` or else equal ones."""
    count, shape, ctx = len(a) if np.ndim(a) else int(a), _shape(size, []), ctx or device or context_of([a, p])
    if p is None and replace:
        rows = randint(count, size=shape, ctx=ctx)
    else:
        weights = _operand(np.ones(count) if p is None else p, ctx)
        if weights.shape != (count,) or (not replace and math.prod(shape) > count):
            raise OperatorError(f"Cannot choose {shape} from {count} with p of shape {weights.shape} and {replace=}.")
        _require("random.choice", "p of at least 0", lambda x: x < 0, weights)
        rows = _drawn("choice", _choice if replace else _distinct_choice, shape, _counts(), ctx, [weights])
    return take(a, rows, 0, "clip", out) if np.ndim(a) else into("choice", rows, out)


def permutation(x: Any) -> Any:
    """A copy of an array with its rows in a random order, or the numbers below ``x`` so."""
    return choice(x, len(x) if np.ndim(x) else int(x), replace=False)


def shuffle(x: Any) -> None:
    """Put an array's rows in a random order, in place."""
    x[...] = permutation(x)


def _multinomial(key: jax.Array, shape: tuple[int, ...], n: jax.Array, weights: jax.Array) -> jax.Array:
    weights = weights.at[-1].set(jnp.maximum(1 - weights[:-1].sum(), 0))
    return draw.multinomial(key, n, weights, shape=(*shape, len(weights)), dtype=n.dtype)


def multinomial(n: int, pvals: Any, size: Any = None, ctx: Any = None, device: Any = None) -> Any:
    """How often each outcome comes in ``n`` trials: ``(*size, outcomes)``. The last has the remaining probability."""
    weights = _operand(pvals, ctx or device)
    _require("random.multinomial", "pvals that add up to at most 1", lambda x: x > 1 + 1e-5, weights[:-1].sum())
    return _drawn("multinomial", _multinomial, _shape(size, []), _counts(), ctx or device, [int(n), weights])


def _correlated(key: jax.Array, shape: tuple[int, ...], mean: jax.Array, cov: jax.Array) -> jax.Array:
    batch = (*shape, *np.broadcast_shapes(mean.shape[:-1], cov.shape[:-2]))
    return draw.multivariate_normal(key, mean, cov, batch, mean.dtype, "svd")


def multivariate_normal(mean: Any, cov: Any, size: Any = None) -> Any:
    """Normal vectors with a ``mean`` of ``(..., n)`` and a ``cov`` of ``(..., n, n)``: ``(*size, ..., n)``."""
    return _drawn("multivariate_normal", _correlated, _shape(size, []), None, None, [_operand(mean), _operand(cov)])


__all__ = """
    beta binomial chisquare choice exponential gamma gumbel laplace logistic lognormal multinomial multivariate_normal
    normal pareto permutation poisson power rand randint randn rayleigh seed shuffle uniform weibull
""".split()
