"""The handlers that end a fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._events import BatchEnd, EpochEnd, Resumable, TrainBegin, TrainEnd
from ._monitor import check_monitor, check_updated, comparison, goal_of, new_score, worst
from .utils import _check_count


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Ends the fit after the epochs or batches given to ``fit``, or after those given here if they come sooner."""

    _limits: tuple[int | None, int | None] = (None, None)

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self._limits = _check_count("max_epoch", max_epoch), _check_count("max_batch", max_batch)
        self.max_epoch, self.max_batch = self._limits
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._set_limits(estimator, 0, 0)
        self.current_epoch = self.current_batch = 0
        self.stop_training = False

    def _resumed(self, estimator: Any) -> None:
        # The Estimator's limits are what remains to be done, so these counts stay at 0.
        self._set_limits(estimator, estimator.current_epoch, estimator.current_batch)

    def _set_limits(self, estimator: Any, *done: int) -> None:
        own = [limit and max(limit - count, 1) for limit, count in zip(self._limits, done, strict=True)]
        pairs = zip(own, (estimator.max_epoch, estimator.max_batch), strict=True)
        self.max_epoch, self.max_batch = (min(filter(None, pair), default=None) for pair in pairs)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        return self._stop_at(self.current_batch, self.max_batch)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        return self._stop_at(self.current_epoch, self.max_epoch)

    def _stop_at(self, count: int, limit: int | None) -> bool:
        self.stop_training = self.stop_training or bool(limit and count >= limit)
        return self.stop_training


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd, Resumable):
    """Ends the fit when a metric no longer improves.

    Args:
        monitor: One of ``estimator.train_metrics`` or ``estimator.val_metrics``.
        min_delta: By how much a value must beat the best to count.
        patience: How many scores in a row without improvement end the fit. An epoch without validation has none,
            and NaN is no improvement. 0 acts as 1.
        mode: Whether the ``"min"`` or the ``"max"`` is best. ``"auto"`` knows gluonx's metrics, and others by names
            such as "error" and "recall".
        baseline: The value to beat at first.
    """

    _seen = -1

    def __init__(
        self,
        monitor: Any,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        check_monitor(self, monitor)
        self.monitor = monitor
        self.monitor_op = comparison(monitor, mode)
        self.min_delta = -min_delta if self.monitor_op is np.less else min_delta
        self.patience = patience
        self.baseline = baseline
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training, self._seen = False, -1
        self.best = worst(self.monitor_op) if self.baseline is None else self.baseline

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        check_updated(self, estimator)
        self._start_afresh()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if score := new_score(self, estimator):
            improved = self.monitor_op(score.value - self.min_delta, self.best)
            self.best, self.wait = (score.value, 0) if improved else (self.best, self.wait + 1)
        self.current_epoch += 1
        self._judge()
        return self.stop_training

    def _judge(self) -> None:
        if self.wait >= max(self.patience, 1):
            self.stop_training, self.stopped_epoch = True, self.current_epoch - 1

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if self.stop_training:
            name = self.monitor.get()[0]
            estimator.logger.info(
                f"[Epoch {self.stopped_epoch}] EarlyStoppingHandler: early stopping due to {name} not improving"
            )

    def state_dict(self) -> dict[str, Any]:
        return {"goal": goal_of(self), "best": float(self.best), "wait": self.wait, "seen": self._seen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["goal"] == goal_of(self):
            self.best, self.wait, self._seen = state["best"], state["wait"], state.get("seen", -1)

    def _resumed(self, estimator: Any) -> None:
        self.current_epoch = estimator.current_epoch
        # A run that had stopped stays so, unless it now has more patience.
        self._judge()
        estimator.stop_training = estimator.stop_training or self.stop_training
