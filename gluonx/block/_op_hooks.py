"""Showing each node's results to a function."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from .. import autograd, name
from .._core import Deferred, context_of, is_training, leaves_of, map_leaves, take_arrays
from .._errors import UsageError
from .._parallel import pools
from ..context import current_context
from ..formats import VARIABLE, Node, nodes_of
from ..nd import NDArray
from ..symbol import Symbol, entry_of, evaluate, form_of, options_for, run_node, var

# Marks a BatchNorm node that pools. MXNet's own operator for that knows only axis 1, and MXNet ignores the mark.
SYNC = "__sync__"
# Gives a node's outputs from its inputs.
Compute: TypeAlias = Callable[[Node, list[Any]], list[Any]]


def watching_nodes(callback: Callable[[str, str, NDArray], object], with_inputs: bool) -> Callable[[Compute], Compute]:
    """What makes a graph call ``callback(array's name, operator, array)`` as it runs."""

    def around(compute: Compute) -> Compute:
        def run(node: Node, arrays: list[Any]) -> list[Any]:
            outputs, named = compute(node, arrays), []
            if with_inputs and (form := form_of(node.op)):
                roles = form.inputs(options_for(form, node)) or [f"arg{i}" for i in range(len(arrays))]
                for (source, _), role, array in zip(node.inputs, roles, arrays, strict=True):
                    named += [(source.name, array)] * (source.op == VARIABLE) + [(f"{node.name}_{role}", array)]
            named += [(f"{node.name}_{key}", array) for key, array in zip(node.outputs, outputs, strict=False)]
            with autograd.pause():
                for key, array in named:
                    if (known := array.array if isinstance(array, Deferred) else array) is not None:
                        callback(key, node.op, NDArray._wrap(known._read(), known._ctx))
            return outputs

        return run

    return around


def run_watched(forward: Callable[..., Any], arguments: Any, around: Callable[[Compute], Compute]) -> Any:
    """Call ``forward`` on symbols in place of the arrays in ``(args, kwargs)``, and run that graph node by node."""
    arrays, structure = take_arrays(NDArray, arguments)
    inputs = [var("data" if len(arrays) == 1 else f"data{i}") for i in range(len(arrays))]
    args, kwargs = structure.rebuild(inputs)  # type: ignore[arg-type]
    with name.NameManager():
        result = forward(*args, **kwargs)
    result = map_leaves(lambda leaf: list(leaf) if isinstance(leaf, Symbol) and len(leaf) > 1 else leaf, result)
    heads = [entry_of(leaf, "Each output") for leaf in leaves_of(result)]
    nodes, ctx = nodes_of(heads), context_of(arrays) or current_context()
    synchronized = (node for node in nodes if SYNC in node.labels or node.op == "_contrib_SyncBatchNorm")
    if is_training() and any(pools(node.inputs[3][0].origin) for node in synchronized):
        raise UsageError("An op hook cannot watch SyncBatchNorm on several contexts. Use register_forward_hook().")
    with ctx:
        given = {node: node.origin._operand(ctx) for node in nodes if node.origin is not None}
        given |= {each._heads[0][0]: array for each, array in zip(inputs, arrays, strict=True)}
        outputs = iter(evaluate(heads, given, around(run_node)))
    return map_leaves(lambda _: next(outputs), result)
