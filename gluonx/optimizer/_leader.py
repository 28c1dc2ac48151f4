"""Optimizers that solve for the weight. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import optax

from .._defaults import Default
from ..nd import NDArray
from ._base import as_number, register
from ._compiled import RuleOptimizer, Settings, decay_then_clip, stepwise, zeros_like
from ._moments import Moments


def _solving(s: Settings, buffers: int, solve: Callable[..., tuple[Any, ...]]) -> optax.GradientTransformation:
    """From ``solve(grad, weight, *state) -> (weight, *state)``. It divides by the rate, so at 0 nothing changes."""

    def step(grad: Any, weight: Any, *state: Any) -> tuple[Any, ...]:
        pairs = zip((weight, *state), solve(grad, weight, *state), strict=True)
        solved, *after = (jnp.where(s.lr == 0, old, new) for old, new in pairs)
        return solved - weight, *after

    return stepwise(buffers, step)


@register
class Ftrl(RuleOptimizer):
    """Follow the regularized leader (McMahan et al. 2013), which sets weights to exactly 0.

    With ``h = clip(g)``: ``z += h - (sqrt(n + h**2) - sqrt(n)) * w / lr`` and ``n += h**2``. Then ``w`` is 0 where
    ``abs(z) <= lamda1``, and elsewhere ``(sign(z) * lamda1 - z) / ((beta + sqrt(n)) / lr + wd)``. Other arguments are
    those of ``Optimizer``. As in MXNet, a scheduler keeps its own ``base_lr``.
    """

    _numbers = ("lamda1", "beta")

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = Default(0.1), beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.lamda1 = lamda1
        self.beta = beta
        self.lr = as_number("learning_rate", learning_rate)

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return self._has_sparse_weight(index, weight)

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """``(z, n)``, each of the weight's shape."""
        return zeros_like(weight, 2)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def solve(grad: Any, weight: Any, z: Any, n: Any) -> tuple[Any, ...]:
            total = n + grad**2
            z += grad - (jnp.sqrt(total) - jnp.sqrt(n)) * weight / s.lr
            shrunk = (jnp.sign(z) * s.lamda1 - z) / ((s.beta + jnp.sqrt(total)) / s.lr + s.wd)
            return jnp.where(jnp.abs(z) <= s.lamda1, 0, shrunk), z, total

        return optax.chain(optax.clip(s.clip_gradient), _solving(s, 2, solve))


@register
class FTML(Moments):
    """Follow the moving leader (Zheng and Kwok 2017). Other arguments are those of ``Optimizer``.

    ``v`` follows the square of ``h = clip(g + wd * w)``. Update ``t`` is
    ``d = (1 - beta1**t) / lr * (sqrt(v / (1 - beta2**t)) + epsilon)``,
    ``z = beta1 * z + (1 - beta1) * h - (d - beta1 * previous d) * w`` and ``w = -z / d``.
    """

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """``(d, v, z)``, each of the weight's shape."""
        return zeros_like(weight, 3)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def solve(grad: Any, weight: Any, previous: Any, v: Any, z: Any) -> tuple[Any, ...]:
            v = optax.tree.update_moment(grad, v, s.beta2, 2)
            d = s.bias1 / s.lr * (jnp.sqrt(v / s.bias2) + s.epsilon)
            z = optax.tree.update_moment(grad, z, s.beta1, 1) - (d - s.beta1 * previous) * weight
            return -z / d, d, v, z

        return optax.chain(decay_then_clip(s), _solving(s, 3, solve))
