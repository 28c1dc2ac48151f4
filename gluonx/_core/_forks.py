"""What a forked child can do. It has its parent's memory but none of its threads, and XLA would wait for those forever.

A child of a process in which JAX had started can read, make, save and pickle arrays on CPU. Anything that would compute
raises. All of this is set up in the child, so the parent's operators pay nothing for it.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
import time
import weakref
from typing import Any

import jax
import jax.extend.backend
import numpy as np

from ..base import MXNetError

# The work may be waiting for the forking thread itself, as when that is in a CustomOp.
_SECONDS_BEFORE_FORK = 10
# On CPU, JAX adopts memory that is aligned so, and copies any other in a thread.
_ALIGNMENT = 64

_locks: weakref.WeakSet[Any] = weakref.WeakSet()
_jax_had_started = False
_is_cut_off = False


def fork_safe_lock() -> threading.RLock:
    """A reentrant lock that is free in a forked child if another thread held it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def is_cut_off() -> bool:
    """Whether this process was forked from one in which JAX had started."""
    return _is_cut_off


def fork_error(action: str) -> MXNetError:
    """The error for an ``action`` that needs the parent's threads."""
    return MXNetError(
        f"Cannot {action} in this process: it is a fork, and a fork lacks the threads that its parent had started for "
        "that. Start processes with multiprocessing.get_context('spawn'), or fork before making the first array."
    )


def check_readable(value: jax.Array | np.ndarray) -> None:
    """Raise if reading ``value`` would need the parent's threads."""
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        if value.is_deleted() or _is_under_way(value):
            raise fork_error("read an array that was still being computed")
        if any(device.platform != "cpu" for device in value.devices()):
            raise fork_error("read a GPU's array")


def adoptable(value: jax.Array | np.ndarray, place: jax.Device | jax.sharding.Sharding) -> np.ndarray:
    """A copy of ``value`` that JAX can put in ``place`` without a thread."""
    if any(device.platform != "cpu" for device in getattr(place, "device_set", [place])):
        raise fork_error("use a GPU")
    check_readable(value)
    host = np.asarray(jax.block_until_ready(value))
    memory = np.empty(host.nbytes + _ALIGNMENT, np.uint8)
    copy = np.ndarray(host.shape, host.dtype, memory, -memory.ctypes.data % _ALIGNMENT)
    copy[...] = host
    return copy


def _has_jax_started() -> bool:
    # JAX has no public way to ask, but from then on it refuses to change this setting.
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", count - 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def _before_fork() -> None:
    """Let the work that has been started finish, so that the child can read its results."""
    global _jax_had_started
    _jax_had_started = _has_jax_started()
    if _jax_had_started and not _is_cut_off:
        deadline = time.monotonic() + _SECONDS_BEFORE_FORK
        for value in jax.live_arrays("cpu"):
            while _is_under_way(value) and time.monotonic() < deadline:
                time.sleep(0.001)


def _is_under_way(value: jax.Array) -> bool:
    try:
        return not value.is_ready()  # type: ignore[attr-defined]
    except RuntimeError:  # another thread has donated it
        return False


def _in_child() -> None:
    global _is_cut_off
    for lock in list(_locks):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()
    if _is_cut_off or not _jax_had_started:
        return
    _is_cut_off = True
    # A new context is part of the key of each of JAX's caches, so every call has to compile, which the listener stops.
    _leak(jax.make_user_context(True))
    jax.monitoring.register_scalar_listener(_refuse_to_compile)
    # The backends and JAX's pools of threads must not be destroyed at exit, where they would join those threads.
    _leak(list(jax.extend.backend.backends().values()))
    _leak([vars(module).copy() for name, module in sys.modules.copy().items() if module and name.startswith("jax.")])
    if jax.distributed.is_initialized():
        atexit._clear()  # JAX's handler would leave the run in the parent's name


def _refuse_to_compile(event: str, value: float, **details: str | int) -> None:
    if event.endswith(("/jaxpr_to_mlir_module_duration", "/backend_compile_duration")):
        raise fork_error("compute with JAX")


def _leak(thing: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
