"""Forward, backward and the gradients' all-reduce as one program on every device.

It donates nothing, since it may run out of memory. The Trainer's update follows it, and is the same as in the loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .. import _processes
from .._core import BaseArray, Program, bounded_jit, fails_late, put, raise_if_flagged
from .._dtypes import FLOATS, precision_for
from .._parallel import (
    WHOLE,
    Devices,
    GlobalArray,
    Sliced,
    Slicing,
    replica_devices,
    slicing_of,
)
from .._streams import STREAMS
from ..context import Context
from ..nd import NDArray
from ..parameter import Parameter
from ._device_step import DeviceStep, Slicings, StepResults

if TYPE_CHECKING:
    from ._trainer import Trainer


def _deal_batch(batch: list[jax.Array], devices: int, micro_batches: int, axis: int) -> list[list[jax.Array]]:
    """For each array, each device's ``(micro_batches, *shard)``. A micro-batch is a contiguous part of the batch."""
    return [
        [jnp.stack(parts[device::devices]) for device in range(devices)]
        for parts in (jnp.split(array, devices * micro_batches, axis) for array in batch)
    ]


def _collect_outputs(outputs: list[list[jax.Array]]) -> list[jax.Array]:
    """The reverse of ``_deal_batch``, along axis 0."""
    return [lax.collapse(jnp.stack(parts, 1), 0, 3) for parts in outputs]


_deal, _collect = bounded_jit(_deal_batch, static_argnums=(1, 2, 3)), bounded_jit(_collect_outputs)


class GradientProgram:
    """A traced loss function, made into the program for the gradients of a Trainer's parameters.

    ``trained`` maps the positions of those in the Trainer to their positions among the function's operands.
    """

    def __init__(
        self, trainer: Trainer, program: Program, contexts: list[Context], micro_batches: int, batch_axis: int
    ) -> None:
        self.program, self.contexts = program, contexts
        self.micro_batches, self.batch_axis = micro_batches, batch_axis
        self.shard = trainer._shard
        self.alone = len(contexts) * _processes.count() == 1
        self.undivided = self.alone and micro_batches == 1
        captures = dict(enumerate(program.captures, program.given))
        self.parameters = {position: each for position, each in captures.items() if isinstance(each, Parameter)}
        self.others = {position: each for position, each in captures.items() if position not in self.parameters}
        self.used = {id(each): i for i, each in self.parameters.items() if i not in program.unreached}
        self.trained = {
            index: self.used[id(each)]
            for index, each in enumerate(trainer._params)
            if each.grad_req != "null" and id(each) in self.used
        }
        types = program.jaxpr.in_avals
        self.is_possible = (
            bool(self.trained)
            and all(types[position].size for position in self.parameters)
            and all(types[position].dtype in FLOATS for position in self.trained.values())
        )
        self.signature = _processes.digest((types, program.jaxpr.out_avals, self.trained, len(contexts), self.shard))
        self._dtypes = {each.dtype for each in types} | {np.dtype("float64" if program.wide else "float32")}
        self._jitted: Any = None
        self._operand_types: Any = None
        self._made_for: object = None

    @property
    def arrays(self) -> dict[int, BaseArray]:
        """The arrays that the function uses and that are not parameters, by position."""
        ctx = self.contexts[0]
        return {i: each if isinstance(each, BaseArray) else each._replica(ctx) for i, each in self.others.items()}

    @property
    def _devices(self) -> Devices:
        # Not in `__init__`: the first request is an exchange, and the other processes may have no program.
        return replica_devices(self.contexts, everywhere=True)

    def __call__(
        self, batch: Sequence[NDArray], joined: bool, loss_scale: float | None = None
    ) -> tuple[list[list[NDArray]], list[GlobalArray[NDArray]]]:
        """Fill each context's gradients. Gives the function's outputs, and the summed gradients of ``trained``.

        The outputs are those of each context or, if ``joined``, all as one on the first.
        """
        contexts, devices, arrays = self.contexts, self._devices, self.arrays
        shards = {position: each._shards_on(contexts) for position, each in self.parameters.items()}
        trained = {position: self.parameters[position] for position in self.trained.values()}
        with precision_for(self._dtypes):
            sliced = self._sliced(shards, trained)
            captured = {
                i: each.operand(devices)[0] if i in sliced else each.read(devices) for i, each in shards.items()
            }
            captured |= {position: devices.replicate(array._value) for position, array in arrays.items()}
            earlier = {
                i: each._grad.sum(devices, sliced[i]) if i in sliced else each._grad.read(devices)
                for i, each in trained.items()
                if each.grad_req == "add"
            }
            for parameter in trained.values():
                for shard in parameter._data:
                    shard._leaf.release()
            draws = self.program.draws * self.micro_batches
            key = devices.join([STREAMS.take(ctx, draws) for ctx in contexts]) if draws else None
            scale = None if loss_scale is None else np.float32(loss_scale)
            results = self._run(tuple(sliced.items()), self._dealt(batch), key, captured, earlier, scale)
            if self.program.flag is not None:
                raise_if_flagged(devices.split(results.changed.pop(self.program.flag), WHOLE)[0], self.program.faults)
            for position, whole in results.changed.items():
                if position in shards:
                    shards[position].write(devices, whole)
                else:
                    array = arrays[position]
                    array._write(put(devices.split(whole, WHOLE)[0], array._ctx._device))
            for position, whole in results.gradients.items():
                trained[position]._grad.write(devices, whole)
            outputs = self._collected(results.outputs, joined)
        if self.alone:
            return outputs, [parameter._grad for parameter in trained.values()]
        scattered = dict(self._scattered(devices))
        sums = {i: Sliced(devices, scattered[i], x) if i in scattered else x for i, x in results.sums.items()}
        return outputs, [GlobalArray.of(NDArray, contexts[0], devices, sums[position]) for position in trained]

    def _sliced(self, shards: dict[int, GlobalArray[NDArray]], trained: dict[int, Parameter]) -> dict[int, Slicing]:
        """The parameters that the program takes in slices. It cannot write to those, or give them whole gradients."""
        if self.alone:
            return {}
        devices, program, found = self._devices, self.program, {}
        for position, array in shards.items():
            if position not in program.assigned + program.updated and (
                position not in trained or self.shard == "parameters"
            ):
                if position in trained:
                    array.slice(devices)
                if slicing := array.slicing_on(devices):
                    found[position] = slicing
        return found

    def _scattered(self, devices: Devices) -> Slicings:
        """The gradients of whose sum each device gets only a slice."""
        types = self.program.jaxpr.in_avals if self.shard else ()
        found = {i: slicing_of(types[i], devices.size) for i in self.trained.values() if types}
        return tuple((position, slicing) for position, slicing in found.items() if slicing)

    def step_on(self, devices: Devices | None, sliced: Slicings) -> DeviceStep:
        """The program's description for a mesh, or with None for one device."""
        program = self.program
        written, trained = (*program.assigned, *program.updated), tuple(self.trained.values())
        scattered = () if devices is None else self._scattered(devices)
        details = program.returned, written, program.flag, program.draws, trained, self.micro_batches
        return DeviceStep(*details, devices, sliced, scattered)

    def compiled(self) -> jax.stages.Compiled:
        """The program that has run, compiled."""
        with precision_for(self._dtypes):
            return self._jitted.lower(*self._operand_types).compile()

    def _run(self, sliced: Slicings, *operands: Any) -> StepResults:
        if self._made_for != (sliced, operands[-1] is None):
            kernel, step = self.program.kernel, self.step_on(None if self.alone else self._devices, sliced)
            self._jitted = kernel.variant(step, lambda: step.compile(kernel))
            self._operand_types, self._made_for = jax.tree.map(_type_of, operands), (sliced, operands[-1] is None)
        results: StepResults = self._jitted(*operands)
        if fails_late(self.contexts[0]) or self.program.kernel.calls_back:
            results.outputs[0].block_until_ready()  # so that a failure comes out before anything is written
        return results

    def _dealt(self, batch: Sequence[NDArray]) -> list[jax.Array]:
        values = [x._value for x in batch]
        if self.undivided:
            return [self._devices.replicate(value) for value in values]
        return list(map(self._devices.join, _deal(values, len(self.contexts), self.micro_batches, self.batch_axis)))

    def _collected(self, outputs: list[jax.Array], joined: bool) -> list[list[NDArray]]:
        found, contexts = [outputs], self.contexts
        if not self.undivided:
            by_output = [self._devices.split(whole) for whole in outputs]
            if joined:
                found = [_collect([[put(part, contexts[0]._device) for part in parts] for parts in by_output])]
            else:
                found = [_collect([[part] for part in parts]) for parts in zip(*by_output, strict=True)]
        return [[NDArray._wrap(y, ctx) for y in ys] for ys, ctx in zip(found, contexts, strict=False)]


def _type_of(value: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(value.shape, value.dtype, sharding=getattr(value, "sharding", None))
