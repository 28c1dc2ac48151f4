"""The threads on which a handler that is written in Python may run, and waiting for its calls at exit."""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import queue
import signal
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# Takes the address of a call's frame, and returns that of an error. It raises nothing.
Handler: TypeAlias = Callable[[int], int | None]

# OpenMP keeps a team for each thread that has called it. This bounds the members of those of XLA's many threads.
_MOST_MEMBERS = 64
_FLUSH_DENORMALS = 0x8040

_routes: dict[int, Handler] = {}
_serving_process: int | None = None


def _relayed(handler: Handler) -> Handler:
    """``handler`` on a thread of its own. The caller, of which there is one at a time, runs no Python bytecode."""
    libc, barrier = ctypes.CDLL(None), (ctypes.c_int64 * 4)()
    libc.pthread_barrier_init(barrier, None, 2)
    requests: queue.SimpleQueue[int] = queue.SimpleQueue()
    replies: queue.SimpleQueue[int | None] = queue.SimpleQueue()

    def serve() -> None:
        # XLA's threads flush denormal numbers, and a result must not depend on the thread. The last word is MXCSR.
        libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(environment)
        environment[-1] |= _FLUSH_DENORMALS
        libm.fesetenv(environment)
        while True:
            replies.put(handler(requests.get()))
            libc.pthread_barrier_wait(barrier)

    threading.Thread(target=serve, name="gluonx-onednn", daemon=True).start()
    # ctypes chains three C functions here: converting the last argument sends the request, the call waits in a way
    # that no signal interrupts, and converting its result takes the reply.
    wait: Any = libc["pthread_barrier_wait"]
    wait.argtypes = ctypes.c_void_p, SimpleNamespace(from_param=requests.put)
    wait.restype = functools.partial(next, iter(replies.get, ...))
    return functools.partial(wait, barrier)


def routed(handler: Handler, team: int) -> Handler:
    """``handler``, for XLA to call from any thread. It starts OpenMP teams of ``team`` threads.

    XLA runs small programs on the thread that calls them. On the main thread, any bytecode may run a signal's handler,
    whose KeyboardInterrupt could not pass through XLA. So that thread only relays, and meets the signal afterwards.
    """
    global _serving_process
    _serving_process = os.getpid()
    _routes[threading.main_thread().ident or 0] = _relayed(handler)
    shared, sharing = _relayed(handler), threading.Lock()

    def from_new_thread(frame: int) -> int | None:
        if len(_routes) * team > _MOST_MEMBERS:
            with sharing:
                return shared(frame)
        _routes[threading.get_ident()] = handler
        ctypes.pythonapi.PyGILState_Ensure()  # keeps its Python state, which ctypes would make anew for each call
        return handler(frame)

    chosen = map(_routes.get, iter(threading.get_ident, None), itertools.repeat(from_new_thread))

    class Router:
        # `_routes.get(get_ident(), from_new_thread)`, without bytecode
        __call__: Any = property(functools.partial(next, chosen))

    return Router()


@atexit.register
def _finish() -> None:
    """Wait for all programs. JAX's own exit, which comes next, holds the GIL as it joins threads that may need it."""
    if _serving_process != os.getpid():
        return
    before = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C now ends the process at once
    # Each device runs its programs in order, and so do all devices together. Some may have no result left to wait for.
    devices = jax.local_devices(backend="cpu")
    together = [NamedSharding(Mesh(devices, "all"), PartitionSpec())] if len(devices) > 1 else []
    for place in (*devices, *together):
        jax.jit(lambda x: x)(jax.device_put(np.zeros((), np.int32), place)).block_until_ready()
    _routes.pop(threading.main_thread().ident or 0, None)  # its relay stops when Python finalizes
    signal.signal(signal.SIGINT, signal.SIG_DFL if before is None else before)
