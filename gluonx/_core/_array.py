"""The mutable array behind every array type: its buffer, its views and its place on the tape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import jax
import numpy as np
from jax import lax
from numpy.typing import DTypeLike

from .._dtypes import FLOATS, WIDE, precision_for
from ..base import MXNetError
from ..context import Context
from ._buffer import Buffer, Lazy, Unconfirmed, Zeros, fails_late
from ._kernel import Kernel, simple_kernel
from ._ownership import is_large, write_in_place
from ._pending import Pending, Value, current, settled
from ._state import STATE
from ._tape import Entry, Leaf, Tracked, execute_tracked, live, put, require_wide_types, transfer, without_leaf

A = TypeVar("A", bound="BaseArray")
V = TypeVar("V", bound=Value)


class View:
    """A contiguous part of a buffer, ``offset`` elements in. ``value`` caches it as of the buffer's ``version``.

    Gradients of recorded writes pass through ``base``, the buffer's original array. A detached view has none.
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


@jax.custom_jvp
def _overwrite(old: jax.Array, new: jax.Array) -> jax.Array:
    """``new``, with the derivative of ``old``."""
    return new


_overwrite.defjvp(lambda values, tangents: (_overwrite(*values), tangents[0]))
_OVERWRITE = simple_kernel("overwrite", _overwrite)


def without_gradient(value: V) -> V:
    """``value``, as a constant to any JAX transformation that is tracing it."""
    return execute_tracked(_STOP, [(value, None)])[0][0] if isinstance(value, jax.core.Tracer) else value  # type: ignore[return-value]


class BaseArray:
    """The storage of an array type, which derives from this class with ``is_kind=True``.

    Its members start with an underscore to keep them from users. They are the interface for the rest of gluonx.
    """

    __slots__ = ("_buffer", "_view", "_ctx", "_entry", "__weakref__")
    # The class of the arrays that operators give for this one. A user's subclass inherits it.
    _kind: ClassVar[type[Self]]
    # MXNet's storage type, and the class that declared each sparse one with ``stype=``.
    _stype: ClassVar[str] = "default"
    _sparse_types: ClassVar[dict[str, type[BaseArray]]] = {}

    _buffer: Buffer
    _view: View | None
    _ctx: Context
    _entry: Entry | None

    if TYPE_CHECKING:
        # The public members that the core relies on, which each array type defines.
        @property
        def shape(self) -> tuple[int, ...]: ...
        @property
        def size(self) -> int: ...
        @property
        def dtype(self) -> DTypeLike: ...
        def asjax(self) -> jax.Array: ...
        def asscalar(self) -> object: ...
        def astype(self, dtype: DTypeLike, copy: bool = True) -> BaseArray: ...
        def as_in_context(self, context: Context, /) -> BaseArray: ...
        def detach(self) -> BaseArray: ...
        def reshape_like(self, other: BaseArray, /) -> BaseArray: ...

    def __init_subclass__(cls, is_kind: bool = False, stype: str | None = None) -> None:
        if is_kind:
            cls._kind = cls  # type: ignore[assignment]
        if stype:
            cls._stype, cls._sparse_types[stype] = stype, cls

    @classmethod
    def _operate(cls, kernel: Any, operands: list[Any], out: Any, run: Callable[[list[Any], Any], Any]) -> Any:
        """An operator's call that takes or asks for this sparse type. ``run(operands, out)`` is the dense call."""
        raise NotImplementedError

    def __init__(self, value: jax.Array, ctx: Context | None = None) -> None:
        """Wrap an array that comes from the user's JAX code."""
        raise NotImplementedError

    @classmethod
    def _wrap(cls, value: Value | Lazy | jax.ShapeDtypeStruct, ctx: Context, entry: Entry | None = None) -> Self:
        """An array around one of gluonx's own values, which is on the device of ``ctx``.

        With a ``ShapeDtypeStruct``, it is an example input that only a trace may use.
        """
        array = cls.__new__(cls)
        array._buffer = Buffer(value)  # type: ignore[arg-type]
        array._view = None
        array._ctx = ctx
        array._entry = entry
        return array

    @classmethod
    def _zeros(cls, shape: tuple[int, ...], dtype: np.dtype, ctx: Context) -> Self:
        """Zeros that take no memory until they are read."""
        return cls._wrap(Zeros(shape, dtype) if STATE.trace is None else upload(np.zeros(shape, dtype), ctx), ctx)

    def _zeros_like(self) -> Self:
        """``_zeros`` with this array's shape, dtype and context."""
        return self._zeros(self._type.shape, self._type.dtype, self._ctx)

    @property
    def _type(self) -> Value | Lazy:
        """Something with this array's shape and dtype, at no cost."""
        return (self._view or self._buffer).value

    @property
    def _value(self) -> jax.Array:
        """The contents. Reading a pending value forces it, without the contexts that have yet to arrive."""
        value = self._local()._read()
        return settled(value) if isinstance(value, Pending) else value

    @property
    def _leaf(self) -> Leaf | None:
        source = self._entry and self._entry[0]
        return source if isinstance(source, Leaf) else None

    def _local(self) -> Self:
        """This array, or its proxy when a trace that did not make it is running."""
        trace = STATE.trace
        return self if trace is None or self._buffer.trace is trace else trace.proxy(self)

    def _read(self) -> Value:
        """The value, which may be pending, of an array that ``_local`` gave. It also brings ``_entry`` up to date."""
        view = self._view
        if view is None:
            return self._buffer.read(self._ctx)
        if view.version != self._buffer.version:
            self._refresh(view)
        if type(view.value) is Pending:
            view.value = current(view.value)
        return view.value

    def _settle(self) -> None:
        """Force its value if that is pending."""
        if type(self._type) is Pending:
            _ = self._value

    def _is_known(self) -> bool:
        """Whether its value can be read now, being neither traced nor pending."""
        return not isinstance(self._local()._read(), (jax.core.Tracer, Pending))

    def _is_unallocated(self) -> bool:
        """Whether it is zeros that have never been read."""
        return type(self._type) is Zeros

    def _refresh(self, view: View) -> None:
        """Slice a stale view from the buffer again, on the tape if a recorded write has changed its base."""
        base, version = view.base, self._buffer.version
        rerecord = base is not None and base._entry is not view.base_entry and base._leaf is self._leaf is None
        entry = live(base._entry) if base is not None and rerecord else None
        whole = self._buffer.read(self._ctx)
        [(value, entry)] = execute_tracked(_take(view.value.shape), [(whole, entry), (view.offset, None)])
        view.value = without_gradient(value) if base is None else value
        view.version = version
        if base is not None and rerecord:
            self._entry, view.base_entry = entry, base._entry

    def _as_view_of(self, parent: BaseArray, offset: int = 0, detached: bool = False) -> Self:
        """Turn this fresh copy of a contiguous part of ``parent``, ``offset`` elements in, into a view of it."""
        parent = parent._local()
        outer = parent._view
        base = None if detached else parent if outer is None else outer.base
        value = without_gradient(self._read()) if detached else self._read()
        self._buffer = parent._buffer
        self._view = View(offset + (outer.offset if outer else 0), value, self._buffer.version, base)
        return self

    def _twin(self) -> Self:
        """Another array of the same memory, with no place on the tape yet."""
        twin = self._wrap(self._type, self._ctx)
        twin._buffer, twin._view = self._buffer, self._view
        return twin

    def _detached(self) -> Self:
        """A view through which no gradient passes."""
        return self._wrap(self._local()._read(), self._ctx)._as_view_of(self, detached=True)

    def _write(self, value: Value, offset: int = 0, is_update: bool = False) -> None:
        """Replace the contents, off the tape. ``value`` has this array's shape, dtype and device.

        For a view it may also be a contiguous part, ``offset`` elements in. ``is_update`` is for ``_update``.
        """
        if STATE.trace is not None:
            value = without_gradient(value)
        elif isinstance(value, jax.core.Tracer) and not isinstance(self._type, jax.core.Tracer):
            raise MXNetError(
                "Code under a JAX transformation is changing an array that lives outside it, such as a running "
                "statistic or a gradient. Transform gluonx.functional(net), which returns new state instead."
            )
        self._local()._store(value, None, False, offset, keeps_gradient=not is_update)

    def _write_zeros(self) -> None:
        """Set it to 0, and let go of its memory."""
        like = self._type
        if self._view is None and STATE.trace is None and not isinstance(like, jax.core.Tracer):
            self._buffer.write(Zeros(like.shape, like.dtype))
        else:
            self._write(upload(np.zeros(like.shape, like.dtype), self._ctx))

    def _update(self, value: Value) -> None:
        """``_write`` for running statistics and the like, which stay as they are if ``value`` cannot be computed."""
        if isinstance(value, Pending):
            if value.task is not None:
                value.fallback = self._read()
        elif self._may_fail_late(value) and not isinstance(old := self._read(), Pending):
            self._buffer.write(Unconfirmed(value, old))
            return
        self._write(value, is_update=True)

    def _may_fail_late(self, value: jax.Array) -> bool:
        """Whether to keep the old value until ``value`` is known to have been computed."""
        # Large arrays are exempt: optimizer state is updated this way too, and keeping the old value would double it.
        is_plain = STATE.trace is None and self._view is None and not isinstance(value, jax.core.Tracer)
        return is_plain and fails_late(self._ctx) and not is_large(self._buffer)

    def _assign(self, source: BaseArray) -> None:
        """Replace the contents by those of ``source``, of the same shape and dtype, on the tape if recording."""
        array, source = self._local(), source._local()
        value, entry = source._copied_to(array._ctx)
        trace = STATE.trace
        if trace is not None and not STATE.paused_in_trace:
            trace.assigned.add(array._buffer)
        is_detached = array._view is not None and array._view.base is None
        array._store(value, entry, STATE.recording, keeps_gradient=STATE.paused_in_trace or is_detached)

    def _operand_on(self, ctx: Context) -> Tracked:
        """The value of a local array on the device of ``ctx``, and its entry if recording."""
        value = self._read()
        entry = live(self._entry) if STATE.recording else None
        if ctx is self._ctx or STATE.trace is not None:
            return value, entry
        return transfer(value, entry, self._ctx._device, ctx._device)

    def _copied_to(self, ctx: Context) -> Tracked:
        """``_operand_on``, with an entry that another array can take."""
        return without_leaf(self._operand_on(ctx))

    def _store(
        self, value: Value, entry: Entry | None, recorded: bool, offset: int = 0, keeps_gradient: bool = False
    ) -> None:
        """Write to the buffer, or to the view's part of it. If ``recorded``, ``entry`` becomes the history.

        A write off the tape leaves the history as it was. ``keeps_gradient`` has a trace do the same.
        """
        view, buffer = self._view, self._buffer
        base = self if view is None else view.base
        if recorded and base is not None and (base._leaf or self._leaf):
            if entry is not None:
                raise MXNetError(
                    "An array with an attached gradient cannot be changed in place while recording. "
                    "Write `x = x + y`, or make the change outside autograd.record() or inside autograd.pause()."
                )
            recorded = False
        if view is not None:
            before, offset = live(base._entry) if recorded and base is not None else None, view.offset + offset
            is_untracked = before is None and entry is None
            if is_untracked and is_large(buffer) and write_in_place(buffer, self._ctx, _PUT, [value, offset]):
                return
            [(value, entry)] = execute_tracked(_PUT, [(buffer.read(self._ctx), before), (value, entry), (offset, None)])
        if recorded and base is not None:
            base._entry = entry
        if keeps_gradient and STATE.trace is not None and value.dtype in FLOATS:
            [(value, _)] = execute_tracked(_OVERWRITE, [(buffer.read(self._ctx), None), (value, None)])
        buffer.write(value)


def upload(host: np.ndarray, ctx: Context) -> jax.Array:
    """``host`` as a value for ``ctx``. JAX may adopt its memory, so nothing else may refer to it."""
    if STATE.trace is None:
        return put(host, ctx._device)
    if host.dtype in WIDE:
        require_wide_types("A constant")
    # In a trace it is a constant that goes wherever the program runs.
    with jax.ensure_compile_time_eval(), precision_for([host.dtype]):
        return jax.device_put(host)


def context_of(operands: Iterable[object]) -> Context | None:
    """The context of the first array."""
    for operand in operands:
        if isinstance(operand, BaseArray):
            return operand._ctx
    return None
