"""The graph of what autograd has recorded."""

from __future__ import annotations

from typing import Any

from .._core import KernelNode, Leaf, MoveNode, OperatorKernel, count_uses, live
from .._errors import UsageError
from ..base import MXNetError
from ..nd import NDArray
from ._compose import compose
from ._symbol import Symbol, var


def get_symbol(x: NDArray) -> Symbol:
    """The recorded operators that made ``x``, of any shape, as a graph. Call it before ``backward`` frees them.

    Its variables, ``var0`` and so on, are the arrays with gradients and the others that those met, in order of use.
    """
    if not isinstance(x, NDArray):
        raise UsageError(f"get_symbol takes an NDArray, not {type(x).__name__}.")
    variables: dict[int, Symbol] = {}
    made: dict[Any, list[Symbol]] = {}

    def symbol_of(entry: Any, value: Any) -> Any:
        if entry is not None and not isinstance(entry[0], Leaf):
            return made[entry[0]][entry[1]]
        if isinstance(value, int | float):
            return value
        return variables.setdefault(id(value if entry is None else entry[0]), var(f"var{len(variables)}"))

    head = live(x._entry)
    if head is None:
        raise MXNetError("This array is not on the tape. Compute it under autograd.record(), after attach_grad().")
    for node in sorted(count_uses([head]), key=lambda node: node.time):
        kernel: Any = node.kernel if isinstance(node, KernelNode) else None
        is_operator = isinstance(kernel, OperatorKernel)
        pairs = list(zip(node.parents, node.kept, strict=True))
        inputs = [symbol_of(*pair) for pair in (pairs[: len(kernel.names)] if is_operator else pairs)]
        if is_operator:
            made[node] = _outputs(kernel, inputs)
        elif kernel is not None and kernel.name != "copy":
            raise MXNetError(
                f"A graph has no operator for the recorded call {kernel.name!r}. Leave blocks unhybridized, and use "
                "nd.slice in place of indexing, or call the block on sym.var('data')."
            )
        elif kernel is None and not isinstance(node, MoveNode):
            raise MXNetError("A graph cannot hold an autograd.Function. Call the block on sym.var('data').")
        else:
            made[node] = inputs
    return symbol_of(head, None)


def _outputs(kernel: OperatorKernel, inputs: list[Any]) -> list[Symbol]:
    positional, keywords = kernel.bind(inputs)
    keywords.pop("training", None)
    path = kernel.op.name
    if all(isinstance(each, Symbol) for each in inputs):  # arrays broadcast, and symbols do so only when asked
        path = next((name for name in kernel.op.names if name.startswith("broadcast_")), path)
    return list(compose(Symbol, path, positional, keywords))
