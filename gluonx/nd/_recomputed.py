"""A checkpoint that spans several tape nodes, for shards that run in lockstep."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Sequence

import jax

from ._kernel import Kernel, Results, Value
from ._tape import Entry, KernelNode


class Stretch:
    """The calls that one shard makes inside one checkpoint. What comes from outside it, pooled moments too, is kept."""

    def __init__(self) -> None:
        self.calls: list[weakref.ref[RecomputedNode]] = []

    def run_again(self) -> None:
        """Give each call what its backward needs or, in a checkpoint within this one, that checkpoint's inputs."""
        nodes = [node for call in self.calls if (node := call()) is not None and not node.freed]
        uses = Counter(p for node in nodes for p, value in zip(node.parents, node.held, strict=True) if value is None)
        known: dict[Entry | None, Value] = {}
        for node in nodes:
            inner = [p for p, value in zip(node.parents, node.held, strict=True) if value is None]
            operands = [known[p] if value is None else value for p, value in zip(node.parents, node.held, strict=True)]
            node.level += 1
            with jax.enable_x64(node.wide or jax.enable_x64.value):
                outputs = node.forward(operands, node.wide)[0]
            known |= {(node, index): output for index, output in enumerate(outputs)}
            uses.subtract(inner)
            known = {entry: value for entry, value in known.items() if uses[entry]}


class RecomputedNode(KernelNode):
    """A kernel's call inside ``stretches``, outermost first, of which the first ``level`` have been run again."""

    __slots__ = ("stretches", "level", "held", "__weakref__")

    def __init__(self, stretches: Sequence[Stretch], kernel: Kernel, parents: Sequence[Entry | None]) -> None:
        super().__init__(kernel, parents)
        self.stretches, self.level = stretches, 0
        self.held: Sequence[Value] = ()
        for stretch in stretches:
            stretch.calls.append(weakref.ref(self))

    def forward(self, operands: Sequence[Value], wide: bool) -> Results:
        if self.level == len(self.stretches):
            self.held = ()
            return super().forward(operands, wide)
        stretch = self.stretches[self.level]
        self.held = [
            None if parent is not None and stretch in getattr(parent[0], "stretches", ()) else value
            for value, parent in zip(operands, self.parents, strict=True)
        ]
        self.keep(operands)
        results = self.kernel.run(*operands)
        self.wide, self.width = wide, len(results[0])
        return results

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value]:
        for stretch in self.stretches[self.level :]:
            stretch.run_again()
        return super().backward(heads)

    def free(self) -> None:
        super().free()
        self.held = ()
