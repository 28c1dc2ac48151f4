"""A value of which each device holds one slice, and programs that take and give such values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding

from .. import _processes
from .._core import DONATING, BaseArray, Buffer, Lazy, OnHost, bounded_jit, computed, fails_late, is_owned, put, settled
from .._dtypes import precision_for
from ..context import Context
from ._mesh import WHOLE, Devices
from ._slicing import Slicing, slicing_of


def _gather(packed: jax.Array, slicing: Slicing, devices: Devices) -> jax.Array:
    return devices.mapped(slicing.gather, (slicing.spec,), WHOLE)(packed)


_gathered = bounded_jit(_gather, static_argnums=(1, 2))
_cut = bounded_jit(Slicing.cut, static_argnums=(0, 2))
_among_zeros = bounded_jit(Slicing.among_zeros, static_argnums=(0,))


class Sliced(Lazy):
    """The placeholder for a value that is cut up among ``devices``. ``packed`` is the global array of the slices.

    Each read gathers a copy, which is not kept. If it is a gradient, a context reads its own slice among zeros, so that
    the contexts' gradients add up to it as usual.
    """

    is_kept = False

    def __init__(self, devices: Devices, slicing: Slicing, packed: jax.Array, is_gradient: bool = False) -> None:
        self.shape, self.dtype = slicing.shape, packed.dtype
        self.devices, self.slicing, self.is_gradient = devices, slicing, is_gradient
        self._buffer = Buffer(packed)

    @classmethod
    def of(cls, array: BaseArray, devices: Devices, slicing: Slicing) -> Sliced:
        """The value of ``array``, cut up. One that is not yet on a device never gets there whole."""
        like = array._type
        with jax.core.eval_context(), precision_for([like.dtype]):
            parts: Sequence[jax.Array | np.ndarray]
            if array._is_unallocated():
                parts = [np.zeros(slicing.slice_shape, like.dtype) for _ in devices.local]
            elif isinstance(like, OnHost):
                parts = [np.array(part, order="C") for part in slicing.cut(like.values, devices.positions)]
            else:
                parts = _cut(slicing, array._value, devices.positions)
            placed = [put(part, device) for part, device in zip(parts, devices.local, strict=True)]
            sharding = NamedSharding(devices.mesh, slicing.spec)
            return cls(
                devices, slicing, jax.make_array_from_single_device_arrays(slicing.packed_shape, sharding, placed)
            )

    def packed(self, ctx: Context) -> jax.Array:
        """The global array."""
        return settled(self._buffer.read(ctx))

    def to_donate(self, ctx: Context) -> Buffer:
        """The buffer of the global array, as its only holder."""
        if not is_owned(self._buffer, ctx):  # `overwrite` cannot copy an array that spans processes
            self._buffer = Buffer(computed(jnp.copy(self.packed(ctx))))
        return self._buffer

    def resolve(self, ctx: Context) -> jax.Array:
        devices = self.devices
        own = devices.local_index.get(ctx._device, 0)
        with DONATING, jax.core.eval_context(), precision_for([self.dtype]):
            if self.is_gradient:
                [part] = [
                    each.data for each in self.packed(ctx).addressable_shards if each.device == devices.local[own]
                ]
                return put(_among_zeros(self.slicing, part, devices.positions[own]), ctx._device)
            if devices.size > len(devices.local):
                _processes.meet_to_gather((self.shape, self.dtype))
            whole = _gathered(self.packed(ctx), self.slicing, devices)
            if fails_late(ctx):  # and the CPU's threads can deadlock behind a long queue of collectives
                computed(whole)
            return put(devices.split(whole, WHOLE)[own], ctx._device)


def on_slices(
    function: Callable[..., Sequence[jax.Array]],
    devices: Devices,
    given: Sequence[Sequence[Slicing | None]],
    results: Sequence[Slicing | None],
    **options: Any,
) -> Any:
    """The ``jit`` of ``function(*lists of arrays, *others)``, for packed arrays wherever there is a slicing.

    The function sees the arrays' own shapes, so norms and the like need no care. XLA divides up its work.
    """

    def divided(result: jax.Array, kept: Slicing | None) -> jax.Array:
        slicing = slicing_of(result, devices.size)
        if slicing is None:
            return result
        packed = jax.lax.with_sharding_constraint(slicing.pack(result), NamedSharding(devices.mesh, slicing.spec))
        return packed if kept else slicing.unpack(packed)

    def update_slices(*arguments: Any) -> list[jax.Array]:
        lists = [
            [slicing.unpack(value) if slicing else value for value, slicing in zip(*pair, strict=True)]
            for pair in zip(arguments, given, strict=False)
        ]
        return [divided(*pair) for pair in zip(function(*lists, *arguments[len(given) :]), results, strict=True)]

    shardings = [NamedSharding(devices.mesh, slicing.spec if slicing else WHOLE) for slicing in results]
    return jax.jit(update_slices, out_shardings=shardings, **options)
