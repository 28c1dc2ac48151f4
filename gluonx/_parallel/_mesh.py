"""Running one program on several contexts at once, in this process and the others."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .. import _processes
from .._compiler import AXIS
from .._core import BaseArray, Kernel, Tracked, bounded_jit, execute, move, off_mesh, put, settled, share, untraced
from .._dtypes import precision_for
from .._errors import UsageError
from ..context import Context
from ._slicing import Slicing

T = TypeVar("T")

SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()
# From this many elements on, copying a gradient into a joint vector costs more time and memory than it saves.
_SENT_ALONE_FROM = 2**14


def have_own_devices(contexts: Sequence[Context]) -> bool:
    """Whether the contexts are different devices of one kind, as a mesh needs."""
    devices = {ctx._device for ctx in contexts}
    return len(devices) == len(contexts) and len({device.platform for device in devices}) == 1


class Devices:
    """The devices of some contexts as a mesh of one axis. With ``everywhere``, it spans all processes."""

    def __init__(self, contexts: Sequence[Context], everywhere: bool) -> None:
        self.local = devices = [ctx._device for ctx in contexts]
        if everywhere:
            if not _processes.agree(len(contexts)):
                raise UsageError(
                    f"Every process must use the same number of contexts, and this one uses {len(devices)}."
                )
            by_id = {device.id: device for device in jax.devices(self.local[0].platform)}
            devices = [by_id[number] for number in _processes.gather(*(device.id for device in self.local)).flat]
        self.size = len(devices)
        self.local_index = {device: index for index, device in enumerate(self.local)}
        self.positions = tuple(map(devices.index, self.local))  # of the local devices in the mesh
        self.mesh = Mesh(np.array(devices), (AXIS,))
        self.shardings = {spec: NamedSharding(self.mesh, spec) for spec in (SPLIT, WHOLE)}
        if everywhere:
            self._connect()

    def _connect(self) -> None:
        """Run a first collective now that all processes are here.

        Devices connect at their first one, and soon give up on a process that is still compiling its step.
        """
        with untraced():
            ones = self.join([np.ones(1, np.float32)] * len(self.local), WHOLE)
            program = jax.jit(self.mapped(lambda x: jax.lax.psum(x, AXIS), WHOLE, WHOLE)).lower(ones).compile()
            _processes.gather(0)
            program(ones).block_until_ready()

    def join(self, parts: Sequence[jax.Array | np.ndarray], spec: PartitionSpec = SPLIT) -> jax.Array:
        """One array from a part per local device: concatenated along axis 0, or with ``WHOLE`` taken as replicas.

        A part that is on its device already is not copied.
        """
        arrays = [part for part in parts if isinstance(part, jax.Array)]
        if self.size > 1 and spec is WHOLE and len(arrays) == len(parts):
            # JAX checks the devices itself, and sooner than `put` would.
            with contextlib.suppress(ValueError), precision_for([parts[0].dtype]):
                return jax.make_array_from_single_device_arrays(parts[0].shape, self.shardings[spec], arrays)
        placed = [put(part, device) for part, device in zip(parts, self.local, strict=True)]
        if self.size == 1:
            return placed[0]
        shape = placed[0].shape
        whole = shape if spec is WHOLE else (shape[0] * self.size, *shape[1:])
        with precision_for([placed[0].dtype]):
            return jax.make_array_from_single_device_arrays(whole, self.shardings[spec], placed)

    @off_mesh
    def split(self, whole: jax.Array, spec: PartitionSpec = SPLIT) -> list[jax.Array]:
        """The reverse of ``join``."""
        if self.size == 1:
            return [whole]
        with precision_for([whole.dtype]):
            if whole.sharding != self.shardings[spec]:  # XLA may shard a gradient of zeros in any way
                whole = jax.lax.with_sharding_constraint(whole, self.shardings[spec])
            parts = {shard.device: shard.data for shard in whole.addressable_shards}
        return [parts[device] for device in self.local]

    def replicate(self, value: jax.Array) -> jax.Array:
        """``value`` on every device."""
        return self.join([value] * len(self.local), WHOLE)

    def sum(
        self, parts: Sequence[Sequence[BaseArray]], mean: bool = False, slicings: Sequence[Slicing | None] = ()
    ) -> list[jax.Array]:
        """For each list of arrays, their sum over all processes, on every device. A device without one adds nothing.

        A mesh with one local device also takes arrays from other devices, and can take the ``mean`` of those. With
        ``slicings``, each sum that has one comes packed, with a slice on each device.
        """
        local: Sequence[Sequence[jax.Array | np.ndarray]]
        if len(self.local) == 1:
            local = [[total] for total in _add([[put(x._value, self.local[0]) for x in each] for each in parts], mean)]
        else:
            local = [self._on_each(each) for each in parts]
        wholes = [self.join(each, WHOLE) for each in local]
        return wholes if self.size == 1 else _reduced(wholes, self, tuple(slicings or [None] * len(wholes)))

    def _on_each(self, arrays: Sequence[BaseArray]) -> list[jax.Array | np.ndarray]:
        values, like = {array._ctx._device: array._value for array in arrays}, arrays[0]._type
        return [values[device] if device in values else np.zeros(like.shape, like.dtype) for device in self.local]

    def mapped(self, function: Callable[..., T], in_specs: Any = SPLIT, out_specs: Any = SPLIT) -> Callable[..., T]:
        """``function`` on each device's parts. Gradients stay local unless it sums them itself."""
        return jax.shard_map(function, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)

    def run(self, kernel: Kernel, operands: Sequence[Sequence[Tracked]]) -> list[tuple[list[Tracked], list[jax.Array]]]:
        """Run ``kernel`` on each local device's operands as one program, on the tape. Gives outputs and updates."""

        # The tape keeps the joined arrays, so the parts that they alias must not be donated meanwhile.
        def join(parts: Sequence[jax.Array]) -> list[jax.Array]:
            return [share(self.join(parts), aliased=parts)]

        def split(wholes: Sequence[jax.Array]) -> list[jax.Array]:
            return [share(part) for part in self.split(wholes[0])]

        wholes = [move(join, split, parts)[0] for parts in zip(*operands, strict=True)]
        values, parents = [value for value, _ in wholes], [entry for _, entry in wholes]
        mapped = kernel.variant(self, lambda: kernel.with_function(self.mapped(kernel.function)), values)
        outputs, updates, node = execute(mapped, values, parents if any(parents) else None)
        by_output = [move(split, join, [(y, None if node is None else (node, i))]) for i, y in enumerate(outputs)]
        by_update = [self.split(settled(update)) for update in updates]
        return [([y[d] for y in by_output], [y[d] for y in by_update]) for d in range(len(self.local))]


def _add_parts(parts: list[list[jax.Array]], mean: bool) -> list[jax.Array]:
    return [functools.reduce(operator.add, [x / len(each) for x in each] if mean else each) for each in parts]


def _all_reduce(wholes: list[jax.Array], devices: Devices, slicings: tuple[Slicing | None, ...]) -> list[jax.Array]:
    specs = [slicing.spec if slicing else WHOLE for slicing in slicings]
    return devices.mapped(functools.partial(sum_over_devices, slicings=slicings), WHOLE, specs)(wholes)


_add, _reduced = bounded_jit(_add_parts, static_argnums=(1,)), bounded_jit(_all_reduce, static_argnums=(1, 2))
_devices = functools.cache(Devices)


def devices_of(*contexts: Context) -> Devices:
    """The mesh of ``contexts`` in all processes. The first call for them is a collective: every process makes it."""
    return _devices(contexts, _processes.count() > 1)


def replica_devices(contexts: Sequence[Context], everywhere: bool) -> Devices:
    """The mesh on which parameters with these contexts are updated, in this process or ``everywhere``.

    If the contexts cannot form one, it has only the first of them, whose value the others follow.
    """
    return _replica_devices(tuple(contexts), everywhere and _processes.count() > 1)


@functools.cache
def _replica_devices(contexts: tuple[Context, ...], everywhere: bool) -> Devices:
    fits = have_own_devices(contexts)
    if everywhere:
        fits = _processes.agree((fits, len(contexts))) and fits
    return _devices(contexts if fits else contexts[:1], everywhere)


def sum_over_devices(values: Sequence[jax.Array], slicings: Sequence[Slicing | None]) -> list[jax.Array]:
    """Under a mapped function, each value summed over ``AXIS``, or this device's slice of that if it has a slicing.

    Small ones of a dtype travel as one vector.
    """
    sums = {i: slicing.scatter(values[i]) for i, slicing in enumerate(slicings) if slicing}
    sums |= jax.lax.psum({i: x for i, x in enumerate(values) if x.size >= _SENT_ALONE_FROM and i not in sums}, AXIS)
    small = {i: value for i, value in enumerate(values) if i not in sums}
    for dtype in dict.fromkeys(value.dtype for value in small.values()):
        group = {i: value for i, value in small.items() if value.dtype == dtype}
        total = jax.lax.psum(jax.numpy.concatenate([value.ravel() for value in group.values()]), AXIS)
        parts = jax.lax.split(total, [value.size for value in group.values()])
        sums |= {i: part.reshape(group[i].shape) for i, part in zip(group, parts, strict=True)}
    return [sums[i] for i in range(len(values))]
