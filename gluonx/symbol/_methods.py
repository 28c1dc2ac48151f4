"""The part of Symbol that makes it act like an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import numpy as np

from .._core import ArrayType, BaseArray, Kinds, Symbolic, active_export
from .._errors import OperatorError, UnsupportedError
from ..nd import OperatorMethods
from ._compose import entry_of
from ._infer import infer_types


class NotImplementedForSymbol(OperatorError, NotImplementedError):
    """A use of a symbol that needs its values."""


def _method(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._apply(name, (self, *args), kwargs)

    method.__name__, method.__doc__ = name, f"``sym.{name}`` of this symbol."
    return method


def _binary(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, (Symbolic, BaseArray, jax.Array, int, float, np.generic)):
            return NotImplemented
        return self._apply(name, (other, self) if reflected else (self, other), {})

    return method


def needs_values(use: str) -> Callable[..., NoReturn]:
    def refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedForSymbol(f"A graph cannot express {use}, as a symbol has no values. Use F's operators.")

    return refuse


class ArrayMethods(Symbolic):
    """``x.name(...)`` is ``sym.name(x, ...)``."""

    __slots__ = ()
    __array_priority__ = 1000.0
    __hash__ = object.__hash__

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __mod__, __rmod__ = _binary("modulo"), _binary("modulo", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __lt__, __le__ = _binary("lesser"), _binary("lesser_equal")
    __abs__ = _method("abs")

    __bool__ = needs_values("a Python condition on an array")
    __setitem__ = needs_values("assigning to part of an array")
    __array__ = asnumpy = needs_values("asnumpy()")
    asscalar, item, tolist = needs_values("asscalar()"), needs_values("item()"), needs_values("tolist()")
    __jax_array__ = asjax = needs_values("JAX code")
    wait_to_read = needs_values("wait_to_read()")
    backward = needs_values("backward()")

    detach = _method("stop_gradient")
    copy = _method("identity")
    expand_dims, flatten, squeeze = _method("expand_dims"), _method("flatten"), _method("squeeze")

    def __neg__(self) -> Any:
        return self * -1.0

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """``sym.cast`` of this symbol."""
        return self._apply("cast", (self, dtype), {})

    def reshape(self, *sizes: Any, **options: Any) -> Any:
        """``sym.reshape`` of this symbol. The sizes may be separate arguments."""
        return self._apply("reshape", (self, sizes) if len(sizes) > 1 else (self, *sizes), options)

    def transpose(self, *axes: Any, **options: Any) -> Any:
        """``sym.transpose`` of this symbol. The axes may be separate arguments."""
        return self._apply("transpose", (self, axes) if len(axes) > 1 else (self, *axes), options)

    @property
    def T(self) -> Any:
        """With its axes reversed."""
        return self.transpose()

    def as_nd_ndarray(self) -> Any:
        """The same outputs, with the methods of ``nd``'s arrays."""
        return self._as_kind(Kinds.nd)

    def as_np_ndarray(self) -> Any:
        """The same outputs, with the methods of ``np``'s arrays."""
        Kinds.in_use = True
        return self._as_kind(Kinds.np)

    def as_in_context(self, context: Any) -> Any:
        """The symbol itself: a graph runs wherever its inputs are."""
        return self

    as_in_ctx = to_device = as_in_context

    def _known_type(self, what: str) -> ArrayType:
        node, index = entry_of(self, f"A symbol whose {what} is read")
        known = {} if (export := active_export()) is None else export.types
        infer_types([(node, index)], {}, known)
        if node not in known:
            raise UnsupportedError(
                f"The {what} of the symbol '{node.name}' is unknown. Give the input one, as in "
                "sym.var('data', shape=(1, 3, 224, 224)), or use infer_shape()."
            )
        return known[node][index]

    @property
    def shape(self) -> tuple[int, ...]:
        """Its shape, if the variables' declared shapes settle it."""
        if (export := active_export()) is not None:
            export.read_shape = True
        return self._known_type("shape")[0]

    @property
    def size(self) -> int:
        """Its number of elements, if its shape is known."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """Its number of axes, if its shape is known."""
        return len(self._known_type("shape")[0])

    @property
    def dtype(self) -> Any:
        """Its element type, if its shape is known."""
        return self._known_type("dtype")[1].type

    @property
    def context(self) -> Any:
        """While a block is being exported, the context that it last ran on."""
        if (export := active_export()) is None:
            raise UnsupportedError("A symbol has no context: a graph runs wherever its inputs are.")
        return export.ctx

    ctx = device = context


for _name, _member in vars(OperatorMethods).items():
    if hasattr(_member, "operator_name") and not _name.startswith("_"):
        setattr(ArrayMethods, _name, _method(_name))
