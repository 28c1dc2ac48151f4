"""Metrics that compare a predicted vector with a true one."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._errors import UsageError
from ._base import EvalMetric, Names, host_pairs, mismatch, register


class _OfVectors(EvalMetric):
    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            if label.squeeze().shape != pred.squeeze().shape:
                raise mismatch(self, label, pred, "a predicted vector for each true one")
            if pred.size:
                scores = self._scores(*np.atleast_1d(label.reshape(pred.shape).astype(float), pred.astype(float)))
                self._add_to_sums(scores.sum(), scores.size)


@register
class MeanPairwiseDistance(_OfVectors):
    """The mean over samples of the ``p``-norm of ``label - pred``. Both are ``(batch, ...)``."""

    def __init__(self, name: str = "mpd", output_names: Names = None, label_names: Names = None, p: float = 2) -> None:
        if not p > 0:
            raise UsageError(f"p must be above 0, such as 2 for the Euclidean distance, not {p!r}.")
        super().__init__(name, output_names, label_names, p=p, has_global_stats=True)
        self.p = p

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        return np.linalg.norm((label - pred).reshape(len(pred), -1), self.p, axis=1)


@register
class MeanCosineSimilarity(_OfVectors):
    """The mean cosine of the angle between labels and predictions, which are ``(..., features)``.

    The product of two vectors' lengths counts as at least ``eps``.
    """

    def __init__(
        self, name: str = "cos_sim", output_names: Names = None, label_names: Names = None, eps: float = 1e-8
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps, has_global_stats=True)
        self.eps = eps

    def _scores(self, label: np.ndarray, pred: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(label, axis=-1) * np.linalg.norm(pred, axis=-1)
        return (label * pred).sum(-1) / np.maximum(lengths, self.eps)
