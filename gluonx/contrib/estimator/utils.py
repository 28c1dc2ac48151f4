"""Checks of the arguments that the Estimator and its handlers share."""

from __future__ import annotations

import numbers
from collections.abc import Collection, Iterable
from typing import Any

from ..._errors import UsageError
from ...loss import SoftmaxCrossEntropyLoss
from ...metric import Accuracy, CompositeEvalMetric, EvalMetric

__all__: list[str] = []


def _check_metrics(metrics: Any) -> list[Any]:
    """One metric, several or None, as a new list. A composite gives its parts."""
    if isinstance(metrics, CompositeEvalMetric):
        return [part for child in metrics.metrics for part in _check_metrics(child)]
    several = isinstance(metrics, Iterable) and not isinstance(metrics, str)
    found = list(metrics) if several else [] if metrics is None else [metrics]
    for metric in found:
        if not isinstance(metric, EvalMetric):
            raise ValueError(f"Metrics must be instances of EvalMetric, such as metric.Accuracy(), not {metric!r}.")
    return found


def _check_handler_metric_ref(handler: Any, known_metrics: Collection[Any]) -> None:
    """Refuse a handler that has, under a name with "metric" in it, a metric that the Estimator will not update."""
    for name in dir(handler):
        held = getattr(handler, name, None) if "metric" in name else None
        for metric in held if isinstance(held, list) else [held]:
            if isinstance(metric, EvalMetric):
                _check_metric_known(handler, metric, known_metrics)


def _check_metric_known(handler: Any, metric: Any, known_metrics: Collection[Any]) -> None:
    if metric not in known_metrics:
        raise ValueError(
            f"{type(handler).__name__} has the metric '{metric.name}', which is not one of those that the Estimator "
            "updates. Take it from estimator.train_metrics or estimator.val_metrics."
        )


def _suggest_metric_for_loss(loss: Any) -> EvalMetric | None:
    return Accuracy() if isinstance(loss, SoftmaxCrossEntropyLoss) else None


def _check_count(name: str, count: Any) -> Any:
    """``count``, which must be None or a whole number that is not negative."""
    if count is not None and not (isinstance(count, numbers.Real) and float(count) >= 0 and float(count).is_integer()):
        raise UsageError(f"{name} must be a whole number that is not negative, or None, not {count!r}.")
    return count
