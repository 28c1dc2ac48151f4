"""Pools of workers, with the part of ``multiprocessing.Pool``'s interface that Gluon's loaders use.

``concurrent.futures`` pools, loky's too, can neither say which task a worker died on nor stop one that hangs.
"""

from __future__ import annotations

import functools
import multiprocessing
import os
import pickle
import queue
import random
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._core import fork_error, keeping_switch
from .._errors import UsageError
from .._processes import digest
from .._streams import STREAMS
from ..context import Context
from ._loading import NO_SAMPLE, WORKER, describe

# Seconds that a worker may take to start, on top of a batch's timeout.
_START_LIMIT = 300
_STOPPED = "The DataLoader's workers were stopped. Start a new loop over it."


class WorkerTimeoutError(TimeoutError, multiprocessing.TimeoutError):
    """A batch took too long. MXNet raised ``multiprocessing.TimeoutError``."""


class Task:
    """One call, whose first argument is the list of samples."""

    def __init__(self, samples: Any, request: Any, finish: Callable[[Any], Any]) -> None:
        self.request = request
        self.progress: Any = [NO_SAMPLE]
        self.cancelled = False
        self.started = threading.Event()
        self.samples = list(samples)
        self._finish = finish
        self._owner = os.getpid()
        self._outcome: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()

    def where(self) -> str:
        """The sample being loaded."""
        return describe(self.samples, self.progress[0])

    def settle(self, reply: Any = None, error: BaseException | None = None) -> None:
        """Hand over the reply or the error."""
        self._outcome.put((reply, error))
        self.started.set()

    def get(self, timeout: float | None = None) -> Any:
        """The result. The ``timeout`` seconds run only once a worker has taken the task."""
        if self._owner != os.getpid():
            raise fork_error("go on with the parent's loop over a DataLoader")
        self.started.wait(None if timeout is None else timeout + _START_LIMIT)
        try:
            reply, error = self._outcome.get(timeout=timeout)
        except queue.Empty:
            raise WorkerTimeoutError(
                f"A DataLoader worker timed out after {timeout} seconds on {self.where()}. "
                "If loading is slow rather than stuck, give DataLoader a larger timeout."
            ) from None
        if error is None:
            return self._finish(reply)
        try:
            raise error
        finally:
            del error  # a cycle through this frame would keep the workers alive


class _Crew:
    """What a pool's threads share. They do not refer to the pool, so dropping it stops them."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self.threads: list[threading.Thread] = []
        self.processes: list[Any] = []
        self.stopped = False
        self.broken = False
        self.owner = os.getpid()

    def add(self, target: Callable[..., None], *args: Any) -> None:
        self.threads.append(threading.Thread(target=target, args=args, name="DataLoader", daemon=True))
        self.threads[-1].start()

    def next_task(self) -> Task | None:
        while (task := self.tasks.get()) is not None:
            if self.stopped:
                task.settle(error=RuntimeError(_STOPPED))
            elif not task.cancelled:
                return task
        return None

    def work(self) -> None:
        while task := self.next_task():
            task.progress = WORKER.progress
            task.started.set()
            try:
                task.settle(task.request[0](*task.request[1]))
            except BaseException as error:
                task.settle(error=error)

    def feed(self, process: Any, outcome_of: Callable[[bytes], Any]) -> None:
        failure = cause = None
        try:
            outcome_of(process.ready())
        except Exception as error:
            cause = error.__cause__
            reason = f"{type(error).__name__}: {error}" if cause else f"it {process.kill(5).rstrip(',')}"
            failure = (
                f"A DataLoader worker could not start: {reason}. A worker is a new process, which gets a pickled "
                "copy of the data set. If that cannot work, pass thread_pool=True or num_workers=0."
            )
        # After a failure it still takes tasks, which would otherwise wait for ever if no worker were left.
        while task := self.next_task():
            if failure is None:
                task.progress = process.progress
                task.started.set()
                try:
                    task.settle(process.run(task.request))
                    continue
                except (EOFError, OSError):
                    ending = "was stopped" if self.stopped else process.kill(5)
                    failure = f"A DataLoader worker {ending} while loading {task.where()}."
            self.broken = True
            refusal = RuntimeError(failure)
            refusal.__cause__ = cause
            task.settle(error=refusal)

    def stop(self) -> None:
        if os.getpid() != self.owner:
            return
        self.stopped = True
        for process in self.processes:
            process.kill()
        for _ in self.threads:
            self.tasks.put(None)
        # A thread that is inside XLA when the interpreter ends can abort it.
        deadline = time.monotonic() + 2
        for thread in self.threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))


class Pool:
    """Worker threads. They end with ``terminate``, when the pool is dropped, or at exit."""

    def __init__(self, count: int) -> None:
        self._crew = _Crew()
        self.terminate = weakref.finalize(self, self._crew.stop)
        try:
            self._start(count)
        except BaseException:
            self.terminate()
            raise

    def _start(self, count: int) -> None:
        for _ in range(count):
            self._crew.add(self._crew.work)

    @property
    def usable(self) -> bool:
        """Whether all workers are still there."""
        return self._crew.owner == os.getpid() and not (self._crew.stopped or self._crew.broken)

    def begin_epoch(self, seeds: list[int] | None = None, done: int = 0) -> list[int] | None:
        """Threads share the process's random generators, so they have nothing to prepare."""
        return seeds

    def apply_async(self, function: Callable[..., Any], args: Sequence[Any]) -> Task:
        """Have a worker call ``function(*args)``."""
        if self._crew.stopped:
            raise RuntimeError(_STOPPED)
        if self._crew.owner != os.getpid():
            raise fork_error("go on with the parent's loop over a DataLoader")
        task = self._task(keeping_switch(function), args)
        self._crew.tasks.put(task)
        return task

    def _task(self, function: Callable[..., Any], args: Sequence[Any]) -> Task:
        return Task(args[0], (function, args), lambda result: result)


class ProcessPool(Pool):
    """Worker processes that each call ``initializer(*args)`` first. Raises PicklingError if that cannot be sent."""

    def __init__(self, count: int, initializer: Callable[..., None] | None, args: Sequence[Any]) -> None:
        from . import _snapshot

        if os.name != "posix":
            raise NotImplementedError("Worker processes need Linux or macOS. Give DataLoader thread_pool=True.")
        if multiprocessing.current_process().daemon:
            raise UsageError(
                "A daemonic process, such as one that a Pool has forked or spawned, cannot start worker processes. "
                "Give DataLoader thread_pool=True or num_workers=0."
            )
        self._packer, self._spans = _snapshot.take((initializer, args))
        with self._packer.file:
            self._packer.file.flush()
            super().__init__(count)

    def _start(self, count: int) -> None:
        from ._process import Process, outcome_of

        self._outcome_of = functools.partial(outcome_of, self._packer.originals)
        for _ in range(count):
            self._crew.processes.append(Process(self._packer.file, self._spans))
            self._crew.add(self._crew.feed, self._crew.processes[-1], self._outcome_of)

    def begin_epoch(self, seeds: list[int] | None = None, done: int = 0) -> list[int] | None:
        """Derive the workers' seeds from this process's three generators, leaving what those draw next unchanged.

        Seeds go with batches, so results depend neither on which worker is free nor on how many there are.
        Given the ``seeds`` that it returned before, it goes on with that epoch after ``done`` batches.
        """
        if seeds is None:
            key = STREAMS.take(Context("cpu_shared", -1), 1).tolist()
            states = random.getstate(), np.random.get_state(legacy=False), None
            seeds = [digest((key, pickle.dumps(state))) for state in states]
        self._entropy, self._sent = seeds, done
        return seeds

    def _task(self, function: Callable[..., Any], args: Sequence[Any]) -> Task:
        self._sent += 1
        seeds = [digest((entropy, self._sent)) for entropy in self._entropy]
        return Task(args[0], self._packer.dumps((function, args, seeds)), self._outcome_of)
