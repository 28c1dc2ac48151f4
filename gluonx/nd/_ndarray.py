"""NDArray, the mutable array."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .._core import (
    NO_VALUE,
    Buffer,
    Kinds,
    Lazy,
    Leaf,
    Pending,
    Taped,
    active_trace,
    backward,
    call,
    computed,
    copy_to,
    for_jax,
    is_sharded,
    mark,
    put,
    share,
    state_of,
    upload,
    view_as,
)
from .._defaults import takes_device
from .._dtypes import as_dtype
from .._errors import NoValueError, OperatorError, UnsupportedMember, UsageError
from ..context import Context, _as_context, _context_of, current_context
from ..formats import array_from_bytes
from ..ops import OPERATORS, parse
from ._indexing import get_item, set_item
from ._methods import OperatorMethods


class NDArray(OperatorMethods, is_kind=True):
    """A mutable array on one context, around a ``jax.Array``. Make one with ``nd.array`` or ``nd.from_jax``.

    Contiguous slices and ``reshape`` give views, which share later writes with the array they came from.

    Example:
        >>> x = nd.zeros((2, 2))
        >>> row = x[0]
        >>> row += 1
        >>> print(x.asnumpy())
        [[1. 1.]
         [0. 0.]]
    """

    # NumPy scalars defer to this class's reflected operators.
    __array_priority__ = 1000.0
    # Indexing gives one element as an array of shape (1,).
    _fewest_axes = 1

    to_dlpack_for_write = UnsupportedMember("Values are read-only outside. Use to_dlpack_for_read or from_dlpack.")

    def __init__(self, value: jax.Array, ctx: Context | None = None) -> None:
        if value is None:  # as MXNet's pickles begin; `__setstate__` follows
            value = upload(np.zeros(0, np.float32), ctx := Context("cpu"))
        if not isinstance(value, jax.Array):
            raise TypeError(f"Expected a jax.Array, not {type(value).__name__}. Use nd.array() for other data.")
        as_dtype(value.dtype)
        if value.weak_type:
            value = value.astype(value.dtype)
        entry, trace = None, active_trace()
        if isinstance(value, Taped) and (trace is None or trace.is_program):
            ctx = ctx or value.array._ctx
            with state_of(recording=True):  # it keeps its place on the tape, even after the recording
                value, entry = value.array._local()._operand_on(ctx)  # type: ignore[assignment]  # may be pending
        elif not isinstance(value, jax.core.Tracer) and trace is None:
            if ctx is None and is_sharded(value):
                raise UsageError(
                    f"This jax.Array of shape {value.shape} is sharded over {len(value.sharding.device_set)} devices, "
                    "and an NDArray lives on one. Gather it with nd.from_jax(value, ctx), or keep the shards where "
                    "they are by passing it to gluonx.functional(net) under jax.jit."
                )
            ctx = ctx or _context_of(min(value.sharding.addressable_devices, key=operator.attrgetter("id")))
            if not value.committed or value.devices() != {ctx._device}:
                value = put(value, ctx._device)
        self._buffer = Buffer(share(value))
        self._view = None
        self._ctx = ctx or current_context()
        self._entry = entry

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._type.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def dtype(self) -> Any:
        """The element type, as a NumPy scalar type such as ``np.float32``."""
        return self._type.dtype.type

    @property
    def context(self) -> Context:
        """Where the array lives."""
        return self._ctx

    ctx = device = context

    @property
    def stype(self) -> str:
        """``"default"``, or ``"csr"`` or ``"row_sparse"`` for the arrays of ``nd.sparse``."""
        return self._stype

    @property
    def writable(self) -> bool:
        """Always True."""
        return True

    def _concrete(self) -> Any:
        value = self._value
        if isinstance(value, jax.core.Tracer):
            leaked = active_trace() is None and self._buffer.trace is not None
            where = "was made inside a compiled block" if leaked else "is being traced for compilation"
            raise NoValueError(NO_VALUE.format(where=where))
        return computed(value)

    def asnumpy(self) -> np.ndarray:
        """A NumPy copy."""
        return np.array(self._concrete())

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"Only an array of one element is a scalar, and this one has shape {self.shape}.")
        return np.asarray(self._concrete()).reshape(())[()]

    def item(self, *position: Any) -> Any:
        """The only element, or the one at a position, as a Python number."""
        return np.asarray(self).item(*position) if position else NDArray.asscalar(self).item()

    def tolist(self) -> Any:
        """The values as nested lists of Python's numbers."""
        return np.asarray(self).tolist()

    def __format__(self, spec: str) -> str:
        if spec and self.size != 1:
            raise TypeError(f"The format {spec!r} is for one number, not an array of shape {self.shape}. Use mean().")
        return format(self.item(), spec) if spec else str(self)

    def asjax(self) -> jax.Array:
        """The ``jax.Array`` inside, without a copy. Later writes to this array do not change it.

        While recording, what JAX code computes from it is recorded too.
        """
        return for_jax(self)

    def wait_to_read(self) -> None:
        """Block until the value has been computed, unless it is waiting for other contexts' calls."""
        if self._is_known():
            computed(self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # A view of a gathered value would keep all of that on a device.
        is_gathered = not getattr(self._type, "is_kept", True)
        return np.array(self._concrete(), dtype, copy=True if is_gathered and copy is None else copy)

    def __jax_array__(self) -> jax.Array:
        return for_jax(self)

    def __dlpack__(self, **options: Any) -> Any:
        return share(self._concrete()).__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._concrete().__dlpack_device__()

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule that shares this array's memory, which the receiver must not change."""
        return self.__dlpack__()

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __bool__(self) -> bool:
        return self.size != 0 and bool(self.asscalar())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("An array with no axes has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> NDArray:
        return get_item(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self, key, value)

    def slice_assign(self, rhs: Any, begin: Any, end: Any, step: Any) -> NDArray:
        """Write an array or a number to the part that ``slice(begin, end, step)`` would read, and give this array."""
        self[tuple(slice(*axis) for axis in zip(begin, end, step or [None] * len(begin), strict=True))] = rhs
        return self

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> NDArray:
        """``slice_assign`` of a number."""
        return self.slice_assign(value, begin, end, step)

    def __pos__(self) -> NDArray:
        return self

    def __repr__(self) -> str:
        if not isinstance(self._type, (jax.core.Tracer, jax.Array, Pending, Lazy)):
            return f"<NDArray holding {self._type!r}>"
        traced = active_trace() is not None or isinstance(self._type, jax.core.Tracer)
        contents = f"(traced {self._type.dtype})" if traced else self.asnumpy()
        return f"\n{contents}\n<NDArray {'x'.join(map(str, self.shape))} @{self._ctx}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Gradients that were never written need no room in the pickle either.
        contents = (self.shape, self._type.dtype) if self._is_unallocated() else self.asnumpy()
        return unpickle_array, (contents, self._ctx)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the contents of an array that MXNet pickled. It goes to ``cpu(0)``."""
        if state["handle"] is not None:
            self._buffer = Buffer(upload(array_from_bytes(state["handle"]), self._ctx))

    def __deepcopy__(self, memo: dict[int, Any]) -> NDArray:
        return self.__copy__()

    def __copy__(self) -> NDArray:
        if self._is_unallocated():
            return self._zeros_like()
        return self._wrap(self._value, self._ctx)

    def copy(self) -> NDArray:
        """A copy on the same context. Gradients pass through it."""
        return self.copyto(self._ctx)

    def copyto(self, other: NDArray | Context) -> NDArray:
        """Copy into an array of the same shape, converting to its dtype, or to a new array on a context."""
        if isinstance(other, Context):
            return copy_to(self, other)
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an NDArray or a Context, not {type(other).__name__}.")
        if other.shape != self.shape:
            raise OperatorError(f"Cannot copy an array of shape {self.shape} into one of shape {other.shape}.")
        other._assign(self.astype(other.dtype, copy=False))
        return other

    @takes_device
    def as_in_context(self, context: Context) -> NDArray:
        """This array if it lives on ``context``, and otherwise a copy there."""
        return self if self._ctx == context else self.copyto(_as_context(context))

    as_in_ctx = to_device = as_in_context

    def as_np_ndarray(self) -> Any:
        """An ``np.ndarray`` with the same memory and the same place on the tape."""
        return view_as(Kinds.np, self)

    def as_nd_ndarray(self) -> NDArray:
        """This array."""
        return self

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        """The values as ``dtype``. With ``copy=False``, this array itself if it has that dtype already."""
        dtype = as_dtype(dtype)
        if dtype == self._type.dtype:
            return self.copy() if copy else self
        return call(NDArray, OPERATORS["cast"], (self,), {"dtype": dtype})

    def tostype(self, stype: str) -> NDArray:
        """A copy whose storage type is ``"default"``, ``"row_sparse"`` or, for a matrix, ``"csr"``."""
        return self.copy() if stype == self._stype else call(NDArray, OPERATORS["cast_storage"], (self, stype), {})

    def reshape(self, *sizes: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """A view with another shape, given as one tuple or as several sizes. The codes are those of ``nd.reshape``."""
        if shape is None:
            shape = sizes[0] if len(sizes) == 1 else sizes
        if sizes and shape is not sizes and shape is not sizes[0]:
            raise UsageError("reshape got the shape both by position and by name.")
        return call(NDArray, OPERATORS["reshape"], (self,), {"shape": shape, "reverse": reverse})._as_view_of(self)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        """The array with a new axis of size 1: a copy, or a view with ``inplace=True``."""
        return self._reshaped("expand_dims", inplace, axis=axis)

    def flatten(self, inplace: bool = False) -> NDArray:
        """The array as ``(shape[0], rest)``: a copy, or a view with ``inplace=True``."""
        return self._reshaped("flatten", inplace)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> NDArray:
        """The array without axes of size 1: a copy, or a view with ``inplace=True``."""
        return self._reshaped("squeeze", inplace, axis=axis)

    def _reshaped(self, name: str, as_view: bool, **options: Any) -> NDArray:
        result = call(NDArray, OPERATORS[name], (self,), options)
        return result._as_view_of(self) if as_view else result

    def transpose(self, *axes: Any, **options: Any) -> NDArray:
        """A copy with the axes permuted, given as one tuple or one by one. They are reversed by default."""
        return call(NDArray, OPERATORS["transpose"], (self, parse(axes)) if len(axes) > 1 else (self, *axes), options)

    @property
    def T(self) -> NDArray:
        """A copy with the axes reversed."""
        return self if self.ndim < 2 else self.transpose()

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give the array a zeroed ``grad`` for backward to fill. It is cut off from the graph that made it.

        ``grad_req`` is ``"write"``, ``"add"`` or ``"null"``. ``stype`` is the gradient's, by default the array's.
        """
        if stype not in (None, "default", "row_sparse", "csr"):
            raise UsageError(f"stype must be 'default', 'row_sparse' or 'csr', not {stype!r}.")
        kind = self._sparse_types.get(stype or self._stype, self._kind)
        mark(self, kind._zeros(self.shape, self._type.dtype, self._ctx), grad_req)

    @property
    def grad(self) -> Any:
        """The gradient buffer made by ``attach_grad``, or None."""
        leaf = self._local()._leaf
        return leaf and view_as(self._kind, leaf.grad)

    @property
    def _fresh_grad(self) -> bool:
        leaf = self._leaf
        return leaf is not None and leaf.fresh

    @_fresh_grad.setter
    def _fresh_grad(self, fresh: bool) -> None:
        leaf: Leaf | None = self._leaf
        if leaf is not None:
            leaf.fresh = fresh

    def detach(self) -> NDArray:
        """A view through which no gradient passes."""
        return self._detached()

    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Fill the gradients of what this array was computed from. ``out_grad`` has its shape, and defaults to ones."""
        backward([self], [out_grad], retain_graph, train_mode)

    @classmethod
    def _register_as_pytree(cls) -> None:
        def unflatten(ctx: Context, leaves: tuple[Any]) -> NDArray:
            return cls(leaves[0], ctx) if isinstance(leaves[0], Taped) else cls._wrap(share(leaves[0]), ctx)

        jax.tree_util.register_pytree_node(cls, lambda array: ((for_jax(array),), array._ctx), unflatten)


def unpickle_array(
    contents: np.ndarray | tuple[tuple[int, ...], np.dtype], ctx: Context, stype: str = "default"
) -> NDArray:
    """The array for what a pickle keeps of one: its values, or the shape and dtype of zeros."""
    try:
        _ = ctx._device
    except OperatorError:  # it was on a GPU that this process lacks
        ctx = Context("cpu")
    kind: Any = NDArray._sparse_types.get(stype, NDArray)
    return kind._zeros(*contents, ctx) if isinstance(contents, tuple) else kind._wrap(upload(contents, ctx), ctx)


Kinds.nd = NDArray
NDArray._register_as_pytree()
