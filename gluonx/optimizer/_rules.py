"""MXNet's optimizers as Optax transformations. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..nd import NDArray
from ._base import register
from ._compiled import RuleOptimizer, Settings, zeros_like


def _clip_then_decay(s: Settings) -> optax.GradientTransformation:
    return optax.chain(optax.clip(s.clip_gradient), optax.add_decayed_weights(s.wd))


def _decay_then_clip(s: Settings) -> optax.GradientTransformation:
    return optax.chain(optax.add_decayed_weights(s.wd), optax.clip(s.clip_gradient))


class _Momentum(RuleOptimizer):
    """Plain descent, with a state only once ``momentum`` is not 0."""

    _numbers = ("momentum",)

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        """The momentum, of the weight's shape, or None if ``momentum`` is 0."""
        return zeros_like(weight, 1)[0] if self.momentum else None

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        descent = optax.chain(_clip_then_decay(s), optax.scale(-s.lr))
        return optax.chain(descent, optax.trace(s.momentum)) if s.stateful else descent


@register
class SGD(_Momentum):
    """Gradient descent with momentum: ``m = momentum * m - lr * (clip(g) + wd * w)``, then ``w += m``.

    ``lazy_update`` concerns only sparse gradients, and has no effect. Other arguments are those of ``Optimizer``.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update


@register
class NAG(_Momentum):
    """Nesterov's accelerated gradient. Other arguments are those of ``Optimizer``.

    With ``d(w) = -lr * (clip(g) + wd * w)``: ``w += momentum**2 * m + (1 + momentum) * d(w)``, and then, with the new
    weight, ``m = momentum * m + d(w)``.
    """

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def update(grad: Any, momentum: Any, weight: Any = None) -> tuple[Any, Any]:
            change = s.momentum**2 * momentum - (1 + s.momentum) * s.lr * (grad + s.wd * weight)
            return change, s.momentum * momentum - s.lr * (grad + s.wd * (weight + change))

        if not s.stateful:
            return _Momentum._rule(s)
        return optax.chain(optax.clip(s.clip_gradient), optax.GradientTransformation(optax.tree.zeros_like, update))


@register
class Adam(RuleOptimizer):
    """Adam, with running moments ``m`` and ``v`` of ``clip(g + wd * w)``.

    Update ``t`` is ``w -= lr * sqrt(1 - beta2**t) / (1 - beta1**t) * m / (sqrt(v) + epsilon)``. ``lazy_update``
    concerns only sparse gradients, and has no effect. Other arguments are those of ``Optimizer``.
    """

    _numbers = ("beta1", "beta2", "epsilon")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1 = beta1
        self.beta2 = beta2
        self.epsilon = epsilon
        self.lazy_update = lazy_update

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """The two moments, each of the weight's shape."""
        return zeros_like(weight, 2)

    def _corrected(self, lr: np.ndarray, t: np.ndarray) -> np.ndarray:
        return lr * np.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        # optax.scale_by_adam adds epsilon after the bias correction, which gives other numbers.
        def update(grad: Any, moments: Any, weight: Any = None) -> tuple[Any, Any]:
            mean = optax.tree.update_moment(grad, moments[0], s.beta1, 1)
            square = optax.tree.update_moment(grad, moments[1], s.beta2, 2)
            return mean / (jnp.sqrt(square) + s.epsilon), (mean, square)

        normalize = optax.GradientTransformation(lambda weight: optax.tree.zeros_like((weight, weight)), update)
        return optax.chain(_decay_then_clip(s), normalize, optax.scale(-s.lr))


@register
class RMSProp(RuleOptimizer):
    """RMSProp: ``w -= lr * h / sqrt(v + epsilon)``, where ``h = clip(g + wd * w)`` and ``v`` follows ``h**2``.

    Args:
        gamma1: The decay of the running moments.
        gamma2: The momentum of the centered form.
        centered: Whether to divide by the running deviation of ``h``, and to add momentum.
        clip_weights: If given, each weight is kept within plus and minus this.
        **kwargs: The arguments of ``Optimizer``.
    """

    _numbers = ("gamma1", "gamma2", "epsilon")
    _bounds = ("clip_gradient", "clip_weights")
    _options = ("centered",)

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1 = gamma1
        self.gamma2 = gamma2
        self.epsilon = epsilon
        self.centered = centered
        self.clip_weights = clip_weights

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """``(v,)``, or ``(mean, v, momentum)`` if centered, each of the weight's shape."""
        return zeros_like(weight, 3 if self.centered else 1)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        normalize = optax.scale_by_stddev if s.centered else optax.scale_by_rms
        descent = optax.chain(_decay_then_clip(s), normalize(s.gamma1, s.epsilon), optax.scale(-s.lr))
        return optax.chain(descent, optax.trace(s.gamma2)) if s.centered else descent

    @staticmethod
    def _constrain(s: Settings, weight: jax.Array) -> jax.Array:
        return jnp.clip(weight, -s.clip_weights, s.clip_weights)


@register
class AdaGrad(RuleOptimizer):
    """AdaGrad: ``v += clip(g)**2``, then ``w -= lr * (clip(g) / sqrt(v + eps) + wd * w)``.

    Other arguments are those of ``Optimizer``.
    """

    _numbers = ("float_stable_eps",)

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        """The sum of squares, of the weight's shape."""
        return zeros_like(weight, 1)[0]

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip(s.clip_gradient),
            optax.scale_by_rss(0.0, s.float_stable_eps),
            optax.add_decayed_weights(s.wd),
            optax.scale(-s.lr),
        )
