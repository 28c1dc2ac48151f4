"""The base of losses, and the helpers that users' own losses import."""

from __future__ import annotations

from typing import Any

from .._errors import UsageError
from ..base import numeric_types
from ..block import HybridBlock
from ..nd import NDArray


def _apply_weighting(F: Any, loss: NDArray, weight: Any = None, sample_weight: NDArray | None = None) -> NDArray:
    """``loss`` times the number ``weight`` and the array ``sample_weight``, which broadcasts. Either may be None."""
    if sample_weight is not None:
        loss = F.broadcast_mul(loss, sample_weight)
    if weight is None:
        return loss
    if not isinstance(weight, numeric_types):
        raise UsageError(
            f"A loss's weight is one number, not a {type(weight).__name__}. Pass an array as sample_weight in the call."
        )
    return loss * weight


def _reshape_like(F: Any, x: NDArray, y: NDArray) -> NDArray:
    """``x`` with the shape of ``y``."""
    return F.reshape_like(x, y)


def with_kept_axis(F: Any, sample_weight: NDArray | None, loss: NDArray, axis: int) -> NDArray | None:
    """``sample_weight`` with the unit axis that ``loss`` kept, if it lacks just that.

    Broadcasting ``(batch, 1)`` with ``(batch,)`` would weight every sample by every weight.
    """
    if not isinstance(sample_weight, NDArray):
        return sample_weight
    reduced = list(loss.shape)
    del reduced[axis]
    return F.expand_dims(sample_weight, axis=axis) if list(sample_weight.shape) == reduced else sample_weight


class Loss(HybridBlock):
    """The base of losses. A subclass overrides ``hybrid_forward``.

    Most losses are called as ``loss(pred, label, sample_weight=None)``. ``sample_weight`` multiplies the loss of each
    element before the mean over the other axes is taken: shape ``(batch, 1)`` weights the rows of a 2-D ``pred``.

    Args:
        weight: A number that multiplies the loss, or None.
        batch_axis: The axis of the samples.
    """

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight = weight
        self._batch_axis = batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def _weighted_mean(self, F: Any, loss: NDArray, sample_weight: NDArray | None) -> NDArray:
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight), axis=self._batch_axis, exclude=True)
