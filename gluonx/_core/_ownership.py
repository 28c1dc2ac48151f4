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
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import jax
import numpy as np

from .._compiler import jax_evaluator, jax_interpreter
from .._dtypes import WIDE, precision_for
from ..context import Context
from ._buffer import Buffer, Lazy
from ._forks import fork_error, fork_safe_lock, is_cut_off
from ._kernel import Kernel
from ._meshes import off_mesh
from ._pending import Operand, Pending, Value, settled
from ._state import STATE

T = TypeVar("T")

# Held while a value is being donated, so that a thread that reads its buffer waits for the new one.
DONATING = fork_safe_lock()
# Below this many elements, copying is faster than checking ownership.
IN_PLACE_FROM = 2**16
# Below this many, the first few writes of a new shape copy, which costs less than a compilation.
_COPIED_BELOW = 2**22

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


class Step(NamedTuple):
    """``program([the values at positions], *operands)``, a ``jit`` that donates them and gives their new values."""

    positions: Sequence[int]
    program: Callable[..., Sequence[jax.Array]]
    operands: Sequence[object]


@dataclass(frozen=True)
class InSteps:
    """A donating program that is made of several, each for some of the values. ``steps`` takes its other operands."""

    steps: Callable[..., list[Step]]

    def __call__(self, values: Sequence[jax.Array], *operands: object) -> Sequence[jax.Array]:
        donation = _Donation(list(values), self.steps(*operands))
        donation.run(values)
        return donation.outcome()


class _Donation:
    """The values of some buffers before the steps that donate them, and after."""

    def __init__(self, before: list[jax.Array], steps: Sequence[Step]) -> None:
        self.before, self.steps = before, steps
        self.after: list[Sequence[jax.Array]] = []

    def run(self, values: Sequence[jax.Array]) -> None:
        """Take the steps. Once the first is taken, an interrupt waits for the last."""
        try:
            self._go_on(values)
        except BaseException as error:
            if self.after and not isinstance(error, Exception):
                self.run(values)
            raise

    def _go_on(self, values: Sequence[jax.Array]) -> None:
        for positions, program, operands in self.steps[len(self.after) :]:
            # No bytecode runs between the call and the append, so an interrupt cannot lose the result.
            self.after.extend(itertools.starmap(program, [([values[i] for i in positions], *operands)]))

    def outcome(self) -> Sequence[jax.Array]:
        values = list(self.before)
        for step, results in zip(self.steps, self.after, strict=False):
            for position, value in zip(step.positions, results, strict=True):
                values[position] = value
        return values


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


@off_mesh
def overwrite(
    buffers: Sequence[Buffer], ctx: Context, program: Callable[..., Sequence[jax.Array]], *operands: object
) -> None:
    """Replace the buffers' values by ``program(values, *operands)``, a ``jit`` that donates its first argument.

    If the call is interrupted, or its first step raises, either all of the buffers have changed or none.
    """

    steps = program.steps(*operands) if isinstance(program, InSteps) else [Step(range(len(buffers)), program, operands)]

    def donate() -> None:
        donation = _Donation([unforced(buffer.read(ctx)) for buffer in buffers], steps)
        try:
            for position, buffer in enumerate(buffers):
                buffer.write(_Donated(donation, position))
            donation.run(owned_copies(donation.before))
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


@off_mesh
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
        if math.prod(like.shape) < _COPIED_BELOW and kernel.is_cold([buffer.read(ctx), *others]):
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
