"""The history, written to a CSV file and for TensorBoard as it grows."""

from __future__ import annotations

import csv
import io
import math
import os
import re
import time
from typing import Any

from ..._errors import UsageError
from ..._extras import require
from ...formats import Path, atomic_write
from ._events import BatchEnd, Closing, EpochEnd, Resumable, TrainBegin
from ._handlers import is_due
from ._history import BATCHES, EPOCH, RATE, SPEED
from ._sweep import TRAINING, bare, learning_rate, scores, unused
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
        self._is_own = False  # whether the rows after those are this fit's

    def _destination(self) -> str:
        return self.filename

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._columns, self._is_own = None, False
        if self._writes:
            os.makedirs(os.path.dirname(os.path.abspath(self.filename)), exist_ok=True)
            open(self.filename, "ab").close()  # a file that cannot be written should fail now, not after an epoch
            self._earlier = len(self._read()[1]) if self.append else 0

    def _resumed(self, estimator: Any) -> None:
        if self._writes:
            run = estimator._run
            if not self.append:
                # A checkpoint may not have the whole history, as MXNet's have none.
                first = run.history.rows[0][EPOCH] if run.history.rows else estimator.current_epoch
                columns, rows = self._read()
                epochs = [row[columns.index(EPOCH)] for row in rows]
                self._earlier = sum(epoch.isdecimal() and int(epoch) < first for epoch in epochs)
            self._is_own = True
            self._rewrite(run.history.rows)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._writes:
            return
        rows = _history_of(self, estimator)
        if self._columns is None or rows[-1].keys() - self._columns:
            self._rewrite(rows)
            return
        with open(self.filename, "a", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow([rows[-1].get(name, "") for name in self._columns])

    def _read(self) -> tuple[list[str], list[list[Any]]]:
        """The file's columns and its rows that are not empty, all of one length."""
        try:
            # A spreadsheet may have saved the file, with a byte order mark.
            with open(self.filename, encoding="utf-8-sig", newline="") as file:
                table = [row for row in csv.reader(file) if any(row)] or [[EPOCH]]
        except (UnicodeDecodeError, csv.Error) as error:
            raise UsageError(f"Cannot add to '{self.filename}': {error}. Save it as CSV in UTF-8.") from None
        width = max(map(len, table))
        columns, *rows = (row + [""] * (width - len(row)) for row in table)
        if EPOCH not in columns:
            raise UsageError(
                f"'{self.filename}' has no column '{EPOCH}' in its first line, so it is no log to add to. Name "
                "another, or save it with commas and no title."
            )
        return columns, rows

    def _rewrite(self, own: list[dict[str, Any]]) -> None:
        """Write this fit's rows after the earlier ones. Cells that somebody has added to either stay."""
        columns, old = self._read() if self.append or self._is_own else ([EPOCH], [])
        positions = {name: position for position, name in reversed(list(enumerate(columns)))}
        for name in (name for row in own for name in row):
            if positions.setdefault(name, len(columns)) == len(columns):
                columns.append(name)
        old = [row + [""] * (len(columns) - len(row)) for row in old]
        by_epoch = {row[positions[EPOCH]]: row for row in old[self._earlier :]}
        rows = old[: self._earlier]
        for values in own:
            rows.append(by_epoch.get(str(values[EPOCH]), [""] * len(columns)))
            for name, value in values.items():
                rows[-1][positions[name]] = value
        # A row without an epoch is somebody's note.
        rows += [row for row in old[self._earlier :] if not str(row[positions[EPOCH]]).isdecimal()]
        text = io.StringIO()
        csv.writer(text).writerows([columns, *rows])
        with atomic_write(self.filename) as file:
            file.write(text.getvalue().encode())
        self._columns, self._is_own = columns, True

    def state_dict(self) -> dict[str, Any]:
        return {"earlier": self._earlier}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._earlier = state["earlier"]


class TensorBoardHandler(TrainBegin, BatchEnd, EpochEnd, Closing):
    """Writes the history to ``log_dir`` for TensorBoard. The step is the number of batches so far.

    With a ``batch_period``, the training metrics of the epoch so far are written after every so many batches too.
    During a fit, ``writer`` is tensorboardX's ``SummaryWriter``, or None if an earlier process has this folder.
    """

    priority = math.inf

    def __init__(self, log_dir: Path, batch_period: int | None = None) -> None:
        require("tensorboardX", "logs", "TensorBoard logs")
        self.log_dir = os.fspath(log_dir)
        self.batch_period = _check_count("batch_period", batch_period)
        self.writer: Any = None

    def _destination(self) -> str:
        return self.log_dir

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.close()
        self._tags: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()
        if self._writes:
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
                self._add("batch/", name, value, step)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        row = _history_of(self, estimator)[-1]
        if self.writer is None:
            return
        for name, value in row.items():
            phase = name.removesuffix(bare(name)).replace(" ", "/")
            if name != BATCHES:
                self._add(phase, bare(name), value, row[BATCHES])
        self.writer.flush()

    def _add(self, group: str, name: str, value: float | None, step: int) -> None:
        if value is None:
            return
        if (group, name) not in self._tags:
            # A tag may have few characters, so two names can come out alike.
            tag = "samples_per_second" if name == SPEED else re.sub(r"[^-\w.]", "_", name)
            self._tags[group, name] = unused(group + tag, "_", self._taken)
            self._taken.add(self._tags[group, name])
        self.writer.add_scalar(self._tags[group, name], value, step)

    def close(self) -> None:
        """Write what is still queued, and close the file."""
        writer, self.writer = self.writer, None
        if writer is not None:
            writer.close()


def _history_of(handler: Any, estimator: Any) -> list[dict[str, Any]]:
    if estimator._run is None or estimator._sweep.phase != TRAINING:
        raise UsageError(f"{type(handler).__name__} logs a fit, validation included. Give it to fit, not to evaluate.")
    return list(estimator.history.rows)
