"""``np.ndarray``: NDArray's storage with NumPy's methods."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._core import BaseArray, Deferred, Kinds, Symbolic, active_trace, view_as
from .._dtypes import FLOAT32, FLOATS
from ..context import Context
from ..nd import NDArray, OperatorMethods, unpickle_array
from ._selecting import take
from ._table import FUNCTIONS
from ._wrapping import values_of

_OPERANDS = (BaseArray, Symbolic, float, int, np.generic, np.ndarray, jax.Array, Deferred, list, tuple)


def _method(name: str) -> Callable[..., Any]:
    function = FUNCTIONS[name]

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"``np.{name}`` of this array."
    return method


def _binary(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = FUNCTIONS[name]

    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(other, self) if is_reflected else function(self, other)

    return method


def _arithmetic(name: str, of_nd: str = "") -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    def in_place(self: Any, other: Any) -> Any:
        dtype = other._type.dtype if isinstance(other, BaseArray) else self._type.dtype
        if of_nd and dtype == self._type.dtype in FLOATS and isinstance(other, BaseArray | float | int):
            return getattr(NDArray, of_nd)(self, other)  # which needs no second array
        return FUNCTIONS[name](self, other, out=self)

    return _binary(name), _binary(name, is_reflected=True), in_place


class _OnlyOfNd:
    """In place of a method that NumPy's arrays lack."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        cure = "item()" if self._name == "asscalar" else "the function of np or npx, or as_nd_ndarray()"
        raise AttributeError(f"An np.ndarray has no method {self._name}. Use {cure}.")


class ndarray(NDArray, is_kind=True):
    """A mutable array on one context that behaves as NumPy's does, and has gradients. Make one with ``np.array``.

    Selections of integers and slices that are contiguous are views. All others, ``T`` and ``reshape`` are copies.
    """

    __array_priority__ = 1001.0
    _fewest_axes = 0

    __add__, __radd__, __iadd__ = _arithmetic("add", "__iadd__")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract", "__isub__")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply", "__imul__")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("true_divide", "__itruediv__")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic("floor_divide")
    __mod__, __rmod__, __imod__ = _arithmetic("remainder")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic("matmul")
    __and__, __rand__, __iand__ = _arithmetic("bitwise_and")
    __or__, __ror__, __ior__ = _arithmetic("bitwise_or")
    __xor__, __rxor__, __ixor__ = _arithmetic("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _arithmetic("left_shift")
    __rshift__, __rrshift__, __irshift__ = _arithmetic("right_shift")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __neg__, __abs__, __invert__ = _method("negative"), _method("absolute"), _method("invert")
    __hash__ = None  # type: ignore[assignment]

    all, any, nonzero = _method("all"), _method("any"), _method("nonzero")
    argmax, argmin, argsort = _method("argmax"), _method("argmin"), _method("argsort")
    max, min, mean, prod, sum = _method("max"), _method("min"), _method("mean"), _method("prod"), _method("sum")
    std, var, cumsum, cumprod = _method("std"), _method("var"), _method("cumsum"), _method("cumprod")
    clip, dot, round, trace = _method("clip"), _method("dot"), _method("round"), _method("trace")
    broadcast_to, diagonal, repeat = _method("broadcast_to"), _method("diagonal"), _method("repeat")
    flatten, ravel = _method("ravel"), _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    sort, take = _method("sort"), take

    def reshape(self, *sizes: Any, **options: Any) -> ndarray:  # type: ignore[override]
        """A copy with another shape, given as one tuple or as several sizes, of which one may be -1."""
        return FUNCTIONS["reshape"](self, *(sizes if len(sizes) < 2 else [sizes]), **options)

    def transpose(self, *axes: Any, **options: Any) -> ndarray:
        """A copy with the axes permuted, given as one tuple or one by one. They are reversed by default."""
        is_listed = len(axes) > 1 or (len(axes) == 1 and hasattr(axes[0], "__index__"))
        return FUNCTIONS["transpose"](self, *([axes] if is_listed else axes), **options)

    def astype(self, dtype: Any, copy: bool = True, **options: Any) -> ndarray:
        """The values as ``dtype``. With ``copy=False``, this array itself if it has that dtype already."""
        if options.get("casting", "unsafe") != "unsafe" or options.keys() - {"casting", "order", "subok"}:
            raise TypeError(f"astype takes a dtype and copy, and cannot honour {options}.")
        return super().astype(dtype, copy)  # type: ignore[return-value]

    @property
    def dtype(self) -> np.dtype:
        """The element type."""
        return self._type.dtype

    def as_nd_ndarray(self) -> NDArray:
        """An ``NDArray`` with the same memory and the same place on the tape."""
        return view_as(NDArray, self)

    def __getitem__(self, key: Any) -> ndarray:
        _require_values_of_masks(key)
        return super().__getitem__(key)  # type: ignore[return-value]

    def __setitem__(self, key: Any, value: Any) -> None:
        if _is_mask(key) and key.shape == self.shape[: key.ndim] and np.shape(value) == ():  # its shape is known
            mask = key.reshape(key.shape + (1,) * (self.ndim - key.ndim))
            self._assign(FUNCTIONS["where"](mask, value, self).astype(self.dtype, copy=False))
        else:
            _require_values_of_masks(key)
            super().__setitem__(key, value)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError(f"Only an integer array with no axes is an index, not {self.shape} of {self.dtype}.")
        return operator.index(self.item())

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"An array of shape {self.shape} is neither true nor false. Use any() or all().")
        return self.size == 1 and bool(self.item())

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def _is_printable(self) -> bool:
        return active_trace() is None and not isinstance(self._type, jax.core.Tracer | jax.ShapeDtypeStruct)

    def __str__(self) -> str:
        if not self._is_printable():
            return repr(self)
        return str(self.asnumpy()) + ("" if self._ctx.device_type == "cpu" or not self.shape else f" @{self._ctx}")

    def __repr__(self) -> str:
        if not self._is_printable():
            return f"array((traced), shape={self.shape}, dtype={self.dtype})"
        details = "" if self.size or self.shape == (0,) else f", shape={self.shape}"
        details += "" if self.dtype in (FLOAT32, bool) else f", dtype={self.dtype}"
        details += "" if self._ctx.device_type == "cpu" else f", ctx={self._ctx}"
        return f"array({np.array2string(self.asnumpy(), separator=', ', prefix='array(')}{details})"

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, super().__reduce__()[1]


def unpickle(contents: Any, ctx: Context) -> ndarray:
    """The array for what a pickle keeps of one."""
    Kinds.in_use = True
    array = unpickle_array(contents, ctx)
    return ndarray._wrap(array._type, array._ctx)


def _is_mask(key: Any) -> bool:
    return isinstance(key, BaseArray) and key._type.dtype == np.bool_


def _require_values_of_masks(key: Any) -> None:
    for item in filter(_is_mask, key if isinstance(key, tuple) else (key,)) if active_trace() else ():
        values_of("Indexing with a mask", item)


for _name in (*vars(OperatorMethods), "asscalar", "expand_dims", "tostype"):
    if _name[0] != "_" and _name not in vars(ndarray) and _name != "reshape_like":
        setattr(ndarray, _name, _OnlyOfNd(_name))
Kinds.np = ndarray
ndarray._register_as_pytree()
