"""A graph's ``force_mirroring`` marks: which nodes are recomputed together, and the memory that then takes."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence

from .._core import ArrayType
from ..formats import VARIABLE, Entry, Node, nodes_of
from ..symbol import with_subgraphs

# What MXNET_BACKWARD_DO_MIRROR leaves unmarked.
_COSTLY = ("Concat", "Convolution", "Dropout", "FullyConnected", "SoftmaxOutput")


def _is_on(text: str) -> bool:
    return text.strip().lower() not in ("", "0", "false")


def _is_repeatable(node: Node) -> bool:
    """A custom operator may draw from NumPy or keep state, so it runs once."""
    return all(each.op != "Custom" for each in (node, *(x for heads in node.subgraphs for x in with_subgraphs(heads))))


class Mirroring:
    """``marked`` has the nodes whose results are not kept. ``stretch`` numbers those that are recomputed together.

    A stretch starts at a marked node, and ends once nothing later needs a marked result. Backward holds all results of
    a stretch at once, so one of far more than the square root of all nodes is cut short.
    """

    def __init__(self, heads: Sequence[Entry]) -> None:
        self._heads = heads
        self._nodes = nodes = [node for node in nodes_of(heads) if node.op != VARIABLE]
        by_default = _is_on(os.environ.get("MXNET_BACKWARD_DO_MIRROR", ""))
        self.marked = {
            node
            for node in filter(_is_repeatable, nodes)
            if _is_on(node.labels.get("__force_mirroring__", "")) or (by_default and node.op not in _COSTLY)
        }
        self._last_user = {source: node for node in nodes for source, _ in node.inputs}
        self.stretch: dict[Node, int] = {}
        longest, number, length = max(16, 2 * math.isqrt(len(nodes))), 0, 0
        awaited: set[Node] = set()
        for node in nodes if self.marked else ():
            if not _is_repeatable(node):
                length, awaited = 0, set()
            elif length or node in self.marked:
                number += not length
                self.stretch[node], length = number, length + 1
                awaited = {
                    each for each in awaited | ({node} & self.marked) if self._last_user.get(each, node) is not node
                }
                if not awaited or length >= (longest if len(awaited) == 1 else 2 * longest):
                    length, awaited = 0, set()

    def peak_bytes(self, types: Mapping[Node, list[ArrayType]], is_trained: bool) -> int:
        """An estimate of the intermediate results' memory, in a forward pass and, if ``is_trained``, a backward one."""
        sizes = {node: sum(math.prod(shape) * x.itemsize for shape, x in types.get(node, ())) for node in self._nodes}
        outputs = {node for node, _ in self._heads}
        if not is_trained:
            freed: Counter[Node] = Counter()
            for source, user in self._last_user.items():
                freed[user] += 0 if source in outputs else sizes.get(source, 0)
            steps = (change for node in self._nodes for change in (sizes[node], -freed[node]))
            return max(itertools.accumulate(steps), default=0)
        # Under 0 is all that is kept.
        totals: Counter[int] = Counter()
        for node, size in sizes.items():
            is_local = node not in outputs and self.stretch.get(self._last_user[node]) == self.stretch.get(node)
            totals[self.stretch[node] if node in self.marked and is_local else 0] += size
        gradients = 2 * max(sizes.values(), default=0)
        return totals.pop(0, 0) + max(totals.values(), default=0) + gradients
