"""Code on arrays, traced once into a JAX program that can be run many times."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend import core

from .._cpu import OPTIONS, gains_from_tuning
from .._dtypes import WIDE
from .._jaxprs import current_trace, reaching, with_parts
from ..base import MXNetError
from ..context import Context
from ._cell import Cell
from ._checkpoint import tied_in_stretches
from ._dispatch import apply, draw_keys
from ._kernel import Kernel, Results, Value
from ._mesh import AXIS, AXIS_ENV
from ._state import STATE
from ._tape import NeedsWideTypes, require_wide_types
from ._trace import Owner, Structure, Trace, take_arrays

ArrayType: TypeAlias = tuple[tuple[int, ...], np.dtype]

# Marks an input, which may be discovered in mid-trace. It never runs: each becomes an argument of the finished jaxpr.
_late_input = core.Primitive("late_input")
_late_input.def_abstract_eval(lambda aval: aval)


def types_of(arrays: Sequence[Any]) -> list[ArrayType]:
    """The shape and dtype of each array."""
    return [(array._type.shape, array._type.dtype) for array in arrays]


class Program:
    """``function(*arrays)`` as a jaxpr, for arrays of the given ``types``.

    Its operands are the arrays, then ``captures``, then a key if it ``draws``. Its results are the arrays that the
    function returned, then new values for the operands at ``assigned``, then for those at ``updated``. No gradient
    passes through the last. ``settings`` are attributes for its ``Trace``.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        types: Sequence[ArrayType],
        ctx: Context,
        **settings: Any,
    ) -> None:
        self.name = name
        self.wide = False
        self.given = len(types)
        try:
            self._trace(function, types, ctx, settings)
        except NeedsWideTypes:
            self.wide = True
            require_wide_types(name)
            with jax.enable_x64(True):
                self._trace(function, types, ctx, settings)
        self.wide = self.wide or jax.enable_x64.value
        self._ctx = ctx
        jaxpr = self.jaxpr.jaxpr
        reached = reaching(jaxpr, self.split(jaxpr.outvars)[0])
        # As on the tape, what only a discarded result used gets no gradient, rather than one of zeros.
        self.unreached = {i for i in range(self.given + len(self.captures)) if not reached[i]} - set(self.updated)
        self._make_kernel(tied_in_stretches(self.jaxpr) if STATE.recording else None)

    def _make_kernel(self, tied: Callable[..., Sequence[Value]] | None = None) -> None:
        function, split = tied or core.jaxpr_as_fun(self.jaxpr), self.split
        gains = self.recomputes or tied or any(map(gains_from_tuning, self.jaxpr.jaxpr.eqns))
        options = OPTIONS if gains and self._ctx.device_type != "gpu" else None
        self.kernel = Kernel(self.name, lambda *operands: split(function(*operands)), self.wide, options)

    def rewritten(self, function: Callable[..., Sequence[Value]]) -> Program:
        """A program that gets the same results from ``function``, which recomputes some of them in backward."""
        twin = copy.copy(self)
        with jax.enable_x64(self.wide):
            types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in self.jaxpr.in_avals]
            twin.jaxpr = jax.make_jaxpr(function, axis_env=AXIS_ENV)(*types)
        twin.recomputes = True
        twin._make_kernel()
        return twin

    def _trace(
        self, function: Callable[..., Any], types: Sequence[ArrayType], ctx: Context, settings: dict[str, Any]
    ) -> None:
        key_position = None

        def run() -> list[Value]:
            outermost = current_trace()

            def new_input(shape: tuple[int, ...], dtype: Any) -> Value:
                if dtype in WIDE:
                    require_wide_types(self.name)
                with core.set_current_trace(outermost):  # the request may come from inside a scan's body
                    return _late_input.bind(aval=jax.core.ShapedArray(shape, dtype))

            def first_key() -> Value:
                nonlocal key_position
                key_position = len(types) + len(trace.shadows)
                return new_input((2,), np.dtype("uint32"))

            trace = Trace(ctx, lambda array, owner: new_input(array._type.shape, array._type.dtype), first_key)
            vars(trace).update(settings, restartable=True, axis_name=AXIS)
            with trace.running():
                inputs = [Cell._array_type._wrap(new_input(*given), ctx) for given in types]
                return self._finish(trace, inputs, function(*inputs))

        closed = jax.make_jaxpr(run, axis_env=AXIS_ENV)()
        late = [eqn.outvars[0] for eqn in closed.jaxpr.eqns if eqn.primitive is _late_input]
        if key_position is not None:
            late.append(late.pop(key_position))
        late = [core.Var(var.aval) if isinstance(var, core.DropVar) else var for var in late]
        eqns = [eqn for eqn in closed.jaxpr.eqns if eqn.primitive is not _late_input]
        self.jaxpr = with_parts(closed, invars=late, eqns=eqns)

    def _finish(self, trace: Trace, inputs: list[Any], result: Any) -> list[Value]:
        outputs, self.structure = take_arrays(result)
        values = [output._value for output in outputs]
        shadows = list(trace.shadows.values())
        cells = [*inputs, *(shadow.cell for shadow in shadows)]
        changed = [position for position, cell in enumerate(cells) if cell._buffer.version]
        self.returned = len(outputs)
        self.assigned = [position for position in changed if cells[position]._buffer in trace.assigned]
        self.updated = [position for position in changed if cells[position]._buffer not in trace.assigned]
        self.captures: list[Cell | Owner] = [shadow.owner or shadow.original for shadow in shadows]
        self.draws = trace.draws
        self.pooled = trace.pooled
        self.recomputes = trace.recomputes
        self._epochs = [(thing, thing._compile_epoch) for thing in trace.watched.values()]
        return [*values, *(cells[position]._read() for position in self.assigned + self.updated)]

    def split(self, results: Sequence[Value]) -> Results:
        """The jaxpr's results as a kernel's outputs and updates."""
        boundary = self.returned + len(self.assigned)
        return results[:boundary], results[boundary:]

    def is_current(self) -> bool:
        """Whether the blocks and parameters that it used are as they were."""
        return all(thing._compile_epoch == epoch for thing, epoch in self._epochs)

    def operands(self, arrays: Sequence[Any], ctx: Context) -> list[Any]:
        """All operands of a call on ``ctx``. This draws its keys."""
        if STATE.trace is not None:
            for thing, _ in self._epochs:
                STATE.trace.watch(thing)
        operands: list[Any] = [*arrays, *[x if isinstance(x, Cell) else x._replica(ctx) for x in self.captures]]
        for position in self.assigned:
            if sum(each._buffer is operands[position]._buffer for each in operands) > 1:
                raise MXNetError(
                    f"{self.name} changes an array in place that reaches it twice, or also as a view, and compiled "
                    "code sees those as separate arrays. Pass a copy(), or write `x = x + y`."
                )
        for position in self.unreached.difference(self.assigned):
            operands[position] = operands[position].detach()
        if self.draws:
            operands.append(draw_keys(ctx, self.draws))
        return operands

    def deliver(self, operands: Sequence[Any], outputs: list[Any], updates: Sequence[Value]) -> Any:
        """Make the writes of a call, and give what the function returned."""
        for position, output in zip(self.assigned, outputs[self.returned :], strict=True):
            operands[position]._assign(output)
        for position, value in zip(self.updated, updates, strict=True):
            operands[position]._update(value)
        return self.structure.rebuild(outputs[: self.returned])

    def __call__(self, arrays: Sequence[Any], ctx: Context) -> Any:
        operands = self.operands(arrays, ctx)
        return self.deliver(operands, *apply(self.kernel, operands, ctx))


def trace_call(
    name: str,
    forward: Callable[..., Any],
    structure: Structure,
    types: Sequence[ArrayType],
    ctx: Context,
    **options: Any,
) -> Program:
    """The program of ``forward(*args, **kwargs)``, where ``structure`` is that pair without its arrays."""

    def run(*inputs: Any) -> Any:
        args, kwargs = structure.rebuild(list(inputs))
        return forward(*args, **kwargs)

    return Program(name, run, types, ctx, **options)
