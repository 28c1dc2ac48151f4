"""The part of a graph that only computes labels for its loss nodes, and so is not needed to predict."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..formats import VARIABLE, Entry, Node, nodes_of, variables_of
from ._forms import LOSS_HEADS


def label_variables(heads: Sequence[Entry]) -> list[Node]:
    """The variables on which no output's value depends."""
    nodes, needed = nodes_of(heads), {node for node, _ in heads}
    for node in reversed(nodes):
        if node in needed:
            needed.update(source for source, _ in (node.inputs[:-1] if node.op in LOSS_HEADS else node.inputs))
    return [node for node in nodes if node.op == VARIABLE and node not in needed]


def absent_labels(heads: Sequence[Entry], inputs: Collection[str], learned: Collection[Node]) -> set[Node]:
    """The variables of each label that is not made from any of ``inputs``, other than the ``learned`` ones."""
    labels, found = set(label_variables(heads)).difference(learned), set()
    for node in nodes_of(heads) if labels else ():
        own = labels.intersection(variables_of(node.inputs[-1:])) if node.op in LOSS_HEADS else set()
        if not any(variable.name in inputs for variable in own):
            found |= own
    return found


def label_sources(nodes: Sequence[Node], absent: Collection[Node]) -> dict[Node, Node]:
    """Each of the nodes that cannot be computed without an ``absent`` label, with that variable."""
    found = {node: node for node in absent}
    for node in nodes if found else ():
        inputs = node.inputs[:-1] if node.op in LOSS_HEADS else node.inputs
        for source, _ in inputs:
            if source in found:
                found[node] = found[source]
    return found
