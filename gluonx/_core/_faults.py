"""Raising on bad values, such as an index out of range, in imperative and compiled code alike.

A program cannot raise. So it keeps its first fault in a flag, which travels through checkpoints and loops as a
running statistic does, and the flag is read when the program has run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._compiler import jax_interpreter
from ..context import Context
from ..ops import Complaint, Fault
from ._array import BaseArray
from ._pending import Operand, Pending, current
from ._state import STATE, state_of
from ._tape import put, queue
from ._waiting import computed

_CLEAR_FLAGS: dict[tuple[type[BaseArray], Context], BaseArray] = {}


def clear_flag(kind: type[BaseArray], ctx: Context) -> BaseArray:
    """The flag before a program runs. After a fault it has 1 plus the number of the check, and the bad value."""
    if (kind, ctx) not in _CLEAR_FLAGS:
        with state_of(trace=None), jax.core.eval_context():
            _CLEAR_FLAGS.setdefault((kind, ctx), kind._wrap(put(np.zeros(2, "float32"), ctx._device), ctx))
    return _CLEAR_FLAGS[kind, ctx]


def check_values(check: Callable[..., Iterable[Fault] | None], operands: Sequence[BaseArray | Operand]) -> None:
    """Raise the first of the faults that ``check(*values)`` finds, now or as soon as those values are known."""
    values = [each._local()._read() if isinstance(each, BaseArray) else each for each in operands]
    kind = next((each._kind for each in operands if isinstance(each, BaseArray)), None)

    def report(known: Sequence[Any]) -> None:
        for fault in check(*known) or ():
            _report(kind, fault)

    _when_known(report, values)


def _when_known(action: Callable[[Sequence[Any]], object], values: Sequence[Operand]) -> None:
    if Pending in map(type, values):
        queue(lambda known: (action(known), ())[1], values, ())
    else:
        action(values)


def _report(kind: type[BaseArray] | None, fault: Fault) -> None:
    where, values, complaint = fault
    if not isinstance(where, jax.core.Tracer):
        if np.any(where):
            raise complaint.error(np.broadcast_to(values, np.shape(where))[np.asarray(where)].flat[0])
        return
    trace = STATE.trace
    if where.size == 0 or (trace is not None and trace.faults is None):
        return
    # The flag cannot leave a `scan` or `vmap` that the user's own code has begun.
    if kind is None or trace is None or trace.faults is None or trace.interpreter is not jax_interpreter():
        raise_if_flagged(_flagged(np.zeros(2, "float32"), np.ones(1, "float32"), where, values), [complaint])
        return
    trace.faults.append(complaint)
    flag = clear_flag(kind, trace.ctx)
    flag._update(_flagged(flag._value, np.array([len(trace.faults)], "float32"), where, values))


@jax.jit
def _flagged(flag: jax.Array, number: np.ndarray, where: jax.Array, values: jax.Array) -> jax.Array:
    first = jnp.broadcast_to(values, where.shape).ravel()[jnp.argmax(where.ravel())]
    return jnp.where((flag[0] == 0) & where.any(), jnp.array([number[0], first], "float32"), flag)


def raise_if_flagged(flag: Any, complaints: Sequence[Complaint]) -> None:
    """Raise the fault that a flag holds. Under the user's own ``jit``, that happens when their program runs."""

    def examine(value: Any) -> None:
        number, first = np.asarray(value)
        if number:
            raise complaints[int(number) - 1].error(first)

    flag = current(flag)
    if isinstance(flag, jax.core.Tracer):
        jax.lax.cond(flag[0] != 0, lambda: jax.debug.callback(examine, flag), lambda: None)
    else:
        _when_known(lambda known: examine(computed(known[0])), [flag])
