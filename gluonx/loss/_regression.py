"""Losses for predicting quantities. Labels may have any shape of the predictions' size."""

from __future__ import annotations

import math
from typing import Any

from ..nd import NDArray
from ._base import Loss, _apply_weighting, _reshape_like
from ._limits import log_above, times


class L2Loss(Loss):
    """Half the squared error, ``(label - pred)**2 / 2``, averaged within each sample."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        return self._weighted_mean(F, F.square(_reshape_like(F, label, pred) - pred) * 0.5, sample_weight)


class L1Loss(Loss):
    """The absolute error, ``|label - pred|``, averaged within each sample."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        return self._weighted_mean(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(Loss):
    """For an absolute error ``e``: ``e**2 / (2 * rho)`` up to ``rho``, then ``e - rho / 2``; averaged per sample."""

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        if rho <= 0:
            raise ValueError(f"HuberLoss needs a positive rho, not {rho}. For 0, use L1Loss.")
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        difference = _reshape_like(F, label, pred) - pred
        error = F.abs(difference)
        near = F.clip(difference, -self._rho, self._rho)  # an overflow in the unused branch would spoil the gradient
        loss = F.where(error > self._rho, error - self._rho / 2, F.square(near) * (0.5 / self._rho))
        return self._weighted_mean(F, loss, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, ``rate - target * log(rate)``, averaged over everything: shape ``(1,)``.

    Args:
        from_logits: Whether ``pred`` is ``log(rate)``. If it is the rate, ``epsilon`` is added under the logarithm.
        compute_full: Whether to add Stirling's approximation of ``log(target!)`` for targets above 1.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits = from_logits
        self._compute_full = compute_full

    def hybrid_forward(
        self, F: Any, pred: NDArray, target: NDArray, sample_weight: NDArray | None = None, epsilon: float = 1e-8
    ) -> NDArray:
        target = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, log_above(F, pred, epsilon))
        loss = rate + times(F, target, -log_rate)
        if self._compute_full:
            count = F.maximum(target, 1)  # keeps log(0) out of the terms that are dropped
            stirling = count * (F.log(count) - 1) + F.log(count * (2 * math.pi)) / 2
            loss = loss + stirling * (target > 1)
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis))
