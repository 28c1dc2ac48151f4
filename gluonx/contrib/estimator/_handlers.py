"""The handlers that do the work of a fit: the update, the metrics and validation."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ... import _processes
from ...metric import CompositeEvalMetric, CustomMetric, Loss
from ._events import BatchEnd, EpochBegin, EpochEnd, TrainBegin, _check_event_handlers, is_ours
from ._sweep import catch_up, sweep_of
from .utils import _check_count, _check_metrics


class GradientUpdateHandler(BatchEnd):
    """Calls ``trainer.step`` with the length of all the losses together.

    Handlers of a lower ``priority`` come between backward and the update, and so can change the gradients.
    """

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        losses = kwargs["loss"] if isinstance(kwargs["loss"], list | tuple) else [kwargs["loss"]]
        size = sum(loss.shape[0] if loss.shape else 1 for loss in losses)
        if getattr(estimator.trainer, "_distributed", False):
            size = int(_processes.gather(size).sum())
        estimator.trainer._step_with(size, losses)


class MetricHandler(EpochBegin, BatchEnd):
    """Resets ``metrics`` for each epoch and updates them after each batch. A ``metric.Loss`` is given the losses."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics = _check_metrics(metrics)
        self.priority = priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        results, sweep = (kwargs["label"], kwargs["pred"], kwargs["loss"]), sweep_of(estimator)
        if sweep and sweep.may_wait and all(map(_reads_only_its_arguments, self.metrics)):
            sweep.later(self._score, *results)
        else:
            self._score(*results)

    def _score(self, *results: Any) -> None:
        label, pred, loss = _without_empty_shards(*results)
        for metric in self.metrics:
            metric.update(*((0, loss) if isinstance(metric, Loss) else (label, pred)))


def _reads_only_its_arguments(metric: Any) -> bool:
    return is_ours(metric.update) and not isinstance(metric, CustomMetric | CompositeEvalMetric)


def _without_empty_shards(*results: Any) -> tuple[Any, ...]:
    """A batch with fewer samples than contexts leaves some without any, and the mean error of those is NaN."""
    labels = results[0]
    if not all(isinstance(each, list) and len(each) == len(labels) for each in results):
        return results
    kept = [position for position, label in enumerate(labels) if getattr(label, "size", 1)]
    return tuple([each[position] for position in kept] for each in results) if kept else results


class ValidationHandler(TrainBegin, BatchEnd, EpochEnd):
    """Evaluates on ``val_data`` during a fit.

    Args:
        eval_fn: Usually ``estimator.evaluate``. It gets the keywords ``val_data``, ``batch_axis`` and
            ``event_handlers``.
        epoch_period, batch_period: Evaluate after every so many epochs, and so many batches. None is never.
        event_handlers: Handlers for the evaluation's own events.
    """

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        if not callable(eval_fn):
            raise TypeError(f"eval_fn must be a function, such as estimator.evaluate, not {eval_fn!r}.")
        if is_ours(eval_fn):
            _check_event_handlers(event_handlers)
        self.val_data = val_data
        self.eval_fn = eval_fn
        self.epoch_period = _check_count("epoch_period", epoch_period)
        self.batch_period = _check_count("batch_period", batch_period)
        self.priority = priority
        self.event_handlers = event_handlers
        self.current_epoch = self.current_batch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch = self.current_batch = 0

    def _resumed(self, estimator: Any) -> None:
        self.current_epoch, self.current_batch = estimator.current_epoch, estimator.current_batch

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator)

    def _validate(self, estimator: Any) -> None:
        catch_up(estimator)
        run = getattr(estimator, "_run", None)
        with run.validating() if run else contextlib.nullcontext():
            self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)


def is_due(count: int, period: int | None) -> bool:
    """Whether something that is done once a ``period`` comes after the ``count``-th time."""
    return bool(period and count % period == 0)
