"""The methods and Python operators of NDArray that are operators under another spelling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._core import BaseArray, Deferred, call
from ..ops import OPERATORS

_OPERANDS = (BaseArray, float, int, np.generic, np.ndarray, jax.Array, Deferred)


def _named(function: Any, name: str) -> Callable[..., Any]:
    function.__name__ = function.operator_name = name
    function.__doc__ = f"``nd.{name}`` of this array."
    return function


def _method(name: str) -> Callable[..., Any]:
    return _named(lambda self, *args, **kwargs: call(self._kind, OPERATORS[name], (self, *args), kwargs), name)


def _binary(name: str, reflected: bool = False, in_place: bool = False) -> Callable[..., Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return call(
            self._kind,
            OPERATORS[name],
            (other, self) if reflected else (self, other),
            {"out": self} if in_place else {},
        )

    return _named(method, name)


def _arithmetic(name: str) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    return _binary(name), _binary(name, reflected=True), _binary(name, in_place=True)


class OperatorMethods(BaseArray):
    """``x.name(...)`` is ``nd.name(x, ...)``."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __mod__, __rmod__, __imod__ = _arithmetic("modulo")
    __div__, __rdiv__, __idiv__ = __truediv__, __rtruediv__, __itruediv__
    __pow__, __rpow__ = _binary("power"), _binary("power", reflected=True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", reflected=True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __lt__, __le__ = _binary("lesser"), _binary("lesser_equal")
    __neg__, __abs__ = _method("negative"), _method("abs")
    __hash__ = object.__hash__

    abs = _method("abs")
    arccos = _method("arccos")
    arccosh = _method("arccosh")
    arcsin = _method("arcsin")
    arcsinh = _method("arcsinh")
    arctan = _method("arctan")
    arctanh = _method("arctanh")
    argmax = _method("argmax")
    argmax_channel = _method("argmax_channel")
    argmin = _method("argmin")
    argsort = _method("argsort")
    broadcast_axes = _method("broadcast_axes")
    broadcast_like = _method("broadcast_like")
    broadcast_to = _method("broadcast_to")
    cbrt = _method("cbrt")
    ceil = _method("ceil")
    clip = _method("clip")
    cos = _method("cos")
    cosh = _method("cosh")
    degrees = _method("degrees")
    depth_to_space = _method("depth_to_space")
    diag = _method("diag")
    exp = _method("exp")
    expm1 = _method("expm1")
    fix = _method("fix")
    flip = _method("flip")
    floor = _method("floor")
    log = _method("log")
    log10 = _method("log10")
    log1p = _method("log1p")
    log2 = _method("log2")
    log_softmax = _method("log_softmax")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nanprod = _method("nanprod")
    nansum = _method("nansum")
    norm = _method("norm")
    one_hot = _method("one_hot")
    ones_like = _method("ones_like")
    pad = _method("pad")
    pick = _method("pick")
    prod = _method("prod")
    radians = _method("radians")
    rcbrt = _method("rcbrt")
    reciprocal = _method("reciprocal")
    relu = _method("relu")
    repeat = _method("repeat")
    reshape_like = _method("reshape_like")
    rint = _method("rint")
    round = _method("round")
    rsqrt = _method("rsqrt")
    shape_array = _method("shape_array")
    sigmoid = _method("sigmoid")
    sign = _method("sign")
    sin = _method("sin")
    sinh = _method("sinh")
    size_array = _method("size_array")
    slice = _method("slice")
    slice_axis = _method("slice_axis")
    slice_like = _method("slice_like")
    softmax = _method("softmax")
    softmin = _method("softmin")
    sort = _method("sort")
    space_to_depth = _method("space_to_depth")
    split = _method("split")
    split_v2 = _method("split_v2")
    sqrt = _method("sqrt")
    square = _method("square")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    tan = _method("tan")
    tanh = _method("tanh")
    tile = _method("tile")
    topk = _method("topk")
    trunc = _method("trunc")
    zeros_like = _method("zeros_like")
