"""The loop of one fit."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import _processes
from ..._errors import UsageError
from ._events import EVENTS, all_ours, closing, is_ours
from ._handlers import GradientUpdateHandler, ValidationHandler
from ._history import BATCHES, EPOCH, RATE, SECONDS, SPEED, History
from ._resuming import Resumption, loader_state
from ._sweep import TRAINING, VALIDATION, Sweep, learning_rate, length_of, samples_in, scores


class Run:
    """A fit under way. Meanwhile it is the Estimator's ``_run``."""

    def __init__(self, estimator: Any, loader: Any, handlers: Sequence[Any], compiled: bool | None) -> None:
        self.estimator, self.loader, self.handlers = estimator, loader, handlers
        self.listeners = dict(zip(EVENTS, estimator._categorize_handlers(handlers), strict=True))
        self.history = History()
        self.last_batch = estimator.max_batch
        # Set by a CheckpointHandler: where to go on from, and what to do once an event's handlers have all run.
        self.resumption: Resumption | None = None
        self.after_event: list[Callable[[], None]] = []
        # While an epoch has batches left: the random state from which its order was drawn.
        self.epoch_start: dict[str, Any] | None = None
        self.row: dict[str, Any] = {}
        self._evaluated: dict[str, float] | None = None
        self._validated = False
        self._compiled = compiled
        validates_within = any(isinstance(each, ValidationHandler) and each.batch_period for each in handlers)
        self._may_change = validates_within or not all_ours(handlers, "batch_begin", "batch_end")

    def train(self) -> None:
        estimator = self.estimator
        estimator.history, estimator.stop_training, estimator.loop_reason = self.history, False, None
        estimator.current_epoch = estimator.current_batch = estimator.compiled_batches = estimator.loop_batches = 0
        estimator.trainer._span_processes()
        estimator._compiler.start(self.handlers, self._compiled)
        outer, estimator._run = estimator._run, self
        try:
            with closing(self.handlers):
                self._fire("train_begin")
                if self.resumption is not None:
                    self.resumption.restore_handlers(self)
                while not estimator.stop_training:
                    self._epoch()
                self._fire("train_end")
        finally:
            estimator._run = outer
            estimator._compiler.stop()

    def _epoch(self) -> None:
        estimator = self.estimator
        if not _processes.agree(length := length_of(self.loader)):
            raise UsageError(f"Every process must have as many batches as the others, and this one has {length}.")
        sweep = Sweep(estimator, TRAINING, self.loader, estimator.batch_axis, self.handlers)
        self.row, self._validated = {}, False
        with sweep.running():
            self._fire("epoch_begin")
            if (rate := learning_rate(estimator.trainer)) is not None:
                self.row[RATE] = rate
            with contextlib.closing(self._batches(sweep)) as batches:
                stopped = any(self._batch(sweep, batch) for batch in batches)
            sweep.catch_up()
            sweep.tick()
            if not sweep.batches:
                self._complain_of_no_batches()
            # An epoch that `batches` cut short goes on if the run is resumed with more.
            if not (stopped and estimator.current_batch == self.last_batch):
                self.epoch_start = None
            self._record(sweep)
            stopping = self._fire("epoch_end")
            estimator.stop_training = bool(_processes.gather(stopping).any())

    def _batches(self, sweep: Sweep) -> Any:
        resumption, self.resumption = self.resumption, None
        batches: Iterator[Any]
        if resumption is not None and resumption.is_within_epoch:
            batches = resumption.rest_of_epoch(self, sweep)
        else:
            self.epoch_start = loader_state(self.loader)
            batches = iter(self.loader)
        self.estimator._compiler.survey(self.estimator)
        sweep.restart_clock()
        yield from batches

    def _batch(self, sweep: Sweep, batch: Any) -> bool:
        """Train on a batch, and say whether that ends the epoch."""
        estimator = self.estimator
        self._fire("batch_begin", batch=batch)
        if self._may_change:
            estimator._compiler.survey(estimator)
        results = estimator._compiler.run(estimator, batch)
        listeners = self.listeners["batch_end"]
        if results is None:
            _, label, pred, loss = estimator.batch_processor.fit_batch(estimator, batch, estimator.batch_axis)
            estimator.loop_batches += 1
        else:
            label, pred, loss = results
            listeners = [each for each in listeners if not isinstance(each, GradientUpdateHandler)]
            estimator.compiled_batches += 1
        sweep.count(int(_processes.gather(samples_in(batch, estimator.batch_axis)).sum()), loss)
        stopping = self._fire("batch_end", listeners, batch=batch, pred=pred, label=label, loss=loss)
        return bool(_processes.gather(stopping).any())

    def _fire(self, event: str, listeners: Sequence[Any] | None = None, **kwargs: Any) -> bool:
        """Call an event's handlers, and say whether any asks to stop."""
        estimator, answers = self.estimator, []
        waiting = [getattr(each, event) for each in (self.listeners[event] if listeners is None else listeners)]
        while waiting:
            method = waiting.pop(0)
            try:
                answers.append(method(estimator, **kwargs))
            except BaseException:
                # The user's handler failed after a checkpoint was begun. Complete it, if none of theirs is passed over.
                if self.after_event and not is_ours(method) and all(map(is_ours, waiting)) and _processes.count() == 1:
                    for method in waiting:
                        method(estimator, **kwargs)
                    self._finish(event)
                raise
        self._finish(event)
        return event.endswith("end") and (any(answers) or bool(estimator.stop_training))

    def _finish(self, event: str) -> None:
        self.estimator.current_batch += event == "batch_end"
        self.estimator.current_epoch += event == "epoch_end"
        while self.after_event:
            self.after_event.pop(0)()

    def _complain_of_no_batches(self) -> None:
        if loader_state(self.loader)["rolled over"]:
            return
        message = "train_data gave no batch. Check that its data set has at least batch_size samples."
        if self.last_batch:
            raise UsageError(message)
        warnings.warn(message, stacklevel=5)

    def _record(self, sweep: Sweep) -> None:
        """Add the epoch to the history. Its row stays open to the validation that follows."""
        self.name_loss(sweep)
        counts = {EPOCH: self.estimator.current_epoch, BATCHES: self.estimator.current_batch}
        self.row = counts | {SECONDS: sweep.seconds, SPEED: sweep.speed} | self.row | scores(TRAINING, sweep.tracked)
        self.history.rows.append(self.row)

    def name_loss(self, sweep: Sweep) -> None:
        self.history._aliases[f"{sweep.phase} loss"] = next(iter(scores(sweep.phase, [sweep.loss])))

    def note_evaluation(self, sweep: Sweep) -> None:
        """Record what ``evaluate`` found, unless a ValidationHandler has spoken: it may be of other data."""
        self.name_loss(sweep)
        self._evaluated = scores(VALIDATION, sweep.tracked)
        if not self._validated:
            self.row.update(self._evaluated)

    def note_validation(self) -> None:
        """Record what a ValidationHandler found. Its function may have updated the metrics without ``evaluate``."""
        self.row.update((self._evaluated or {}) | scores(VALIDATION, self.estimator.val_metrics))
        self._evaluated, self._validated = None, True
