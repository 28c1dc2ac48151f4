"""Metrics of decisions, which a probability above a threshold makes, counted class by class."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import UsageError
from ._base import EvalMetric, Names, host_pairs, mismatch, register


def _decisions(metric: EvalMetric, label: np.ndarray, pred: np.ndarray, threshold: Any) -> tuple[np.ndarray, ...]:
    """Whether each label is 1, and whether its probability is above the threshold."""
    if label.squeeze().shape != pred.squeeze().shape:
        raise mismatch(metric, label, pred, "a probability for each label")
    if (others := label[~np.isin(label, (0, 1, -1))]).size:
        raise UsageError(
            f"{type(metric).__name__} needs labels that are 0 or 1, but got {others[0]}. For more classes, use "
            "Accuracy, or Fbeta(class_type='multiclass')."
        )
    return label.reshape(pred.shape) == 1, pred > np.asarray(threshold)


@register
class BinaryAccuracy(EvalMetric):
    """The share of ``(batch,)`` labels, 0 or 1, that agree with ``pred > threshold``.

    Predictions are ``(batch,)`` probabilities of class 1, or ``(batch, 2)`` ones of both classes.
    """

    def __init__(
        self,
        name: str = "binary_accuracy",
        output_names: Names = None,
        label_names: Names = None,
        threshold: float = 0.5,
    ) -> None:
        super().__init__(name, output_names, label_names, threshold=threshold, has_global_stats=True)
        self.threshold = threshold

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            truth, chosen = _decisions(self, label, _of_class_1(label, pred), self.threshold)
            self._add_to_sums((truth == chosen).sum(), truth.size)


def _of_class_1(label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    return pred[..., 1] if pred.shape[-1:] == (2,) and pred.size == 2 * label.size else pred


@register
class Fbeta(EvalMetric):
    """``(1 + beta**2) * precision * recall / (beta**2 * precision + recall)`` over all samples, or 0 if both are 0.

    Args:
        class_type: ``"binary"`` takes what ``BinaryAccuracy`` does, and scores class 1. ``"multiclass"`` takes
            ``(batch,)`` classes and ``(batch, classes)`` scores, of which the best is chosen. ``"multilabel"`` takes
            labels of 0 or 1 and probabilities, both ``(batch, classes)``.
        beta: How many times as much recall matters as precision.
        threshold: A probability above it says yes. For ``"multilabel"`` it may be ``(classes,)``.
        average: ``"micro"`` pools the classes' counts, ``"macro"`` averages their scores, and None gives them all.
    """

    def __init__(
        self,
        name: str = "fbeta",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        beta: float = 1,
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        if class_type not in ("binary", "multiclass", "multilabel"):
            raise UsageError(f"class_type must be 'binary', 'multiclass' or 'multilabel', not {class_type!r}.")
        if average not in ("micro", "macro", None):
            raise UsageError(f"average must be 'micro', 'macro' or None, not {average!r}.")
        self.class_type, self.beta, self.threshold, self.average = class_type, beta, threshold, average
        options = {"class_type": class_type, "beta": beta, "threshold": threshold, "average": average}
        super().__init__(name, output_names, label_names, has_global_stats=True, **options)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            counts = self._counts(label, pred)
            if np.shape(self.global_sum_metric) not in ((), counts.shape):
                raise UsageError(
                    f"{type(self).__name__} has counted {self.global_sum_metric.shape[1]} classes, and now got "
                    f"{counts.shape[1]}. Call reset() between tasks."
                )
            self._add_to_sums(counts, label.size)

    def _counts(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        """How often each class was rightly chosen, was chosen, and was true: ``(3, classes)``."""
        if self.class_type == "binary":
            truth, chosen = (
                x.reshape(-1, 1) for x in _decisions(self, label, _of_class_1(label, pred), self.threshold)
            )
        elif pred.ndim < 2 or (self.class_type == "multiclass" and label.size != math.prod(pred.shape[:-1])):
            raise mismatch(self, label, pred, "a row of class scores for each sample")
        elif self.class_type == "multilabel":
            truth, chosen = (x.reshape(-1, pred.shape[-1]) for x in _decisions(self, label, pred, self.threshold))
        else:
            classes = np.arange(pred.shape[-1])
            if (others := label[~np.isin(label, classes)]).size:
                raise UsageError(f"With {len(classes)} scores, labels must be 0 to {classes[-1]}, not {others[0]}.")
            truth, chosen = (x.reshape(-1, 1) == classes for x in (label, pred.argmax(-1)))
        return np.array([(truth & chosen).sum(0), chosen.sum(0), truth.sum(0)], np.float64)

    def _value_of(self, total: Any, count: Any) -> Any:
        if count == 0:
            return math.nan
        right, chosen, true = total.sum(1, keepdims=True) if self.average == "micro" else total
        whole = self.beta**2 * true + chosen
        scores = (1 + self.beta**2) * right / np.where(whole == 0, 1, whole)
        return scores if self.average is None and self.class_type != "binary" else float(scores.mean())
