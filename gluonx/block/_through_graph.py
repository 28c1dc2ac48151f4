"""Running a forward as MXNet compiles it: on symbols, and then the graph on the arguments.

It is the second way, for code with a branch for each of the two kinds. Traced arrays are neither: the branch for arrays
may read values, and the one for symbols may leave sizes as 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .. import name, symbol
from .._core import BaseArray, active_export, active_trace, as_active_kind, context_of, leaves_of, map_leaves, state_of
from .._errors import UsageError
from ..context import current_context
from ..formats import Node, nodes_of, variables_of
from ..memory import descendants
from ..parameter import Parameter
from ..symbol import entry_of, evaluate, rebuilt, unsized_shape

if TYPE_CHECKING:
    from ._block import Block


def through_graph(block: Block, forward: Callable[..., Any], read_value: bool, /, *args: Any, **kwargs: Any) -> Any:
    """What the block's ``forward`` gives for traced arrays, or for the symbols of an export.

    It raises unless the first way failed as it ``read_value``, or the graph has an unknown size. Plain symbols have no
    shapes, so the graph would otherwise only evade the checks that layers and losses make of those.
    """
    given: dict[Node, Any] = {}

    def variable(leaf: Any) -> Any:
        if not isinstance(leaf, (BaseArray, symbol.Symbol)):
            return leaf
        made = symbol.var(f"data{len(given)}")
        given[made._heads[0][0]] = leaf
        return made

    args, kwargs = as_active_kind(map_leaves(variable, (args, kwargs)))
    with state_of(export=None), name.NameManager():
        outputs = forward(*args, **kwargs)
    heads = [entry_of(leaf, "Each output") for leaf in leaves_of(outputs)]
    if not read_value and not any(map(unsized_shape, nodes_of(heads))):
        raise UsageError("The graph would not mend what failed on arrays.")
    parameters = {node: node.origin for node in variables_of(heads) if node not in given}
    if loose := [node.name for node, origin in parameters.items() if not isinstance(origin, Parameter)]:
        raise UsageError(f"The variable '{loose[0]}' is neither an input nor a parameter. Pass it in the call.")
    if active_export() is not None:
        given |= {node: parameter.var() for node, parameter in parameters.items()}
        entries = {node: [entry_of(value, "An input")] for node, value in given.items()}
        results = [symbol.Symbol([head]) for head in rebuilt(heads, lambda node, _: entries.get(node))]
    else:
        _watch_layers(block, heads)
        with context_of(list(given.values())) or current_context() as ctx:
            results = evaluate(heads, given | {node: parameter._operand(ctx) for node, parameter in parameters.items()})
    remaining = iter(results)
    return map_leaves(lambda _: next(remaining), outputs)


def _watch_layers(block: Block, heads: list[Any]) -> None:
    """Guard the program on each layer, as its own call would have. Refuse those that a graph cannot stand for."""
    if any(node.op == "_contrib_SyncBatchNorm" for node in nodes_of(heads)):
        raise UsageError("SyncBatchNorm pools only when its layer is called on arrays.")
    for _, layer in descendants(block):
        if layer is not block and (layer._remat_setting or layer._budget_setting or layer._op_hook):
            raise UsageError(f"'{layer.name}' has remat, a budget or an op hook, which need a call on arrays.")
        if trace := active_trace():
            trace.watch(layer)
