"""Metrics that score each sample's predicted classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._errors import UsageError
from ._base import EvalMetric, Names, alias, host_pairs, mismatch, register

_ROW_EACH = "a row of class scores for each label"


def classes(metric: EvalMetric, label: np.ndarray, pred: np.ndarray, axis: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted classes, flat. Whole predictions of the labels' shape are classes already."""
    has_axis = -pred.ndim <= axis < pred.ndim
    if label.squeeze().shape != pred.squeeze().shape and has_axis and pred.shape[axis] > 1:
        pred = pred.argmax(axis)
    elif _has_fractions(pred):
        if not (has_axis and pred.shape[axis] > 1 and label.shape == pred.shape and _is_one_class_each(label, axis)):
            raise UsageError(
                f"{type(metric).__name__} got predictions of shape {pred.shape} that are neither classes nor scores "
                f"of several classes along axis {axis}, for labels of shape {label.shape}. Turn them into classes, as "
                "with `pred > 0.5`."
            )
        label, pred = label.argmax(axis), pred.argmax(axis)
    if pred.size != label.size or _is_transposed(label.shape, pred.shape):
        raise mismatch(metric, label, pred, f"a class, or scores along axis {axis}, for each label")
    return label.astype(np.int64).ravel(), pred.astype(np.int64).ravel()


def _is_transposed(*shapes: Any) -> bool:
    first, second = ([size for size in shape if size != 1] for shape in shapes)
    return first != second and sorted(first) == sorted(second)


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((values != np.floor(values)).any())


def _is_one_class_each(label: np.ndarray, axis: int) -> bool:
    """Whether labels are one-hot or soft, rather than classes or several classes at once."""
    return _has_fractions(label) or bool((label.sum(axis) == 1).all() and (label >= 0).all())


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right predictions. These are scores with the classes along ``axis``, or classes like the labels.

    With scores, the labels may also be one-hot or soft.
    """

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis, has_global_stats=True)
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            truth, chosen = classes(self, label, pred, self.axis)
            self._add_to_sums((truth == chosen).sum(), truth.size)


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of ``(batch,)`` labels among the ``top_k`` best of ``(batch, classes)`` scores.

    Its name ends with ``top_k``.
    """

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        if not isinstance(top_k, int | np.integer) or top_k < 1:
            raise UsageError(f"top_k must be a whole number of at least 1, not {top_k!r}.")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k, has_global_stats=True)
        self.top_k = top_k

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            if pred.ndim != 2 or len(pred) != label.size:
                raise mismatch(self, label, pred, _ROW_EACH)
            count = min(self.top_k, pred.shape[1])
            best = np.argpartition(pred, -count)[:, -count:]
            self._add_to_sums((best == label.astype(np.int64).reshape(-1, 1)).sum(), label.size)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"name": self.name.removesuffix(f"_{self.top_k}")}


def _chances(metric: EvalMetric, label: np.ndarray, pred: np.ndarray, axis: int, ignored: Any = None) -> np.ndarray:
    """The probability given to each label that is not ``ignored``, flat."""
    if not -pred.ndim <= axis < pred.ndim or label.size * pred.shape[axis] != pred.size:
        raise mismatch(metric, label, pred, _ROW_EACH)
    count = pred.shape[axis]
    if _is_transposed(label.shape, np.delete(pred.shape, axis)):
        raise mismatch(metric, label, pred, _ROW_EACH)
    rows = np.arange(label.size) if ignored is None else np.flatnonzero(label != ignored)
    truth = label.ravel()[rows].astype(np.int64)
    if (outside := truth[(truth < 0) | (truth >= count)]).size:
        raise UsageError(f"{type(metric).__name__} got the label {outside[0]}, but the classes are 0 to {count - 1}.")
    chances = np.moveaxis(pred, axis, -1).reshape(-1, count)[rows, truth].astype(np.float64)
    if (outside := chances[(chances < 0) | (chances > 1.01)]).size:  # a rounded one may be just over 1
        raise UsageError(f"{type(metric).__name__} needs probabilities, and got {outside[0]:g}. Apply softmax first.")
    return chances


@register
class Perplexity(EvalMetric):
    """``exp`` of the mean of ``-log(p)``, where ``p`` is the probability given to the label, and at least 1e-10.

    Args:
        ignore_label: A label that is not counted, such as padding, or None.
        axis: The axis of classes in the predictions, which are probabilities.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        options = {"ignore_label": ignore_label} | ({} if axis == -1 else {"axis": axis})
        super().__init__(name, output_names, label_names, has_global_stats=True, **options)
        self.ignore_label = ignore_label
        self.axis = axis

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            chances = _chances(self, label, pred, self.axis, self.ignore_label)
            self._add_to_sums(-np.log(np.maximum(chances, 1e-10)).sum(), chances.size)

    def _value_of(self, total: Any, count: Any) -> float:
        return float(np.exp(super()._value_of(total, count)))


class _LogLoss(EvalMetric):
    def __init__(self, eps: float, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, eps=eps, has_global_stats=True)
        self.eps = eps

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            self._add_to_sums(-np.log(_chances(self, label, pred, 1) + self.eps).sum(), label.size)


@register
@alias("ce")
class CrossEntropy(_LogLoss):
    """The mean of ``-log(p + eps)``, where ``p`` is the label's entry in ``(batch, classes)`` probabilities."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
@alias("nll_loss")
class NegativeLogLikelihood(_LogLoss):
    """``CrossEntropy`` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)
