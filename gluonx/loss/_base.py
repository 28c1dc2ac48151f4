"""The base of losses, and the helpers that users' own losses import."""

from __future__ import annotations

from typing import Any

from .._errors import UsageError
from ..base import numeric_types
from ..block import HybridBlock
from ..nd import NDArray
from ._weights import in_dtype_of, lined_up, refuse_transposed


def _apply_weighting(
    F: Any, loss: NDArray, weight: Any = None, sample_weight: NDArray | None = None, batch_axis: int = 0
) -> NDArray:
    """``loss`` times the number ``weight`` and the array ``sample_weight``, in its own shape. Either may be None."""
    if sample_weight is not None:
        loss = F.broadcast_mul(loss, lined_up(F, in_dtype_of(sample_weight, loss), loss, batch_axis))
    if weight is None:
        return loss
    if not isinstance(weight, numeric_types):
        raise UsageError(
            f"A loss's weight is one number, not a {type(weight).__name__}. Pass an array as sample_weight in the call."
        )
    return loss * weight


def _reshape_like(F: Any, x: NDArray, y: NDArray) -> NDArray:
    """``x`` with the shape of ``y``."""
    refuse_transposed(x, y)
    return F.reshape_like(in_dtype_of(x, y), y)


class Loss(HybridBlock):
    """The base of losses. A subclass overrides ``hybrid_forward``.

    Most losses are called as ``loss(pred, label, sample_weight=None)``. ``sample_weight`` multiplies the loss of each
    element before the mean over the other axes is taken: shape ``(batch, 1)`` weights the rows of a 2-D ``pred``,
    and ``(1, n)`` its columns. A vector does whichever its length fits, and is refused if it fits both.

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
        weighted = _apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis)
        return F.mean(weighted, axis=self._batch_axis, exclude=True)
