# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['exponential', 'exponential_like', 'gamma', 'gamma_like', 'generalized_negative_binomial', 'generalized_negative_binomial_like', 'multinomial', 'negative_binomial', 'negative_binomial_like', 'normal', 'normal_like', 'poisson', 'poisson_like', 'randint', 'randn', 'shuffle', 'uniform', 'uniform_like']

def exponential(scale: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Exponential draws with mean ``scale``, of shape ``(*scale.shape, *shape)``."""

def exponential_like(data: Any, lam: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_exponential``, in the shape and dtype of ``data``."""

def gamma(alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Gamma draws with shape parameter ``alpha`` and scale ``beta``, of shape ``(*alpha.shape, *shape)``."""

def gamma_like(data: Any, alpha: Any = 1, beta: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_gamma``, in the shape and dtype of ``data``."""

def generalized_negative_binomial(mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Counts with mean ``mu`` and variance ``mu + alpha * mu ** 2``, as floats of shape ``(*mu.shape, *shape)``."""

def generalized_negative_binomial_like(data: Any, mu: Any = 1, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_generalized_negative_binomial``, in the shape and dtype of ``data``."""

def multinomial(data: Any, shape: Any = None, get_prob: Any = False, dtype: Any = 'int32', *, out: Any = None, name: Any = None) -> Any:
    """Class indices, ``(*batch, *shape)``, drawn with the probabilities in ``data``, ``(*batch, classes)``."""

def negative_binomial(k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Counts of failures before ``k`` successes of probability ``p``, as floats of shape ``(*k.shape, *shape)``."""

def negative_binomial_like(data: Any, k: Any = 1, p: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_negative_binomial``, in the shape and dtype of ``data``."""

def normal(loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Gaussian draws with mean ``loc`` and standard deviation ``scale``, of shape ``(*loc.shape, *shape)``."""

def normal_like(data: Any, loc: Any = 0, scale: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_normal``, in the shape and dtype of ``data``."""

def poisson(lam: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Poisson counts with mean ``lam``, as floats of shape ``(*lam.shape, *shape)``."""

def poisson_like(data: Any, lam: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_poisson``, in the shape and dtype of ``data``."""

def randint(low: Any, high: Any, shape: Any = None, dtype: Any = 'int32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Integers spread evenly from ``low`` to ``high - 1``, of ``shape``."""

def randn(*shape: Any, loc: Any = 0, scale: Any = 1, dtype: Any = 'float32', ctx: Any = None, out: Any = None, name: Any = None) -> Any:
    """``random.normal`` with the sizes as separate arguments."""

def shuffle(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with its slices along axis 0 in random order."""

def uniform(low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Draws spread evenly from ``low`` up to ``high``, of shape ``(*low.shape, *shape)``."""

def uniform_like(data: Any, low: Any = 0, high: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The draws of ``random_uniform``, in the shape and dtype of ``data``."""
