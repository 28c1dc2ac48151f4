"""The ``.run`` file of a checkpoint, from which a fit goes on as if it had never stopped."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ... import _processes
from ..._streams import random_restorer, random_snapshot
from ...context import cpu
from ...metric import CompositeEvalMetric
from ...optimizer import MismatchError, checking, from_plain, plain_attributes, set_attributes, to_plain
from ...trainer import from_every_process, load_run, place_of, place_restorer, save_run
from ._events import EVENTS, Resumable, all_ours
from ._history import EPOCH, RATE
from ._logging import LoggingHandler
from ._monitor import plain_name
from ._sweep import Sweep

if TYPE_CHECKING:
    from ._run import Run

VERSION = 2


def loader_state(loader: Any) -> dict[str, Any]:
    """What decides the batches of the loader's next epoch."""
    rolled_over = getattr(getattr(loader, "_batch_sampler", None), "_prev", ())
    return {"random": random_snapshot(), "rolled over": list(rolled_over)}


def roll_over(loader: Any, samples: list[Any]) -> None:
    if hasattr(getattr(loader, "_batch_sampler", None), "_prev"):
        loader._batch_sampler._prev = list(samples)


def _place(loader: Any, within: bool) -> Any:
    """The loader's place, if it can tell that. A fit can resume without, so a checkpoint never fails for it."""
    with contextlib.suppress(TypeError):
        return place_of(loader, within) if loader._knows_place else None
    return None


def save(path: str, run: Run) -> None:
    """Write the state of a fit that is between two events. Every process must call this."""
    estimator, sweep = run.estimator, run.estimator._sweep
    sweep.catch_up()
    within = run.epoch_start is not None
    epoch = run.row.get(EPOCH, estimator.current_epoch) if within else estimator.current_epoch
    handlers = {key: to_plain(each.state_dict(), f"The state of {key}") for key, each in _resumable(run.handlers)}
    own = {
        "place": _place(run.loader, within),
        "history": [row for row in run.history.rows if row[EPOCH] < epoch],
        "losses": run.history._aliases,
        "handlers": handlers,
        "metrics": {key: plain_attributes(each, ("name",)) for key, each in _metric_parts(estimator, sweep)},
        "loader": run.epoch_start if within else {"rolled over": loader_state(run.loader)["rolled over"]},
        "progress": (sweep.batches, sweep.samples, sweep.seconds, run.row) if within else None,
        "validated": run.validated,
        "settings": run.settings.values,
    }
    processes = from_plain(from_every_process(own), cpu())
    fit = {"version": VERSION, "epoch": epoch, "batch": estimator.current_batch, "processes": processes}
    save_run(path, estimator.net, estimator.trainer, fit=fit)


class Resumption:
    """Where a fit goes on from. Without a ``.run`` file, only the counts are known."""

    def __init__(self, epoch: int, batch: int, path: str | None = None, own: dict[str, Any] | None = None) -> None:
        self.epoch, self.batch = epoch, batch
        self._path = path or ""
        self._own = own or {}
        self.is_within_epoch = bool(self._own.get("progress"))

    @classmethod
    def load(cls, path: str, estimator: Any) -> Resumption:
        """Put the parameters, the optimizer and the random state in place, and hold the rest."""
        extras = load_run(path, estimator.net, estimator.trainer, estimator.context)
        with checking(f"'{path}'"):
            fit = extras["fit"]
            if not 1 <= fit["version"] <= VERSION:
                raise MismatchError(f"its fit is of version {fit['version']}, and this gluonx reads up to {VERSION}")
            own = fit["processes"][min(_processes.index(), len(fit["processes"]) - 1)]
            if len(fit["processes"]) != _processes.count():
                own["place"] = None
            if run := getattr(estimator, "_run", None):
                # Version 1 does not say what the script had set. Without the user's handlers, it set everything.
                unknown = {} if all_ours(run.handlers, *EVENTS) else run.settings.values
                run.settings.reapply(own.get("settings", unknown))
            return cls(int(fit["epoch"]), int(fit["batch"]), path, own)

    def restore_counts(self, run: Run) -> None:
        run.estimator.current_epoch, run.estimator.current_batch = self.epoch, self.batch
        run.trained, run.validated = self.batch, self._own.get("validated")
        run.followed |= {position for position in (run.validated or (0, ()))[1] if position < len(run.watched)}
        if self._own:
            run.history.rows[:], run.history._aliases = self._own["history"], self._own["losses"]
            roll_over(run.loader, self._own["loader"]["rolled over"])
        if self._own.get("place") and not self.is_within_epoch:
            with contextlib.suppress(MismatchError):  # a new epoch may have another loader
                place_restorer(run.loader, self._own["place"])()

    def restore_handlers(self, run: Run) -> None:
        """Restore the metrics and the handlers, which their ``train_begin`` has reset."""
        self._restore_states(run, None)
        for handler in run.handlers:
            handler._resumed(run.estimator)

    def _restore_states(self, run: Run, sweep: Sweep | None) -> None:
        for key, part in _metric_parts(run.estimator, sweep):
            set_attributes(part, self._own.get("metrics", {}).get(key, {}))
        for key, handler in _resumable(run.handlers):
            if key in self._own.get("handlers", {}):
                handler.load_state_dict(self._own["handlers"][key])

    def rest_of_epoch(self, run: Run, sweep: Sweep) -> Iterator[Any]:
        """The batches that the interrupted epoch had left. Its ``epoch_begin`` has been called again."""
        sweep.batches, sweep.samples, sweep.seconds, run.row = self._own["progress"]
        run.row = {name: value for name, value in run.row.items() if EPOCH not in run.row or name == RATE}
        run.epoch_start = self._own["loader"]
        place = self._own.get("place")
        if place and place["epoch"] and run.loader._knows_place:
            with checking(f"'{self._path}'"):
                place_restorer(run.loader, place)()
            batches = iter(run.loader)
        else:  # an older file, or a loader with an __iter__ of its own
            random_restorer(self._own["loader"]["random"])()
            batches = iter(run.loader)
            collections.deque(itertools.islice(batches, sweep.batches), maxlen=0)
        # This undoes what skipping drew, and whatever the handlers have now done twice, such as lowering the rate.
        self._own = Resumption.load(self._path, run.estimator)._own
        self._restore_states(run, sweep)
        for handler in run.handlers:
            if isinstance(handler, LoggingHandler):
                handler._resumed(run.estimator)
        return batches


def _numbered(pairs: Sequence[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    counts: collections.Counter[str] = collections.Counter()
    for name, item in pairs:
        yield f"{name}#{counts[name]}", item
        counts[name] += 1


def _resumable(handlers: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return _numbered([(type(each).__name__, each) for each in handlers if isinstance(each, Resumable)])


def _metric_parts(estimator: Any, sweep: Sweep | None) -> Iterator[tuple[str, Any]]:
    """Each metric, and each object in which one of gluonx's keeps its counts."""
    metrics = [*estimator.train_metrics, *estimator.val_metrics, *([sweep.loss] if sweep and sweep.owns_loss else [])]
    for metric in metrics:
        if isinstance(metric, CompositeEvalMetric):
            metrics.extend(metric.metrics)
    for key, metric in _numbered([(plain_name(metric), metric) for metric in metrics]):
        yield key, metric
        for name, value in vars(metric).items():
            if type(value).__module__ == "gluonx.metric":
                yield f"{key}.{name}", value
