"""Running image operators in NumPy. A data pipeline sees thousands of shapes, and XLA would compile each."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import OperatorError
from ..ops import Kind, Operator
from ._array import A, BaseArray, upload
from ._call import call, write_out
from ._dispatch import draw_keys
from ._state import STATE
from ._tape import live
from ._waiting import computed


def is_on_host(array: object) -> bool:
    """Whether ``array`` has its value in main memory, and no trace or tape needs to see what is done with it."""
    if STATE.trace is not None or not isinstance(array, BaseArray):
        return False
    return not array._ctx._is_gpu and array._is_known() and not (STATE.recording and live(array._entry))


def from_host(value: np.ndarray, like: A) -> A:
    """``value``, which nothing will write to, as an array of the type and on the context of ``like``."""
    return like._kind._wrap(upload(np.ascontiguousarray(value), like._ctx), like._ctx)


def call_on_host(kind: type[BaseArray], op: Operator, *args: Any, **kwargs: Any) -> Any:
    """Call an operator of one output whose function also takes NumPy arrays, in NumPy if its inputs allow."""
    given = dict(zip(op.arguments, args, strict=False)) | kwargs
    well_formed = len(given) == len(args) + len(kwargs) and given.keys() <= {*op.arguments, "out"}
    out = given.pop("out", None)
    first = given.get(op.positional[0].name)
    arrays = [first, *(value for value in given.values() if isinstance(value, BaseArray))]
    if not (well_formed and isinstance(first, BaseArray) and all(map(is_on_host, arrays))):
        return call(kind, op, args, kwargs)
    values = {name: _on_host(op, name, value) for name, value in given.items() if value is not None}
    if op.takes_key:
        values["key"] = draw_keys(first._ctx)
    try:
        with np.errstate(all="ignore"):
            result = from_host(op.function(**values), first)
    except (ValueError, TypeError) as error:
        described = f"{op.positional[0].name} {first._type.shape} {first._type.dtype}"
        raise OperatorError(f"{op.name}: {error} [{described}]") from error
    return result if out is None else write_out(op.name, [result], out)


def _on_host(op: Operator, name: str, value: object) -> object:
    argument = op.arguments[name]
    if not isinstance(value, BaseArray):
        return argument.convert(value)
    if argument.kind is Kind.STATIC:
        raise TypeError(f"{op.name} takes a plain Python value for {name}, not an NDArray.")
    return np.asarray(computed(value._value))


def preferring_host(kind: type[BaseArray], op: Operator, exposed: Callable[..., Any]) -> Callable[..., Any]:
    """``exposed``, the users' function for ``op``, going through ``call_on_host``."""

    @functools.wraps(exposed)
    def function(*args: Any, **kwargs: Any) -> Any:
        return call_on_host(kind, op, *args, **kwargs)

    return function
