"""Probability densities. ``sample`` has one more axis than the parameters: several points for each distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax.scipy.special import gammaln, xlog1py, xlogy

from ._axes import equal_shapes
from ._layer_inputs import widened
from ._registry import Array, operator, same_dtype


def _density(log: Callable[..., Array], is_log: bool, sample: Array, *parameters: Array, event: int = 0) -> Array:
    """``log(sample, *parameters)`` or its exponential. One point takes up the last ``event`` axes."""
    same_dtype(sample, *parameters)
    equal_shapes(*parameters)
    shape = parameters[0].shape
    axis = len(shape) - event
    if sample.shape != shape and sample.shape[:axis] + sample.shape[axis + 1 :] != shape:
        raise ValueError("sample must have the shape of the parameters, with one more axis for the points.")
    aligned = [widened(x if sample.shape == shape else jnp.expand_dims(x, axis)) for x in parameters]
    found = log(widened(sample), *aligned)
    return jnp.atleast_1d(found if is_log else jnp.exp(found)).astype(sample.dtype)


def _log_negative_binomial(x: Array, k: Array, p: Array) -> Array:
    return gammaln(x + k) - gammaln(x + 1) - gammaln(k) + xlogy(k, p) + xlog1py(x, -p)


@operator()
def random_pdf_uniform(sample: Array, low: Array, high: Array, is_log: bool = False) -> Array:
    """``1 / (high - low)`` at every point, even outside that range."""
    return _density(lambda x, a, b: jnp.zeros_like(x) - jnp.log(b - a), is_log, sample, low, high)


@operator()
def random_pdf_normal(sample: Array, mu: Array, sigma: Array, is_log: bool = False) -> Array:
    """The Gaussian density with mean ``mu`` and standard deviation ``sigma``."""
    root = math.sqrt(2 * math.pi)
    return _density(lambda x, m, s: -jnp.square((x - m) / s) / 2 - jnp.log(s * root), is_log, sample, mu, sigma)


@operator()
def random_pdf_gamma(sample: Array, alpha: Array, beta: Array, is_log: bool = False) -> Array:
    """The gamma density with shape ``alpha`` and rate ``beta``, which for the samplers is a scale."""
    return _density(lambda x, a, b: xlogy(a, b) + xlogy(a - 1, x) - b * x - gammaln(a), is_log, sample, alpha, beta)


@operator()
def random_pdf_exponential(sample: Array, lam: Array, is_log: bool = False) -> Array:
    """The exponential density with rate ``lam``."""
    return _density(lambda x, rate: jnp.log(rate) - rate * x, is_log, sample, lam)


@operator()
def random_pdf_poisson(sample: Array, lam: Array, is_log: bool = False) -> Array:
    """The Poisson probability with mean ``lam``."""
    return _density(lambda x, mean: xlogy(x, mean) - gammaln(x + 1) - mean, is_log, sample, lam)


@operator()
def random_pdf_negative_binomial(sample: Array, k: Array, p: Array, is_log: bool = False) -> Array:
    """The probability of so many failures before ``k`` successes of probability ``p``."""
    return _density(_log_negative_binomial, is_log, sample, k, p)


@operator()
def random_pdf_generalized_negative_binomial(sample: Array, mu: Array, alpha: Array, is_log: bool = False) -> Array:
    """The negative binomial probability with mean ``mu`` and variance ``mu + alpha * mu ** 2``."""
    return _density(lambda x, m, a: _log_negative_binomial(x, 1 / a, 1 / (1 + m * a)), is_log, sample, mu, alpha)


@operator()
def random_pdf_dirichlet(sample: Array, alpha: Array, is_log: bool = False) -> Array:
    """The Dirichlet density: ``(*batch, points, k)`` and ``(*batch, k)`` give ``(*batch, points)``."""

    def log(x: Array, a: Array) -> Array:
        return (xlogy(a - 1, x) - gammaln(a)).sum(-1) + gammaln(a.sum(-1))

    return _density(log, is_log, sample, alpha, event=1)
