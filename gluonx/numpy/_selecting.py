"""The functions of ``np`` that check indices, or choose by values and keep the gradient."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from .._core import BaseArray, check_values, graph_writer
from ..ops import Fault, outside
from ._table import FUNCTIONS
from ._wrapping import values_of


def _out_of_range(size: int, positions: Any) -> list[Fault]:
    return [outside(positions, -size, size, IndexError, f"Index {{}} is out of range for a size of {size}.")]


def _check(a: Any, indices: Any, axis: int | None) -> None:
    if graph_writer((a, indices)):
        return
    size = math.prod(np.shape(a)) if axis is None else np.shape(a)[axis]
    check_values(
        functools.partial(_out_of_range, size), [indices if isinstance(indices, BaseArray) else np.array(indices)]
    )


def take(a: Any, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None) -> Any:
    """The entries at ``indices`` along ``axis``, or of the flat array. ``mode`` may be ``"wrap"`` or ``"clip"``."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode == "raise":
        _check(a, indices, axis)
    return FUNCTIONS["take"](a, indices, axis, mode, out=out)


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    """For each line along ``axis``, its entries at that line's ``indices``."""
    _check(arr, indices, axis)
    return FUNCTIONS["take_along_axis"](arr, indices, axis)


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    """At each position, the entry of that one of ``choices`` which ``a`` numbers."""
    a, *choices = FUNCTIONS["broadcast_arrays"](a, *choices)
    numbers = take(np.arange(len(choices), dtype="int32"), a, mode=mode)
    return FUNCTIONS["squeeze"](FUNCTIONS["take_along_axis"](FUNCTIONS["stack"](choices), numbers[None], 0), 0, out=out)


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """``x`` where ``condition`` is not 0, and elsewhere ``y``. With neither, ``nonzero(condition)``."""
    if (x is None) != (y is None):
        raise ValueError("where takes both x and y, or neither.")
    return FUNCTIONS["nonzero"](condition) if x is None else FUNCTIONS["where"](condition, x, y)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    """The entries along ``axis`` at which ``condition`` holds. It reads that, so it cannot be compiled."""
    mask = values_of("np.compress", condition) if isinstance(condition, BaseArray) else condition
    return take(a, np.flatnonzero(mask).astype("int32"), axis, out=out)


def extract(condition: Any, arr: Any) -> Any:
    """``compress`` of the flat array."""
    return compress(condition, arr)


def _hashable(obj: Any) -> Any:
    return ("slice", obj.start, obj.stop, obj.step) if isinstance(obj, slice) else obj


def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    """The array without the positions ``obj`` along ``axis``."""
    return FUNCTIONS["delete"](arr, _hashable(obj), axis)


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """The array with ``values`` before the positions ``obj`` along ``axis``."""
    return FUNCTIONS["insert"](arr, _hashable(obj), values, axis)


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    """``isin``, flattened."""
    return FUNCTIONS["isin"](ar1, ar2, assume_unique, invert).ravel()


def msort(a: Any) -> Any:
    """``sort`` along the first axis."""
    return FUNCTIONS["sort"](a, 0)


def shares_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """Whether a write to one array can change the other."""
    starts = [x._view.offset if x._view else 0 for x in (a, b)]
    return a._buffer is b._buffer and max(starts) < min(starts[0] + a.size, starts[1] + b.size)


may_share_memory = shares_memory
