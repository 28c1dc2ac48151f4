"""An array that spans several contexts: one ``jax.Array`` over their devices, whose shards are the contexts' arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import jax
import numpy as np

from .. import _processes
from .._core import (
    DONATING,
    BaseArray,
    Buffer,
    Lazy,
    OnHost,
    Pending,
    are_owned,
    exclusively,
    is_owned,
    off_mesh,
    overwrite,
    owned_copies,
    put,
    settled,
    share,
    unforced,
    update_in_place,
)
from ..context import Context
from ._mesh import WHOLE, Devices
from ._sliced import Sliced
from ._slicing import Slicing, slicing_of

A = TypeVar("A", bound=BaseArray)


class _Shards(Lazy):
    """The placeholder in every shard's buffer while programs use the global array. Reading a shard splits it.

    It holds either the joined array or its parts, never both, so that the memory has one holder and can be donated.
    """

    def __init__(self, devices: Devices, values: list[jax.Array], is_joined: bool) -> None:
        self.shape, self.dtype = values[0].shape, values[0].dtype
        self.devices = devices
        self._held: Buffer | list[jax.Array] = Buffer(values[0]) if is_joined else values

    def resolve(self, ctx: Context) -> jax.Array:
        position = self.devices.local_index.get(ctx._device)
        with DONATING:
            if position is not None and isinstance(self._held, list):
                return self._held[position]
            with jax.core.eval_context():
                return put(self._parts(ctx)[position or 0], ctx._device)

    def joined(self, ctx: Context, to_donate: bool) -> Buffer:
        """The buffer of the joined array. If that is ``to_donate``, parts that have other holders are copied first."""
        if isinstance(self._held, Buffer) and (not to_donate or is_owned(self._held, ctx)):
            return self._held
        # JAX cannot copy an array that spans processes, so this is not left to `overwrite`.
        self._held = parts = owned_copies(self._parts(ctx)) if to_donate else self._parts(ctx)
        owned = all(are_owned(parts))
        whole = self.devices.join(parts, WHOLE)
        if not owned:
            _share_all(whole, *parts)
        self._held = Buffer(whole)
        return self._held

    def _parts(self, ctx: Context) -> list[jax.Array]:
        if isinstance(self._held, Buffer):
            owned, whole = is_owned(self._held, ctx), settled(self._held.read(ctx))
            self._held = self.devices.split(whole, WHOLE)
            if not owned:
                _share_all(whole, *self._held)
        return self._held


def _share_all(*aliases: jax.Array) -> None:
    for alias in aliases:
        share(alias)


class GlobalArray(list[A]):
    """A list of arrays of one shape, one per context, that programs over those devices take as one ``jax.Array``.

    Its sharding says replicated, but nothing checks that the shards agree: gradients and running statistics do not.
    Once it is *sliced*, each device holds only a part of one value, and every context's array stands for all of that.
    """

    # The shards' versions when they were last known to be equal.
    _equal_at: list[int] | None = None

    @classmethod
    def of(cls, kind: type[A], ctx: Context, devices: Devices, whole: jax.Array | Sliced) -> GlobalArray[A]:
        """The result of a program over ``devices``, with only its shard on ``ctx`` as an array."""
        found = cls([kind._wrap(whole, ctx)])
        if not isinstance(whole, Sliced):
            found.write(devices, whole)
        return found

    @classmethod
    def copies_of(cls, array: A, contexts: Sequence[Context]) -> GlobalArray[A]:
        """``array`` on each context. Where it might yet be sliced, it waits on the host until it is read."""
        if len(contexts) * _processes.count() == 1 or not (isinstance(array._type, Lazy) or array._is_known()):
            return cls(array._wrap(array._copied_to(ctx)[0], ctx) for ctx in contexts)
        values = array._type if isinstance(array._type, OnHost) else OnHost(np.array(array))
        return cls(array._wrap(values, ctx) for ctx in contexts)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (), None, iter(self)

    def read(self, devices: Devices) -> jax.Array:
        """The global array. A lone shard is copied to the other devices."""
        if len(self) == devices.size == 1:
            return self[0]._value
        ctx = self[0]._ctx
        return settled(exclusively(lambda: self._shards(devices, equal=False).joined(ctx, to_donate=False).read(ctx)))

    def write(self, devices: Devices, whole: jax.Array) -> None:
        """Make the shards those of ``whole``. Contexts that are not among ``devices`` get the first one's."""
        if len(self) == devices.size == 1:
            self[0]._write(whole)
        else:
            self._hold(_Shards(devices, [whole], is_joined=True))

    def equalize(self, devices: Devices) -> None:
        """Give every shard the first one's value."""
        if len(self) > 1:
            exclusively(lambda: self._shards(devices, equal=True))

    def common(self, ctx: Context) -> A | None:
        """An array on ``ctx`` with the value that all shards stand for, if they are sliced or still on the host."""
        held = self[0]._type
        if not isinstance(held, OnHost | Sliced) or any(shard._type is not held for shard in self):
            return None
        if isinstance(held, Sliced):  # later updates must not reach it
            held = Sliced(held.devices, held.slicing, held.packed(ctx))
        return self[0]._wrap(held, ctx)

    def slicing_on(self, devices: Devices) -> Slicing | None:
        """How it is sliced, if it now is over ``devices``."""
        held = self[0]._type
        is_sliced = isinstance(held, Sliced) and held.devices is devices and all(shard._type is held for shard in self)
        return held.slicing if is_sliced else None  # type: ignore[union-attr]

    def operand(self, devices: Devices) -> tuple[jax.Array, Slicing | None]:
        """The global array as it is held: packed, with its slicing, or else whole."""
        slicing = self.slicing_on(devices)
        return self[0]._type.packed(self[0]._ctx) if slicing else self.read(devices), slicing  # type: ignore[union-attr]

    def slice(self, devices: Devices, source: A | None = None) -> bool:
        """Keep only a slice on each device, of ``source`` or of the first shard. Returns False if it cannot be cut."""
        if source is None and self.slicing_on(devices):
            return True
        source = self[0] if source is None else source
        slicing = slicing_of(source._type, devices.size)  # type: ignore[arg-type]
        if slicing:
            self._hold(Sliced.of(source, devices, slicing))
        return slicing is not None

    def write_gradient(self, total: GlobalArray[A], devices: Devices) -> None:
        """Give each context its slice of ``total``, the sum of all contexts' gradients, if that is sliced."""
        if slicing := total.slicing_on(devices):
            self._hold(Sliced(devices, slicing, total.operand(devices)[0], is_gradient=True))

    def sum(self, devices: Devices, slicing: Slicing) -> jax.Array:
        """The sum of the shards, packed."""
        if self.slicing_on(devices):
            return self.operand(devices)[0]
        if all(shard._is_unallocated() for shard in self):
            return Sliced.of(self[0], devices, slicing).packed(self[0]._ctx)
        return devices.sum([self], slicings=[slicing])[0]

    def _to_donate(self, devices: Devices, in_slices: bool) -> Buffer:
        ctx = self[0]._ctx
        if in_slices and self.slicing_on(devices):
            held = cast(Sliced, self[0]._type)  # a variable that held a plain value would keep that from being donated
            self._hold(held)  # for the views to see a new version
            return held.to_donate(ctx)
        return self._shards(devices, equal=True).joined(ctx, to_donate=True)

    def _versions(self) -> list[int]:
        return [shard._buffer.version for shard in self]

    def _hold(self, shards: Lazy) -> None:
        for shard in self:
            if shard._view is not None:  # an optimizer's state may be a reshaped array
                shard._buffer, shard._view = Buffer(shards), None
            shard._buffer.write(shards)

    def _shards(self, devices: Devices, equal: bool) -> _Shards:
        """The placeholder that every shard now has, for as long as the caller runs ``exclusively``.

        With ``equal``, shards that may differ are first replaced by the first one.
        """
        for shard in self:
            if type(shard._type) is Pending:  # even one that is about to be replaced must close its rendezvous
                unforced(shard._read())
        first = self[0]
        is_equal = len(self) == 1 or self._versions() == self._equal_at
        shards = first._type
        is_held = isinstance(shards, _Shards) and shards.devices is devices and all(x._type is shards for x in self)
        if not (is_held and (is_equal or not equal)):
            if len(self) == len(devices.local) and (is_equal or not equal):
                shards = _Shards(devices, [unforced(shard._local()._read()) for shard in self], is_joined=False)
            else:
                copies = [put(unforced(first._local()._read()), device) for device in devices.local]
                shards = _Shards(devices, copies, is_joined=False)
                is_equal = True
            self._hold(shards)
            self._equal_at = self._versions() if is_equal else None
        return shards  # type: ignore[return-value]


@off_mesh
def update_globally(
    devices: Devices,
    arrays: Sequence[GlobalArray[A]],
    program: Callable[..., Sequence[jax.Array]],
    *operands: object,
    in_slices: bool = False,
) -> None:
    """``update_in_place`` on all devices. Shards that have come to differ start from the first one's value.

    With ``in_slices``, the program takes and gives sliced arrays packed. Otherwise they become whole again.
    """

    def update() -> None:
        with jax.core.eval_context():
            buffers = [array._to_donate(devices, in_slices) for array in arrays]
            overwrite(buffers, arrays[0][0]._ctx, program, *operands)

    if devices.size > 1 or any(len(array) > 1 for array in arrays):
        exclusively(update)
    else:
        update_in_place([array[0] for array in arrays], program, *operands)
