"""One pass over a loader: its counts, its time, and the metric updates that can wait."""

from __future__ import annotations

import contextlib
import functools
import itertools
import numbers
import time
from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from ..._core import take_arrays
from ..._errors import UsageError
from ...metric import Loss
from ...nd import NDArray
from ._events import all_ours, is_ours

TRAINING, VALIDATION = "training", "validation"
# Reading a result makes the host wait for the device, so updates are held back until there are this many, or this much.
_MAX_UPDATES, _MAX_BYTES = 64, 2**26


class Sweep:
    """An epoch of training, or an evaluation. While it is ``running`` it is the Estimator's ``_sweep``."""

    def __init__(self, estimator: Any, phase: str, loader: Any, batch_axis: int, handlers: Sequence[Any]) -> None:
        self.estimator, self.phase, self.batch_axis, self.handlers = estimator, phase, batch_axis, handlers
        self.metrics = list(estimator.train_metrics if phase == TRAINING else estimator.val_metrics)
        # The loss is always tracked, by a metric of the user's or else by one that only the sweep updates.
        given = [metric for metric in self.metrics if type(metric) is Loss]
        self.loss, self.owns_loss = (given[0], False) if given else (Loss(f"{phase} loss"), True)
        self.length = length_of(loader)
        self.batches = self.samples = 0
        self.seconds = 0.0
        self._since = time.perf_counter()
        work = getattr(estimator.batch_processor, "fit_batch" if phase == TRAINING else "evaluate_batch")
        # Our own handlers call `catch_up` before they read a metric. The user's code must find them up to date.
        self.may_wait = is_ours(work) and all_ours(handlers, "batch_begin", "batch_end")
        self._waiting: deque[tuple[int, int, Callable[[], None]]] = deque()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        outer, self.estimator._sweep = self.estimator._sweep, self
        if outer is not None:
            outer.catch_up()
            outer.tick()
        try:
            yield
        except BaseException:
            with contextlib.suppress(Exception):  # the first error is the one to see
                self.catch_up()
            raise
        finally:
            self.estimator._sweep = outer
            if outer is not None:
                outer.restart_clock()

    def restart_clock(self) -> None:
        """Leave the time since the last ``tick`` out."""
        self._since = time.perf_counter()

    def tick(self) -> None:
        self.seconds += time.perf_counter() - self._since
        self.restart_clock()

    @property
    def speed(self) -> float:
        """Samples a second, up to the last ``tick``."""
        return self.samples / self.seconds if self.seconds else 0.0

    def count(self, samples: int, loss: Any) -> None:
        """Note a batch that has been run."""
        self.batches += 1
        self.samples += samples
        if self.owns_loss:
            self.later(functools.partial(self.loss.update, None), take_arrays(NDArray, loss)[0])
        self.tick()

    def later(self, update: Callable[..., None], *arguments: Any) -> None:
        """Call ``update`` by the next ``catch_up``, with the values that its arguments have now."""
        arrays, structure = take_arrays(NDArray, arguments)
        held = structure.rebuild([x._kind._wrap(x._value, x.context) for x in arrays])
        self._waiting.append((self.batches, sum(x._value.nbytes for x in arrays), functools.partial(update, *held)))
        if self.batches == 1:  # so that a metric that does not fit the network says so at once
            self.catch_up()
        elif len(self._waiting) > _MAX_UPDATES or sum(size for _, size, _ in self._waiting) > _MAX_BYTES:
            self.catch_up(latest=False)

    def catch_up(self, latest: bool = True) -> None:
        """Make the waiting updates. Without those of the ``latest`` batch, the device has work to do meanwhile."""
        while self._waiting and (latest or self._waiting[0][0] < self.batches):
            self._waiting.popleft()[2]()

    @property
    def tracked(self) -> list[Any]:
        """The metrics, and the loss if it is not among them."""
        return [self.loss, *self.metrics] if self.owns_loss else self.metrics


def sweep_of(estimator: Any) -> Sweep | None:
    """The sweep under way. There is none if the user's own loop calls the handlers."""
    return getattr(estimator, "_sweep", None)


def catch_up(estimator: Any) -> None:
    """Bring the metrics up to date."""
    if sweep := sweep_of(estimator):
        sweep.catch_up()


def named_values(metrics: Sequence[Any]) -> list[tuple[str, Any]]:
    return [pair for metric in metrics for pair in metric.get_name_value()]


def bare(name: str) -> str:
    """A metric's name without its phase."""
    first, _, rest = name.partition(" ")
    return rest if rest and first in (TRAINING, VALIDATION) else name


def unused(name: str, separator: str, taken: Container[str]) -> str:
    """``name``, with a number after it if it is taken."""
    numbered = (f"{name}{separator}{number}" for number in itertools.count(2))
    return next(key for key in itertools.chain([name], numbered) if key not in taken)


def is_one_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) or getattr(value, "size", 0) == 1


def scores(phase: str, metrics: Sequence[Any]) -> dict[str, float]:
    """The values that are single numbers, under distinct names that say the phase."""
    found: dict[str, float] = {}
    for own_name, value in named_values(metrics):
        if is_one_number(value):
            name = own_name if phase in own_name else f"{phase} {bare(own_name)}"
            found[unused(name, " ", found)] = float(value if isinstance(value, numbers.Real) else value.item())
    return found


def length_of(loader: Any) -> int | None:
    """How many batches a loader has, if its sampler can tell."""
    try:
        return len(loader)
    except (TypeError, NotImplementedError):
        return None


def samples_in(batch: Any, batch_axis: int) -> int:
    """The size of a batch, by its first array."""
    if shape := getattr(batch, "shape", None):
        return int(shape[batch_axis if -len(shape) <= batch_axis < len(shape) else 0])
    fields = batch.values() if isinstance(batch, Mapping) else batch if isinstance(batch, list | tuple) else ()
    return next(filter(None, (samples_in(field, batch_axis) for field in fields)), 0)


def learning_rate(trainer: Any) -> float | None:
    """The current rate, or None for an Optax transformation that does not tell it."""
    try:
        return float(trainer.learning_rate)
    except UsageError:
        return None
