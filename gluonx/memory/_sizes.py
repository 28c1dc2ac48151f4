"""Parsing and formatting amounts of memory, and aligning tables."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

Budget: TypeAlias = int | Literal["min"]

_UNITS = {"": 1, "b": 1}
for _power, _letter in enumerate("kmgt", 1):
    _UNITS |= {f"{_letter}b": 1000**_power, f"{_letter}ib": 1024**_power}


def parse_budget(budget: object) -> Budget:
    """A user's budget as a number of bytes, or ``"min"``."""
    size = math.nan
    if isinstance(budget, str):
        if budget.strip().lower() == "min":
            return "min"
        found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*", budget.lower())
        if found and found[2] in _UNITS:
            size = float(found[1]) * _UNITS[found[2]]
    elif isinstance(budget, numbers.Real) and not isinstance(budget, bool):
        size = float(budget)
    if not 1 <= size < math.inf:
        raise ValueError(
            f'{budget!r} is not a memory budget. Give a number of bytes, a size such as "512MiB", "2GiB" or "1.5GB", '
            'or "min".'
        )
    return int(size)


def format_size(size: float) -> str:
    """``size`` in the largest binary unit that leaves it at least 10."""
    for unit in ("B", "KiB", "MiB"):
        if size < 10 * 1024:
            return f"{size:,.0f} {unit}"
        size /= 1024
    return f"{size:,.1f} GiB"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The rows as lines, with each column aligned left (``<``) or right (``>``) as ``sides`` says."""
    formats = [f"{side}{max(map(len, column))}" for side, column in zip(sides, zip(*rows, strict=True), strict=True)]
    return ["  ".join(map(format, row, formats)) for row in rows]
