"""Optimizers for large batches. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from .._defaults import Default, also_named
from .._errors import UsageError
from ..nd import NDArray
from ._base import register
from ._compiled import Settings, stepwise, zeros_like
from ._descent import Momentum
from ._moments import Moments, decoupled_adam, with_moments


def _norm(x: jax.Array) -> jax.Array:
    return jnp.sqrt(jnp.sum(x**2))


@register
class LARS(Momentum):
    """``SGD`` whose rate for each weight is multiplied by ``eta * |w| / (|g| + wd * |w| + eps)``.

    The factor is 1 if either norm is 0, and for names in ``param_idx2name`` that end in gamma, beta or bias.

    Args:
        lazy_update: Whether rows that a row-sparse gradient lacks keep their values and their momentum.
        eps: It may also be given as ``epsilon``.
        momentum_correction: Whether the momentum so far is rescaled when the learning rate changes.
        **kwargs: The arguments of ``Optimizer``.
    """

    _numbers = ("eta", "eps")
    _derived = ("momentum", "adapts")
    _decayed = ("_weight",)
    _reads_all_rows = True

    @also_named(epsilon="eps")
    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update
        self.eta = eta
        self.eps = eps
        self.momentum_correction = momentum_correction
        self._last_rates: dict[Any, float] = {}

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return self.lazy_update

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        rate = float(self.learning_rate)
        before = [self._last_rates.get(index) if self.momentum_correction else None for index in indices]
        self._last_rates.update(dict.fromkeys(indices, rate))
        return (
            [self.momentum * (rate / last if last else 1) for last in before],
            [not self.idx2name.get(index, str(index)).endswith(("gamma", "beta", "bias")) for index in indices],
        )

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, *momentum: Any) -> tuple[Any, ...]:
            size, slope = _norm(weight), _norm(grad)
            applies = (s.adapts > 0) & (size > 0) & (slope > 0)
            return _descend(
                s, jnp.where(applies, s.eta * size / (slope + s.wd * size + s.eps), 1), grad, weight, *momentum
            )

        return stepwise(min(s.buffers, 1), step)


def _descend(s: Settings, factor: Any, grad: Any, weight: Any, *momentum: Any) -> tuple[Any, ...]:
    """SGD's change at ``factor`` times the rate, and its new momentum if it has one."""
    change = -s.lr * factor * (jnp.clip(grad, -s.clip_gradient, s.clip_gradient) + s.wd * weight)
    return (change + s.momentum * momentum[0],) * 2 if momentum else (change,)


@register
class LBSGD(Momentum):
    """``SGD`` on the mean of every ``batch_scale`` gradients, at a rate that warms up to ``batch_scale`` times ``lr``.

    Args:
        warmup_strategy: The shape of the rise: ``"linear"``, ``"power2"`` or ``"sqrt"``; with any other name the rate
            jumps at its end. ``"lars"`` instead multiplies the rate by ``|w| / sqrt(|G|**2 + wd * |w|**2)``, kept
            between 0.01 and 100, where ``G`` is the mean gradient before rescaling.
        warmup_epochs: How long the rise takes, in epochs of ``updates_per_epoch`` updates.
        begin_epoch: How many epochs to count as already done.
        num_epochs: Has no effect.
        **kwargs: The arguments of ``Optimizer``.
    """

    _numbers = ("momentum", "batch_scale")
    _options = ("warmup_strategy", "_has_momentum", "_accumulates")
    _derived = ("is_due", "warmup")
    _reads_all_rows = True

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: float = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        if batch_scale < 1 or batch_scale % 1:
            raise UsageError(f"batch_scale counts batches, so it must be a whole number from 1, not {batch_scale!r}.")
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        self.warmup_strategy = warmup_strategy
        self.warmup_epochs = warmup_epochs
        self.batch_scale = batch_scale
        self.updates_per_epoch = updates_per_epoch
        self.num_epochs = num_epochs
        self.init_updates = begin_epoch * updates_per_epoch

    @property
    def _accumulates(self) -> bool:
        return bool(self.batch_scale > 1)

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return not self._accumulates

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """The momentum or None; if ``batch_scale`` is over 1, paired with the sum of the gradients not yet used."""
        momentum = super().create_state(index, weight)
        return (momentum, *zeros_like(weight, 1)) if self._accumulates else momentum

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        seen, length = t - self.begin_num_update + self.init_updates, self.warmup_epochs * self.updates_per_epoch
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}.get(self.warmup_strategy, np.inf)
        progress = np.minimum(seen / max(length, 1), 1) ** power
        return seen % self.batch_scale == 0, 1 + (self.batch_scale - 1) * progress

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(_: Any, weight: Any, *state: Any) -> tuple[Any, ...]:
            momentum, total = (state[:-1], state[-1] + s.raw_grad) if s._accumulates else (state, s.raw_grad)
            mean, factor = total / s.batch_scale, s.warmup
            if s.warmup_strategy == "lars":
                size = jnp.sum(weight**2)
                factor = jnp.clip(jnp.sqrt(size / (jnp.sum(mean**2) + s.wd * size + 1e-18)), 0.01, 100)
            taken = _descend(s, factor, mean * s.rescale_grad, weight, *momentum)
            if not s._accumulates:
                return taken
            return tuple(
                jnp.where(s.is_due > 0, *pair) for pair in zip((*taken, 0), (0, *momentum, total), strict=True)
            )

        return stepwise(s._accumulates + (s._has_momentum or s.buffers > s._accumulates), step)


@register
class LAMB(Moments):
    """``AdamW`` whose step ``d``, decay included, is scaled to each weight: ``w -= lr * |w| / |d| * d``.

    The ratio is 1 if either norm is 0.

    Args:
        lower_bound: If given, ``|w|`` counts as at least this.
        upper_bound: If given, ``|w|`` counts as at most this.
        bias_correction: Whether the moments are corrected for their start from zero.
        **kwargs: The arguments of ``Optimizer``.
    """

    _numbers = ("beta1", "beta2", "epsilon", "_floor")
    _bounds = ("clip_gradient", "upper_bound")

    def __init__(
        self,
        learning_rate: float = Default(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound
        self.bias_correction = bias_correction

    @property
    def _floor(self) -> float:
        return self.lower_bound or 0.0

    def _derive(self, indices: list[Any], t: np.ndarray) -> Sequence[Any]:
        return super()._derive(indices, t) if self.bias_correction else [np.ones_like(t)] * 2

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(direction: Any, weight: Any) -> tuple[Any, ...]:
            return (-s.lr * _trust_ratio(s, weight, direction) * direction,)

        return optax.chain(decoupled_adam(s), stepwise(0, step))


def _trust_ratio(s: Settings, weight: jax.Array, direction: jax.Array) -> jax.Array:
    size, length = jnp.clip(_norm(weight), s._floor, s.upper_bound), _norm(direction)
    return jnp.where((size == 0) | (length == 0), 1, size / length)


@register
class LANS(LAMB):
    """``LAMB`` on gradients of norm 1, with Nesterov's momentum (Zheng et al. 2020). Its arguments are the same.

    ``m`` and ``v`` are the corrected moments of ``h = clip(g / |g|)``. The two steps ``m / (sqrt(v) + epsilon)`` and
    ``h / (sqrt(v) + epsilon)`` each get the decay and are scaled as in ``LAMB``, and count for ``beta1`` and
    ``1 - beta1``.
    """

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def normalize(grad: Any, weight: Any) -> tuple[Any, ...]:
            length = _norm(grad)
            return (grad / jnp.where(length == 0, 1, length),)

        def directions(grad: Any, mean: Any, square: Any) -> list[Any]:
            return [each / (jnp.sqrt(square / s.bias2) + s.epsilon) for each in (mean / s.bias1, grad)]

        def step(pair: Any, weight: Any) -> tuple[Any, ...]:
            decayed = (each + s.wd * weight for each in pair)
            by_mean, by_grad = (_trust_ratio(s, weight, each) * each for each in decayed)
            return (-s.lr * (s.beta1 * by_mean + (1 - s.beta1) * by_grad),)

        clip = optax.clip(s.clip_gradient)
        return optax.chain(stepwise(0, normalize), clip, with_moments(s, directions), stepwise(0, step))
