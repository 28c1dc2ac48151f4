"""MXNet's description of how a call's arrays nest, which toolkits store beside an exported graph.

A format is 0 for an array, -1 for None, a count for a group of symbols, and a list of formats for a list or tuple.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, TypeAlias

from .._core import BaseArray, leaves_of
from .._errors import UsageError
from ..symbol import Symbol

Format: TypeAlias = "int | list[Format]"
_ONE, _NONE = 0, -1


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Format]:
    """The arrays, symbols and Nones in nested lists, and their format. ``inout_str`` names them in an error."""
    leaves: list[Any] = []

    def visit(nest: Any) -> Format:
        if isinstance(nest, (list, tuple)):
            return [visit(item) for item in nest]
        if not (nest is None or isinstance(nest, (BaseArray, Symbol))):
            raise UsageError(
                f"The {inout_str} must be arrays, symbols or None, in lists or tuples, but one is a "
                f"{type(nest).__name__}. Make it an array, or leave it out."
            )
        leaves.append(nest)
        return _NONE if nest is None else len(nest) if isinstance(nest, Symbol) and len(nest) > 1 else _ONE

    return leaves, visit(args)


def _regroup(args: Sequence[Any], fmt: Format) -> Any:
    """The first of ``args`` in nested lists of that format."""

    def take(leaves: Iterator[Any], part: Format) -> Any:
        if isinstance(part, (list, tuple)):
            return [take(leaves, each) for each in part]
        if not isinstance(part, int) or part < _NONE:
            raise UsageError(f"A format is made of lists and whole numbers from -1 up, but {fmt!r} holds {part!r}.")
        taken = list(islice(leaves, max(part, 1)))
        if len(taken) < max(part, 1) or (part == _NONE and taken[0] is not None):
            raise UsageError(f"These {len(args)} values do not fill the format {fmt!r}, where each -1 needs a None.")
        return taken if part > _ONE else taken[0]

    return take(iter(args), fmt)


def format_of(nest: Any, kind: type) -> Format:
    """The format of the ``kind``s in any nest. As in its graph, a dict is a list, and other leaves are absent."""
    if isinstance(nest, (list, tuple)):
        return [format_of(item, kind) for item in nest]
    if isinstance(nest, kind):
        return _ONE
    return [_ONE for leaf in leaves_of(nest) if isinstance(leaf, kind)] or _NONE


def positions_for(fmt: Format, count: int) -> Any:
    """The numbers below ``count`` in nested lists of that format."""

    def slots(part: Format) -> list[bool]:
        if isinstance(part, (list, tuple)):
            return [slot for each in part for slot in slots(each)]
        return [part != _NONE] * (max(part, 1) if isinstance(part, int) else 1)

    filled, numbers = slots(fmt), iter(range(count))
    if sum(filled) != count:
        raise UsageError(f"The format {fmt!r} has room for {sum(filled)} arrays, but the graph has {count}.")
    return _regroup([next(numbers) if slot else None for slot in filled], fmt)
