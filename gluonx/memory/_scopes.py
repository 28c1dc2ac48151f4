"""Which block each equation of a traced forward pass came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

_MARK = "block:"


def descendants(net: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The blocks inside ``net`` with their attribute paths, each before its children."""
    for key, child in net._children.items():
        yield path + key, child
        yield from descendants(child, f"{path}{key}.")


def scopes_of(net: Any) -> dict[int, str]:
    """A JAX name scope for each descendant of ``net``, by its id, that holds its first attribute path."""
    return {id(block): _MARK + path.replace("/", "_") for path, block in reversed(list(descendants(net)))}


def marked_scopes(eqn: Any, mark: str) -> list[str]:
    """What follows ``mark`` in each name scope that starts with it and was open, outermost first."""
    scopes = str(eqn.source_info.name_stack).split("/")
    return [scope.removeprefix(mark) for scope in scopes if scope.startswith(mark)]


def paths_of(eqn: Any) -> list[str]:
    """The paths of the blocks that were running, outermost first."""
    return marked_scopes(eqn, _MARK)


def blocks_between(eqns: Sequence[Any], start: int, stop: int) -> str:
    """The first and the last block of a stretch of equations, each as the largest that starts or ends there."""

    def name(inside: int, outside: int, other_end: int) -> str:
        paths = paths_of(eqns[inside])
        beyond = {
            path for position in (outside, other_end) if 0 <= position < len(eqns) for path in paths_of(eqns[position])
        }
        whole = next((path for path in paths if path not in beyond), None)
        operator = eqns[inside].params.get("name", eqns[inside].primitive.name)
        return whole or f"{operator} (op {inside + 1}){' in ' + paths[-1] if paths else ''}"

    if start == stop:
        return "(nothing)"
    first, last = name(start, start - 1, stop), name(stop - 1, stop, start - 1)
    return first if first == last else f"{first} to {last}"
