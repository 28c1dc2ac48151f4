"""The lines of a fit's log, in MXNet's form."""

from __future__ import annotations

import math
import numbers
import time
from typing import Any

from ._events import BatchBegin, BatchEnd, EpochBegin, EpochEnd, Resumable, TrainBegin, TrainEnd
from ._sweep import TRAINING, catch_up, learning_rate, named_values, samples_in, sweep_of
from .utils import _check_metrics


def listed(values: list[tuple[str, Any]]) -> list[str]:
    return [f"{name}: {value:.4f}" if isinstance(value, numbers.Real) else f"{name}: {value}" for name, value in values]


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd, Resumable):
    """Writes to ``estimator.logger`` as the fit and each epoch begin and end.

    Args:
        log_interval: ``"epoch"``, or a number, to write a line for every so many batches too.
        metrics: Those whose values end each line.
    """

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, numbers.Integral) and int(log_interval) > 0):
            raise ValueError(f"log_interval must be 'epoch' or a number of batches from 1 up, not {log_interval!r}.")
        self.log_interval: Any = log_interval
        self.metrics = _check_metrics(metrics)
        self.priority = priority
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.log_interval_time = 0.0
        self.train_start = self.epoch_start = self.batch_start = time.time()

    def _values(self, estimator: Any) -> list[str]:
        catch_up(estimator)
        return listed(named_values(self.metrics))

    def _write(self, estimator: Any, line: str) -> None:
        estimator.logger.info(line)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._start_afresh()
        line = f"Training begin: using optimizer {type(estimator.trainer.optimizer).__name__}"
        rate = learning_rate(estimator.trainer)
        self._write(estimator, line if rate is None else f"{line} with current learning rate {rate:.4f} ")
        count, unit = (estimator.max_epoch, "epochs") if estimator.max_epoch else (estimator.max_batch, "batches")
        self._write(estimator, f"Train for {int(count)} {unit}.")

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        line = f"Train finished using total {int(time.time() - self.train_start)}s with {self.current_epoch} epochs."
        self._write(estimator, f"{line} {', '.join(self._values(estimator))}".rstrip())

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.epoch_start = time.time()
        if not self._is_training(estimator):
            self._write(estimator, "Validation Begin")
            return
        line, rate = f"[Epoch {self.current_epoch}] Begin", learning_rate(estimator.trainer)
        self._write(estimator, line if rate is None else f"{line}, current learning rate: {rate:.4f}")

    def _is_training(self, estimator: Any) -> bool:
        if not self.metrics and (sweep := sweep_of(estimator)):
            return sweep.phase == TRAINING
        return any(TRAINING in metric.name for metric in self.metrics)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        line = f"[Epoch {self.current_epoch}] Finished in {time.time() - self.epoch_start:.3f}s"
        self._write(estimator, ", ".join([line, *self._values(estimator)]))
        self.current_epoch += 1
        self.batch_index = 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if self.log_interval != "epoch":
            sweep = sweep_of(estimator)
            self.processed_samples += samples_in(kwargs["batch"], sweep.batch_axis if sweep else 0)
            # The values come first, since the time should include waiting for them.
            values = None if self.batch_index % self.log_interval else ", ".join(self._values(estimator))
            self.log_interval_time += time.time() - self.batch_start
            if values is not None:
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
                self._write(estimator, f"{place} time/interval: {self.log_interval_time:.3f}s {values}".rstrip())
                self.log_interval_time = 0.0
        self.batch_index += 1

    def state_dict(self) -> dict[str, Any]:
        return {"processed_samples": self.processed_samples}

    def _resumed(self, estimator: Any) -> None:
        sweep = sweep_of(estimator)
        self.current_epoch, self.batch_index = estimator.current_epoch, sweep.batches if sweep else 0
