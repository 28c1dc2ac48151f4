"""``foreach``, ``while_loop`` and ``cond``: plain Python on real values, and XLA's own control flow in a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from .._core import (
    ArrayType,
    Kernel,
    Program,
    Structure,
    active_policy,
    active_trace,
    apply,
    call,
    exported_as,
    take_arrays,
    types_of,
    watch_call,
)
from .._dtypes import HALVES
from .._errors import OperatorError, UsageError
from ..ops import OPERATORS
from ._ndarray import NDArray

# New values for the outside arrays that staged code changes, by their position among those that it uses.
_Changes = dict[int, jax.Array]


class _Stage:
    """Functions traced apart from the running trace, and the outside arrays and the random keys that they share."""

    def __init__(self, name: str, *functions: Callable[..., Any]) -> None:
        self.name, self.functions = name, functions
        self.outer: Any = active_trace()
        self.arrays: list[Any] = []
        self.positions: dict[Program, list[int]] = {}
        self.changed: dict[int, bool] = {}  # whether gradients pass through the change
        self.draws = 0

    def trace(self, function: Callable[..., Any], types: Sequence[ArrayType]) -> Program:
        """Add a function of arrays of these types."""

        def watched(*arrays: Any) -> Any:
            for each in self.functions:
                watch_call(each)
            return function(*arrays)

        outer = self.outer
        program = Program(NDArray, self.name, watched, types, outer.ctx, outer)
        program.refuse_carried_state(f"The body of a compiled {self.name}", "Pass it in as a state, and return it.")
        program = program.without_writes()
        if program.pooled:
            raise OperatorError(f"SyncBatchNorm cannot pool inside a compiled {self.name}. Use Python's control flow.")
        used = [array._local() for array in program.captured(outer.ctx)]
        self.arrays = list({id(array): array for array in (*self.arrays, *used)}.values())
        index = {id(array): position for position, array in enumerate(self.arrays)}
        self.positions[program] = [index[id(array)] for array in used]
        for operand in program.assigned + program.updated:
            if operand >= program.given:
                position = self.positions[program][operand - program.given]
                self.changed[position] = self.changed.get(position, False) or operand in program.assigned
        self.draws += program.draws
        return program

    def run(
        self, control: Callable[..., tuple[list[jax.Array], _Changes]], arrays: list[Any], rounds: int
    ) -> list[Any]:
        """The results of ``control(evaluate, changes, *values)``, which runs each function up to ``rounds`` times.

        ``evaluate(program, values, changes, round)`` gives a function's results and the changes after it.
        """
        keys = [self.outer.draw_keys(self.draws * rounds)] if self.draws else []
        order = sorted(self.changed)

        def function(*operands: jax.Array) -> tuple[list[jax.Array], list[jax.Array]]:
            outside = operands[len(arrays) :]

            def evaluate(program: Program, values: Sequence[jax.Array], changes: _Changes, turn: jax.Array) -> Any:
                positions = self.positions[program]
                inputs = [*values, *(changes.get(position, outside[position]) for position in positions)]
                if program.draws:
                    earlier = list(self.positions)[: list(self.positions).index(program)]
                    skipped = jnp.uint32(turn * self.draws + sum(each.draws for each in earlier))
                    inputs.append(outside[-1] + np.array((0, 1), np.uint32) * skipped)
                results = core.jaxpr_as_fun(program.jaxpr)(*inputs)
                written = zip(program.assigned + program.updated, results[program.returned :], strict=True)
                new = {positions[i - program.given]: value for i, value in written if i >= program.given}
                return results[: program.returned], changes | new

            results, changes = control(evaluate, {i: outside[i] for i in order}, *operands[: len(arrays)])
            return [*results, *(changes[i] for i in order)], []

        kernel = Kernel(self.name, function, any(program.wide for program in self.positions))
        outputs = apply(NDArray, kernel, [*arrays, *self.arrays, *keys], self.outer.ctx)[0]
        count = len(outputs) - len(order)
        for position, output in zip(order, outputs[count:], strict=True):
            if self.changed[position]:
                self.arrays[position]._assign(output)
            else:
                self.arrays[position]._update(output._value)
        return outputs[:count]


def as_lists(nest: Any) -> Any:
    return [as_lists(each) for each in nest] if isinstance(nest, (list, tuple)) else nest


def _arrays_of(nest: Any, what: str) -> tuple[list[Any], Structure]:
    arrays, structure = take_arrays(NDArray, nest)
    if structure.others:
        raise UsageError(f"{what} must be an NDArray or nested lists of them, not {structure.others[0][1].__name__}.")
    return arrays, structure


def outputs_and_states(result: Any, name: str) -> tuple[Any, Any]:
    if not isinstance(result, (list, tuple)) or len(result) != 2:
        raise UsageError(f"The body of {name} must return a pair: its outputs, which may be [], and the new states.")
    return [] if result[0] is None else as_lists(result[0]), [] if result[1] is None else result[1]


def _need_same(first: Sequence[ArrayType], second: Sequence[ArrayType], what: str) -> None:
    if list(first) != list(second):
        one, other = (", ".join(f"{shape} {dtype}" for shape, dtype in types) for types in (first, second))
        raise OperatorError(f"{what} must have the same shapes and dtypes, not [{one}] and [{other}].")


def _carried(nest: Any) -> Any:
    """Under mixed precision, the nest with float32 for 16 bits: steps and branches may differ in which they give."""
    if active_policy() is None:
        return nest
    arrays, structure = take_arrays(NDArray, nest)
    return structure.rebuild([x.astype("float32") if x._type.dtype in HALVES else x for x in arrays])


def _result_types(program: Program) -> list[ArrayType]:
    return [(aval.shape, aval.dtype) for aval in program.jaxpr.out_avals[: program.returned]]


def _trace_body(stage: _Stage, body: Callable[..., Any], slices: list[ArrayType], states: list[Any]) -> Any:
    """The program of a loop's body, and how many of its results are outputs rather than states."""

    def checked(*arrays: Any) -> Any:
        outputs, new = body(*arrays)
        new = _carried(new)
        _arrays_of(outputs, f"The output of {stage.name}'s body")
        found = types_of(_arrays_of(new, f"The states of {stage.name}")[0])
        _need_same(types_of(states), found, f"The states before and after a step of a compiled {stage.name}")
        return outputs, new

    program = stage.trace(checked, [*slices, *types_of(states)])
    return program, program.returned - len(states)


def _stacked(steps: list[Any], length: int, name: str) -> Any:
    """The outputs of all steps along a new first axis, filled up to ``length`` with zeros."""
    rows = [_arrays_of(step, f"The output of {name}'s body")[0] for step in steps]
    for row in rows:
        _need_same(types_of(rows[0]), types_of(row), f"The outputs of all steps of {name}")
    columns = [call(NDArray, OPERATORS["stack"], column, {}) for column in zip(*rows, strict=True)]
    if len(steps) < length:
        for i, x in enumerate(columns):
            rest = {"shape": (length - len(steps), *x.shape[1:]), "dtype": x.dtype, "ctx": x.context}
            columns[i] = call(
                NDArray, OPERATORS["concat"], (x, call(NDArray, OPERATORS["zeros"], (), rest)), {"dim": 0}
            )
    return take_arrays(NDArray, steps[0])[1].rebuild(columns)


@exported_as("contrib.foreach")
def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str | None = None) -> tuple[Any, Any]:
    """Run ``outputs, states = body(slices, states)`` along the first axis of ``data``.

    ``data``, the states and the outputs are each an array or nested lists of arrays. Gives the outputs stacked along a
    new first axis, and the last states. Compiled code traces ``body`` once, so the states must keep their shapes.
    """
    arrays, layout = _arrays_of(as_lists(data), "The data of foreach")
    states, nesting = _arrays_of(_carried(init_states), "The states of foreach")
    lengths = {x.shape[0] if x.shape else 0 for x in arrays}
    if len(lengths) != 1 or 0 in lengths:
        raise OperatorError(f"foreach needs data with one first axis, not empty, but got {[x.shape for x in arrays]}.")
    length = lengths.pop()
    if active_trace() is None:
        steps, current = [], init_states
        for turn in range(length):
            outputs, current = outputs_and_states(body(layout.rebuild([x[turn] for x in arrays]), current), "foreach")
            steps.append(outputs)
        return _stacked(steps, length, "foreach"), current

    def flat_body(*given: Any) -> Any:
        slices, current = list(given[: len(arrays)]), list(given[len(arrays) :])
        return outputs_and_states(body(layout.rebuild(slices), nesting.rebuild(current)), "foreach")

    stage, slices = _Stage("foreach", body), types_of([x[0] for x in arrays])
    program, count = _trace_body(stage, flat_body, slices, states)

    def control(evaluate: Callable[..., Any], changes: _Changes, *values: jax.Array) -> Any:
        def step(carry: Any, given: Any) -> Any:
            rows = [row.reshape(shape) for row, (shape, _) in zip(given[1], slices, strict=True)]
            results, changes = evaluate(program, [*rows, *carry[0]], carry[1], given[0])
            return (results[count:], changes), results[:count]

        start = list(values[len(arrays) :]), changes
        (last, changes), outputs = lax.scan(step, start, (jnp.arange(length), values[: len(arrays)]))
        return [*outputs, *last], changes

    return program.structure.rebuild(stage.run(control, [*arrays, *states], length))


def _condition(value: Any, name: str) -> Any:
    if isinstance(value, NDArray) and value.size == 1:
        return value
    if isinstance(value, (int, float, np.generic)):
        return call(NDArray, OPERATORS["full"], ((1,), float(bool(value))), {})
    found = f"an array of shape {value.shape}" if isinstance(value, NDArray) else type(value).__name__
    raise OperatorError(f"The condition of {name} must be an NDArray with one element, not {found}.")


@exported_as("contrib.while_loop")
def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Run ``outputs, loop_vars = func(*loop_vars)`` while ``cond(*loop_vars)`` holds, up to ``max_iterations`` times.

    Gives the outputs stacked to ``(max_iterations, ...)``, with zeros for the steps not taken, and the last
    ``loop_vars``. Without ``hybridize``, a loop that takes no step cannot know its outputs and gives ``[]`` for them.
    """
    if max_iterations is None or int(max_iterations) < 0:
        raise UsageError(f"while_loop needs max_iterations, which is the length of its outputs, not {max_iterations}.")
    length, lone = int(max_iterations), not isinstance(loop_vars, (list, tuple))
    current = [loop_vars] if lone else list(loop_vars)
    states, nesting = _arrays_of(_carried(current), "The loop_vars of while_loop")
    if not states:
        raise UsageError("while_loop needs at least one array in loop_vars.")

    def advance(given: list[Any]) -> tuple[Any, list[Any]]:
        outputs, new = outputs_and_states(func(*given), "while_loop")
        new = list(new) if isinstance(new, (list, tuple)) else [new]
        if len(new) != len(given):
            raise UsageError(f"The body of while_loop takes {len(given)} loop_vars, but returned {len(new)}.")
        return outputs, new

    if active_trace() is None:
        steps: list[Any] = []
        while len(steps) < length and _condition(cond(*current), "while_loop"):
            outputs, current = advance(current)
            steps.append(outputs)
        return _stacked(steps, length, "while_loop") if steps else [], current[0] if lone else current

    stage = _Stage("while_loop", cond, func)
    test = stage.trace(lambda *xs: _condition(cond(*nesting.rebuild(list(xs))), "while_loop"), types_of(states))
    program, count = _trace_body(stage, lambda *xs: advance(nesting.rebuild(list(xs))), [], states)

    # A scan of conditionals, because lax.while_loop has no gradient.
    def control(evaluate: Callable[..., Any], changes: _Changes, *values: jax.Array) -> Any:
        def step(carry: Any, turn: jax.Array) -> Any:
            going, given, before = carry

            def ask() -> Any:
                [answer], after = evaluate(test, given, before, turn)
                return answer.reshape(()) != 0, after

            going, changes = lax.cond(going, ask, lambda: (going, before))
            idle = [*(jnp.zeros(*each) for each in _result_types(program)[:count]), *given], changes
            results, changes = lax.cond(going, lambda: evaluate(program, given, idle[1], turn), lambda: idle)
            return (going, results[count:], changes), results[:count]

        (_, last, changes), outputs = lax.scan(step, (jnp.array(True), list(values), changes), jnp.arange(length))
        return [*outputs, *last], changes

    outputs, current = program.structure.rebuild(stage.run(control, states, length))
    return outputs, current[0] if lone else current


@exported_as("contrib.cond")
def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str | None = None) -> Any:
    """``then_func()`` if the only element of ``pred`` is not zero, and otherwise ``else_func()``.

    Compiled code traces both and runs one, so their results must have the same shapes and dtypes.
    """
    pred = _condition(pred, "cond")
    if active_trace() is None:
        return then_func() if pred else else_func()
    stage = _Stage("cond", then_func, else_func)
    first, second = stage.trace(lambda: _carried(then_func()), []), stage.trace(lambda: _carried(else_func()), [])
    _need_same(_result_types(first), _result_types(second), "The results of the branches of a compiled cond")
    if first.structure.others != second.structure.others:
        raise OperatorError("The branches of a compiled cond may differ only in arrays. Return numbers as arrays.")

    def control(evaluate: Callable[..., Any], changes: _Changes, chosen: jax.Array) -> Any:
        return lax.cond(
            chosen.reshape(()) != 0, lambda: evaluate(first, [], changes, 0), lambda: evaluate(second, [], changes, 0)
        )

    return first.structure.rebuild(stage.run(control, [pred], 1))
