"""One worker process, from both sides. loky starts a fresh interpreter, and does not run the main script in it."""

from __future__ import annotations

import contextlib
import importlib
import mmap
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing import reduction
from pathlib import Path
from typing import IO, Any

import numpy as np
from loky.backend.process import LokyProcess

from .._core import fork_safe_lock
from .._streams import STREAMS
from . import _shipping
from ._loading import NO_SAMPLE, WORKER, UnsentError
from ._replica import Replica, Unsent

_NO_GPU = {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu", "CUDA_VISIBLE_DEVICES": ""}
_STARTING = fork_safe_lock()


class WorkerTraceback(Exception):
    """Shows where an exception was raised in a worker, as its ``__cause__``."""


class _Inherited:
    """An open file that arrives in a new process as a descriptor."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def __reduce__(self) -> tuple[Any, ...]:
        return _detach, (reduction.DupFd(self._file.fileno()),)


class _Unconstructed:
    """An exception that is unpickled without a call to its ``__init__``."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_error, (type(self._error), self._error.args), vars(self._error)


def _new_error(kind: type[Exception], args: tuple[Any, ...]) -> Exception:
    return kind.__new__(kind, *args)


def _detach(duplicate: Any) -> int:
    return duplicate.detach()


def _counter(descriptor: int) -> Any:
    return memoryview(mmap.mmap(descriptor, 8)).cast("q")


@contextlib.contextmanager
def _inheritance() -> Iterator[None]:
    """Let a new process find this gluonx even if it is not installed, and not hear Ctrl-C, which is its owner's job."""
    home = str(Path(__file__).parents[2])
    with _STARTING:
        place = len(sys.path) if home in sys.path else 0
        sys.path.insert(place, home)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            del sys.path[place]
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class Process:
    """The owner's side. ``file`` and ``spans`` hold a ``Snapshot``, whose call the worker makes first."""

    def __init__(self, file: IO[bytes], spans: list[tuple[int, int]]) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        self._reaping = threading.RLock()
        aliased = getattr(sys.modules.get("mxnet"), "__gluonx__", False)
        with far_end, tempfile.TemporaryFile() as counter, _inheritance():
            counter.truncate(8)
            self.progress = _counter(counter.fileno())
            self.progress[0] = NO_SAMPLE
            self._process = LokyProcess(
                target=_serve,
                args=(far_end, _Inherited(counter), _Inherited(file), spans, aliased, os.getpid()),
                daemon=True,
                env={"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", "1"), **_NO_GPU},
            )
            self._process.start()

    def ready(self) -> bytes:
        """Wait for the outcome of the first call."""
        return self._receive()

    def run(self, request: bytes) -> bytes:
        """The outcome of a pickled ``(function, args, seeds)``. Raises EOFError or OSError if the worker dies."""
        self.progress[0] = NO_SAMPLE
        self._pipe.send_bytes(request)
        return self._receive()

    def _receive(self) -> bytes:
        # A program that the worker started may keep the pipe open after the worker's death.
        while not self._pipe.poll(1):
            with self._reaping:
                if not self._process.is_alive() and not self._pipe.poll():
                    raise EOFError
        return self._pipe.recv_bytes()

    def kill(self, patience: float = 0) -> str:
        """End the process, unless it ends within ``patience`` seconds, and say how it ended."""
        with self._reaping:
            self._process.join(patience)
            if self._process.exitcode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self._process.pid, signal.SIGKILL)
                self._process.join()
            code = self._process.exitcode or 0
        if code == -signal.SIGKILL:
            return "was killed by SIGKILL, perhaps for lack of memory,"
        return f"died of signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"


def _disown_workers() -> None:
    """At a forked child's exit, multiprocessing would end the workers of its parent."""
    children = vars(multiprocessing.process)["_children"]
    children -= {each for each in children if isinstance(each, LokyProcess)}


os.register_at_fork(after_in_child=_disown_workers)


def outcome_of(originals: dict[int, Any], reply: bytes) -> Any:
    """Return what the worker's function returned, or raise what it raised."""
    value, trace = _shipping.loads(reply, originals.__getitem__)
    if trace is None:
        return value
    try:
        raise value from WorkerTraceback(f"\n{trace}")
    finally:
        del value  # a cycle through this frame would keep the workers alive


def _serve(pipe: Any, counter: int, file: int, spans: list[tuple[int, int]], aliased: bool, owner: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_follow, args=(owner,), daemon=True).start()
    WORKER.progress = _counter(counter)
    if aliased:
        importlib.import_module("gluonx.compat").install()
    replica = Replica(file, spans)
    with contextlib.suppress(EOFError, ConnectionError):
        reply = _attempt(replica, _set_up)
        pipe.send_bytes(reply if Unsent.used is None else replica.dumps((None, None)))
        while True:
            request = pipe.recv_bytes()
            # Once a worker has lacked something, what it has worked out since cannot be trusted.
            reply = _attempt(replica, _run, request) if Unsent.used is None else b""
            pipe.send_bytes(reply if Unsent.used is None else replica.dumps((UnsentError(Unsent.used), "")))


def _follow(owner: int) -> None:
    """Exit with the owner, however it ends."""
    while os.getppid() == owner:
        time.sleep(0.2)
    os._exit(1)


def _set_up(replica: Replica) -> None:
    initializer, args = replica.start()
    if initializer is not None:
        initializer(*args)


def _run(replica: Replica, request: bytes) -> Any:
    function, args, (python_seed, numpy_seed, own_seed) = replica.loads(request)
    random.seed(python_seed)
    np.random.seed(divmod(numpy_seed, 2**32))
    STREAMS.seed(own_seed)
    return function(*args)


def _attempt(replica: Replica, function: Callable[..., Any], *args: Any) -> bytes:
    try:
        return replica.dumps((function(replica, *args), None))
    except Exception as error:
        trace = "".join(traceback.format_exception(error))
        # Pickle calls the class with the error's args, which many classes refuse or turn into another message.
        for form in (error, _Unconstructed(error)):
            with contextlib.suppress(Exception):
                reply = replica.dumps((form, trace))
                if str(replica.echo(reply)[0]) == str(error):
                    return reply
        return replica.dumps((RuntimeError("".join(traceback.format_exception_only(error)).strip()), trace))
    finally:
        # Workers are killed, which would lose what they printed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
