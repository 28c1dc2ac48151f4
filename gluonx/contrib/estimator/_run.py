"""The loop of one fit."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import _processes
from ..._errors import UsageError
from ...metric import EvalMetric
from ...trainer import from_every_process
from ._events import EVENTS, all_ours, closing, is_ours
from ._handlers import GradientUpdateHandler, ValidationHandler
from ._history import BATCHES, EPOCH, RATE, SECONDS, SPEED, History
from ._monitor import among, reading_of
from ._pooling import add_sums
from ._resuming import Resumption, loader_state
from ._settings import Settings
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
        self.settings = Settings(estimator)
        self.validators = [each for each in handlers if isinstance(each, ValidationHandler)]
        self.validates = bool(self.validators)  # in any process
        # How many batches the weights have been trained on. For the latest validation, that and each metric's reading.
        self.trained = 0
        self.validated: tuple[int, dict[int, tuple[float, float]]] | None = None
        self.pools_validation = self._validates_in_step = False
        # The metrics that validation may update, and the positions of those that it is known to.
        monitors = [each.monitor for each in handlers if isinstance(getattr(each, "monitor", None), EvalMetric)]
        own = [each for each in monitors if not among(each, [*estimator.train_metrics, *estimator.val_metrics])]
        self.watched = [*estimator.val_metrics, *own]
        self.followed = set(range(len(estimator.val_metrics)))
        validates_within = any(each.batch_period for each in self.validators)
        self._may_change = validates_within or not all_ours(handlers, "batch_begin", "batch_end")

    def train(self) -> None:
        estimator = self.estimator
        estimator.history, estimator.stop_training, estimator.loop_reason = self.history, False, None
        estimator.current_epoch = estimator.current_batch = estimator.compiled_batches = estimator.loop_batches = 0
        estimator.trainer._span_processes()
        self._compare_processes()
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
            self.settings.remember()

    def _compare_processes(self) -> None:
        """Find out who writes which files, and whether all validate together."""
        if _processes.count() == 1:
            return
        places = [place and os.path.realpath(place) for place in (each._destination() for each in self.handlers)]
        periods = [(each.epoch_period, each.batch_period, is_ours(each.eval_fn)) for each in self.validators]
        everyone = from_every_process((places, periods))
        taken = {place for earlier, _ in everyone[: _processes.index()] for place in earlier}
        for handler, place in zip(self.handlers, places, strict=True):
            if place:
                handler._writes = place not in taken
        self.validates = any(each for _, each in everyone)
        self._validates_in_step = all(each == periods for _, each in everyone) and all(ours for *_, ours in periods)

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
            if not sweep.batches and not loader_state(self.loader)["rolled over"]:
                raise UsageError("train_data gave no batch. Check that its data set has at least batch_size samples.")
            # An epoch that `batches` cut short goes on if the run is resumed with more.
            if not (stopped and estimator.current_batch == self.last_batch):
                self.epoch_start = None
                add_sums(sweep.tracked)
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
        self.trained = estimator.current_batch + 1
        sweep.count(int(_processes.gather(samples_in(batch, estimator.batch_axis)).sum()), loss)
        stopping = self._fire("batch_end", listeners, batch=batch, pred=pred, label=label, loss=loss)
        return bool(_processes.gather(stopping).any())

    def _fire(self, event: str, listeners: Sequence[Any] | None = None, **kwargs: Any) -> bool:
        """Call an event's handlers, and say whether any asks to stop."""
        estimator = self.estimator
        listeners = self.listeners[event] if listeners is None else listeners
        answers = [getattr(each, event)(estimator, **kwargs) for each in listeners]
        estimator.current_batch += event == "batch_end"
        estimator.current_epoch += event == "epoch_end"
        while self.after_event:
            self.after_event.pop(0)()
        return event.endswith("end") and (any(answers) or bool(estimator.stop_training))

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
        if not self.validators:
            self._keep_readings()

    @contextlib.contextmanager
    def validating(self) -> Iterator[None]:
        """Record what a ValidationHandler finds. Its function may update the metrics without ``evaluate``."""
        self.pools_validation = self._validates_in_step
        before = {i: repr(reading_of(each)) for i, each in enumerate(self.watched) if i not in self.followed}
        try:
            yield
        finally:
            self.pools_validation = False
        self.row.update((self._evaluated or {}) | scores(VALIDATION, self.estimator.val_metrics))
        self._evaluated, self._validated = None, True
        self.followed |= {i for i, reading in before.items() if repr(reading_of(self.watched[i])) != reading}
        self._keep_readings()

    def _keep_readings(self) -> None:
        self.validated = self.trained, {i: reading_of(self.watched[i]) for i in self.followed}
