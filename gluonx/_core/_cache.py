"""The one cache of compiled code. Each executable holds memory maps, and a process that runs out of those crashes."""

from __future__ import annotations

import functools
import gc
import itertools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import jax
import jax.extend.backend

from ._forks import fork_safe_lock
from ._meshes import off_mesh

T = TypeVar("T")

# A cache's initial capacity.
LIMIT = 128
# On CPU an executable holds about nine memory maps, and Linux allows a process 65,530.
MOST_EXECUTABLES = 4000
_MISSES_PER_COUNT = 16

_clock = itertools.count()


class _Entry(Generic[T]):
    __slots__ = ("value", "last_used")

    def __init__(self, value: T) -> None:
        self.value = value
        self.last_used = next(_clock)


class Cache(Generic[T]):
    """An LRU cache whose capacity grows by one whenever an evicted key comes back.

    So a loop over many shapes soon stops compiling, while shapes that never return stay within the initial capacity.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry[T]] = {}
        self._evicted: dict[int, None] = {}  # hashes, oldest first
        self._limit = LIMIT
        _ALL.register(self)

    def __reduce__(self) -> tuple[type[Cache[T]], tuple[()]]:
        return type(self), ()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> T | None:
        """The value for ``key``, if there is one."""
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_used = next(_clock)
        return entry.value

    def add(self, key: Hashable, value: T) -> T:
        """Store ``value`` and return it."""
        with _ALL.lock:
            if hash(key) in self._evicted:
                del self._evicted[hash(key)]
                self._limit += 1
            self._entries[key] = _Entry(value)
            self._keep(self._limit)
            _ALL.note_miss()
        return value

    def clear(self) -> None:
        """Forget every value."""
        with _ALL.lock:
            self._entries.clear()

    def halve(self) -> None:
        """Evict the least recently used half."""
        self._keep((len(self._entries) + 1) // 2)

    def _keep(self, count: int) -> None:
        if len(self._entries) <= count:
            return
        for key, _ in sorted(self._entries.items(), key=lambda item: item[1].last_used)[:-count]:
            del self._entries[key]
            self._evicted[hash(key)] = None
        while len(self._evicted) > MOST_EXECUTABLES:
            del self._evicted[next(iter(self._evicted))]


class _AllCaches:
    """Halves every cache when the process as a whole holds too many executables."""

    def __init__(self) -> None:
        self.lock = fork_safe_lock()
        self._caches: weakref.WeakSet[Cache[Any]] = weakref.WeakSet()
        self._misses = 0
        self._left = 0  # executables still alive after the last halving

    def register(self, cache: Cache[Any]) -> None:
        with self.lock:
            self._caches.add(cache)

    def note_miss(self) -> None:
        self._misses += 1
        if self._misses % _MISSES_PER_COUNT:
            return
        # The user's own executables count too, and halving again and again would not remove those.
        if (live := count_executables()) <= max(MOST_EXECUTABLES, self._left + MOST_EXECUTABLES // 8):
            self._left = min(self._left, live)
            return
        gc.collect()  # collecting dropped blocks may free enough
        if count_executables() > MOST_EXECUTABLES * 3 // 4:
            for cache in list(self._caches):
                cache.halve()
            gc.collect()
        self._left = count_executables()


_ALL = _AllCaches()


def count_executables() -> int:
    """How many compiled programs the process holds."""
    return sum(len(backend.live_executables()) for backend in jax.extend.backend.backends().values())


def renamed(function: Callable[..., T], name: str) -> Callable[..., T]:
    """A new wrapper of ``function``. JAX keeps a function's executables as long as that object lives."""

    def run(*arguments: object) -> T:
        return function(*arguments)

    run.__name__ = run.__qualname__ = name
    return run


def bounded_jit(function: Callable[..., T], static_argnums: tuple[int, ...] = ()) -> Callable[..., T]:
    """``jax.jit``, but with its executables in a ``Cache``. It takes arguments by position."""
    cache: Cache[Callable[..., T]] = Cache()

    @off_mesh
    @functools.wraps(function)
    def run(*arguments: object) -> T:
        leaves, tree = jax.tree.flatten(arguments)
        key = (tree, *[getattr(leaf, "shape", None) for leaf in leaves], *[arguments[i] for i in static_argnums])
        jitted = cache.get(key)
        if jitted is None:
            jitted = cache.add(key, jax.jit(renamed(function, function.__name__), static_argnums=static_argnums))
        return jitted(*arguments)

    return run
