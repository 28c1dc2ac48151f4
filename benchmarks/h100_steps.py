"""The programs of ``trainer.compile``, lowered for H100s, for networks that never get any values."""

from types import SimpleNamespace

import jax
import numpy as np
from jax.sharding import NamedSharding

import gluonx as mx
from benchmarks.h100 import h100s
from gluonx._core import take_arrays
from gluonx._parallel import SPLIT, WHOLE, Devices, on_slices, slicing_of
from gluonx.trainer._sharding import is_weight

# SyncBatchNorm pools if its parameters have several contexts.
CONTEXTS = [mx.cpu(0), mx.cpu(1)]


def without_values(net):
    """Give the parameters zeros that take no memory, once their shapes are known."""
    for parameter in net.collect_params().values():

        def finish(parameter=parameter):
            if parameter._data is None:
                shape, dtype = parameter.shape, np.dtype(parameter.dtype)
                with mx._core.untraced():
                    parameter._place([mx.nd.NDArray._zeros(shape, dtype, ctx) for ctx in CONTEXTS])

        parameter._finish_deferred_init, parameter._deferred_init = finish, (None, CONTEXTS, None, None)
        if parameter._shape_is_known():
            finish()
    return net


def programs(net, loss, batch, count=8, shard=None, micro_batches=1, optimizer="adam"):
    """The gradients' program and the update, compiled. ``batch`` has the shape and dtype of one device's arrays."""
    trainer = mx.Trainer(net.collect_params(), optimizer)
    step = trainer.compile(loss, micro_batches=micro_batches)
    trainer._shard = shard
    structure = take_arrays(mx.nd.NDArray, (tuple(mx.nd.zeros(1) for _ in batch), {}))[1]
    types = [((shape[0] // micro_batches, *shape[1:]), np.dtype(dtype)) for shape, dtype in batch]
    traced = step._trace(structure, types, CONTEXTS[0])
    program = step._new_program(traced, CONTEXTS)
    devices = Devices([SimpleNamespace(_device=device) for device in h100s(count)], everywhere=False)

    def placed(like, slicing=None, spec=WHOLE):
        shape, spec = (slicing.packed_shape, slicing.spec) if slicing else (like.shape, spec)
        return jax.ShapeDtypeStruct(shape, like.dtype, sharding=NamedSharding(devices.mesh, spec))

    operands = dict(list(enumerate(traced.jaxpr.in_avals))[traced.given : traced.given + len(traced.captures)])
    weights = [i for i, each in program.parameters.items() if is_weight(each) and shard == "parameters"]
    sliced = {i: slicing for i in weights if (slicing := slicing_of(operands[i], count))}
    data = [placed(jax.core.ShapedArray((count * micro_batches, *shape), dtype), spec=SPLIT) for shape, dtype in types]
    key = placed(jax.core.ShapedArray((2 * count,), np.uint32), spec=SPLIT) if traced.draws else None
    captured = {i: placed(like, sliced.get(i)) for i, like in operands.items()}
    jitted = program.step_on(devices, tuple(sliced.items())).compile(traced.kernel)
    gradients = jitted.lower(data, key, captured, {}, None).compile()

    arrays = [program.parameters[i]._data[0] for i in program.trained.values()]
    apply, states, numbers, _ = trainer._method.prepare(list(program.trained), arrays, 1.0, _Nested())
    cut = [slicing_of(x._type, count) if shard else None for x in (*arrays, *states)]
    kept = [*map(sliced.get, program.trained.values()), *cut[len(arrays) :]]
    if shard:
        apply = on_slices(apply, devices, [kept, cut[: len(arrays)]], kept, donate_argnums=0)
    values = [placed(x._type, slicing) for x, slicing in zip((*arrays, *states), kept, strict=True)]
    sums = [placed(x._type, slicing) for x, slicing in zip(arrays, cut, strict=False)]
    return gradients, apply.lower(values, sums, numbers).compile(), sum(map(bytes_on_device, values[len(arrays) :]))


class _Nested:
    """In place of the Trainer's ``ShardedUpdate``, which would allocate the state."""

    def keep(self, states):
        pass


def bytes_on_device(like):
    return int(np.prod(like.sharding.shard_shape(like.shape))) * like.dtype.itemsize


def peak(program):
    """The bytes on each device while a program runs."""
    found = program.memory_analysis()
    return (
        found.argument_size_in_bytes + found.output_size_in_bytes - found.alias_size_in_bytes + found.temp_size_in_bytes
    )


def step_peak(gradients, update, state_bytes):
    """The bytes on each device at the peak of a step. The optimizer's state is there during both programs."""
    return max(peak(gradients) + state_bytes, peak(update))
