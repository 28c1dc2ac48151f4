"""The random state: a stream of keys for each context, and a NumPy generator for initializers.

A key is two 32-bit words. A stream hands out consecutive keys by counting in the second word, so drawing costs no
device work, and a compiled program that draws n times needs only its first key.
"""

from __future__ import annotations

import threading

import numpy as np

from . import _processes
from .context import Context


class Streams:
    """All random state of the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.seed(0)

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
