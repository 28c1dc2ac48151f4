"""Callbacks for ``Module.fit``. They log through the root logger, in the form that MXNet's log parsers read."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from ._errors import UsageError
from .model import BatchEndParam, save_checkpoint

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def _at_ends_of(period: int, save: Callable[..., object]) -> Callable[..., None]:
    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % int(max(1, period)) == 0:
            save(iter_no + 1, sym, arg, aux)

    return callback


def module_checkpoint(
    mod: Any, prefix: Any, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An ``epoch_end_callback`` that calls ``mod.save_checkpoint`` every ``period`` epochs."""
    return _at_ends_of(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states))


def do_checkpoint(prefix: Any, period: int = 1) -> Callable[..., None]:
    """An ``epoch_end_callback`` that saves the graph and the parameters every ``period`` epochs."""
    return _at_ends_of(period, lambda *state: save_checkpoint(prefix, *state))


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A ``batch_end_callback`` that logs the metric every ``period`` batches. ``auto_reset`` then clears it."""

    def callback(param: BatchEndParam) -> None:
        if param.eval_metric is not None and param.nbatch % period == 0:
            for name, value in param.eval_metric.get_name_value():
                logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
            if auto_reset:
                param.eval_metric.reset_local()

    return callback


class Speedometer:
    """A ``batch_end_callback`` that logs samples per second, and the metric, every ``frequent`` batches.

    With ``auto_reset``, each line has the metric of the batches since the one before.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        if frequent <= 0:
            raise UsageError(f"frequent is a number of batches, so it cannot be {frequent}.")
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0

    def __call__(self, param: BatchEndParam) -> None:
        count = param.nbatch
        is_running, self.init, self.last_count = self.init and count >= self.last_count, True, count
        if is_running and count % self.frequent:
            return
        if is_running:
            self._log(param)
        self.tic = time.time()

    def _log(self, param: BatchEndParam) -> None:
        count, metric, elapsed = param.nbatch, param.eval_metric, time.time() - self.tic
        speed = f"Speed: {self.frequent * self.batch_size / elapsed if elapsed else math.inf:.2f} samples/sec"
        if metric is None:
            logging.info("Iter[%d] Batch [%d]\t%s", param.epoch, count, speed)
            return
        scores = "".join("\t%s=%f" % pair for pair in map(tuple, metric.get_name_value()))  # noqa: UP031
        if self.auto_reset:
            metric.reset_local()
        start = count - self.frequent if self.auto_reset else 0
        logging.info("Epoch[%d] Batch [%d-%d]\t%s%s", param.epoch, start, count, speed, scores)


class ProgressBar:
    """A ``batch_end_callback`` that logs a bar of ``length`` characters, which is full after ``total`` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = ("=" * round(self.bar_len * param.nbatch / self.total)).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """An ``eval_end_callback`` that logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
