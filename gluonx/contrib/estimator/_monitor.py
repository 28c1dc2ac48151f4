"""Which way a metric improves, and reading it."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _processes, metric
from ..._errors import UsageError
from ._events import EVENTS, all_ours
from ._sweep import is_one_number

_ERRORS = (
    *(metric.Loss, metric.MAE, metric.MSE, metric.RMSE),
    *(metric.CrossEntropy, metric.NegativeLogLikelihood, metric.Perplexity),
)
_SCORES = (metric.Accuracy, metric.TopKAccuracy, metric.F1, metric.MCC, metric.PCC, metric.PearsonCorrelation)
_ERROR_NAME = re.compile("loss|error|entropy|perplexity|(?<![a-z])(err|mae|r?mse|nll|ppl)(?![a-z])")
_SCORE_NAME = re.compile(
    "accuracy|precision|recall|iou(?![a-z])|(?<![a-z])(acc|f1|m?ap|auc|bleu|dice|psnr|ssim)(?![a-z])"
)


class Score(NamedTuple):
    """A monitor's value, and how many batches the weights had been trained on. ``exists`` unless it had no data."""

    value: float
    batch: int
    exists: bool


def check_monitor(handler: Any, monitor: Any) -> None:
    if not isinstance(monitor, metric.EvalMetric) or isinstance(monitor, metric.CompositeEvalMetric):
        raise ValueError(
            f"{type(handler).__name__} needs a monitor with one value, from estimator.train_metrics or "
            f"estimator.val_metrics, not {monitor!r}."
        )


def check_updated(handler: Any, estimator: Any) -> None:
    """Refuse a validation metric in a fit that can never validate."""
    run = getattr(estimator, "_run", None)
    is_silent = run and not run.validates and all_ours(run.handlers, *EVENTS)
    if is_silent and among(handler.monitor, estimator.val_metrics):
        raise UsageError(
            f"{type(handler).__name__} monitors {handler.monitor.name}, which is not updated without validation. Give "
            "fit val_data, or monitor one of estimator.train_metrics."
        )


def comparison(monitor: Any, mode: str) -> np.ufunc:
    """The function that says whether a new value is better than an old one."""
    if mode not in ("min", "max", "auto"):
        raise UsageError(f"mode must be 'min', 'max' or 'auto', not {mode!r}.")
    name = str(monitor.name).lower()
    if mode == "min" or (mode == "auto" and isinstance(monitor, _ERRORS)):
        return np.less
    if mode == "max" or isinstance(monitor, _SCORES):
        return np.greater
    if _ERROR_NAME.search(name) or _SCORE_NAME.search(name):
        return np.less if _ERROR_NAME.search(name) else np.greater
    raise UsageError(f"It is not known whether more or less {monitor.name} is better. Pass mode='min' or mode='max'.")


def worst(better: np.ufunc) -> float:
    return math.inf if better is np.less else -math.inf


def among(monitor: Any, metrics: Sequence[Any]) -> bool:
    return any(each is monitor for each in metrics)


def _value_of(each: Any) -> Any:
    value = each.get()[1]
    return value[0] if isinstance(value, list | tuple) and len(value) == 1 else value


def reading_of(each: Any) -> tuple[float, float]:
    """A metric's value, or NaN if it has several, and how much it counts against those of other processes."""
    value, count = _value_of(each), getattr(each, "num_inst", 0)
    value = float(np.asarray(value).item()) if is_one_number(value) else math.nan
    return value, float(count) if np.ndim(count) == 0 and count else float(not math.isnan(value))


def over_processes(batch: int, value: float, weight: float) -> Score:
    """The latest of the processes' readings as one, so that all decide alike. All of them must call it."""
    rows = _processes.rows(np.array([batch, value, weight], np.float64))
    batch = int(rows[:, 0].max())
    _, values, weights = rows[(rows[:, 0] == batch) & (rows[:, 2] > 0)].T
    if not values.size:
        return Score(math.nan, batch, False)
    return Score(float(values[0] if (values == values[0]).all() else np.average(values, weights=weights)), batch, True)


def follows_validation(monitor: Any, estimator: Any) -> bool:
    """Whether the fit knows when this metric gets a new value."""
    run = getattr(estimator, "_run", None)
    return bool(run and (run.validates or run.validated) and among(monitor, [run.watched[i] for i in run.followed]))


def new_score(handler: Any, estimator: Any) -> Score | None:
    """The score of a handler's monitor, unless that is of a validation that the handler has seen already."""
    monitor, run = handler.monitor, getattr(estimator, "_run", None)
    if follows_validation(monitor, estimator) and run is not None:
        batch, readings = run.validated or (-1, None)
        position = [each is monitor for each in run.watched].index(True)
        score = over_processes(batch, *(readings or {}).get(position, (math.nan, 0)))
        if score.batch <= handler._seen:
            return None
        handler._seen = score.batch
    else:
        score = over_processes(run.trained if run else 0, *reading_of(monitor))
    if math.isnan(score.value) and not is_one_number(_value_of(monitor)):
        raise UsageError(f"{type(handler).__name__} needs a monitor with one value, and {monitor.name} has more.")
    if not score.exists:
        message = f"{monitor.name} is not updated, so {type(handler).__name__} passes it over."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return score if score.exists else None


def goal_of(handler: Any) -> str:
    """What a handler's best value is the best of. One that was saved for another goal means nothing."""
    return f"{handler.monitor_op.__name__} {plain_name(handler.monitor)}"


def plain_name(each: Any) -> str:
    """A metric's name with its phase said once. Each Estimator that is given the metric says it again."""
    return re.sub(r"^(training |validation )\1+", r"\1", str(each.name))
