"""Losses for predicting classes."""

from __future__ import annotations

from typing import Any

from .. import nd
from .._core import active_policy
from .._errors import UsageError
from ..nd import NDArray
from ._base import Loss, _apply_weighting, _reshape_like
from ._limits import log_above, times
from ._weights import in_dtype_of, need_fit, with_kept_axis

_TINY = 1e-12  # added to probabilities under a logarithm


def _binary_cross_entropy(
    F: Any, pred: NDArray, label: NDArray, pos_weight: NDArray | None = None, from_sigmoid: bool = False
) -> NDArray:
    if from_sigmoid:
        if_one, if_zero = -log_above(F, pred, _TINY), -log_above(F, 1 - pred, _TINY)
    else:
        # A form built on relu and abs would have the wrong gradient at 0.
        if_one, if_zero = F.Activation(-pred, act_type="softrelu"), F.Activation(pred, act_type="softrelu")
    if pos_weight is not None:
        need_fit("pos_weight", pos_weight, pred)
    ones = label if pos_weight is None else F.broadcast_mul(label, in_dtype_of(pos_weight, pred))
    return times(F, ones, if_one) + times(F, 1 - label, if_zero)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of independent labels between 0 and 1, averaged within each sample.

    It is called as ``loss(pred, label, sample_weight=None, pos_weight=None)``, with a label for each prediction.
    ``pos_weight`` broadcasts to ``pred``, and multiplies the term of the positive class.

    Args:
        from_sigmoid: Whether ``pred`` holds probabilities. Logits are more accurate.
    """

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: Any,
        pred: NDArray,
        label: NDArray,
        sample_weight: NDArray | None = None,
        pos_weight: NDArray | None = None,
    ) -> NDArray:
        loss = _binary_cross_entropy(F, pred, _reshape_like(F, label, pred), pos_weight, self._from_sigmoid)
        return self._weighted_mean(F, loss, sample_weight)


class LogisticLoss(Loss):
    """``log(1 + exp(-pred * label))`` for a label of -1 or 1 for each prediction, averaged within each sample.

    Args:
        label_format: ``"signed"``, or ``"binary"`` for labels of 0 or 1.
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        if label_format not in ("signed", "binary"):
            raise ValueError(f"LogisticLoss's label_format must be 'signed' or 'binary', not {label_format!r}.")
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        label = _reshape_like(F, label, pred)
        if self._label_format == "signed":
            label = (label + 1) / 2
        return self._weighted_mean(F, _binary_cross_entropy(F, pred, label), sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of softmax over the classes, averaged within each sample.

    Args:
        axis: The axis of the classes in ``pred``.
        sparse_label: Whether ``label`` holds class numbers, with the shape of ``pred`` less ``axis``; those out of
            range are clipped. Otherwise it holds probabilities, with the shape of ``pred``.
        from_logits: Whether ``pred`` has been through log-softmax already.
        ignore_index: A class number, such as that of padding, whose positions are left out of their sample's average.
            A sample with no others has the loss 0.
        label_smoothing: The share of each label's probability that is spread evenly over all classes.
    """

    _ignore_index: int | None = None
    _label_smoothing = 0.0

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        *,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        if ignore_index is not None and not sparse_label:
            raise UsageError("ignore_index needs class numbers. With sparse_label=False, pass a sample_weight of 0.")
        if not 0 <= label_smoothing <= 1:
            raise UsageError(f"label_smoothing is a share from 0 to 1, not {label_smoothing}.")
        self._ignore_index, self._label_smoothing = ignore_index, label_smoothing
        self._axis = axis
        self._sparse_label = sparse_label
        self._from_logits = from_logits

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        is_plain = self._sparse_label and not self._from_logits and sample_weight is None and self._weight is None
        if (
            is_plain
            and self._ignore_index is None
            and not self._label_smoothing
            and F is nd
            and active_policy() is None
        ):
            return F._internal._softmax_loss(pred, label, self._axis, self._batch_axis)
        if not self._from_logits:
            pred = F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            loss = -F.pick(pred, label, axis=self._axis, keepdims=True)
        else:
            loss = F.sum(times(F, _reshape_like(F, label, pred), -pred), axis=self._axis, keepdims=True)
        if share := self._label_smoothing:
            loss = (1 - share) * loss - share * F.mean(pred, axis=self._axis, keepdims=True)
        sample_weight = with_kept_axis(F, sample_weight, loss, self._axis)
        if self._ignore_index is None:
            return self._weighted_mean(F, loss, sample_weight)
        # As float32, so that the number fits whatever the labels' dtype is.
        counts, zeros = F.reshape_like(F.cast(label, "float32") != self._ignore_index, loss), F.zeros_like(loss)
        counted = F.mean(F.where(counts, F.ones_like(loss), zeros), axis=self._batch_axis, exclude=True)
        return self._weighted_mean(F, F.where(counts, loss, zeros), sample_weight) / (counted + (counted == 0))


class KLDivLoss(Loss):
    """``label * (log(label) - pred)`` for probabilities ``label`` of the shape of ``pred``, summed within each sample.

    Args:
        from_logits: Whether ``pred`` has been through log-softmax already.
        axis: The axis of the classes, if it has not.
    """

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits = from_logits
        self._axis = axis

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        if not self._from_logits:
            pred = F.log_softmax(pred, axis=self._axis)
        need_fit("label", label, pred)
        label = in_dtype_of(label, pred)
        # In float16 the tiny term is lost, so a label of 0 is also moved to 1, where its logarithm vanishes.
        loss = times(F, label, F.log(label + _TINY + (label == 0)) - pred)
        weighted = _apply_weighting(F, loss, self._weight, sample_weight, self._batch_axis)
        return F.sum(weighted, axis=self._batch_axis, exclude=True)


class _MarginLoss(Loss):
    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: NDArray, label: NDArray) -> NDArray:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))


class HingeLoss(_MarginLoss):
    """``max(0, margin - pred * label)`` for a label of -1 or 1 for each prediction, averaged within each sample."""

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        return self._weighted_mean(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """``max(0, margin - pred * label)**2`` for a label of -1 or 1 for each prediction, averaged within each sample."""

    def hybrid_forward(self, F: Any, pred: NDArray, label: NDArray, sample_weight: NDArray | None = None) -> NDArray:
        return self._weighted_mean(F, F.square(self._shortfall(F, pred, label)), sample_weight)


class CTCLoss(Loss):
    """Connectionist temporal classification: the negative log-likelihood of labels that are not aligned in time.

    It is called as ``loss(pred, label, pred_lengths=None, label_lengths=None, sample_weight=None)``. ``pred`` holds
    scores before softmax, whose last class is the blank. ``label`` is padded with -1 unless its lengths are given.
    The lengths and ``sample_weight`` have shape ``(batch,)``.

    Args:
        layout: The axes of ``pred``: ``"NTC"`` for ``(batch, time, classes)``, or ``"TNC"``.
        label_layout: The axes of ``label``: ``"NT"`` for ``(batch, length)``, or ``"TN"``.
    """

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        if layout not in ("NTC", "TNC"):
            raise UsageError(f"CTCLoss's layout must be 'NTC' or 'TNC', not {layout!r}.")
        if label_layout not in ("NT", "TN"):
            raise UsageError(f"CTCLoss's label_layout must be 'NT' or 'TN', not {label_layout!r}.")
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout = layout
        self._label_layout = label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: NDArray,
        label: NDArray,
        pred_lengths: NDArray | None = None,
        label_lengths: NDArray | None = None,
        sample_weight: NDArray | None = None,
    ) -> NDArray:
        loss = F.CTCLoss(
            F.swapaxes(pred, 0, 1) if self._layout == "NTC" else pred,
            F.swapaxes(label, 0, 1) if self._label_layout == "TN" else label,
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)
