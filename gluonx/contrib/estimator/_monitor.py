"""Which way a metric improves, and reading it."""

from __future__ import annotations

import math
import re
import warnings
from typing import Any

import numpy as np

from ... import _processes, metric

_ERRORS = (
    *(metric.Loss, metric.MAE, metric.MSE, metric.RMSE),
    *(metric.CrossEntropy, metric.NegativeLogLikelihood, metric.Perplexity),
)
_ERROR_NAME = re.compile("loss|error|entropy|perplexity|(?<![a-z])(err|mae|r?mse|nll|ppl)(?![a-z])")


def check_monitor(handler: Any, monitor: Any) -> None:
    if not isinstance(monitor, metric.EvalMetric) or isinstance(monitor, metric.CompositeEvalMetric):
        raise ValueError(
            f"{type(handler).__name__} needs a monitor with one value, from estimator.train_metrics or "
            f"estimator.val_metrics, not {monitor!r}."
        )


def comparison(monitor: Any, mode: str) -> np.ufunc:
    """The function that says whether a new value is better than an old one."""
    if mode in ("min", "max"):
        return np.less if mode == "min" else np.greater
    if mode != "auto":
        warnings.warn(f"The mode {mode!r} is unknown, so 'auto' is used. Pass 'min' or 'max'.", RuntimeWarning, 3)
    better = np.less if isinstance(monitor, _ERRORS) or _ERROR_NAME.search(monitor.name.lower()) else np.greater
    warnings.warn(
        f"`{better.__name__}` is taken to mean better for {monitor.name}. Pass mode='min' or mode='max' to say which.",
        stacklevel=3,
    )
    return better


def worst(better: np.ufunc) -> float:
    return math.inf if better is np.less else -math.inf


def monitored(handler: Any) -> float | None:
    """The value of a handler's monitor, or None with a warning. It is that of process 0, so that all decide alike."""
    name, value = handler.monitor.get()
    value = _processes.from_first(np.asarray(value, np.float64).reshape(1)).item()
    if not math.isnan(value):
        return float(value)
    warnings.warn(
        f"{name} is not updated, or is NaN, so {type(handler).__name__} passes it over. Monitor one of "
        "estimator.train_metrics, or one of estimator.val_metrics with val_data given.",
        RuntimeWarning,
        stacklevel=3,
    )
    return None


def goal_of(handler: Any) -> str:
    """What a handler's best value is the best of. One that was saved for another goal means nothing."""
    return f"{handler.monitor_op.__name__} {plain_name(handler.monitor)}"


def plain_name(each: Any) -> str:
    """A metric's name with its phase said once. Each Estimator that is given the metric says it again."""
    return re.sub(r"^(training |validation )\1+", r"\1", str(each.name))
