"""The base classes by which a handler says which events it wants."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any


class EventHandler:
    """The base of handlers. They are called in rising order of their ``priority``, which is 0 if they have none."""

    # False in a process whose `_destination` is that of an earlier process too.
    _writes = True

    def _destination(self) -> str | None:
        """The file or folder that it writes."""
        return None

    def _resumed(self, estimator: Any) -> None:
        """Take up the counts of a run that continues from a checkpoint."""


class TrainBegin(EventHandler):
    """A handler of the start of ``fit``."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once, before the first epoch."""


class TrainEnd(EventHandler):
    """A handler of the end of ``fit``."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once after the last epoch, unless an exception has ended the fit."""


class EpochBegin(EventHandler):
    """A handler of the start of each epoch, or of ``evaluate``."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first batch is loaded."""


class EpochEnd(EventHandler):
    """A handler of the end of each epoch, or of ``evaluate``."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last batch. Return True to end the fit."""
        return False


class BatchBegin(EventHandler):
    """A handler of the start of each batch."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword ``batch``, which is what the loader gave."""


class BatchEnd(EventHandler):
    """A handler of the end of each batch."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with ``batch``, and ``pred``, ``label`` and ``loss``, which are lists with an item for each context.

        Return True to end the epoch.
        """
        return False


class Closing(EventHandler):
    """A handler that holds something open."""

    def close(self) -> None:
        """Called when ``fit`` or ``evaluate`` ends, even by an exception or Ctrl-C, and even if it had not begun."""


class Resumable(EventHandler):
    """A handler whose state is kept in checkpoints."""

    def state_dict(self) -> dict[str, Any]:
        """What to keep: None, numbers, strings and arrays, in lists, tuples and dicts."""
        raise NotImplementedError(f"{type(self).__name__} must define state_dict(self).")

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what ``state_dict`` gave. This comes after every ``train_begin``."""
        vars(self).update(state)


EVENTS = {
    "train_begin": TrainBegin,
    "epoch_begin": EpochBegin,
    "batch_begin": BatchBegin,
    "batch_end": BatchEnd,
    "epoch_end": EpochEnd,
    "train_end": TrainEnd,
}


def _check_event_handlers(handlers: Any) -> list[Any]:
    """One handler, several or None, as a new list."""
    found = list(handlers) if isinstance(handlers, Iterable) else [] if handlers is None else [handlers]
    for handler in found:
        if not isinstance(handler, EventHandler):
            raise ValueError(
                f"event_handlers must be instances of classes that derive from EpochEnd, BatchEnd or another "
                f"EventHandler, and {handler!r} is not."
            )
    return found


def is_ours(function: Any) -> bool:
    """Whether a function or method is gluonx's own, so that what it reads and changes is known."""
    return bool(getattr(function, "__globals__", {}).get("__name__", "").startswith("gluonx."))


def all_ours(handlers: Iterable[Any], *events: str) -> bool:
    """Whether these events run none of the user's code."""
    return all(is_ours(getattr(each, event)) for each in handlers for event in events if hasattr(each, event))


@contextlib.contextmanager
def closing(handlers: Iterable[Any]) -> Iterator[None]:
    """Close every handler afterwards, even if closing one of them fails."""
    with contextlib.ExitStack() as stack:
        for handler in handlers:
            if isinstance(handler, Closing):
                stack.callback(handler.close)
        yield
