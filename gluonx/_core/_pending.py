"""Values that cannot be computed until other contexts have been called, and the tasks that compute them.

Nothing here blocks. A task runs in whichever thread supplies its last input. Reading a pending value forces it: every
rendezvous that it depends on goes ahead with the contexts that have arrived.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias, final

import jax
import numpy as np

from ..base import MXNetError
from ._forks import fork_safe_lock
from ._types import Shaped

# Guards the links between tasks, since each context of a network may be driven by its own thread.
LOCK = fork_safe_lock()
_clock = itertools.count()


class _Own(threading.local):
    def __init__(self) -> None:
        self.tasks: weakref.WeakSet[Task] = weakref.WeakSet()


_OWN = _Own()


@final
class Pending:
    """A future of known shape and dtype. If its ``task`` fails, it becomes ``fallback``, or raises when read."""

    __slots__ = ("shape", "dtype", "task", "value", "error", "fallback")

    def __init__(self, like: Shaped, task: Task) -> None:
        self.shape = like.shape
        self.dtype = like.dtype
        self.task: Task | None = task
        self.value: Value | None = None
        self.error: BaseException | None = None
        self.fallback: Value | None = None


# What an array holds. In a trace it is a tracer, which counts as a ``jax.Array``.
Value: TypeAlias = jax.Array | Pending
# A kernel also takes Python numbers, and small host arrays such as a random key's words.
Operand: TypeAlias = Value | np.ndarray | float


class Task:
    """Deferred work whose results are its ``promises``. It accepts more inputs and promises until ``release``."""

    def __init__(self) -> None:
        self.time = next(_clock)
        self.is_open = True
        self.started = False
        self.needs: set[Task] = set()
        self.waiters: list[Task] = []
        self.promises: list[Pending] = []
        self.take_part()

    def take_part(self) -> None:
        """Count it among this thread's ``own_tasks``."""
        _OWN.tasks.add(self)

    def __lt__(self, other: Task) -> bool:
        return self.time < other.time

    def run(self) -> Sequence[Value]:
        """The values of the promises, in order."""
        raise NotImplementedError

    def close_early(self) -> None:
        """Stop waiting for other contexts."""
        self.release()

    def need(self, values: Iterable[Operand]) -> None:
        """Wait for those of ``values`` that are pending."""
        for value in values:
            if type(value) is Pending and value.task is not None and value.task not in self.needs:
                self.needs.add(value.task)
                value.task.waiters.append(self)

    def promise(self, like: Shaped) -> Pending:
        """A pending result with the shape and dtype of ``like``."""
        self.promises.append(Pending(like, self))
        return self.promises[-1]

    def release(self) -> None:
        """Run as soon as nothing that it needs is pending, which may be now."""
        self.is_open = False
        if not self.needs:
            _drain(self)

    def finish(self, error: BaseException | None, values: Sequence[Value] = ()) -> list[Task]:
        """Fulfil the promises, or fail them with ``error``. Returns the tasks that can run now."""
        for promise, value in itertools.zip_longest(self.promises, values):
            fallback = promise.fallback
            promise.value = (None if fallback is None else current(fallback)) if error else value
            promise.error, promise.task = error, None
        for waiter in self.waiters:
            waiter.needs.discard(self)
        ready = [waiter for waiter in self.waiters if not (waiter.needs or waiter.is_open or waiter.started)]
        # Tape nodes may refer to a finished task for a long time, so it must hold no arrays.
        # It is one assignment, so that after an interrupt the task can be finished again.
        links: dict[str, object] = {"needs": set(), "waiters": [], "promises": []}
        self.__dict__ = {"time": self.time, "is_open": False, "started": True, **links}
        return ready


def own_tasks() -> list[Task]:
    """The tasks that this thread has made or taken part in, oldest first."""
    return sorted(_OWN.tasks)


@contextlib.contextmanager
def linking() -> Iterator[None]:
    """The scope in which tasks are linked and run.

    An interrupt may leave them in any state, so it fails all of this thread's, and the next batch starts afresh.
    """
    with LOCK:
        try:
            yield
        except Exception:
            raise
        except BaseException:
            error = MXNetError("its batch was interrupted")
            for task in sorted(_linked(own_tasks(), "waiters")):
                task.finish(error)
            raise


def _drain(first: Task) -> None:
    """Run ``first`` and every task that this unblocks, oldest first. The first failure is raised at the end."""
    queue, failure = [first], None
    while queue:
        task = heapq.heappop(queue)
        if task.started:
            continue
        task.take_part()
        task.started = True
        try:
            ready = task.finish(None, task.run())
        except Exception as error:
            failure = failure or error
            ready = task.finish(error)
        for waiter in ready:
            heapq.heappush(queue, waiter)
    if failure is not None:
        raise failure


def current(value: Value) -> Value:
    """The result of ``value`` if it was pending and has been computed, else ``value``. It forces nothing."""
    while type(value) is Pending and value.value is not None:
        value = value.value
    return value


def settled(value: Value) -> jax.Array:
    """The computed value. Each rendezvous that it waits for goes ahead with the contexts that have arrived."""
    value = current(value)
    while type(value) is Pending:
        with linking():
            while value.task is not None:
                _advance(value.task)
        if value.value is None:
            raise MXNetError(f"This array could not be computed: {value.error}") from value.error
        value = current(value)
    return value


def _linked(start: Iterable[Task], link: str) -> set[Task]:
    """The tasks reachable from ``start`` through the attribute ``link``, ``start`` included."""
    found, stack = set(start), list(start)
    while stack:
        new = set(getattr(stack.pop(), link)) - found
        found |= new
        stack += new
    return found


def _advance(goal: Task) -> None:
    """Take a step towards running ``goal``."""
    before = _linked([goal], "needs")
    if blockers := [task for task in before if task.is_open]:
        # Open tasks downstream close too: they belong to this batch, and must not pair with the next one's calls.
        errors = []
        for task in sorted(task for task in _linked(blockers, "waiters") if task.is_open):
            try:
                if task.is_open:
                    task.close_early()
            except MXNetError as refusal:  # the rest must close too
                errors.append(refusal)
        if errors:
            raise errors[0]
    elif ready := [task for task in before if not task.needs and not task.started]:
        _drain(min(ready))
    else:
        error = MXNetError(
            "The contexts reached their SyncBatchNorm layers in different orders, so each waits for another. "
            "Run the same layers in the same order on every context."
        )
        for task in _linked(list(before), "waiters"):
            task.finish(error)
