"""The walk back along the tape."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .._compiler import Rows
from ..base import MXNetError
from ._kernel import simple_kernel
from ._meshes import off_mesh
from ._ownership import is_large, write_in_place
from ._pending import LOCK, Value
from ._rows import SomeRows
from ._tape import Entry, Leaf, Node, RendezvousNode, Replayed, Tracked, execute_tracked

_ADD = simple_kernel("accumulate", operator.add)
FREED = (
    "Part of this graph was freed by an earlier backward pass. "
    "Pass retain_graph=True to that call, or give all heads to one autograd.backward([...])."
)


def count_uses(entries: Iterable[Entry], past_rendezvous: bool = True) -> dict[Node, int]:
    """The nodes that ``entries`` depend on, each with its number of references from entries and other nodes."""
    uses: dict[Node, int] = {}
    stack = [source for source, _ in entries]
    while stack:
        node = stack.pop()
        if not isinstance(node, Node):
            continue
        if node in uses:
            uses[node] += 1
            continue
        if node.freed:
            raise MXNetError(FREED)
        uses[node] = 1
        if past_rendezvous or type(node) is not RendezvousNode:
            stack.extend([parent[0] for parent in node.parents if parent is not None])
    return uses


def _latest_first(entries: Sequence[Entry], uses: dict[Node, int]) -> list[Node]:
    """The nodes, each before its parents. Time alone cannot order them: a rendezvous runs after its users exist."""
    order: list[Node] = []
    ready: list[tuple[int, Node]] = []
    released: Sequence[Entry | None] = entries
    while True:
        for parent in released:
            if parent is not None and (source := parent[0]) in uses:
                uses[source] -= 1
                if not uses[source]:
                    heapq.heappush(ready, (-source.time, source))
        if not ready:
            return order
        order.append(heapq.heappop(ready)[1])
        released = order[-1].parents


@off_mesh
def gradients(
    heads: Sequence[tuple[Entry, Tracked]],
    retain_graph: bool,
    create_graph: bool = False,
    wanted: Collection[Entry] = (),
    uses: dict[Node, int] | None = None,
    replaces: bool = False,
) -> dict[Entry, Tracked]:
    """The gradient of every leaf reached and every ``wanted`` entry, given the gradients of the ``heads``.

    With ``replaces``, each leaf's old gradient is freed just before its new one is computed, and a row-sparse leaf's
    may be ``SomeRows``.
    """
    entries = [entry for entry, _ in heads]
    nodes = _latest_first(entries, count_uses(entries) if uses is None else uses)
    known: Replayed = {}
    if create_graph:
        for node in reversed(nodes):
            known.update(((node, index), value) for index, value in enumerate(node.replay(known)))
    totals: dict[Entry, Tracked] = {}

    def add(entry: Any, gradient: Any) -> None:
        if type(gradient[0]) is Rows:
            like = entry[0].grad._type
            gradient = SomeRows(like.shape, like.dtype, [gradient[0]]), None
        earlier: Any = totals.get(entry)
        if replaces and type(gradient[0]) is SomeRows and (earlier is None or type(earlier[0]) is SomeRows):
            totals[entry] = gradient if earlier is None else (earlier[0] + gradient[0], None)
        elif earlier is None:
            totals[entry] = _whole(entry[0], gradient[0]), gradient[1]
        else:
            totals[entry] = execute_tracked(_ADD, [(_whole(entry[0], x), e) for x, e in (earlier, gradient)])[0]

    for entry, gradient in heads:
        add(entry, gradient)
    for node in nodes:
        entries = [(node, index) for index in range(node.width)]
        given = [totals.get(entry) if entry in wanted else totals.pop(entry, None) for entry in entries]
        parents = [parent for parent in node.parents if parent is not None]
        if parents and any(given):
            for source, _ in parents if replaces else ():
                if type(source) is Leaf:
                    source.release()
            if create_graph:
                found = node.record_backward(given, known)
            else:
                found = [(value, None) for value in node.backward([head and head[0] for head in given])]
            for parent, result in zip(parents, found, strict=True):
                if result[0] is not None:
                    add(parent, result)  # type: ignore[arg-type]
        if not retain_graph and not node.holds:
            node.free()
    return totals


def _whole(leaf: Any, value: Value | SomeRows) -> Value:
    return value.resolve(leaf.grad._ctx) if isinstance(value, SomeRows) else value


def _stores_rows(leaf: Leaf, rows: SomeRows) -> bool:
    """Write or add the rows as they are, unless the gradient has to be whole. Returns whether it did."""
    with LOCK:
        grad, earlier = leaf.grad, leaf.grad._type
        if grad._view is not None:
            return False
        if leaf.grad_req == "add" and not grad._is_unallocated():
            if not isinstance(earlier, SomeRows):
                return False
            earlier.merged()  # so that it never outgrows the table
            rows = earlier + rows
        grad._buffer.write(rows)
    return True


def store(leaf: Leaf, value: Value | SomeRows) -> None:
    """Write or add one gradient, as the leaf asks."""
    if not (isinstance(value, SomeRows) and _stores_rows(leaf, value)):
        _store_whole(leaf, _whole(leaf, value))
    leaf.fresh, leaf.is_summed = True, False


def _store_whole(leaf: Leaf, value: Value) -> None:
    grad = leaf.grad
    if leaf.grad_req != "add":
        grad._write(value)
    else:
        with LOCK:  # threads that add to one gradient would lose each other's terms
            if grad._is_unallocated():
                grad._write(value)
            elif grad._view or not (is_large(grad._buffer) and write_in_place(grad._buffer, grad._ctx, _ADD, [value])):
                grad._write(execute_tracked(_ADD, ((grad._local()._read(), None), (value, None)))[0][0])
