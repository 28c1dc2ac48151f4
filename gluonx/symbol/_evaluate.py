"""Running a graph on arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import nd
from .._core import Deferred
from ..formats import VARIABLE, Entry, Node, nodes_of
from ._infer import infer_dtypes
from ._walk import Walk, activated, run_node


def evaluate(
    heads: Sequence[Entry],
    variables: Mapping[Node, Any],
    special: Callable[[Node, list[Any]], Any] = lambda node, arrays: None,
) -> list[Any]:
    """The graph's outputs. ``special(node, arrays)`` may give a node's one output in place of its operator."""
    nodes = nodes_of(heads)
    uses = Counter(source for entries in (heads, *(node.inputs for node in nodes)) for source, _ in entries)

    def run(node: Node, arrays: list[Any]) -> list[Any]:
        output = special(node, arrays)
        outputs = run_node(node, arrays) if output is None else activated(node, [output])
        for source, _ in node.inputs:
            uses[source] -= 1
            if not uses[source]:
                del walk.values[source]
        return outputs

    def dtypes() -> dict[Node, Any]:
        return infer_dtypes(nodes, {node: x._type.dtype for node, x in variables.items() if isinstance(x, nd.NDArray)})

    walk = Walk(run, dtypes, partial=False)
    for node in nodes:
        if node.op == VARIABLE:
            walk.values[node] = [variables[node]]
        else:
            walk.step(node)
    walk.finish()
    return [settled(walk.values[node][index]) for node, index in heads]


def settled(value: Any) -> Any:
    """The array that ``value`` is, or has become."""
    if not isinstance(value, Deferred):
        return value
    if value.array is None:
        raise value.unknown("the graph")
    return value.array
