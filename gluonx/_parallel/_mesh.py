"""Running one program on several contexts at once, in this process and the others."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .. import _processes
from .._compiler import AXIS
from .._core import Kernel, Tracked, Value, execute, move, put
from .._dtypes import precision_for
from .._errors import UsageError
from ..context import Context

SPLIT, WHOLE = PartitionSpec(AXIS), PartitionSpec()


def have_own_devices(contexts: Sequence[Context]) -> bool:
    """Whether the contexts are different devices of one kind, as a mesh needs."""
    devices = {ctx._device for ctx in contexts}
    return len(devices) == len(contexts) and len({device.platform for device in devices}) == 1


class Devices:
    """The devices of some contexts, and of the matching contexts of every other process, as a mesh of one axis."""

    def __init__(self, contexts: Sequence[Context]) -> None:
        self.local = [ctx._device for ctx in contexts]
        if not _processes.agree(len(contexts)):
            raise UsageError(f"Every process must use the same number of contexts, and this one uses {len(contexts)}.")
        by_id = {device.id: device for device in jax.devices(self.local[0].platform)}
        ids = _processes.gather(*(device.id for device in self.local))
        self.mesh = Mesh(np.array([by_id[number] for number in ids.flat]), (AXIS,))
        self.shardings = {spec: NamedSharding(self.mesh, spec) for spec in (SPLIT, WHOLE)}

    def join(self, parts: Sequence[Value], spec: PartitionSpec = SPLIT) -> jax.Array:
        """One array from a part on each local device, without copying. They are laid along axis 0, or are copies."""
        shape = parts[0].shape
        parts = [
            put(part, device) if isinstance(part, np.ndarray) else part
            for part, device in zip(parts, self.local, strict=True)
        ]
        whole = shape if spec is WHOLE else (shape[0] * self.mesh.size, *shape[1:])
        with precision_for([parts[0].dtype]):
            return jax.make_array_from_single_device_arrays(whole, self.shardings[spec], parts)

    def split(self, whole: jax.Array, spec: PartitionSpec = SPLIT) -> list[Value]:
        """The reverse of ``join``."""
        with precision_for([whole.dtype]):
            if whole.sharding != self.shardings[spec]:  # XLA lays out a gradient of zeros as it likes
                whole = jax.lax.with_sharding_constraint(whole, self.shardings[spec])
            parts = {shard.device: shard.data for shard in whole.addressable_shards}
        return [parts[device] for device in self.local]

    def mapped(self, function: Callable[..., Any], in_specs: Any = SPLIT, out_specs: Any = SPLIT) -> Any:
        """``function`` on each device's parts. Gradients stay local unless it sums them itself."""
        return jax.shard_map(function, mesh=self.mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)

    def run(self, kernel: Kernel, operands: Sequence[Sequence[Tracked]]) -> list[tuple[list[Tracked], list[Value]]]:
        """Run ``kernel`` on each local device's operands as one program, on the tape. Gives outputs and updates."""
        join, split = (lambda parts: [self.join(parts)]), (lambda wholes: self.split(wholes[0]))
        wholes = [move(join, split, parts)[0] for parts in zip(*operands, strict=True)]
        values, parents = [value for value, _ in wholes], [entry for _, entry in wholes]
        mapped = kernel.variant(self, lambda: kernel.with_function(self.mapped(kernel.function)), values)
        outputs, updates, node = execute(mapped, values, parents if any(parents) else None)
        by_output = [move(split, join, [(y, None if node is None else (node, i))]) for i, y in enumerate(outputs)]
        by_update = [self.split(update) for update in updates]
        return [([y[d] for y in by_output], [y[d] for y in by_update]) for d in range(len(self.local))]


@functools.cache
def devices_of(*contexts: Context) -> Devices:
    """The mesh for ``contexts``. The first call for them is an exchange between the processes."""
    return Devices(contexts)


def sum_over_devices(values: Sequence[Value]) -> list[Value]:
    """Under a mapped function, each value summed over ``AXIS``, with one all-reduce for each dtype."""
    sums: dict[int, Value] = {}
    for dtype in dict.fromkeys(value.dtype for value in values):
        group = {position: value for position, value in enumerate(values) if value.dtype == dtype}
        total = jax.lax.psum(jax.numpy.concatenate([value.ravel() for value in group.values()]), AXIS)
        parts = jax.lax.split(total, [value.size for value in group.values()])
        sums |= {position: part.reshape(group[position].shape) for position, part in zip(group, parts, strict=True)}
    return [sums[position] for position in range(len(values))]
