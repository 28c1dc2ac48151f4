"""Rates that adapt to each element's past gradients. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import optax

from .._defaults import Default, also_named
from ..nd import NDArray
from ._base import register
from ._compiled import RuleOptimizer, Settings, decay_then_clip, zeros_like


@register
class RMSProp(RuleOptimizer):
    """RMSProp: ``w -= lr * h / sqrt(v + epsilon)``, where ``h = clip(g + wd * w)`` and ``v`` follows ``h**2``.

    Args:
        gamma1: The decay of the running moments. It may also be given as ``rho``.
        gamma2: The momentum of the centered form. It may also be given as ``momentum``.
        centered: Whether to divide by the running deviation of ``h``, and to add momentum.
        clip_weights: If given, each weight is kept within plus and minus this.
        **kwargs: The arguments of ``Optimizer``.
    """

    _numbers = ("gamma1", "gamma2", "epsilon")
    _bounds = ("clip_gradient", "clip_weights")
    _options = ("centered",)

    @also_named(rho="gamma1", momentum="gamma2")
    def __init__(
        self,
        learning_rate: float = Default(0.001),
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
        descent = optax.chain(decay_then_clip(s), normalize(s.gamma1, s.epsilon), optax.scale(-s.lr))
        return optax.chain(descent, optax.trace(s.gamma2)) if s.centered else descent

    @staticmethod
    def _constrain(s: Settings, weight: jax.Array) -> jax.Array:
        return jnp.clip(weight, -s.clip_weights, s.clip_weights)


@register
class AdaGrad(RuleOptimizer):
    """AdaGrad: ``v += clip(g)**2``, then ``w -= lr * (clip(g) / sqrt(v + eps) + wd * w)``.

    ``eps`` may also be given as ``epsilon``. Other arguments are those of ``Optimizer``.
    """

    _numbers = ("float_stable_eps",)

    @also_named(epsilon="eps")
    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return True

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


@register
class AdaDelta(RuleOptimizer):
    """AdaDelta: ``d = clip(g) * sqrt((u + epsilon) / (v + epsilon))``, then ``w -= d + wd * w``.

    ``v`` follows ``clip(g)**2`` and ``u`` follows ``d**2``, both decaying by ``rho``. Other arguments are those of
    ``Optimizer``, but the method has no learning rate.
    """

    _numbers = ("rho", "epsilon")

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho = rho
        self.epsilon = epsilon

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, ...]:
        """``(v, u)``, each of the weight's shape."""
        return zeros_like(weight, 2)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        return optax.chain(
            optax.clip(s.clip_gradient),
            optax.scale_by_adadelta(s.rho, s.epsilon),
            optax.add_decayed_weights(s.wd),
            optax.scale(-1.0),
        )
