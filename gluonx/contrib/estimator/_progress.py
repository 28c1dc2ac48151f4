"""A progress bar, or plain lines where none can be drawn."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import shutil
import sys
import time
from typing import Any

from ... import _processes
from ..._extras import require
from ._events import Closing
from ._logging import LoggingHandler, listed
from ._sweep import TRAINING, Sweep, bare, named_values, sweep_of

_SECONDS_A_FRAME = 0.1


def _is_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


def _can_draw() -> bool:
    with contextlib.suppress(AttributeError, ValueError):  # no stream, or a closed one
        return _is_notebook() or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")
    return False


def _width() -> int:
    return 120 if _is_notebook() else shutil.get_terminal_size().columns - 1


class ProgressHandler(LoggingHandler, Closing):
    """The Estimator's default log: ``LoggingHandler``'s lines with the loss and the speed added, and a progress bar.

    Beside another ``LoggingHandler``, it leaves the lines to that one.

    Args:
        metrics: Those to show. By default, the Estimator's.
        bar: Whether to draw a bar on standard output. By default it is drawn on a terminal or in a notebook, if tqdm
            is installed.
        line_seconds: Where there is no bar, how often to log the progress within an epoch.
    """

    def __init__(
        self, metrics: Any = None, bar: bool | None = None, line_seconds: float = 10, priority: float = math.inf
    ) -> None:
        super().__init__(metrics=metrics, priority=priority)
        if bar:
            require("tqdm", "logs", "a progress bar")
        self.bar = bar
        self.line_seconds = float(line_seconds)
        self._follows_estimator = metrics is None
        self._others: list[LoggingHandler] = []
        self._meter: Any = None
        self._undo = contextlib.ExitStack()
        self._shown = 0.0

    def _write(self, estimator: Any, line: str) -> None:
        if not self._others:
            super()._write(estimator, line)

    def _look_around(self, handlers: Any) -> None:
        self._others = [each for each in handlers if isinstance(each, LoggingHandler) and each is not self]

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        run = getattr(estimator, "_run", None)
        self._look_around(run.handlers if run else ())
        super().train_begin(estimator, *args, **kwargs)

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if sweep := sweep_of(estimator):
            self._look_around(sweep.handlers)
            self.metrics = sweep.metrics if self._follows_estimator else self.metrics
            self.current_epoch = estimator.current_epoch if estimator._run else self.current_epoch
        super().epoch_begin(estimator, *args, **kwargs)
        self._shown = time.monotonic()
        if sweep and estimator.logger.isEnabledFor(logging.INFO) and _processes.index() == 0:
            self._open(estimator, sweep)

    def _open(self, estimator: Any, sweep: Sweep) -> None:
        if not (_can_draw() if self.bar is None else self.bar):
            return
        try:
            from tqdm import tqdm
        except ImportError:
            return
        total, done = sweep.length, self.batch_index
        if sweep.phase == TRAINING and (limit := estimator._run.last_batch):
            total = min(total or limit, limit - estimator.current_batch + done)
        self._meter = tqdm(
            total=total,
            initial=done,
            file=sys.stdout,
            leave=False,
            position=0,
            ncols=_width(),
            nrows=2,
            bar_format="{n}/{total} |{bar}| {remaining} left{postfix}" if total else "{n}{postfix}",
        )
        self._undo.callback(self._meter.close)
        estimator.logger.addFilter(self._make_way)
        self._undo.callback(estimator.logger.removeFilter, self._make_way)

    def _make_way(self, record: logging.LogRecord) -> bool:
        """Wipe the bar before a line is logged. The next batch draws it again."""
        self._meter.clear()
        self._shown = -math.inf
        return True

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        super().batch_end(estimator, *args, **kwargs)
        sweep, waited = sweep_of(estimator), time.monotonic() - self._shown
        if sweep is None:
            return
        if self._meter is not None:
            if waited >= _SECONDS_A_FRAME or not self._meter.postfix:
                self._draw(sweep)
        elif waited >= self.line_seconds and all(each.log_interval == "epoch" for each in self._others):
            place = f"{sweep.batches}/{sweep.length}" if sweep.length else sweep.batches
            estimator.logger.info(f"[Epoch {self.current_epoch}][Batch {place}] {', '.join(self._values(estimator))}")
            self._shown = time.monotonic()

    def _draw(self, sweep: Sweep) -> None:
        sweep.catch_up(latest=False)
        others = named_values([metric for metric in self.metrics if metric is not sweep.loss])
        values = listed([("loss", sweep.loss.get()[1]), *((bare(name), value) for name, value in others)])
        self._meter.n, self._meter.ncols = sweep.batches, _width()
        # The speed comes first, so that a narrow terminal cuts the last metrics and not it.
        self._meter.set_postfix_str(", ".join([f"{sweep.speed:.{0 if sweep.speed > 99 else 1}f} samples/s", *values]))
        self._shown = time.monotonic()

    def _values(self, estimator: Any) -> list[str]:
        values = super()._values(estimator)
        if sweep := sweep_of(estimator):
            loss = [] if sweep.loss in self.metrics else listed(named_values([sweep.loss]))
            values += [*loss, f"samples/s: {sweep.speed:.1f}"]
        return values

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.close()
        super().epoch_end(estimator, *args, **kwargs)

    def close(self) -> None:
        """Take the bar off the screen."""
        self._undo.close()
        self._meter = None
