"""Losses that draw related vectors together and push others apart."""

from __future__ import annotations

from typing import Any

from ..nd import NDArray
from ._base import Loss, _apply_weighting, _reshape_like
from ._classification import KLDivLoss
from ._weights import in_dtype_of


class TripletLoss(Loss):
    """``max(0, |positive - pred|**2 - |negative - pred|**2 + margin)``, with the squares summed within each sample.

    It is called as ``loss(pred, positive, negative)``, with three arrays of one size.
    """

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: NDArray, positive: NDArray, negative: NDArray) -> NDArray:
        near, far = (F.square(_reshape_like(F, other, pred) - pred) for other in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(excess + self._margin), self._weight)


class CosineEmbeddingLoss(Loss):
    """``1 - cos`` for pairs labelled 1, and ``max(0, cos - margin)`` for those labelled -1: shape ``(pairs, 1)``.

    It is called as ``loss(input1, input2, label, sample_weight=None)``, with vectors along the inputs' last axis and
    one label for each pair. A pair with a vector of zeros has a cosine of 0, and no gradient.
    """

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: Any, input1: NDArray, input2: NDArray, label: NDArray, sample_weight: NDArray | None = None
    ) -> NDArray:
        cosine = self._cosine_similarity(F, _reshape_like(F, input1, input2), input2)
        label = F.reshape(in_dtype_of(label, cosine), shape=(-1, 1))
        loss = (label == 1) * (1 - cosine) + (label == -1) * F.relu(cosine - self._margin)
        return _apply_weighting(F, loss, self._weight, sample_weight)

    def _cosine_similarity(self, F: Any, x: NDArray, y: NDArray, axis: int = -1) -> NDArray:
        def direction(vectors: NDArray) -> NDArray:
            length = F.norm(vectors, axis=axis, keepdims=True)
            return F.broadcast_div(F.broadcast_mul(vectors, length != 0), length + (length == 0))

        return F.reshape(F.sum(direction(x) * direction(y), axis=axis), shape=(-1, 1))


class SDMLLoss(Loss):
    """Smoothed deep metric learning, in which the rest of the batch supplies the negative examples.

    It is called as ``loss(x1, x2)`` on two ``(batch, features)`` arrays whose rows are pairs. Each row of ``x1`` has
    the divergence of a softmax over its negated squared distances to ``x2`` from a label that favours its own pair.

    Args:
        smoothing_parameter: The share of the label that is spread over the other rows.
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.kl_loss = KLDivLoss(from_logits=True)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: NDArray, x2: NDArray) -> NDArray:
        if x1.shape != x2.shape or x1.ndim != 2 or x1.shape[self._batch_axis] < 2:
            raise ValueError(f"SDMLLoss needs two matrices of one shape with 2 or more pairs: {x1.shape}, {x2.shape}.")
        if self._batch_axis % 2:
            x1, x2 = F.transpose(x1), F.transpose(x2)
        pairs, smoothing = x1.shape[0], self.smoothing_parameter
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))), axis=2)
        rows = F.arange(pairs, ctx=x1.context)
        labels = F.one_hot(rows, pairs, on_value=1 - smoothing, off_value=smoothing / (pairs - 1), dtype=x1.dtype)
        return _apply_weighting(F, self.kl_loss(F.log_softmax(-distances, axis=1), labels), self._weight)
