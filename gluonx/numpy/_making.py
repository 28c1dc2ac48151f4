"""New arrays. They are float32 unless ``dtype`` says otherwise, and on ``ctx`` or ``device``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .. import nd
from .._core import BaseArray, Kinds, active_trace, as_kind, leaves_of
from .._dtypes import as_dtype
from ..context import Context, _as_context
from ._table import FUNCTIONS
from ._wrapping import converted, into, plain


def array(object: Any, dtype: Any = None, ctx: Context | None = None, *, device: Context | None = None) -> Any:
    """A copy of an array, which keeps its dtype, or of nested lists or a number, as float32."""
    ctx = ctx or device
    if isinstance(object, BaseArray | jax.Array):
        return as_kind(Kinds.np, nd.array(object, ctx, dtype))
    if isinstance(object, list | tuple) and any(isinstance(x, BaseArray) for x in leaves_of(object)):
        return FUNCTIONS["stack"]([array(item, as_dtype(dtype), ctx) for item in object])
    return converted(object, ctx, dtype)


def asarray(a: Any, dtype: Any = None, ctx: Context | None = None, *, device: Context | None = None) -> Any:
    """``array``, with no copy of one that is as wanted already."""
    if isinstance(a, BaseArray):
        return as_kind(Kinds.np, a).astype(dtype or a.dtype, copy=False).as_in_ctx(ctx or device or a._ctx)
    return array(a, dtype, ctx or device)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Context | None = None,
    out: Any = None,
    *,
    device: Context | None = None,
) -> Any:
    """An array of ``shape`` that holds a number, or an array broadcast to it."""
    if order != "C":
        raise NotImplementedError(f"Arrays are stored in the order 'C', not {order!r}.")
    shape, ctx = plain(shape), _as_context(ctx or device)
    shape = shape if isinstance(shape, tuple) else (shape,)
    if isinstance(fill_value, BaseArray) or active_trace() is not None:  # in a trace, it would be a large constant
        return FUNCTIONS["broadcast_to"](array(fill_value, dtype, ctx), shape, out=out)
    dtype = bool if dtype is None and isinstance(fill_value, bool) else dtype
    return into("full", converted(np.broadcast_to(fill_value, shape), ctx, as_dtype(dtype)), out)


def zeros(shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None, *, device: Any = None) -> Any:
    """An array of zeros."""
    return full(shape, 0, dtype, order, ctx or device)


def ones(shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None, *, device: Any = None) -> Any:
    """An array of ones."""
    return full(shape, 1, dtype, order, ctx or device)


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, ctx: Any = None, *, device: Any = None
) -> Any:
    """The numbers from ``start`` up to ``stop``, or from 0 up to ``start``, ``step`` apart."""
    if step is not None and step == 0:
        raise ZeroDivisionError("The step of arange cannot be 0.")
    return converted(np.arange(*plain((start, stop, step))), ctx or device, as_dtype(dtype))


def _maker(name: str, dtype_at: int, usual: str = "float32") -> Callable[..., Any]:
    """NumPy's function. ``dtype_at`` is that argument's position."""

    def make(*args: Any, dtype: Any = None, ctx: Any = None, device: Any = None, **kwargs: Any) -> Any:
        args, dtype = (
            (args[:dtype_at] + args[dtype_at + 1 :], args[dtype_at]) if len(args) > dtype_at else (args, dtype)
        )
        if args and isinstance(args[-1], Context):
            args, ctx = args[:-1], args[-1]
        if name in ("linspace", "logspace") and len(args) > dtype_at:
            args, kwargs["axis"] = args[:dtype_at], args[dtype_at]
        made = getattr(np, name)(*(np.asarray(x) if isinstance(x, BaseArray) else x for x in args), **kwargs)
        return jax.tree.map(lambda x: converted(x, ctx or device, dtype or usual) if np.ndim(x) else float(x), made)

    make.__name__ = make.__qualname__ = name
    make.__module__, make.__doc__ = __package__, f"NumPy's ``{name}``, as {usual} by default, on ``ctx``."
    return make


_DTYPE_AT = {"blackman": 1, "eye": 3, "hamming": 1, "hanning": 1, "identity": 1, "linspace": 5, "logspace": 5, "tri": 3}
MAKERS = {name: _maker(name, position) for name, position in _DTYPE_AT.items()}
MAKERS |= {name: _maker(name, 3, "int64") for name in ("diag_indices", "tril_indices", "triu_indices")}
MAKERS |= {"indices": _maker("indices", 1, "int32"), "empty": zeros}


def genfromtxt(*args: Any, ctx: Context | None = None, **kwargs: Any) -> Any:
    """NumPy's ``genfromtxt``, as an array with the dtype that that gives."""
    return converted(np.genfromtxt(*args, **kwargs), ctx)
