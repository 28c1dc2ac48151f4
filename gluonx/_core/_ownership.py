"""Finding out who holds a value's memory, and donating that memory when only its buffer does.

A buffer owns its value if nothing else refers to that ``jax.Array``: no other buffer, view, tape node, NumPy view or
variable. Python's reference count decides, so even a local variable in this file counts as a holder. JAX can make
aliases of the same memory, which the count misses, so a value that user code has seen is never owned again. A write to
a value that is not owned copies it first, and the buffer owns the copy.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np

from .._compiler import jax_evaluator, jax_interpreter
from .._dtypes import WIDE, precision_for
from ..context import Context
from ._buffer import Buffer, Lazy
from ._forks import fork_error, fork_safe_lock, is_cut_off
from ._kernel import Kernel
from ._pending import Operand, Pending, Value, settled
from ._state import STATE

T = TypeVar("T")

# Held while a value is being donated, so that a thread that reads its buffer waits for the new one.
DONATING = fork_safe_lock()
# Below this many elements, copying is faster than checking ownership.
IN_PLACE_FROM = 2**16

# By the id of each shared value: the weak reference that removes its entry, and the arrays that it aliases.
_shared: dict[int, tuple[weakref.ref[jax.Array], tuple[jax.Array, ...]]] = {}
# What ``map(sys.getrefcount, a_list)`` reports for an item that only the list holds.
[_ONE_HOLDER] = map(sys.getrefcount, [object()])


def share(value: T, aliased: Sequence[jax.Array] = ()) -> T:
    """Mark ``value`` as never to be donated, since it may have an alias that its reference count misses.

    For as long as it lives, it also counts as a holder of the ``aliased`` arrays.
    """
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer) and id(value) not in _shared:
        # A callback written in Python would swallow a KeyboardInterrupt that came while it ran.
        _shared[id(value)] = weakref.ref(value, functools.partial(_shared.pop, id(value))), tuple(aliased)
    return value


def are_owned(values: list[jax.Array]) -> list[bool]:
    """For each value, whether this list is all that holds its memory."""
    counts = list(map(sys.getrefcount, values))
    return [count == _ONE_HOLDER and id(value) not in _shared for count, value in zip(counts, values, strict=True)]


def is_owned(buffer: Buffer, ctx: Context) -> bool:
    """Whether the buffer is all that holds its value's memory."""
    values = [buffer.read(ctx)]
    [count] = map(sys.getrefcount, values)
    return count == _ONE_HOLDER + 1 and id(values[0]) not in _shared


def runs_at_once() -> bool:
    """Whether neither gluonx nor JAX is tracing, so that a compiled call gives real arrays."""
    return STATE.trace is None and jax_interpreter() is jax_evaluator()


class _Unsettled(Exception):
    """Carries a pending value out from under ``DONATING``."""


def unforced(value: Value) -> jax.Array:
    """A value that was read within ``exclusively``. If it is pending, that settles it and starts again."""
    if isinstance(value, Pending):
        raise _Unsettled(value)
    return value


def exclusively(action: Callable[[], T]) -> T:
    """``action()`` while holding ``DONATING``.

    Tasks read buffers while they hold ``LOCK``, so forcing a pending value under ``DONATING`` could deadlock.
    """
    while True:
        try:
            with DONATING:
                return action()
        except _Unsettled as found:
            settled(found.args[0])


class _Donation:
    """The values of some buffers before a call that donates them, and after it."""

    def __init__(self, before: list[jax.Array]) -> None:
        self.before = before
        self.after: list[Sequence[jax.Array]] = []

    def outcome(self) -> Sequence[jax.Array]:
        return self.after[0] if self.after else self.before


class _Donated(Lazy):
    """A buffer's placeholder during a donation. If an interrupt leaves it there, it resolves to the right value."""

    __slots__ = ("_donation", "_position")

    def __init__(self, donation: _Donation, position: int) -> None:
        self._donation, self._position = donation, position

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self._donation.before[self._position].shape

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self._donation.before[self._position].dtype

    def resolve(self, ctx: Context) -> jax.Array:
        with DONATING:
            return self._donation.outcome()[self._position]


def overwrite(
    buffers: Sequence[Buffer], ctx: Context, program: Callable[..., Sequence[jax.Array]], *operands: object
) -> None:
    """Replace the buffers' values by ``program(values, *operands)``, a ``jit`` that donates its first argument.

    If the call raises or is interrupted, either all of the buffers have changed or none.
    """

    def donate() -> None:
        donation = _Donation([unforced(buffer.read(ctx)) for buffer in buffers])
        try:
            for position, buffer in enumerate(buffers):
                buffer.write(_Donated(donation, position))
            # No bytecode runs between the call and the append, so an interrupt cannot lose the result.
            donation.after.extend(itertools.starmap(program, [(owned_copies(donation.before), *operands)]))
        finally:
            for buffer, value in zip(buffers, donation.outcome(), strict=True):
                buffer.value = value

    exclusively(donate)


def owned_copies(values: list[jax.Array]) -> list[jax.Array]:
    """The values, with a copy in place of each that has another holder than this list."""
    owned = are_owned(values)
    if all(owned):
        return values
    if is_cut_off():
        raise fork_error("compute with JAX")
    shared = [value for value, own in zip(values, owned, strict=True) if not own]
    # If there is no memory for the copies, that must raise before anything is donated.
    copies = iter(jax.block_until_ready(jax.device_put(shared, may_alias=False)))
    return [value if own else next(copies) for value, own in zip(values, owned, strict=True)]


def write_in_place(buffer: Buffer, ctx: Context, kernel: Kernel, others: Sequence[Operand]) -> bool:
    """Replace a large buffer's value by ``kernel(value, *others)``, in its own memory. Returns whether it could."""
    like = jax.ShapeDtypeStruct(buffer.value.shape, buffer.value.dtype)
    if not runs_at_once() or any(isinstance(each, Pending | jax.core.Tracer) for each in (buffer.value, *others)):
        return False
    dtypes: list[np.dtype | None] = [
        like.dtype,
        *(getattr(each, "dtype", None) for each in others),
        *(WIDE if kernel.wide else ()),
    ]
    with precision_for(dtypes):
        if kernel.is_cold([buffer.read(ctx), *others]):  # a copy costs less than a compilation
            return False
        outputs, updates = kernel.result_types([like, *others])
        if updates or [(output.shape, output.dtype) for output in outputs] != [(like.shape, like.dtype)]:
            return False
        overwrite([buffer], ctx, kernel.in_place([like, *others]), *others)
    return True


def is_large(buffer: Buffer) -> bool:
    """Whether writing to it in place would pay. In a trace, where sizes may be symbolic, it never does."""
    value = buffer.value
    return STATE.trace is None and not isinstance(value, jax.core.Tracer) and math.prod(value.shape) >= IN_PLACE_FROM
