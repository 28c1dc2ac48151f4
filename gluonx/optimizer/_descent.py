"""Gradient descent and its variants. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax

from .._defaults import Default
from ..nd import NDArray
from ._base import register
from ._compiled import RuleOptimizer, Settings, clip_then_decay, stepwise, zeros_like


class Momentum(RuleOptimizer):
    """Plain descent, with a state only once ``momentum`` is not 0."""

    _numbers: ClassVar[tuple[str, ...]] = ("momentum",)

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    @property
    def _has_momentum(self) -> bool:
        return bool(self.momentum)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """The momentum, of the weight's shape, or None if ``momentum`` is 0."""
        return zeros_like(weight, 1)[0] if self.momentum else None

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        descent = optax.chain(clip_then_decay(s), optax.scale(-s.lr))
        return optax.chain(descent, optax.trace(s.momentum)) if s.buffers else descent


@register
class SGD(Momentum):
    """Gradient descent with momentum: ``m = momentum * m - lr * (clip(g) + wd * w)``, then ``w += m``.

    With ``lazy_update``, rows that a row-sparse gradient lacks keep their values and their momentum. Other
    arguments are those of ``Optimizer``.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return self.lazy_update


@register
class NAG(Momentum):
    """Nesterov's accelerated gradient. Other arguments are those of ``Optimizer``.

    With ``d(w) = -lr * (clip(g) + wd * w)``: ``w += momentum**2 * m + (1 + momentum) * d(w)``, and then, with the new
    weight, ``m = momentum * m + d(w)``.
    """

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return not self.momentum

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def update(grad: Any, momentum: Any, weight: Any = None) -> tuple[Any, Any]:
            change = s.momentum**2 * momentum - (1 + s.momentum) * s.lr * (grad + s.wd * weight)
            return change, s.momentum * momentum - s.lr * (grad + s.wd * (weight + change))

        if not s.buffers:
            return Momentum._rule(s)
        return optax.chain(optax.clip(s.clip_gradient), optax.GradientTransformation(optax.tree.zeros_like, update))


@register
class ccSGD(SGD):
    """An old name for ``SGD``."""


@register
class Signum(Momentum):
    """Descent by the sign of the momentum. Other arguments are those of ``Optimizer``.

    ``m = momentum * m - (1 - momentum) * (clip(g) + wd * w)``, then ``w += lr * (sign(m) - wd_lh * w)``. With no
    momentum, ``w -= lr * (sign(g) + (wd + wd_lh) * w)``.
    """

    _numbers = ("momentum", "wd_lh")

    def __init__(
        self, learning_rate: float = Default(0.01), momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, momentum: Any) -> tuple[Any, ...]:
            momentum = s.momentum * momentum - (1 - s.momentum) * grad
            return s.lr * (jnp.sign(momentum) - s.wd_lh * weight), momentum

        if s.buffers:
            return optax.chain(clip_then_decay(s), stepwise(1, step))
        return optax.chain(optax.scale_by_sign(), optax.add_decayed_weights(s.wd + s.wd_lh), optax.scale(-s.lr))


@register
class SGLD(RuleOptimizer):
    """Langevin dynamics: ``w -= lr / 2 * (clip(g) + wd * w)``, plus normal noise of variance ``lr``.

    The noise comes from the stream of the weight's context. The arguments are those of ``Optimizer``.
    """

    _is_random = True

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any) -> tuple[Any, ...]:
            noise = jax.random.normal(jax.random.wrap_key_data(s.key, impl="threefry2x32"), weight.shape, weight.dtype)
            return (jnp.sqrt(s.lr) * noise - s.lr / 2 * grad,)

        return optax.chain(clip_then_decay(s), stepwise(0, step))


@register
class DCASGD(Momentum):
    """``SGD`` that makes up for a delayed gradient, by adding ``lamda * clip(g)**2 * (w - previous w)`` to it.

    Other arguments are those of ``Optimizer``.
    """

    _numbers = ("momentum", "lamda")
    _options = ("_has_momentum",)

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """``(momentum or None, previous weight)``, of the weight's shape."""
        return super().create_state(index, weight), NDArray._wrap(weight._value, weight.context)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, *state: Any) -> tuple[Any, ...]:
            change = -s.lr * (grad + s.wd * weight + s.lamda * grad**2 * (weight - state[-1]))
            if len(state) == 1:
                return change, weight
            change += s.momentum * state[0]
            return change, change, weight

        return optax.chain(optax.clip(s.clip_gradient), stepwise(2 if s._has_momentum or s.buffers > 1 else 1, step))


@register
class Test(RuleOptimizer):
    """For testing code that calls optimizers: ``w += g``, whatever the rate, decay and clipping."""

    __test__ = False  # so that pytest does not collect it from a module that imports it

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        """Zeros of the weight's shape, into which each update copies the new weight."""
        return zeros_like(weight, 1)[0]

    def _update_count(self, index: Any) -> None:
        """As in MXNet, its updates are not counted."""

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        return stepwise(1, lambda grad, weight, _: (grad, weight + grad))
