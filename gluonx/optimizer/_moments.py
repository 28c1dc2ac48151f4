"""Adam and its relatives. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import optax

from .._defaults import Default
from ..nd import NDArray
from ._base import register
from ._compiled import RuleOptimizer, Settings, decay_then_clip, stepwise, zeros_like


class Moments(RuleOptimizer):
    """An optimizer with running moments of the gradient, which decay by ``beta1`` and ``beta2``."""

    _numbers: ClassVar[tuple[str, ...]] = ("beta1", "beta2", "epsilon")
    # What divides each moment to undo its start from zero.
    _derived: ClassVar[tuple[str, ...]] = ("bias1", "bias2")
    correct_bias = True

    def __init__(self, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1 = beta1
        self.beta2 = beta2

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """The two moments, each of the weight's shape."""
        return zeros_like(weight, 2)

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        return (1 - self.beta1**t, 1 - self.beta2**t) if self.correct_bias else [np.ones_like(t)] * 2


def with_moments(s: Settings, direction: Callable[[Any, Any, Any], Any]) -> optax.GradientTransformation:
    """Update both moments, and give ``direction(grad, mean, square)``."""

    def step(grad: Any, weight: Any, mean: Any, square: Any) -> tuple[Any, ...]:
        mean = optax.tree.update_moment(grad, mean, s.beta1, 1)
        square = optax.tree.update_moment(grad, square, s.beta2, 2)
        return direction(grad, mean, square), mean, square

    return stepwise(2, step)


def decoupled_adam(s: Settings) -> optax.GradientTransformation:
    """The corrected ``m / (sqrt(v) + epsilon)`` of ``clip(g)``, plus ``wd * w``."""
    normalize = with_moments(s, lambda _, mean, square: mean / s.bias1 / (jnp.sqrt(square / s.bias2) + s.epsilon))
    return optax.chain(optax.clip(s.clip_gradient), normalize, optax.add_decayed_weights(s.wd))


@register
class Adam(Moments):
    """Adam, with running moments ``m`` and ``v`` of ``clip(g + wd * w)``.

    Update ``t`` is ``w -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)``. With ``lazy_update``,
    rows that a row-sparse gradient lacks keep their values and moments. Other arguments are those of ``Optimizer``.
    """

    def __init__(
        self,
        learning_rate: float = Default(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.lazy_update = lazy_update

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return self.lazy_update

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        # optax.scale_by_adam adds epsilon after the bias correction, which gives other numbers.
        normalize = with_moments(s, lambda _, mean, square: mean / (jnp.sqrt(square) + s.epsilon))
        return optax.chain(decay_then_clip(s), normalize, optax.scale(-s.lr * jnp.sqrt(s.bias2) / s.bias1))


@register
class AdamW(Moments):
    """Adam with decoupled decay, as in Optax and PyTorch: ``w -= lr * (m / (sqrt(v) + epsilon) + wd * w)``.

    ``m`` and ``v`` are the bias-corrected moments of ``clip(g)``. The rate multiplies the decay, so each update takes
    the share ``lr * wd`` off a weight, and the schedule and ``lr_mult`` scale that too. ``wd`` is 0 by default.
    ``correct_bias=False`` leaves the moments uncorrected. Other arguments are those of ``Optimizer``.
    """

    def __init__(
        self,
        learning_rate: float = Default(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        correct_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.correct_bias = correct_bias

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        return optax.chain(decoupled_adam(s), optax.scale(-s.lr))


@register
class AdaBelief(Moments):
    """Adam that divides by how far gradients stray from their running mean (Zhuang et al. 2020).

    ``m`` follows ``h = clip(g + wd * w)``, and ``v = beta2 * v + (1 - beta2) * (h - m)**2 + epsilon``. The update is
    ``w -= lr * m / (sqrt(v) + epsilon)``, with both corrected for their start from zero if ``correct_bias``. Other
    arguments are those of ``Optimizer``.
    """

    def __init__(
        self,
        learning_rate: float = Default(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        correct_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.correct_bias = correct_bias

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, mean: Any, spread: Any) -> tuple[Any, ...]:
            mean = optax.tree.update_moment(grad, mean, s.beta1, 1)
            spread = optax.tree.update_moment(grad - mean, spread, s.beta2, 2) + s.epsilon
            return -s.lr * mean / s.bias1 / (jnp.sqrt(spread / s.bias2) + s.epsilon), mean, spread

        return optax.chain(decay_then_clip(s), stepwise(2, step))


@register
class Adamax(Moments):
    """Adam with a running maximum: ``u = max(beta2 * u, abs(h))``, where ``h = clip(g + wd * w)``.

    Update ``t`` is ``w -= lr / (1 - beta1**t) * m / u``, or nothing where ``u`` is 0. Other arguments are those of
    ``Optimizer``.
    """

    _numbers = ("beta1", "beta2")

    def __init__(
        self, learning_rate: float = Default(0.002), beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, mean: Any, peak: Any) -> tuple[Any, ...]:
            mean = optax.tree.update_moment(grad, mean, s.beta1, 1)
            peak = jnp.maximum(s.beta2 * peak, jnp.abs(grad))
            return jnp.where(peak == 0, 0, -s.lr / s.bias1 * mean / peak), mean, peak

        return optax.chain(decay_then_clip(s), stepwise(2, step))


@register
class Nadam(Moments):
    """Adam on ``clip(g + wd * w)`` with Nesterov's momentum, ``beta1 * (1 - 0.96**(t * schedule_decay) / 2)``.

    As in MXNet, the product of the momenta so far, ``m_schedule``, advances with the update of every weight and not
    once a step. Other arguments are those of ``Optimizer``.
    """

    _derived = ("grad_share", "mean_share", "bias2")

    def __init__(
        self,
        learning_rate: float = Default(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.schedule_decay = schedule_decay
        self.m_schedule = 1.0

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        now, following = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
        turns = {index: turn for turn, index in enumerate(self.param_dict)}
        products = np.empty_like(t)
        for position in np.argsort([turns.get(index, 0) for index in indices], kind="stable"):
            products[position] = self.m_schedule = float(self.m_schedule * now[position])
        return (1 - now) / (1 - products), following / (1 - products * following), 1 - self.beta2**t

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def direction(grad: Any, mean: Any, square: Any) -> Any:
            return (s.grad_share * grad + s.mean_share * mean) / (jnp.sqrt(square / s.bias2) + s.epsilon)

        return optax.chain(decay_then_clip(s), with_moments(s, direction), optax.scale(-s.lr))
