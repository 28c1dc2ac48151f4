"""One worker process, from both sides. loky starts a fresh interpreter, and does not run the main script in it."""

from __future__ import annotations

import contextlib
import importlib
import mmap
import multiprocessing
import os
import pickle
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

from .._streams import STREAMS
from . import _shipping
from ._loading import NO_SAMPLE, WORKER

_NO_GPU = {"JAX_PLATFORMS": "cpu", "JAX_PLATFORM_NAME": "cpu", "CUDA_VISIBLE_DEVICES": ""}
_STARTING = threading.Lock()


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
    """Let a new process find gluonx even if it is not installed, and not hear Ctrl-C, which is its owner's job."""
    home = str(Path(__file__).parents[2])
    with _STARTING:
        sys.path.append(home)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            yield
        finally:
            del sys.path[-1 - sys.path[::-1].index(home)]
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class Process:
    """The owner's side. ``file`` and ``spans`` hold a function and its arguments, which the worker calls first."""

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


def outcome_of(reply: bytes) -> Any:
    """Return what the worker's function returned, or raise what it raised."""
    value, trace = pickle.loads(reply)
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
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send_bytes(_attempt(_set_up, file, spans))
        while True:
            pipe.send_bytes(_attempt(_run, pipe.recv_bytes()))


def _follow(owner: int) -> None:
    """Exit with the owner, however it ends."""
    while os.getppid() == owner:
        time.sleep(0.2)
    os._exit(1)


def _set_up(file: int, spans: list[tuple[int, int]]) -> None:
    initializer, args = _shipping.restore(file, spans)
    if initializer is not None:
        initializer(*args)


def _run(request: bytes) -> Any:
    function, args, (python_seed, numpy_seed, own_seed) = pickle.loads(request)
    random.seed(python_seed)
    np.random.seed(divmod(numpy_seed, 2**32))
    STREAMS.seed(own_seed)
    return function(*args)


def _attempt(function: Callable[..., Any], *args: Any) -> bytes:
    try:
        return _shipping.dumps((function(*args), None))
    except Exception as error:
        trace = "".join(traceback.format_exception(error))
        # Pickle calls the class with the error's args, which many classes refuse or turn into another message.
        for form in (error, _Unconstructed(error)):
            with contextlib.suppress(Exception):
                reply = _shipping.dumps((form, trace))
                if str(pickle.loads(reply)[0]) == str(error):
                    return reply
        return _shipping.dumps((RuntimeError("".join(traceback.format_exception_only(error)).strip()), trace))
    finally:
        # Workers are killed, which would lose what they printed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
