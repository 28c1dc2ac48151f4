"""Which block each equation of a traced forward pass came from.

While it is traced, each block runs in a ``jax.named_scope`` that holds its attribute path, such as ``features.0``.
"""

from __future__ import annotations

from collections.abc import Sequence

from jax.extend import core

from .._compiler import INNER_SCOPE


def marked_scopes(eqn: core.JaxprEqn, mark: str) -> list[str]:
    """The names of an equation's scopes that start with ``mark``, without that prefix, outermost first."""
    scopes = str(eqn.source_info.name_stack).split("/")
    return [scope.removeprefix(mark) for scope in scopes if scope.startswith(mark)]


def paths_of(eqn: core.JaxprEqn) -> list[str]:
    """The paths of the blocks that were running when an equation was traced, outermost first."""
    return marked_scopes(eqn, INNER_SCOPE)


def blocks_between(eqns: Sequence[core.JaxprEqn], start: int, stop: int) -> str:
    """A label for ``eqns[start:stop]``, of the form "first to last".

    Each end is named by the outermost block that contains it and lies within the range, or else by its operator.
    """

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
