"""Running a graph on arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import nd
from .._core import Deferred
from .._errors import OperatorError
from ..formats import VARIABLE, Entry, Node, nodes_of
from ._forms import form_of
from ._nodes import FILLS, with_subgraphs
from ._text import options_of, to_text

_BROADCASTING = {f"elemwise_{name}": getattr(nd, f"broadcast_{name}") for name in ("add", "sub", "mul", "div")}


def refuse_unsupported(heads: Sequence[Entry], source: str = "The graph") -> None:
    """Raise one error that names all that keeps the graph from running."""
    lacking: dict[str, list[str]] = {}
    for node in with_subgraphs(heads):
        if node.op != VARIABLE:
            form = form_of(node.op)
            for what in [node.op] if form is None else form.lacks(node):
                lacking.setdefault(what, []).append(node.name)
    if lacking:
        lines = [
            f"{what}, in '{names[0]}'" + (f" and {len(names) - 1} more nodes" if names[1:] else "")
            for what, names in lacking.items()
        ]
        advice = "If these come last, cut them off with sym.load(file).get_internals(), and make a SymbolBlock of that."
        raise OperatorError("\n  ".join([f"{source} uses what gluonx does not support:", *lines]) + f"\n{advice}")


class _Unsized(Deferred):
    """A fill with 0 for its batch size, which MXNet infers. These are the first states of recurrent networks."""


def _unsized_shape(node: Node) -> tuple[int, ...] | None:
    shape = options_of(node).get("shape") if node.op in FILLS else None
    return shape if isinstance(shape, tuple) and 0 in shape else None


def run_node(node: Node, arrays: list[Any], broadcasting: bool) -> list[Any]:
    """The outputs of an operator's node. With ``broadcasting``, a batch size of 1 may stand for an unknown one."""
    form: Any = form_of(node.op)
    if shape := _unsized_shape(node):

        def fill(shape: tuple[int, ...]) -> Any:
            return form.run(Node(node.op, node.name, options=node.options | {"shape": to_text(shape)}), [])

        return [_Unsized(node.name, shape, fill, nd.NDArray)]
    if broadcasting and node.op != "RNN":  # whose own rule gives the size
        arrays = [x.settle(tuple(n or 1 for n in x.declared or ())) if isinstance(x, _Unsized) else x for x in arrays]
    try:
        result = (
            _BROADCASTING[node.op](*arrays) if broadcasting and node.op in _BROADCASTING else form.run(node, arrays)
        )
    except (OperatorError, TypeError) as error:
        raise OperatorError(f"At the node '{node.name}': {error}") from error
    return _activated(node, list(result) if isinstance(result, (list, tuple)) else [result])


def _activated(node: Node, outputs: list[Any]) -> list[Any]:
    return [nd.relu(outputs[0]), *outputs[1:]] if node.op == "_contrib_BatchNormWithReLU" else outputs


def has_unsized(nodes: Sequence[Node]) -> bool:
    """Whether ``run_node`` needs ``broadcasting`` for these nodes."""
    return any(map(_unsized_shape, nodes))


def evaluate(
    heads: Sequence[Entry],
    variables: Mapping[Node, Any],
    special: Callable[[Node, list[Any]], Any] = lambda node, arrays: None,
) -> list[Any]:
    """The graph's outputs. ``special(node, arrays)`` may give a node's one output in place of its operator."""
    nodes = nodes_of(heads)
    broadcasting = has_unsized(nodes)
    uses = Counter(source for entries in (heads, *(node.inputs for node in nodes)) for source, _ in entries)
    values: dict[Node, list[Any]] = {}
    for node in nodes:
        if node.op == VARIABLE:
            values[node] = [variables[node]]
            continue
        arrays = [values[source][index] for source, index in node.inputs]
        output = special(node, arrays)
        values[node] = run_node(node, arrays, broadcasting) if output is None else _activated(node, [output])
        for source, _ in node.inputs:
            uses[source] -= 1
            if not uses[source]:
                del values[source]
    return [settled(values[node][index]) for node, index in heads]


def settled(value: Any) -> Any:
    """The array that ``value`` is, or has become."""
    if not isinstance(value, Deferred):
        return value
    if value.array is None:
        raise value.unknown("the graph")
    return value.array
