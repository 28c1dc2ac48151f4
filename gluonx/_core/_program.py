"""Code on arrays, traced once into a JAX program that can be run many times."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, Unpack

import jax
import numpy as np
from jax.extend import core

from .._compiler import (
    AXIS,
    AXIS_ENV,
    CPU_OPTIONS,
    Piece,
    calls_back,
    cuts_at_repeats,
    has_cpu_rules,
    jax_interpreter,
    layers_in,
    lean,
    reaching,
    split,
    steady_first,
    with_parts,
)
from .._dtypes import WIDE
from ..base import MXNetError
from ..context import Context
from ._array import BaseArray
from ._dialects import Kinds
from ._dispatch import apply, draw_keys, tracked_on
from ._faults import clear_flag, raise_if_flagged
from ._guards import Outcome, Source, Watched
from ._kernel import InlineKernel, Kernel, without_updates
from ._meshes import off_mesh
from ._nests import Structure, leaves_of, take_arrays
from ._ownership import runs_at_once
from ._patches import Patch, patched, without_patches
from ._pending import Pending, Value
from ._places import in_scope
from ._stages import Stages, shared
from ._state import STATE, state_of
from ._tape import NeedsWideTypes, put, require_wide_types, transfer
from ._trace import Owner, Trace, TraceSettings
from ._types import Results

T = TypeVar("T")
ArrayType: TypeAlias = tuple[tuple[int, ...], np.dtype]

_KEY: ArrayType = ((2,), np.dtype("uint32"))

# Inputs are discovered during tracing, too late for ``make_jaxpr``. So this primitive marks each, and is then replaced
# by an argument of the finished jaxpr. It never runs.
_late_input = core.Primitive("late_input")
_late_input.def_abstract_eval(lambda aval: aval)


def types_of(arrays: Sequence[BaseArray]) -> list[ArrayType]:
    """The shape and dtype of each array."""
    return [(array._type.shape, array._type.dtype) for array in arrays]


class Call(NamedTuple):
    """Where a program is called, and the caller's ``(args, kwargs)``, whose lists and dicts the function may change."""

    ctx: Context
    arguments: object = None


class Code(NamedTuple):
    """The part of a ``Program`` that others can share."""

    jaxpr: core.ClosedJaxpr
    kernel: Kernel
    stages: Stages | None
    recomputes: bool
    patches: Sequence[Patch]


class Program:
    """``function(*arrays)`` as a jaxpr, for arrays of the given ``types``.

    Its operands are the arrays, then ``captures``, then a key if it ``draws``. Its results are the arrays that the
    function returned or stored in Python state, then new values for the operands at ``assigned``, then for those at
    ``updated``. No gradient passes through the last. ``settings`` are attributes for its ``Trace``.

    Tracing leaves Python state as it was. Each call replays ``writes``, and is right for as long as ``guards`` hold.

    With ``outer``, it is traced in the middle of that running trace, and can only be run as a part of it.
    """

    kernel: Kernel

    @off_mesh
    def __init__(
        self,
        kind: type[BaseArray],
        name: str,
        function: Callable[..., object],
        types: Sequence[ArrayType],
        ctx: Context,
        outer: Trace | None = None,
        **settings: Unpack[TraceSettings],
    ) -> None:
        self.kind = kind
        self.name = name
        self.wide = False
        self.given = len(types)
        self.stages: Stages | None = None
        self.patches: Sequence[Patch] = ()  # what the stages leave undone
        try:
            self._trace(function, types, ctx, outer, settings)
        except NeedsWideTypes:
            self.wide = True
            require_wide_types(name)
            with jax.enable_x64(True):
                self._trace(function, types, ctx, outer, settings)
        self.wide = self.wide or jax.enable_x64.value
        self._ctx = ctx
        jaxpr = self.jaxpr.jaxpr
        reached = reaching(jaxpr, self.split(jaxpr.outvars)[0])
        # As on the tape, what only a discarded result used gets no gradient, rather than one of zeros.
        self.unreached = {i for i in range(self.given + len(self.captures)) if not reached[i]} - set(self.updated)
        self.derived: dict[Hashable, Any] = {}  # what other parts have made of this very program
        self._make_kernel(lean(self.jaxpr, not ctx._is_gpu) if STATE.recording and outer is None else None)

    @off_mesh
    def share_code(self, changing: Collection[int], is_quick: bool) -> None:
        """Take the kernels of any living programs that compute the same, or a part of it.

        ``changing`` has the positions of the inputs whose shapes are expected to change. ``is_quick`` is as for a
        ``Kernel``.
        """
        layout = (self.given, self.returned, *self.assigned, None, *self.updated, self.draws)
        # Sibling blocks gain much from sharing. A training step has no siblings, and its compiled text is read.
        names = tuple(layers_in(self.jaxpr.jaxpr)) if STATE.place is None else None
        self.derived = {}
        details = self._ctx.device_typeid, STATE.recording, layout, names
        self.kernel = shared(self.kernel.quick(is_quick), self.jaxpr, *details)
        if self.pooled or self.jaxpr.effects:
            return
        jaxpr, self.patches = (self.jaxpr, ()) if STATE.recording else without_patches(self.jaxpr, self.returned)
        cuts = []
        if not self._ctx._is_gpu:
            inputs = jaxpr.jaxpr.invars[: self.given]
            steady = [var for position, var in enumerate(inputs) if position not in changing]
            jaxpr, front = steady_first(jaxpr, steady, [inputs[position] for position in changing])
            cuts = sorted({front, *cuts_at_repeats(jaxpr.jaxpr)} - {0})
        if cuts or self.patches:
            self.stages = Stages(jaxpr, [(piece, self._kernel_of(piece)) for piece in split(jaxpr, cuts)])

    def _kernel_of(self, piece: Piece) -> Kernel:
        tied = lean(piece.jaxpr, True) if STATE.recording else None
        kernel = self.kernel.with_function(without_updates(tied or piece.function()))
        return shared(kernel, piece.jaxpr, "stage", tied is None)

    def _make_kernel(self, tied: Callable[..., Sequence[jax.Array]] | None = None) -> None:
        function, boundary = tied or core.jaxpr_as_fun(self.jaxpr), self.returned + len(self.assigned)

        # A reference to the program would be a cycle, and keep its executables long after it has left the cache.
        def run(*operands: jax.Array) -> Results:
            results = function(*operands)
            return results[:boundary], results[boundary:]

        gains = self.recomputes or tied or any(map(has_cpu_rules, self.jaxpr.jaxpr.eqns))
        options = CPU_OPTIONS if gains and not self._ctx._is_gpu else None
        waits = any(map(calls_back, self.jaxpr.jaxpr.eqns))
        self.kernel = Kernel(self.name, run, self.wide, options, waits)

    @off_mesh
    def rewritten(self, function: Callable[..., Sequence[jax.Array]]) -> Program:
        """A program that gets the same results from ``function``, which recomputes some of them in backward."""
        twin = copy.copy(self)
        with jax.enable_x64(self.wide):
            types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in self.jaxpr.in_avals]
            twin.jaxpr = jax.make_jaxpr(function, axis_env=AXIS_ENV)(*types)
        twin.recomputes, twin.stages, twin.patches, twin.derived = True, None, (), {}
        twin._make_kernel()
        return twin

    @property
    def code(self) -> Code:
        """What it runs, without the parameters and Python state that it runs on."""
        return Code(self.jaxpr, self.kernel, self.stages, self.recomputes, self.patches)

    def running(self, code: Code) -> Program:
        """This program with other code, which gives the same results."""
        twin = copy.copy(self)
        vars(twin).update(code._asdict(), derived={})
        return twin

    def _trace(
        self,
        function: Callable[..., object],
        types: Sequence[ArrayType],
        ctx: Context,
        outer: Trace | None,
        settings: TraceSettings,
    ) -> None:
        key_position = None
        enclosing, paused = jax_interpreter(), STATE.paused_in_trace

        def type_outside(read: Callable[[Trace], jax.Array], like: ArrayType) -> jax.core.ShapedArray:
            if outer is None:
                return jax.core.ShapedArray(*like)
            # Only the value itself knows along which of the user's mapped axes it varies.
            with core.set_current_trace(enclosing), state_of(trace=outer):
                return jax.typeof(read(outer))

        def run() -> list[Value]:
            outermost = jax_interpreter()

            def new_input(aval: jax.core.ShapedArray) -> jax.Array:
                if aval.dtype in WIDE:
                    require_wide_types(self.name)
                with core.set_current_trace(outermost):  # the request may come from inside a scan's body
                    return _late_input.bind(aval=aval)

            def supply(array: BaseArray, owner: Owner | None) -> jax.Array:
                return new_input(type_outside(lambda _: array._value, *types_of([array])))

            def first_key() -> jax.Array:
                nonlocal key_position
                key_position = len(types) + len(trace.captures)
                return new_input(type_outside(lambda trace: trace.draw_keys(0), _KEY))

            trace = Trace(ctx, supply, first_key)
            inherited = {"is_program": True, "axis_name": AXIS} if outer is None else outer.shared_settings()
            vars(trace).update({**inherited, **settings}, restartable=True)
            trace.survey.outside.update(trace.outside)
            with trace.running(paused_in_trace=paused and outer is not None):
                inputs = [self.kind._wrap(new_input(jax.core.ShapedArray(*given)), ctx) for given in types]
                try:
                    with in_scope() if outer is None else contextlib.nullcontext():  # `outer` has that scope
                        result = function(*inputs)
                    outputs, self.structure = take_arrays(self.kind, result)
                finally:
                    outcome = trace.outcome()
                return self._finish(trace, inputs, outputs, outcome)

        closed = jax.make_jaxpr(run, axis_env=AXIS_ENV if outer is None else None)()
        if outer is not None:
            outer.recomputes |= self.recomputes
            outer.pooled += self.pooled
        late = [eqn.outvars[0] for eqn in closed.jaxpr.eqns if eqn.primitive is _late_input]
        if key_position is not None:
            late.append(late.pop(key_position))
        late = [core.Var(var.aval) if isinstance(var, core.DropVar) else var for var in late]
        eqns = [eqn for eqn in closed.jaxpr.eqns if eqn.primitive is not _late_input]
        self.jaxpr = with_parts(closed, invars=late, eqns=eqns)

    def _finish(self, trace: Trace, inputs: list[BaseArray], outputs: list[BaseArray], outcome: Outcome) -> list[Value]:
        """Note what the traced function captured and wrote, and return the values of the jaxpr's results."""
        _refuse_hidden_arrays(self.name, self.structure, trace)
        self.guards, self.writes, self.spent = outcome.guards, outcome.writes, outcome.spent
        self.carried, self.reads_context = outcome.carried, trace.survey.reads_context
        self._outputs = len(outputs)
        values = [output._value for output in (*outputs, *take_arrays(self.kind, self.writes.arrays)[0])]
        self.writes.arrays.clear()
        arrays = [*inputs, *(capture.proxy for capture in trace.captures.values())]
        changed = [position for position, array in enumerate(arrays) if array._buffer.version]
        self.returned = len(values)
        self.assigned = [position for position in changed if arrays[position]._buffer in trace.assigned]
        self.updated = [position for position in changed if arrays[position]._buffer not in trace.assigned]
        places = {} if trace.outer_surveys else outcome.places
        self.captures: list[BaseArray | Source] = [
            trace.owners.get(key) or places.get(key) or capture.original for key, capture in trace.captures.items()
        ]
        flag = id(clear_flag(self.kind, trace.ctx)) if trace.faults and not trace.outer_surveys else None
        # The position of the operand that notes a bad index or the like. An inner program's is part of the outer one's.
        self.flag = self.given + list(trace.captures).index(flag) if flag in trace.captures else None
        self.faults = trace.faults or ()
        self.draws = trace.draws
        self.pooled = trace.pooled
        self.recomputes = trace.recomputes
        return [*values, *(arrays[position]._read() for position in self.assigned + self.updated)]

    def split(self, results: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
        """The jaxpr's results as a kernel's outputs and updates."""
        boundary = self.returned + len(self.assigned)
        return results[:boundary], results[boundary:]

    def captured(self, ctx: Context) -> list[BaseArray]:
        """The arrays that ``captures`` stand for now, in a call on ``ctx``."""
        return [each if isinstance(each, BaseArray) else each._replica(ctx) for each in self.captures]

    def operands(self, arrays: Sequence[BaseArray], ctx: Context) -> list[Any]:
        """All operands of a call on ``ctx``. This draws its keys."""
        operands: list[Any] = [*arrays, *self.captured(ctx)]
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

    def deliver(
        self, operands: Sequence[Any], outputs: Sequence[BaseArray], updates: Sequence[Value], call: Call
    ) -> Any:
        """Write a call's results back to the operands that it changed, and return what the function returned."""
        if self.flag is not None:
            raise_if_flagged(updates[self.updated.index(self.flag)], self.faults)
        for position, output in zip(self.assigned, outputs[self.returned :], strict=True):
            operands[position]._assign(output)
        for position, value in zip(self.updated, updates, strict=True):
            if position != self.flag:
                array = operands[position]
                array._update(transfer(value, None, call.ctx._device, array._ctx._device)[0])
        if self.writes:
            self.writes.replay(outputs[self._outputs : self.returned], *call)
        return self.result(outputs)

    def result(self, outputs: Sequence[BaseArray]) -> Any:
        """What the function returned, around these outputs."""
        return self.structure.rebuild(outputs[: self._outputs])

    def replay(self, outputs: Sequence[BaseArray], ctx: Context) -> None:
        """Do to Python state what the function did, with these outputs."""
        self.writes.replay(outputs[self._outputs : self.returned], ctx)

    def without_writes(self) -> Program:
        """This program for code that cannot replay them. It no longer returns the arrays that it would store."""
        if self.returned > self._outputs:
            results = self.jaxpr.jaxpr.outvars
            self.jaxpr = with_parts(self.jaxpr, outvars=[*results[: self._outputs], *results[self.returned :]])
            self.returned = self._outputs
        return self

    def refuse_carried_state(self, where: str, cure: str) -> None:
        """Raise if a call depends on what the one before left in Python state. A constant that it caches is fine."""
        jaxpr = self.jaxpr.jaxpr
        for label, outputs in [*self.carried, *([(self.spent, None)] if self.spent else [])]:
            if outputs is None or any(reaching(jaxpr, [jaxpr.outvars[self._outputs + i] for i in outputs])):
                raise MXNetError(f"{where} changes {label} and also reads it, so each call depends on the last. {cure}")

    def __call__(self, arrays: Sequence[BaseArray], call: Call) -> Any:
        ctx = call.ctx
        operands = self.operands(arrays, ctx)
        if self.stages is None or not runs_at_once():
            return self.deliver(operands, *apply(self.kind, self.kernel, operands, ctx), call)
        results = self.stages.run(tracked_on(operands, ctx), self.returned + len(self.assigned))
        # A result that is a constant has not been on any device.
        placed: list[Any] = [(x if type(x) is Pending else put(x, ctx._device), entry) for x, entry in results]
        for position, kernel, taken in self.patches:
            placed[position] = patched(kernel, [value for value, _ in placed[taken]]), None
        outputs, updates = self.split(placed[: len(self.jaxpr.jaxpr.outvars)])
        arrays = [self.kind._wrap(value, ctx, entry) for value, entry in outputs]
        return self.deliver(operands, arrays, [value for value, _ in updates], call)

    def run_inline(self, function: Callable[..., Sequence[jax.Array]], arguments: object) -> Any:
        """Run a program of no arguments in its ``outer`` trace, with ``function`` in place of its jaxpr.

        Its writes are made once and its keys are drawn once, however often JAX runs ``function``.
        """
        kernel = InlineKernel(self.name, lambda *operands: self.split(function(*operands)), self.wide)
        operands = self.operands([], self._ctx)
        return self.deliver(operands, *apply(self.kind, kernel, operands, self._ctx), Call(self._ctx, arguments))


def _refuse_hidden_arrays(name: str, structure: Structure, trace: Trace) -> None:
    for _, kind, value in structure.others:
        inside = [*(value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ())]
        for leaf in leaves_of([inside, [*getattr(value, "__dict__", {}).values()]]):
            if isinstance(leaf, BaseArray) and leaf._buffer.trace is trace and not isinstance(value, Watched):
                raise MXNetError(
                    f"{name} returns arrays inside a {kind.__name__}, which compiled code cannot build. "
                    "Use a dataclass, a named tuple or a plain dict, or register the class as a JAX pytree."
                )


def watch_call(function: object, arguments: object = None) -> None:
    """Tell the running trace that its code is ``function``, which is about to be called with ``arguments``."""
    trace = STATE.trace
    if trace is not None:
        trace.survey.watch(function)
        if arguments is not None:
            trace.survey.watch_arguments(arguments)


def trace_call(
    name: str,
    forward: Callable[..., object],
    structure: Structure,
    types: Sequence[ArrayType],
    ctx: Context,
    **settings: Unpack[TraceSettings],
) -> Program:
    """The program of ``forward(*args, **kwargs)``, where ``structure`` is that pair without its arrays."""

    def run(*inputs: BaseArray) -> object:
        args, kwargs = arguments = structure.rebuild(list(inputs))
        watch_call(forward, arguments)
        # A forward that is traced directly has not been through `Block.__call__`.
        with state_of(dialect=STATE.dialect or ("np" if structure.kind is Kinds.np else None)):
            return forward(*args, **kwargs)

    return Program(structure.kind, name, run, types, ctx, **settings)
