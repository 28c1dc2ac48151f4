"""The walk back along the tape."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..base import MXNetError
from ._kernel import Value, simple_kernel
from ._tape import Entry, Leaf, Node, Traced, execute_traced

_ADD = simple_kernel("accumulate", operator.add)
IDENTITY = simple_kernel("copy", lambda value: value)


def reachable(entries: Iterable[Entry]) -> list[Node]:
    """The nodes that ``entries`` depend on, latest first."""
    found: set[Node] = set()
    stack = [source for source, _ in entries]
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node not in found:
            if node.freed:
                raise MXNetError(
                    "Part of this graph was freed by an earlier backward pass. "
                    "Pass retain_graph=True to that call, or give all heads to one autograd.backward([...])."
                )
            found.add(node)
            stack.extend([parent[0] for parent in node.parents if parent is not None])
    return sorted(found, key=operator.attrgetter("time"), reverse=True)


def gradients(
    heads: Sequence[tuple[Entry, Traced]],
    retain_graph: bool,
    create_graph: bool = False,
    wanted: Collection[Entry] = (),
) -> dict[Entry, Traced]:
    """The gradient of every leaf reached and every ``wanted`` entry, given the gradients of the ``heads``."""
    nodes = reachable(entry for entry, _ in heads)
    known: dict[Entry, Value] = {}
    if create_graph:
        for node in reversed(nodes):
            known.update(((node, index), value) for index, value in enumerate(node.replay(known)))
    totals: dict[Entry, Traced] = {}

    def add(entry: Entry, gradient: Traced) -> None:
        totals[entry] = execute_traced(_ADD, (totals[entry], gradient))[0] if entry in totals else gradient

    for entry, gradient in heads:
        add(entry, gradient)
    for node in nodes:
        entries: list[Entry] = [(node, index) for index in range(node.width)]
        given = [totals.get(entry) if entry in wanted else totals.pop(entry, None) for entry in entries]
        parents = [parent for parent in node.parents if parent is not None]
        if parents and any(given):
            if create_graph:
                found = node.record_backward(given, known)
            else:
                found = [(value, None) for value in node.backward([head and head[0] for head in given])]
            for parent, gradient in zip(parents, found, strict=True):
                add(parent, gradient)
        if not retain_graph:
            node.free()
    return totals


def backward(heads: Sequence[tuple[Entry, Traced]], retain_graph: bool) -> None:
    """Fill the gradient buffers of the leaves that the ``heads`` depend on."""
    totals: dict[Any, Traced] = gradients(heads, retain_graph)
    for (leaf, _), (value, _) in totals.items():
        store(leaf, value)


def store(leaf: Leaf, value: Value) -> None:
    """Write or add one gradient, as the leaf asks."""
    if leaf.grad_req == "add":
        [(value, _)] = execute_traced(_ADD, ((leaf.grad._value, None), (value, None)))
    leaf.grad._write(value)
    leaf.fresh = True
