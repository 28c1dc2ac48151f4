"""The history, written to a CSV file and for TensorBoard as it grows."""

from __future__ import annotations

import csv
import io
import math
import os
import re
import time
from typing import Any

from ... import _processes
from ..._errors import UsageError
from ..._extras import require
from ...formats import atomic_write
from ...formats._files import Path
from ._events import BatchEnd, Closing, EpochEnd, Resumable, TrainBegin
from ._handlers import is_due
from ._history import BATCHES, EPOCH, RATE, SPEED
from ._sweep import TRAINING, bare, learning_rate, scores
from .utils import _check_count


class CSVHandler(TrainBegin, EpochEnd, Resumable):
    """Writes a row of the history to a CSV file after each epoch.

    A new fit replaces the file, or with ``append=True`` adds to it. One that resumes keeps the rows up to its
    checkpoint, and writes the later ones again.
    """

    priority = math.inf

    def __init__(self, filename: Path, append: bool = False) -> None:
        self.filename = os.fspath(filename)
        self.append = append
        self._columns: list[str] | None = None
        self._earlier = 0  # how many rows are those of other fits

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._columns = None
        if _processes.index() == 0:
            os.makedirs(os.path.dirname(os.path.abspath(self.filename)), exist_ok=True)
            open(self.filename, "ab").close()  # a file that cannot be written should fail now, not after an epoch
            self._earlier = len(self._read()) if self.append else 0

    def _resumed(self, estimator: Any) -> None:
        if _processes.index() == 0:
            run = estimator._run
            if not self.append:
                # A checkpoint may not have the whole history, as MXNet's have none.
                first = run.history.rows[0][EPOCH] if run.history.rows else estimator.current_epoch
                self._earlier = sum(row[EPOCH].isdecimal() and int(row[EPOCH]) < first for row in self._read())
            self._rewrite(run.history.rows)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if _processes.index() != 0:
            return
        rows = _history_of(self, estimator)
        if self._columns is None or rows[-1].keys() - self._columns:
            self._rewrite(rows)
            return
        with open(self.filename, "a", encoding="utf-8", newline="") as file:
            csv.DictWriter(file, self._columns).writerow(rows[-1])

    def _read(self) -> list[dict[str, Any]]:
        # A spreadsheet may have saved the file, with a byte order mark.
        with open(self.filename, encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            if reader.fieldnames and EPOCH not in reader.fieldnames:
                raise UsageError(f"'{self.filename}' has no column '{EPOCH}', so it is no log to add to. Name another.")
            return [{name: value or "" for name, value in row.items() if name is not None} for row in reader]

    def _rewrite(self, own: list[dict[str, Any]]) -> None:
        rows = [*(self._read()[: self._earlier] if self._earlier else ()), *own]
        self._columns = list(dict.fromkeys([EPOCH, *(name for row in rows for name in row)]))
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns)
        writer.writeheader()
        writer.writerows(rows)
        with atomic_write(self.filename) as file:
            file.write(text.getvalue().encode())

    def state_dict(self) -> dict[str, Any]:
        return {"earlier": self._earlier}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earlier = state["earlier"]


class TensorBoardHandler(TrainBegin, BatchEnd, EpochEnd, Closing):
    """Writes the history to ``log_dir`` for TensorBoard. The step is the number of batches so far.

    With a ``batch_period``, the training metrics of the epoch so far are written after every so many batches too.
    During a fit, ``writer`` is tensorboardX's ``SummaryWriter``, or None in a process other than the first.
    """

    priority = math.inf

    def __init__(self, log_dir: Path, batch_period: int | None = None) -> None:
        require("tensorboardX", "logs", "TensorBoard logs")
        self.log_dir = os.fspath(log_dir)
        self.batch_period = _check_count("batch_period", batch_period)
        self.writer: Any = None

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.close()
        if _processes.index() == 0:
            library = require("tensorboardX", "logs", "TensorBoard logs")
            # Files are named by the second, and two fits may start within one.
            self.writer = library.SummaryWriter(self.log_dir, flush_secs=10, filename_suffix=f".{time.time_ns()}")

    def _resumed(self, estimator: Any) -> None:
        if self.writer is not None:
            # This has TensorBoard hide what the interrupted run wrote after its checkpoint.
            events = require("tensorboardX.proto.event_pb2", "logs", "TensorBoard logs")
            start = events.Event(session_log=events.SessionLog(status=events.SessionLog.START))
            self.writer.file_writer.add_event(start, estimator.current_batch + 1)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        step, sweep = estimator.current_batch + 1, estimator._sweep
        if self.writer is not None and is_due(step, self.batch_period):
            sweep.catch_up()
            values = {bare(name): value for name, value in scores(TRAINING, sweep.tracked).items()}
            for name, value in (values | {RATE: learning_rate(estimator.trainer), SPEED: sweep.speed}).items():
                self._add(f"batch/{_tag(name)}", value, step)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        row = _history_of(self, estimator)[-1]
        if self.writer is None:
            return
        for name, value in row.items():
            phase = name.removesuffix(bare(name)).replace(" ", "/")
            if name != BATCHES:
                self._add(phase + _tag(bare(name)), value, row[BATCHES])
        self.writer.flush()

    def _add(self, tag: str, value: float | None, step: int) -> None:
        if value is not None:
            self.writer.add_scalar(tag, value, step)

    def close(self) -> None:
        """Write what is still queued, and close the file."""
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.close()


def _tag(name: str) -> str:
    return "samples_per_second" if name == SPEED else re.sub(r"[^-\w.]", "_", name)


def _history_of(handler: Any, estimator: Any) -> list[dict[str, Any]]:
    if estimator._run is None or estimator._sweep.phase != TRAINING:
        raise UsageError(f"{type(handler).__name__} logs a fit, validation included. Give it to fit, not to evaluate.")
    return list(estimator.history.rows)
