"""Summing row-sparse arrays over contexts and processes, by their rows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from .. import _processes
from .._core import BaseArray, SomeRows


def sum_of_rows(arrays: Sequence[BaseArray], everywhere: bool, mean: bool = False) -> SomeRows:
    """The sum of this process's arrays or, with ``everywhere``, of all processes'. ``mean`` divides by their number."""
    total: SomeRows = functools.reduce(operator.add, map(SomeRows.of, arrays))
    if mean:
        indices, values = total.merged()
        total = SomeRows(total.shape, total.dtype, [(indices, (values / len(arrays)).astype(total.dtype))])
    if not everywhere or _processes.count() == 1:
        return total
    indices, values = total.padded(int(_processes.gather(len(total.merged()[0])).max()))
    all_indices, all_values = _processes.rows(indices), _processes.rows(values.ravel())
    return SomeRows(total.shape, total.dtype, [(all_indices.ravel(), all_values.reshape(-1, *total.shape[1:]))])
