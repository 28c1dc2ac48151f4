"""The one way from arrays to a kernel and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from .._streams import STREAMS
from ..context import Context
from ._cell import Cell, _without_gradient
from ._kernel import Kernel, Value
from ._state import STATE
from ._tape import Entry, execute, put


def apply(kernel: Kernel, operands: Sequence[Any], ctx: Context) -> tuple[list[Any], Sequence[Value]]:
    """Run ``kernel`` on ``ctx`` with arrays and plain values. Gives its outputs as arrays, and its updates."""
    trace = STATE.trace
    values: list[Value] = []
    parents: list[Entry | None] = []
    array_type = None
    for operand in operands:
        entry = None
        if isinstance(operand, Cell):
            array_type = operand._array_type
            operand, entry = (operand if trace is None else operand._local())._operand_on(ctx)
        values.append(operand)
        parents.append(entry)
    if array_type is None and trace is None:
        outputs, updates, node = _create(kernel, values, ctx)
    else:
        outputs, updates, node = execute(kernel, values, parents if any(parents) else None)
    if trace is not None and STATE.paused_in_trace:
        outputs = [_without_gradient(output) for output in outputs]
    wrap = (array_type or Cell._array_type)._wrap
    return [wrap(output, ctx, node and (node, index)) for index, output in enumerate(outputs)], updates


def apply_one(kernel: Kernel, first: Any, *others: Any) -> Any:
    """The only output of a kernel, on the context of its first operand."""
    return apply(kernel, (first, *others), first._ctx)[0][0]


def _create(kernel: Kernel, values: Sequence[Value], ctx: Context) -> tuple[Sequence[Value], Sequence[Value], None]:
    device = ctx._device
    with jax.default_device(device):
        outputs, updates, _ = execute(kernel, values)
    return [output if isinstance(output, jax.core.Tracer) else put(output, device) for output in outputs], updates, None


def draw_keys(ctx: Context, count: int = 1) -> Value:
    """The words of the first of ``count`` unused consecutive keys."""
    trace = STATE.trace
    return STREAMS.take(ctx, count) if trace is None else trace.draw_keys(count)
