"""The mutable cell behind every array: its storage, its views and its place on the tape."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import lax

from .._dtypes import WIDE, precision_for
from ..base import MXNetError
from ..context import Context
from ._kernel import Kernel, Value, simple_kernel
from ._pending import Pending, current, settled
from ._state import STATE
from ._tape import Entry, Leaf, execute_tracked, live, put, require_wide_types, transfer, without_leaf


class Buffer:
    """The value that an array shares with its views. ``trace`` is the trace in which it was made, if any."""

    __slots__ = ("value", "version", "trace")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.version = 0
        self.trace = STATE.trace


class View:
    """A view's contiguous part of a buffer, with the value that it had at ``version``.

    Gradients of recorded writes pass through ``base``, the buffer's owner. A detached view has none.
    """

    __slots__ = ("offset", "value", "version", "base", "base_entry")

    def __init__(self, offset: int, value: Value, version: int, base: BaseArray | None) -> None:
        self.offset = offset
        self.value = value
        self.version = version
        self.base = base
        self.base_entry = None if base is None else base._entry


@functools.lru_cache(maxsize=4096)
def _take(shape: tuple[int, ...]) -> Kernel:
    return simple_kernel(
        "view", lambda whole, offset: lax.dynamic_slice_in_dim(whole.ravel(), offset, math.prod(shape)).reshape(shape)
    )


_PUT = simple_kernel(
    "write_view",
    lambda whole, part, offset: lax.dynamic_update_slice(whole.ravel(), part.ravel(), (offset,)).reshape(whole.shape),
)
_STOP = simple_kernel("stop_gradient", lambda value: lax.stop_gradient(value))


def _without_gradient(value: Value) -> Value:
    return execute_tracked(_STOP, [(value, None)])[0][0] if isinstance(value, jax.core.Tracer) else value


class BaseArray:
    """Storage for an array type. Values are immutable, so a write replaces the buffer's value."""

    __slots__ = ("_buffer", "_view", "_ctx", "_entry", "__weakref__")
    # The class of the arrays that operators give for this one. A user's subclass inherits it.
    _kind: ClassVar[type[BaseArray]]

    _buffer: Buffer
    _view: View | None
    _ctx: Context
    _entry: Entry | None

    def __init_subclass__(cls, is_kind: bool = False) -> None:
        if is_kind:
            cls._kind = cls

    def __init__(self, value: jax.Array, ctx: Context | None = None) -> None:
        """Wrap an array that comes from the user's JAX code."""
        raise NotImplementedError

    @classmethod
    def _wrap(cls, value: Value, ctx: Context, entry: Entry | None = None) -> Self:
        cell = cls.__new__(cls)
        cell._buffer = Buffer(value)
        cell._view = None
        cell._ctx = ctx
        cell._entry = entry
        return cell

    @property
    def _type(self) -> Any:
        """Something with this array's shape and dtype, at no cost."""
        return (self._view or self._buffer).value

    @property
    def _value(self) -> Value:
        """The contents. If they are pending, this closes what they wait for."""
        value = self._local()._read()
        return settled(value) if type(value) is Pending else value

    @property
    def _leaf(self) -> Leaf | None:
        source = self._entry and self._entry[0]
        return source if isinstance(source, Leaf) else None

    def _local(self) -> Self:
        """This cell, or its stand-in when a trace that did not make it is running."""
        trace = STATE.trace
        return self if trace is None or self._buffer.trace is trace else trace.proxy(self)

    def _read(self) -> Value:
        """The value of a cell that is known to be local, which may be pending. ``_entry`` is up to date afterwards."""
        view = self._view
        if view is not None and view.version != self._buffer.version:
            self._refresh(view)
        holder = view or self._buffer
        if type(holder.value) is Pending:
            holder.value = current(holder.value)
        return holder.value

    def _is_known(self) -> bool:
        """Whether its value can be read now, being neither traced nor pending."""
        return not isinstance(self._local()._read(), (jax.core.Tracer, Pending))

    def _refresh(self, view: View) -> None:
        base = view.base
        rerecord = base is not None and base._entry is not view.base_entry and base._leaf is self._leaf is None
        entry = live(base._entry) if base is not None and rerecord else None
        [(value, entry)] = execute_tracked(_take(view.value.shape), [(self._buffer.value, entry), (view.offset, None)])
        view.value = _without_gradient(value) if base is None else value
        view.version = self._buffer.version
        if base is not None and rerecord:
            self._entry, view.base_entry = entry, base._entry

    def _as_view_of(self, parent: BaseArray, offset: int = 0, detached: bool = False) -> Self:
        """Turn this fresh copy of a contiguous part of ``parent``, ``offset`` elements in, into a view of it."""
        parent = parent._local()
        outer = parent._view
        base = None if detached else parent if outer is None else outer.base
        value = _without_gradient(self._read()) if detached else self._read()
        self._buffer = parent._buffer
        self._view = View(offset + (outer.offset if outer else 0), value, self._buffer.version, base)
        return self

    def _write(self, value: Value) -> None:
        """Replace the contents, off the tape. ``value`` has this array's shape, dtype and device."""
        if STATE.trace is not None:
            value = _without_gradient(value)
        elif isinstance(value, jax.core.Tracer) and not isinstance(self._type, jax.core.Tracer):
            raise MXNetError(
                "Code under a JAX transformation is changing an array that lives outside it, such as a running "
                "statistic or a gradient. Transform gluonx.functional(net), which returns new state instead."
            )
        self._local()._store(value, None, False)

    def _update(self, value: Value) -> None:
        """``_write`` for state, which stays as it is if a pending ``value`` cannot be computed."""
        if type(value) is Pending and value.task is not None:
            value.fallback = self._read()
        self._write(value)

    def _assign(self, source: BaseArray) -> None:
        """Replace the contents by those of ``source``, of the same shape and dtype, on the tape if recording."""
        cell, source = self._local(), source._local()
        value, entry = source._copied_to(cell._ctx)
        trace = STATE.trace
        if trace is not None and not STATE.paused_in_trace:
            trace.assigned.add(cell._buffer)
        cell._store(value, entry, STATE.recording)

    def _operand_on(self, ctx: Context) -> tuple[Value, Entry | None]:
        """The value of a local cell on the device of ``ctx``, and its entry if recording."""
        value = self._read()
        entry = live(self._entry) if STATE.recording else None
        if ctx is self._ctx or STATE.trace is not None:
            return value, entry
        return transfer(value, entry, self._ctx._device, ctx._device)

    def _copied_to(self, ctx: Context) -> tuple[Value, Entry | None]:
        """``_operand_on`` for another array to hold."""
        return without_leaf(self._operand_on(ctx))

    def _store(self, value: Value, entry: Entry | None, recorded: bool) -> None:
        view, buffer = self._view, self._buffer
        owner = self if view is None else view.base
        if recorded and owner is not None and (owner._leaf or self._leaf):
            if entry is not None:
                raise MXNetError(
                    "An array with an attached gradient cannot be changed in place while recording. "
                    "Write `x = x + y`, or make the change outside autograd.record() or inside autograd.pause()."
                )
            recorded = False
        if view is not None:
            before = live(owner._entry) if recorded and owner is not None else None
            [(value, entry)] = execute_tracked(_PUT, [(buffer.value, before), (value, entry), (view.offset, None)])
        if recorded and owner is not None:
            owner._entry = entry
        buffer.value = value
        buffer.version += 1


def upload(host: np.ndarray, ctx: Context) -> Value:
    """A NumPy array that nothing else refers to, as a value for ``ctx``."""
    if STATE.trace is None:
        return put(host, ctx._device)
    if host.dtype in WIDE:
        require_wide_types("A constant")
    # In a trace it is a constant that goes wherever the program runs.
    with jax.ensure_compile_time_eval(), precision_for([host.dtype]):
        return jax.device_put(host)


def context_of(operands: Sequence[Any]) -> Context | None:
    """The context of the first array."""
    for operand in operands:
        if isinstance(operand, BaseArray):
            return operand._ctx
    return None
