"""What an array and its views hold: a value, or something that becomes one when it is read."""

from __future__ import annotations

import contextlib
import math
import mmap

import jax
import numpy as np

from ..context import Context
from ._pending import Pending, Value, current
from ._state import STATE
from ._tape import put
from ._waiting import computed

_MAPPED_FROM_BYTES = 2**14


class Lazy:
    """A buffer's placeholder for a value of this ``shape`` and ``dtype``. The first read resolves it."""

    __slots__ = ()
    shape: tuple[int, ...]
    dtype: np.dtype
    # If not, each read resolves it again, and the buffer never holds the value.
    is_kept = True

    def resolve(self, ctx: Context) -> jax.Array:
        """The value, for a buffer on ``ctx``."""
        raise NotImplementedError


class Buffer:
    """The value that an array shares with its views. ``trace`` is the trace in which it was made, if any."""

    __slots__ = ("value", "version", "trace")

    def __init__(self, value: Value | Lazy) -> None:
        self.value = value
        self.version = 0
        self.trace = STATE.trace

    def read(self, ctx: Context) -> Value:
        """The value, which may be pending."""
        value = self.value
        while isinstance(value, Lazy):
            found = value.resolve(ctx)
            if not value.is_kept:
                return found
            if self.value is value:  # another thread may have written meanwhile
                self.value = found
            value = self.value
        if type(value) is Pending:
            new, old = current(value), None if value.fallback is None else current(value.fallback)
            if isinstance(new, jax.Array) and isinstance(old, jax.Array) and fails_late(ctx):
                new = Unconfirmed(new, old).resolve(ctx)
            value = self.value = new
        return value

    def write(self, value: Value | Lazy) -> None:
        """Replace the value. The new version tells the views that theirs are stale."""
        self.value = value
        self.version += 1


class Zeros(Lazy):
    """Zeros that take no memory unless they are read, as the gradients of a network that only predicts never are."""

    __slots__ = ("shape", "dtype")

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype

    def resolve(self, ctx: Context) -> jax.Array:
        with jax.core.eval_context():
            return put(self._on_host(), ctx._device)

    def _on_host(self) -> np.ndarray:
        size = math.prod(self.shape) * self.dtype.itemsize
        if size >= _MAPPED_FROM_BYTES:
            # On CPU, JAX adopts the mapping without a copy, and its pages take no memory until they are written.
            with contextlib.suppress(OSError, OverflowError):  # NumPy's out-of-memory error is clearer
                return np.ndarray(self.shape, self.dtype, mmap.mmap(-1, size, access=mmap.ACCESS_COPY))
        return np.zeros(self.shape, self.dtype)


class OnHost(Lazy):
    """Values that go to a device only when they are read there. They may be sliced first, and never get there whole."""

    __slots__ = ("shape", "dtype", "values")

    def __init__(self, values: np.ndarray) -> None:
        self.shape, self.dtype, self.values = values.shape, values.dtype, values

    def resolve(self, ctx: Context) -> jax.Array:
        with jax.core.eval_context():
            return put(self.values.copy(), ctx._device)  # JAX may adopt the memory, and other buffers share it


def fails_late(ctx: Context) -> bool:
    """Whether running out of memory on ``ctx`` raises only when a result is read, as on CPU."""
    return ctx._device.platform == "cpu"


class Unconfirmed(Lazy):
    """A new running statistic whose asynchronous computation may yet run out of memory. The old one then stays."""

    __slots__ = ("shape", "dtype", "_new", "_old")

    def __init__(self, new: jax.Array, old: jax.Array) -> None:
        self.shape, self.dtype = new.shape, new.dtype
        self._new, self._old = new, old

    def resolve(self, ctx: Context) -> jax.Array:
        try:
            return computed(self._new)
        except jax.errors.JaxRuntimeError:  # the user gets this error on reading the same call's outputs
            return self._old
