"""The block behind one or more executors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from .._core import active_trace, leaves_of
from .._dtypes import FLOATS
from ..block import Compute, SymbolBlock, has_default_budget
from ..formats import Node, nodes_of
from ..memory import MARKS, in_stretch, kept
from ..nd import NDArray
from ..parameter import Parameter, ParameterDict
from ..symbol import LOSS_HEADS, Symbol, var
from ._mirroring import Mirroring

# These ignore the gradient that reaches them, or may.
_LOSSES = (*LOSS_HEADS, "Custom", "MakeLoss", "make_loss")


class Graph(SymbolBlock):
    """A graph whose variables are ``inputs`` and ``parameters``. With no budget, it recomputes its marked nodes."""

    def __init__(self, symbol: Symbol, inputs: Sequence[str], parameters: Mapping[str, Parameter], budget: Any) -> None:
        shared = ParameterDict()
        shared.update(parameters)
        super().__init__(symbol, [list(map(var, inputs))], shared)
        self._name, self.budget = symbol.name or "graph", budget
        self.mirroring = Mirroring(symbol._heads)
        if budget is not None:
            self.hybridize(memory_budget=budget)
        elif self.mirroring.marked and self._compiles and not has_default_budget():
            self._budget_setting = SimpleNamespace(budget=MARKS, until=None)
        self._follows_marks = budget is None and self._budget_setting is not None

    @functools.cached_property
    def losses(self) -> list[bool]:
        """For each output, whether a loss node leads to it, so that it has a gradient without being given one."""
        behind: set[Node] = set()
        for node in nodes_of(self._graph._heads):
            if node.op in _LOSSES or (node.op != "BlockGrad" and any(source in behind for source, _ in node.inputs)):
                behind.add(node)
        return [node in behind for node, _ in self._graph._heads]

    def outputs_for(self, inputs: list[NDArray], monitor: Callable[[Compute], Compute] | None) -> list[NDArray]:
        """Run it: compiled, or node by node under a ``monitor``."""
        return leaves_of(self(*inputs)) if monitor is None else self._evaluate(inputs, monitor)

    def forward(self, *inputs: Any) -> Any:  # type: ignore[override]
        if self._follows_marks and active_trace() is not None:
            return self._evaluate(list(inputs), self._with_marks)
        return self._evaluate(list(inputs))

    def _with_marks(self, compute: Compute) -> Compute:
        def run(node: Node, arrays: list[Any]) -> list[Any]:
            number = self.mirroring.stretch.get(node, 0)
            with in_stretch(number):
                outputs = compute(node, arrays)
                if not number or node in self.mirroring.marked:
                    return outputs
                return [kept(x) if isinstance(x, NDArray) and x._type.dtype in FLOATS else x for x in outputs]

        return run
