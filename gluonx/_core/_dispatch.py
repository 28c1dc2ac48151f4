"""The one way from arrays to a kernel and back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .._streams import STREAMS
from ..context import Context
from ._array import A, BaseArray, without_gradient
from ._kernel import Kernel
from ._meshes import off_mesh
from ._ownership import is_large, overwrite, runs_at_once, write_in_place
from ._pending import Operand, Value
from ._state import STATE
from ._tape import Entry, execute, put

T = TypeVar("T")


def apply(
    kind: type[A], kernel: Kernel, operands: Sequence[A | Operand], ctx: Context
) -> tuple[list[A], Sequence[Value]]:
    """Run ``kernel`` on ``ctx`` with arrays and plain values. Gives its outputs as arrays, and its updates.

    The outputs are of the first array's class, or of ``kind`` if no operand is an array.
    """
    trace = STATE.trace
    values: list[Operand] = []
    parents: list[Entry | None] = []
    array_type = None
    for operand in operands:
        entry = None
        if isinstance(operand, BaseArray):
            array_type = array_type or operand._kind
            operand, entry = (operand if trace is None else operand._local())._operand_on(ctx)
        values.append(operand)
        parents.append(entry)
    if array_type is None and trace is None:
        outputs, updates, node = _create(kernel, values, ctx)
    else:
        outputs, updates, node = execute(kernel, values, parents if any(parents) else None)
    if trace is not None and STATE.paused_in_trace:
        outputs = [without_gradient(output) for output in outputs]
    wrap = (array_type or kind)._wrap
    return [wrap(output, ctx, None if node is None else (node, index)) for index, output in enumerate(outputs)], updates


def tracked_on(operands: Sequence[BaseArray | T], ctx: Context) -> list[tuple[Value | T, Entry | None]]:
    """The value on ``ctx`` and the entry of each array or plain value, outside a trace."""
    return [each._operand_on(ctx) if isinstance(each, BaseArray) else (each, None) for each in operands]


def apply_one(kernel: Kernel, first: A, *others: A | Operand) -> A:
    """The only output of a kernel, on the context of its first operand."""
    return apply(first._kind, kernel, (first, *others), first._ctx)[0][0]


def apply_in_place(kernel: Kernel, target: BaseArray, others: Sequence[BaseArray | Operand]) -> bool:
    """Set ``target`` to ``kernel(target, *others)`` in its own memory, if it is large and off the tape.

    Returns whether it did. If not, nothing has changed, and the caller assigns a new value.
    """
    if target._view is not None or not is_large(target._buffer) or (STATE.recording and target._entry):
        return False
    given = tracked_on(others, target._ctx)
    if any(entry for _, entry in given):
        return False
    return write_in_place(target._buffer, target._ctx, kernel, [value for value, _ in given])


@off_mesh
def update_in_place(
    arrays: Sequence[BaseArray], program: Callable[..., Sequence[jax.Array]], *operands: object
) -> None:
    """Set the arrays, off the tape, to ``program(their values, *operands)``, a ``jit`` that donates those values."""
    if not arrays:
        return
    if runs_at_once() and all(array._view is None for array in arrays):
        overwrite([array._buffer for array in arrays], arrays[0]._ctx, program, *operands)
        return
    for array, value in zip(arrays, program([jnp.copy(array._value) for array in arrays], *operands), strict=True):
        array._write(value)


def _create(kernel: Kernel, values: Sequence[Operand], ctx: Context) -> tuple[Sequence[Value], Sequence[Value], None]:
    """Run a kernel that has no array operand to take a device from, and commit its outputs to that of ``ctx``."""
    device = ctx._device
    with jax.default_device(device):
        outputs, updates, _ = execute(kernel, values)
    return [output if isinstance(output, jax.core.Tracer) else put(output, device) for output in outputs], updates, None  # type: ignore[arg-type]


def draw_keys(ctx: Context, count: int = 1) -> jax.Array | np.ndarray:
    """Reserve ``count`` consecutive random keys, and return the key data of the first."""
    trace = STATE.trace
    return STREAMS.take(ctx, count) if trace is None else trace.draw_keys(count)
