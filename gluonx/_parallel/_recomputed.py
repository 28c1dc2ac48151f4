"""Gradient checkpointing across several tape nodes, for shards that run in lockstep."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Sequence

import jax

from .._core import Entry, Kernel, KernelNode, Operand, Results, Value


class TapeCheckpoint:
    """One shard's calls inside one checkpoint. Only values from outside it, such as pooled moments, are kept."""

    def __init__(self) -> None:
        self.calls: list[weakref.ref[RecomputedNode]] = []

    def run_again(self) -> None:
        """Recompute the calls: each gets its residuals or, inside a nested checkpoint, that checkpoint's inputs."""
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
    """A kernel's call inside ``checkpoints``, outermost first, of which the first ``level`` have been run again."""

    __slots__ = ("checkpoints", "level", "held", "__weakref__")

    def __init__(self, checkpoints: Sequence[TapeCheckpoint], kernel: Kernel, parents: Sequence[Entry | None]) -> None:
        super().__init__(kernel, parents)
        self.checkpoints, self.level = checkpoints, 0
        self.held: Sequence[Operand | None] = ()  # its operands, with None for those that are recomputed
        for checkpoint in checkpoints:
            checkpoint.calls.append(weakref.ref(self))

    def forward(self, operands: Sequence[Operand], wide: bool) -> Results:
        if self.level == len(self.checkpoints):
            self.held = ()
            return super().forward(operands, wide)
        checkpoint = self.checkpoints[self.level]
        self.held = [
            None if parent is not None and checkpoint in getattr(parent[0], "checkpoints", ()) else value
            for value, parent in zip(operands, self.parents, strict=True)
        ]
        self.keep(operands)
        results = self.kernel.run(operands)
        self.wide, self.width = wide, len(results[0])
        return results

    def backward(self, heads: Sequence[Value | None]) -> Sequence[Value | None]:
        for checkpoint in self.checkpoints[self.level :]:
            checkpoint.run_again()
        return super().backward(heads)

    def free(self) -> None:
        super().free()
        self.held = ()
