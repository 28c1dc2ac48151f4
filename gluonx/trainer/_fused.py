"""Forward, backward, the gradients' all-reduce and the update as one program on every device."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import _processes
from .._core import BaseArray, Program, Value, put
from .._dtypes import FLOATS, precision_for
from .._parallel import SPLIT, WHOLE, devices_of, sum_over_devices
from .._streams import STREAMS
from ..context import Context
from ..nd import NDArray

if TYPE_CHECKING:
    from ._trainer import Trainer


class Own(NamedTuple):
    """The operands or results of which each device has its own."""

    batch: list[Value]
    parameters: dict[int, Value]  # by position among the program's operands
    gradients: dict[int, Value]
    key: Value


class Common(NamedTuple):
    """Those that are the same on every device."""

    arrays: dict[int, Value]
    states: Any
    rates: Any


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _deal(batch: list[Value], devices: int, micro_batches: int, axis: int) -> list[list[Value]]:
    """For each array, each device's ``(micro_batches, *shard)``. A micro-batch is a contiguous part of the batch."""
    return [
        [jnp.stack(parts[device::devices]) for device in range(devices)]
        for parts in (jnp.split(array, devices * micro_batches, axis) for array in batch)
    ]


@jax.jit
def _collect(outputs: list[list[Value]]) -> list[Value]:
    """The reverse of ``_deal``, along axis 0."""
    return [lax.collapse(jnp.stack(parts, 1), 0, 3) for parts in outputs]


class FusedStep:
    """A traced loss function, made into a training step for some contexts."""

    def __init__(
        self,
        trainer: Trainer,
        program: Program,
        contexts: list[Context],
        micro_batches: int,
        batch_axis: int,
        ignore_stale_grad: bool,
    ) -> None:
        self.trainer, self.program, self.contexts = trainer, program, contexts
        self.micro_batches, self.batch_axis = micro_batches, batch_axis
        self.alone = len(contexts) * _processes.count() == 1
        self.undivided = self.alone and micro_batches == 1
        captures: dict[int, Any] = dict(enumerate(program.captures, program.given))
        self.parameters = {position: each for position, each in captures.items() if not isinstance(each, BaseArray)}
        self.arrays = {position: each for position, each in captures.items() if isinstance(each, BaseArray)}
        positions = {
            id(parameter): position
            for position, parameter in self.parameters.items()
            if position not in program.unreached
        }
        trainable = {index: each for index, each in enumerate(trainer._params) if each.grad_req != "null"}
        self.trained = {index: positions[id(each)] for index, each in trainable.items() if id(each) in positions}
        if not ignore_stale_grad and (unused := [each for each in trainable.values() if id(each) not in positions]):
            raise UserWarning(
                f"Gradient of Parameter '{unused[0].name}' would be stale: the function given to compile() does not "
                "use it. If only part of the model is meant to run, pass ignore_stale_grad=True to compile()."
            )
        trainer._refuse_passed_over(lambda each: id(each) in positions)
        types = program.jaxpr.in_avals
        self.is_possible = (
            bool(self.trained)
            and all(types[position].ndim and types[position].size for position in self.parameters)
            and all(types[position].dtype in FLOATS for position in self.trained.values())
        )
        self.signature = _processes.digest((types, program.jaxpr.out_avals, self.trained, len(contexts)))
        self._steps: dict[Any, Any] = {}
        self._last: tuple[Any, Any] = (None, None)
        self._dtypes = {each.dtype for each in types} | {np.dtype("float64" if program.wide else "float32")}

    def __call__(
        self, arrays: Sequence[NDArray], batch_size: int, resident: dict[int, Any], joined: bool = True
    ) -> tuple[Any, dict[int, Any]]:
        """Take one step. ``resident`` maps the results of the previous one to the arrays that span the devices.

        Unless ``joined``, the result is a list of what the function returned on each context.
        """
        trainer, program, contexts = self.trainer, self.program, self.contexts
        cells = {position: [each._replica(ctx) for ctx in contexts] for position, each in self.parameters.items()}
        grads = {position: self.parameters[position]._grad for position in self.trained.values()}
        weights = [cells[position][0] for position in self.trained.values()]
        layout = _Layout(contexts, self.alone, resident)
        with precision_for(self._dtypes):
            draws = program.draws * self.micro_batches
            own = Own(
                self._dealt(arrays, layout),
                {position: layout.join([cell._value for cell in each]) for position, each in cells.items()},
                {
                    position: layout.join([grad._value for grad in each])
                    for position, each in grads.items()
                    if self.parameters[position].grad_req == "add"
                },
                layout.join([STREAMS.take(ctx, draws) for ctx in contexts]) if draws else None,
            )
            apply, states, rates, commit = trainer._method.prepare(
                list(self.trained), weights, trainer._scale / batch_size
            )
            captured = {position: array._value for position, array in self.arrays.items()}
            common = jax.tree.map(layout.copy, Common(captured, states, rates))
            own, common = self._step_for(apply, own, common)(own, common)
            if program.kernel.calls_back:
                jax.block_until_ready(own)
            layout.resident = {}
            commit(jax.tree.map(lambda whole: layout.split(whole, WHOLE)[0], common.states))
            for targets, values in ((cells, own.parameters), (grads, own.gradients)):
                for position, whole in values.items():
                    for cell, part in zip(targets[position], layout.split(whole), strict=True):
                        cell._write(part)
            for position, whole in common.arrays.items():
                self.arrays[position]._write(put(layout.split(whole, WHOLE)[0], self.arrays[position]._ctx._device))
            if self.undivided:
                outputs = [own.batch]
            elif joined:
                outputs = [_collect([[put(part, contexts[0]._device) for part in layout.split(y)] for y in own.batch])]
            else:
                outputs = [_collect([[y] for y in ys]) for ys in zip(*map(layout.split, own.batch), strict=True)]
        trainer._mark_updated(list(self.trained))
        results = [
            program.structure.rebuild([NDArray._wrap(y, ctx) for y in ys])
            for ys, ctx in zip(outputs, contexts, strict=False)
        ]
        return results[0] if joined else results, layout.resident

    def _dealt(self, arrays: Sequence[NDArray], layout: _Layout) -> list[Value]:
        values = [x._value for x in arrays]
        if self.undivided:
            return [layout.copy(value) for value in values]
        shards = _deal(values, len(self.contexts), self.micro_batches, self.batch_axis)
        return [layout.join([put(x, ctx._device) for x, ctx in zip(xs, self.contexts, strict=True)]) for xs in shards]

    def compiled(self) -> Any:
        """The latest program, compiled."""
        step, types = self._last
        with precision_for(self._dtypes):
            return step.lower(*types).compile()

    def _step_for(self, apply: Callable[..., Any], own: Own, common: Common) -> Any:
        if apply not in self._steps:

            def train_step(own: Own, common: Common) -> tuple[Own, Common]:
                return self._on_each_device(apply, own, common)

            specs = (SPLIT, WHOLE)
            step = train_step if self.alone else devices_of(*self.contexts).mapped(train_step, specs, specs)
            self._steps[apply] = self.program.kernel.compile(step, "train_step"), jax.tree.map(_type_of, (own, common))
        self._last = self._steps[apply]
        return self._last[0]

    def _on_each_device(self, apply: Callable[..., Any], own: Own, common: Common) -> tuple[Own, Common]:
        program, trained = self.program, list(self.trained.values())
        values = own.parameters | common.arrays
        changed = [position for position in program.assigned + program.updated if position in values]

        def micro_step(state: dict[int, Value], batch: list[Value], key: Value) -> tuple[Any, ...]:
            def total_loss(weights: dict[int, Value]) -> tuple[Value, Any]:
                captures = values | state | weights
                keys = [] if key is None else [key]
                outputs, updates = program.kernel.function(*batch, *(captures[i] for i in sorted(captures)), *keys)
                written = zip(program.assigned + program.updated, [*outputs[program.returned :], *updates], strict=True)
                return outputs[0].sum(), (list(outputs[: program.returned]), {i: x for i, x in written if i in changed})

            grads, (outputs, state) = jax.grad(total_loss, has_aux=True)({i: state.get(i, values[i]) for i in trained})
            return state, grads, outputs

        state = {position: values[position] for position in changed}
        if self.undivided:
            state, grads, outputs = micro_step(state, own.batch, own.key)
        elif self.micro_batches == 1:
            state, grads, outputs = micro_step(state, [x[0] for x in own.batch], own.key)
            outputs = [y[None] for y in outputs]
        else:

            def accumulate(carry: tuple[Any, ...], batch: list[Value]) -> tuple[Any, list[Value]]:
                state, totals, key = carry
                state, grads, outputs = micro_step(state, batch, key)
                key = None if key is None else key + np.array((0, program.draws), np.uint32)
                return (state, jax.tree.map(jnp.add, totals, grads), key), outputs

            zeros = {position: jnp.zeros_like(values[position]) for position in trained}
            (state, grads, _), outputs = lax.scan(accumulate, (state, zeros, own.key), own.batch)

        grads |= {position: earlier + grads[position] for position, earlier in own.gradients.items()}
        parts = [grads[position] for position in trained]
        weights = [state.get(position, values[position]) for position in trained]
        rates = common.rates
        if self.trainer._method.needs_loss():
            total = outputs[0].astype(rates.numbers.dtype).sum()[None]
            rates = rates._replace(loss=(total if self.alone else sum_over_devices([total])[0])[0] * rates.numbers[0])
        weights, states = apply(weights, parts if self.alone else sum_over_devices(parts), common.states, rates)
        state |= dict(zip(trained, weights, strict=True))
        return (
            Own(outputs, {i: value for i, value in state.items() if i in own.parameters}, grads, None),
            Common({i: value for i, value in state.items() if i in common.arrays}, states, None),
        )


def _type_of(value: Value) -> Any:
    return jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=getattr(value, "sharding", None))


class _Layout:
    """Between each device's arrays and arrays that span the devices, remembering which are the same memory."""

    def __init__(self, contexts: list[Context], alone: bool, resident: dict[int, Any]) -> None:
        self.device = contexts[0]._device
        self.devices = None if alone else devices_of(*contexts)
        self.resident = resident

    def join(self, parts: list[Value]) -> Value:
        if self.devices is None:
            return parts[0]
        known, whole = self.resident.get(id(parts[0]), ((), None))
        return whole if list(map(id, known)) == list(map(id, parts)) else self.devices.join(parts)

    def copy(self, value: Value) -> Value:
        """``value`` on every device. Optimizer state is copied only if something else has changed it."""
        if not isinstance(value, jax.Array):
            return value
        if self.devices is None:
            return value if value.sharding.device_set == {self.device} else put(value, self.device)
        if id(value) in self.resident and self.resident[id(value)][1].shape == value.shape:
            return self.resident[id(value)][1]
        return self.devices.join([put(value, device) for device in self.devices.local], WHOLE)

    def split(self, whole: Value, spec: Any = SPLIT) -> list[Value]:
        if self.devices is None:
            return [whole]
        parts = self.devices.split(whole, spec)
        self.resident[id(parts[0])] = parts, whole
        return parts
