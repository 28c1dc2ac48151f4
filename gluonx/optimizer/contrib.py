"""Optimizers that MXNet kept apart. In the formulas, g is the gradient times ``rescale_grad``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import optax

from .. import nd
from .._errors import UsageError
from ..nd import NDArray
from ._base import register
from ._compiled import Operands, RuleOptimizer, Settings, stepwise

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(RuleOptimizer):
    """AdaGrad with one rate for each row of a matrix, such as an embedding.

    ``v += mean(clip(g)**2, axis=1)``, then ``w -= lr * clip(g) / sqrt(v + eps)``. Other arguments are those of
    ``Optimizer``, but there can be no weight decay.
    """

    _numbers = ("float_stable_eps",)

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _is_lazy(self, index: Any, weight: NDArray) -> bool:
        return True

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        """The sum of mean squares, ``(rows, 1)``."""
        if weight.ndim != 2:
            name = getattr(self.param_dict.get(index), "name", index)
            raise UsageError(
                f"GroupAdaGrad updates only matrices, and parameter {name!r} has shape {weight.shape}. "
                "Give it to another Trainer."
            )
        return nd.zeros((len(weight), 1), weight.context, weight.dtype)

    def _advance(self, indices: list[Any], weights: Sequence[NDArray]) -> Operands:
        if any(map(self._get_wd, indices)):
            raise UsageError("GroupAdaGrad has no weight decay. Leave wd at 0.")
        return super()._advance(indices, weights)

    @staticmethod
    def _rule(s: Settings) -> optax.GradientTransformation:
        def step(grad: Any, weight: Any, history: Any) -> tuple[Any, ...]:
            history += jnp.mean(grad**2, axis=1, keepdims=True)
            return -s.lr * grad / jnp.sqrt(history + s.float_stable_eps), history

        return optax.chain(optax.clip(s.clip_gradient), stepwise(1, step))
