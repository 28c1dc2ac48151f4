"""A diagram as MXNet's table of layers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..block import printable
from ._diagram import Box, Role, crossed
from ._networks import diagram_of

_HEADER = ("Layer (type)", "Output Shape", "Param #", "Previous Layer")


def _weights(box: Box) -> set[Box]:
    """The weights that it takes, directly or through operators that take nothing else."""
    found: set[Box] = set()
    waiting = [box]
    while waiting:
        new = {arrow.source for arrow in waiting.pop().arrows if arrow.source.role is Role.WEIGHT} - found
        found |= new
        waiting += new
    return found


def _count(weights: Iterable[Box]) -> str:
    sizes = [weight.size for weight in weights]
    return "?" if None in sizes else str(sum(filter(None, sizes)))


def _lines(columns: Sequence[Sequence[str]], widths: Sequence[int]) -> Iterator[str]:
    """Columns of entries side by side. An entry that is too long goes on in the next line."""
    pieces = (
        [
            entry[start : start + width - 1]
            for entry in map(printable, column)
            for start in range(0, len(entry), width - 1)
        ]
        for column, width in zip(columns, widths, strict=True)
    )
    for cells in itertools.zip_longest(*pieces, fillvalue=""):
        yield "".join(map(str.ljust, cells, widths))


def print_summary(
    symbol: Any,
    shape: Any = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
    *,
    dtype: Any = None,
    inputs: Any = None,
    depth: int | None = None,
) -> None:
    """Print each layer of a Symbol or a Block with its output shapes, its parameter count and the layers that it takes.

    Running statistics are not counted, and a shared parameter counts once in the total. A count that needs ``shape`` is
    ``?`` without it. ``positions`` are where the four columns end, in characters or as fractions of ``line_length``.
    The other arguments are those of ``plot_network``.
    """
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]
    widths = [end - start for start, end in itertools.pairwise([0, *ends])]
    if len(widths) != len(_HEADER) or min(widths) < 2:
        raise ValueError(f"positions must end four columns of two or more characters, but they end at {ends}.")
    boxes = diagram_of(symbol, shape, dtype, inputs, depth)
    shown = dict.fromkeys(box for box in boxes if box.role in (Role.INPUT, Role.LAYER))
    lines = ["_" * line_length, *_lines([[title] for title in _HEADER], widths), "=" * line_length]
    for box in shown:
        sources = [arrow.source.name for arrow in box.arrows if arrow.source in shown]
        shapes = list(map(crossed, box.shapes))
        columns = [f"{box.name}({box.kind})"], shapes[:1] if len(set(shapes)) == 1 else shapes, [_count(_weights(box))]
        lines += [*_lines([*columns, sources], widths), "_" * line_length]
    total = _count(box for box in boxes if box.role is Role.WEIGHT).replace("?", "unknown without shape=")
    print(*lines[:-1], "=" * line_length, f"Total params: {total}", "_" * line_length, sep="\n")
