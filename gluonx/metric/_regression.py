"""Metrics of real numbers: errors, correlation and the mean of a loss."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._base import EvalMetric, Names, alias, averaging, host_pairs, mismatch, on_host, register


class _MeanError(EvalMetric):
    def __init__(self, name: str, output_names: Names, label_names: Names) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def _score(self, errors: np.ndarray) -> float:
        raise NotImplementedError

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            # Broadcasting (n,) against (n, 1) would make n * n errors.
            ours, theirs = (x.reshape(-1, 1) if x.ndim == 1 else x for x in (label, pred))
            if label.size == pred.size and label.squeeze().shape == pred.squeeze().shape:
                ours = ours.reshape(theirs.shape)
            try:
                errors = np.subtract(ours, theirs, dtype=np.float64)
            except ValueError:
                raise mismatch(self, label, pred, "a prediction for each label") from None
            if errors.size:  # an empty shard has no mean
                self._add_to_sums(self._score(errors), 1)


@register
class MAE(_MeanError):
    """The mean absolute error of each pair of arrays, averaged over the pairs whatever their sizes."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, errors: np.ndarray) -> float:
        return np.abs(errors).mean()


@register
class MSE(_MeanError):
    """The mean squared error of each pair of arrays, averaged over the pairs whatever their sizes."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, errors: np.ndarray) -> float:
        return np.square(errors).mean()


@register
class RMSE(_MeanError):
    """The root of the mean squared error of each pair of arrays, averaged over the pairs whatever their sizes."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score(self, errors: np.ndarray) -> float:
        return np.sqrt(np.square(errors).mean())


class Scatter:
    """The count, means and centred products of two variables, merged batch by batch so that nothing cancels."""

    def __init__(self) -> None:
        self.count = 0
        self.means = np.zeros((2, 1))
        self.products = np.zeros((2, 2))

    def add(self, samples: np.ndarray) -> float:
        """Take in ``(2, n)`` samples, and give the correlation of all so far."""
        if size := samples.shape[1]:
            means = samples.mean(1, keepdims=True)
            centred, shift, share = samples - means, means - self.means, size / (self.count + size)
            self.products += centred @ centred.T + shift @ shift.T * self.count * share
            self.means += shift * share
            self.count += size
        spread = self.products.diagonal().prod()
        return self.products[0, 1] / math.sqrt(spread) if spread else math.nan


@register
@alias("pearsonr")
class PearsonCorrelation(EvalMetric):
    """Pearson's correlation of labels and predictions of one shape.

    ``average="macro"`` gives its mean over pairs of arrays, and ``"micro"`` its value for all samples together.
    """

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        self.average = average
        super().__init__(name, output_names, label_names, has_global_stats=True, **averaging(average))

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in host_pairs(self, labels, preds):
            if label.squeeze().shape != pred.squeeze().shape:
                raise mismatch(self, label, pred, "a prediction for each label")
            samples = np.array([label.ravel(), pred.ravel()], np.float64)
            if self.average == "macro":
                self._add_to_sums(Scatter().add(samples), 1)
            else:
                self._add_to_sums(0.0, 1)
                self.sum_metric = self._local.add(samples) * self.num_inst
                self.global_sum_metric = self._global.add(samples) * self.global_num_inst

    def reset(self) -> None:
        super().reset()
        self._local, self._global = Scatter(), Scatter()

    def reset_local(self) -> None:
        super().reset_local()
        self._local = Scatter()


@register
class Loss(EvalMetric):
    """The mean of every element of the losses given as ``preds``. The labels are ignored."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: Any, preds: Any) -> None:
        for losses in on_host(preds):
            self._add_to_sums(losses.sum(dtype=np.float64), losses.size)


@register
class Torch(Loss):
    """``Loss`` under another name."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """``Loss`` under another name."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
