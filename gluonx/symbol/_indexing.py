"""``array[key]`` as nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._core import BaseArray, Kinds, Symbolic, active_export
from .._errors import OperatorError


def select(data: Any, key: Any) -> Any:
    """What an array gives for ``key``: integers, slices, ``None`` and ``...``, or one array of rows."""
    if isinstance(key, (Symbolic, BaseArray)):
        rows: Any = key
        if active_export() is not None and data._kind is Kinds.np and rows.dtype == np.bool_:
            raise OperatorError("A graph cannot express indexing with a mask. Use np.where(mask, x, 0).")
        return data._apply("take", (data, rows), {"mode": "wrap"})
    items = list(key) if isinstance(key, tuple) else [key]
    if not all(item is None or item is ... or isinstance(item, (int, np.integer, slice)) for item in items):
        raise OperatorError("MXNet's graphs cannot express indexing with lists or several arrays. Use F.gather_nd.")
    if ... in items:
        spare = data.ndim - sum(item is not None and item is not ... for item in items)
        items[items.index(...) : items.index(...) + 1] = [slice(None)] * spare
    spans = [item if isinstance(item, slice) else slice(item, item + 1 or None) for item in items if item is not None]
    if spans:
        begin, end, step = ([getattr(span, part) for span in spans] for part in ("start", "stop", "step"))
        data = data._apply("slice", (data, begin, end, step), {})
    if dropped := [axis for axis, item in enumerate(i for i in items if i is not None) if not isinstance(item, slice)]:
        data = data.squeeze(tuple(dropped))
    for axis, item in enumerate(item for item in items if item is None or isinstance(item, slice)):
        if item is None:
            data = data._apply("expand_dims", (data, axis), {})
    return data
