"""A network as boxes and arrows, whether it came from a Symbol or a Block."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Role(enum.Enum):
    """What a box stands for. A ``LABEL`` is an input that only a loss node takes."""

    INPUT = enum.auto()
    LABEL = enum.auto()
    WEIGHT = enum.auto()
    LAYER = enum.auto()
    OUTPUT = enum.auto()


class Arrow(NamedTuple):
    """An array that ``source`` gives. Its shape and dtype are None if they are not to be shown."""

    source: Box
    shape: tuple[int, ...] | None = None
    dtype: Any = None


@dataclass(eq=False)
class Box:
    """Its identity is the object, so names may repeat. ``size`` is how many numbers it learns, or None if unknown."""

    role: Role
    name: str
    kind: str = ""
    detail: str = ""
    arrows: list[Arrow] = field(default_factory=list)
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    size: int | None = 0


def crossed(sizes: Any) -> str:
    """Sizes as in ``3x224x224``."""
    return "x".join(map(str, sizes)) if isinstance(sizes, (tuple, list)) else str(sizes)


def detail_of(options: Mapping[str, Any]) -> str:
    """What sets a layer apart, from its operator's options: ``3x3/2x2, 64`` is a kernel, a stride and the filters."""
    window = None
    if options.get("global_pool"):
        window = "global"
    elif options.get("kernel"):
        window = f"{crossed(options['kernel'])}/{crossed(options.get('stride') or 1)}"
    after = ("num_filter", "num_hidden", "mode", "state_size", "output_dim", "p", "act_type", "op_type")
    parts = (options.get("pool_type"), window, *map(options.get, after))
    return ", ".join(str(part) for part in parts if part)
