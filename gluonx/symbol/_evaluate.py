"""Running a graph on arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import nd
from .._core import Deferred
from ..formats import Entry, Node, nodes_of
from ._infer import infer_dtypes
from ._walk import Walk, run_node


def evaluate(
    heads: Sequence[Entry], given: Mapping[Node, Any], compute: Callable[[Node, list[Any]], list[Any]] = run_node
) -> list[Any]:
    """The graph's outputs. ``given`` has each variable's array, and may have one for all outputs of another node."""
    nodes = nodes_of(heads, given)
    uses = Counter(source for entries in (heads, *(node.inputs for node in nodes)) for source, _ in entries)

    def run(node: Node, arrays: list[Any]) -> list[Any]:
        outputs = compute(node, arrays)
        for source, _ in node.inputs:
            uses[source] -= 1
            if not uses[source]:
                del walk.values[source]
        return outputs

    def dtypes() -> dict[Node, Any]:
        return infer_dtypes(nodes, {node: x._type.dtype for node, x in given.items() if isinstance(x, nd.NDArray)})

    walk = Walk(run, dtypes, partial=False)
    walk.values.update({node: [array] * len(node.outputs) for node, array in given.items()})
    for node in nodes:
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
