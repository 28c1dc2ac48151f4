"""The random state: a stream of keys for each context, and a NumPy generator for initializers.

A key is two 32-bit words. A stream hands out consecutive keys by counting in the second word, so drawing costs no
device work, and a compiled program that draws n times needs only its first key.
"""

from __future__ import annotations

import copy
import os
import random
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _processes
from .context import Context


class Streams:
    """All random state of the process."""

    def __init__(self) -> None:
        self.renew_lock()
        self.seed(0)

    def renew_lock(self) -> None:
        """Take a lock that no thread holds. It is reentrant, since a signal's handler may save the run."""
        self._lock = threading.RLock()

    def seed(self, seed: int, ctx: Context | None = None) -> None:
        """Restart every stream, each differently, or one context's in a way that does not depend on the context."""
        seed %= 2**64
        with self._lock:
            if ctx is None:
                self._seed = seed
                self._next: dict[Context, tuple[int, int]] = {}
            else:
                self._next[ctx] = _first_key(seed)
            if ctx is None or ctx == Context("cpu"):
                self.host = np.random.default_rng(seed)

    def restart_keys(self) -> None:
        """Start the streams again under the same seed, now that this process knows its number."""
        with self._lock:
            self._next = {}

    def take(self, ctx: Context, count: int) -> np.ndarray:
        """The first of ``count`` consecutive keys, as uint32 ``(2,)``."""
        with self._lock:
            high, low = self._next.get(ctx) or _first_key(self._seed, ctx.device_typeid, ctx.device_id % 2**32)
            carry, following = divmod(low + count, 2**32)
            self._next[ctx] = (high + carry) % 2**32, following
        return np.array((high, low), np.uint32)


def _first_key(seed: int, *salt: int) -> tuple[int, int]:
    high, low = np.random.SeedSequence(seed, spawn_key=(_processes.index(), *salt)).generate_state(2).tolist()
    return high, low


STREAMS = Streams()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=STREAMS.renew_lock)


def random_snapshot() -> dict[str, Any]:
    """The state of gluonx's, NumPy's and Python's global generators, as ``write_states`` takes it."""
    with STREAMS._lock:
        keys = {(ctx.device_type, ctx.device_id): key for ctx, key in STREAMS._next.items()}
        own = {"seed": STREAMS._seed, "keys": keys, "initializers": STREAMS.host.bit_generator.state}
    return own | {"numpy": np.random.get_state(legacy=False), "python": random.getstate()}


def random_restorer(saved: dict[str, Any]) -> Callable[[], None]:
    """Check a snapshot on generators of no consequence, and give the function that puts it in place."""
    seed = int(saved["seed"]) % 2**64
    keys = {Context(*ctx): (int(high) % 2**32, int(low) % 2**32) for ctx, (high, low) in saved["keys"].items()}
    host = np.random.default_rng(0)
    host.bit_generator.state = saved["initializers"]
    check_numpy_state(saved["numpy"])
    spare = copy.deepcopy(np.random.get_bit_generator())  # type: ignore[attr-defined]
    np.random.RandomState(spare).set_state(saved["numpy"])
    random.Random().setstate(saved["python"])

    def restore() -> None:
        with STREAMS._lock:
            STREAMS._seed, STREAMS._next, STREAMS.host = seed, keys, host
        np.random.set_state(saved["numpy"])
        random.setstate(saved["python"])

    return restore


def check_numpy_state(state: dict[str, Any]) -> None:
    """Raise if a generator's state has a position outside its words. NumPy would read memory at any."""
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the position of NumPy's generator is out of range")
