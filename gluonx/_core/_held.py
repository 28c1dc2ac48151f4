"""Backward passes. One that reaches a rendezvous is held until the other contexts' passes have reached it too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..base import MXNetError
from ._backward import FREED, count_uses, gradients, store
from ._pending import Task, Value, linking, settled
from ._state import STATE, state_of
from ._tape import Arrivals, Entry, Leaf, Node, RendezvousNode, Tracked, put


def backward(heads: Sequence[tuple[Entry, Tracked]], values: Sequence[Value], retain_graph: bool) -> None:
    """Fill the gradient buffers of the leaves that the ``heads``, which have these ``values``, depend on."""
    uses = count_uses([entry for entry, _ in heads], past_rendezvous=False)
    rendezvous_nodes = {node for node in uses if type(node) is RendezvousNode}
    if not rendezvous_nodes:
        for value in values:
            settled(value)
        totals: dict[Any, Tracked] = gradients(heads, retain_graph, uses=uses, replaces=True)
        for (leaf, _), (value, _) in totals.items():
            store(leaf, value)
        return
    if any(node.spent for node in rendezvous_nodes):
        raise MXNetError(FREED)
    with linking():
        waiting = sorted({held for node in rendezvous_nodes for held in node.arrivals.held if held.is_open})
        # A pass that shares a node with this one is the same context's, from an earlier call of backward.
        others = (held for held in waiting if held.rendezvous_nodes.isdisjoint(rendezvous_nodes))
        held = next(others, None) or HeldBackward()
        held.add(heads, values, rendezvous_nodes, retain_graph)


class HeldBackward(Task):
    """The backward passes of several contexts, merged. Their leaves hold pending gradients until it has run."""

    def __init__(self) -> None:
        super().__init__()
        self.heads: list[tuple[Entry, Tracked]] = []
        self.rendezvous_nodes: set[RendezvousNode] = set()
        self.nodes: set[Node] = set()
        self.leaves: dict[Leaf, None] = {}
        self.retain_graph = False
        self.training = STATE.training

    def add(
        self,
        heads: Sequence[tuple[Entry, Tracked]],
        values: Sequence[Value],
        rendezvous_nodes: set[RendezvousNode],
        retain_graph: bool,
    ) -> None:
        """Merge one more pass in, and run if every rendezvous has now been reached from all of its contexts."""
        self.take_part()
        self.heads += heads
        self.rendezvous_nodes |= rendezvous_nodes
        self.retain_graph |= retain_graph
        self.need([*values, *(value for _, (value, _) in heads)])
        reached: dict[Arrivals, int] = {}
        for node in self.rendezvous_nodes:
            reached[node.arrivals] = reached.get(node.arrivals, 0) + 1
        for node in rendezvous_nodes:
            node.spent = not retain_graph
            if self not in node.arrivals.held:
                node.arrivals.held.append(self)
        complete = all(each.is_final and each.size == count for each, count in reached.items())
        if not complete or self.needs:
            self._promise_gradients([source for (source, _), _ in heads])
        if complete:
            self.release()

    def _promise_gradients(self, stack: list[Node | Leaf]) -> None:
        """Give each leaf below ``stack`` a pending gradient, and keep the nodes on the way from being freed."""
        while stack:
            source = stack.pop()
            if isinstance(source, Leaf):
                if source not in self.leaves:
                    self.leaves[source] = None
                    store(source, self.promise(source.grad._type))
            elif source not in self.nodes:
                self.nodes.add(source)
                source.holds += 1
                stack += [parent[0] for parent in source.parents if parent is not None]

    def release(self) -> None:
        for arrivals in {node.arrivals for node in self.rendezvous_nodes}:
            arrivals.held.remove(self)
        super().release()

    def run(self) -> Sequence[Value]:
        for node in self.nodes:
            node.holds -= 1
        heads = [(entry, (settled(value), None)) for entry, (value, _) in self.heads]
        with state_of(recording=False, training=self.training):
            totals: dict[Any, Tracked] = gradients(heads, self.retain_graph)
        promised = [totals.pop((leaf, 0), (None, None))[0] for leaf in self.leaves]
        for (leaf, _), (value, _) in totals.items():
            store(leaf, value)
        return [
            put(np.zeros(leaf.grad.shape, leaf.grad.dtype), leaf.grad._ctx._device) if value is None else value
            for leaf, value in zip(self.leaves, promised, strict=True)
        ]
