"""Metrics that are functions of a confusion matrix, whose rows are predicted classes and columns true ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import UsageError
from ._base import EvalMetric, Names, averaging, host_pairs, register
from ._classification import classes
from ._thresholded import Fbeta


def _correlation(matrix: np.ndarray) -> float:
    """Matthews' coefficient for any number of classes (Gorodkin 2004). NaN if either side has only one."""
    total, predicted, true = matrix.sum(), matrix.sum(1), matrix.sum(0)
    spread = (predicted @ (total - predicted)) * (true @ (total - true))
    return (matrix.trace() * total - predicted @ true) / math.sqrt(spread) if spread else math.nan


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


class BinaryCounts:
    """How often class 1, and any other, was predicted and was true."""

    def __init__(self) -> None:
        self.matrix = np.zeros((2, 2))

    true_negatives = property(lambda self: int(self.matrix[0, 0]))
    false_negatives = property(lambda self: int(self.matrix[0, 1]))
    false_positives = property(lambda self: int(self.matrix[1, 0]))
    true_positives = property(lambda self: int(self.matrix[1, 1]))
    total_examples = property(lambda self: int(self.matrix.sum()))

    @property
    def precision(self) -> float:
        return _share(self.true_positives, self.true_positives + self.false_positives)

    @property
    def recall(self) -> float:
        return _share(self.true_positives, self.true_positives + self.false_negatives)

    @property
    def fscore(self) -> float:
        return _share(2 * self.precision * self.recall, self.precision + self.recall)


class _BinaryMetric(EvalMetric):
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # With these, `average` has Gluon 2's meaning and default.
        if cls is F1 and kwargs.keys() & {"class_type", "threshold"}:
            return Fbeta(*args, **kwargs if args else {"name": "f1"} | kwargs)
        return super().__new__(cls)

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        self.average = average
        super().__init__(name, output_names, label_names, has_global_stats=True, **averaging(average))

    def _score(self, counts: BinaryCounts) -> float:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        batch = BinaryCounts()
        for label, pred in host_pairs(self, labels, preds):
            truth, chosen = classes(self, label, pred)
            if len(found := np.unique(truth)) > 2:
                raise ValueError(
                    f"{type(self).__name__} only supports binary classification, and the labels have {len(found)} "
                    "classes. PCC takes any number."
                )
            batch.matrix += np.bincount(2 * (chosen == 1) + (truth == 1), minlength=4).reshape(2, 2)
        if self.average == "macro":
            self._add_to_sums(self._score(batch), 1)
            return
        self.metrics.matrix += batch.matrix
        self._global_counts.matrix += batch.matrix
        self.num_inst, self.global_num_inst = self.metrics.total_examples, self._global_counts.total_examples
        self.sum_metric = self._score(self.metrics) * self.num_inst
        self.global_sum_metric = self._score(self._global_counts) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self.metrics, self._global_counts = BinaryCounts(), BinaryCounts()

    def reset_local(self) -> None:
        super().reset_local()
        self.metrics = BinaryCounts()


@register
class F1(_BinaryMetric):
    """The harmonic mean of precision and recall for class 1, from ``(batch,)`` labels and ``(batch, 2)`` scores.

    ``average="macro"`` gives the mean of each update's score. ``"micro"`` scores all samples together, and keeps
    ``metrics.precision`` and ``metrics.recall``. With Gluon 2's ``class_type=`` or ``threshold=`` it gives an
    ``Fbeta``, whose ``average`` is over classes.
    """

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, counts: BinaryCounts) -> float:
        return counts.fscore


@register
class MCC(_BinaryMetric):
    """Matthews' correlation for two classes, or 0 if either side has only one. Its arguments are those of ``F1``."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score(self, counts: BinaryCounts) -> float:
        return float(np.nan_to_num(_correlation(counts.matrix)))


@register
class PCC(EvalMetric):
    """Matthews' correlation over all samples, for any number of classes.

    Labels are ``(batch,)``, and predictions ``(batch, classes)`` scores or ``(batch,)`` classes.
    """

    # The local and the global confusion matrix, `(k, k)`.
    lcm: np.ndarray
    gcm: np.ndarray

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        self.k = 2
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            cells = np.stack(classes(self, label, pred)[::-1])
            if cells.min(initial=0) < 0:
                raise UsageError(f"PCC numbers the classes from 0, but got {cells.min()}.")
            if (more := int(cells.max(initial=0)) + 1 - self.k) > 0:
                self.k += more
                self.lcm, self.gcm = np.pad(self.lcm, (0, more)), np.pad(self.gcm, (0, more))
            for matrix in (self.lcm, self.gcm):
                np.add.at(matrix, tuple(cells), 1)
        self.num_inst += 1
        self.global_num_inst += 1
        self.sum_metric = _correlation(self.lcm) * self.num_inst
        self.global_sum_metric = _correlation(self.gcm) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self.gcm = np.zeros((self.k, self.k))
        self.reset_local()

    def reset_local(self) -> None:
        super().reset_local()
        self.lcm = np.zeros((self.k, self.k))
