"""The shapes and dtypes in a graph, found without computing anything."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from .. import nd
from .._core import ArrayType, Deferred, Program, state_of, types_of
from .._dtypes import FLOAT32, HALVES, as_dtype
from .._errors import OperatorError
from ..context import cpu
from ..formats import VARIABLE, Entry, Node, nodes_of
from ._forms import BATCH_NORMS, Declared, form_of
from ._labels import label_sources
from ._nodes import refuse_unsupported
from ._text import declared_dtype, declared_shape, options_of
from ._walk import Walk, run_node, zeros_of


def _own_dtype(node: Node) -> np.dtype | None:
    """The dtype of a node's result, if that is not its input's."""
    form = form_of(node.op)
    if form is not None and (own := form.dtype(node)):
        return own
    argument = form.op.arguments.get("dtype") if isinstance(form, Declared) else None
    options = options_of(node) if argument else {}
    if argument is None or (node.op == "topk" and options.get("ret_typ") in ("value", "both", "mask")):
        return FLOAT32 if node.op == "_image_to_tensor" else None
    dtype = options.get("dtype") or (FLOAT32 if node.op == "Embedding" else argument.default)
    return None if dtype in (None, -1) else as_dtype(dtype)


def infer_dtypes(nodes: Sequence[Node], given: Mapping[Node, np.dtype]) -> dict[Node, np.dtype]:
    """The dtype of each node for which one follows. A variable without one takes that of the node that uses it."""
    found = {node: dtype for node in nodes if node.op == VARIABLE and (dtype := declared_dtype(node))} | dict(given)
    for node in nodes:
        sources = [source for source, _ in node.inputs]
        valued = sources[:1] if node.op == "take" else sources[node.op.startswith("_npi_where") :]
        known = [found[source] for source in valued if source in found]
        own = _own_dtype(node)
        if node.op == VARIABLE or not (known or own):
            continue
        found[node] = own or known[0]
        shared = known[0] if known and node.op != "Embedding" else None
        if node.op in BATCH_NORMS and shared in HALVES:
            shared = FLOAT32
        for position, source in enumerate(sources):
            dtype = own if (node.op, position) == ("Embedding", 1) else shared
            if dtype is not None and source.op == VARIABLE:
                found.setdefault(source, dtype)
    return found


def infer_types(
    heads: Sequence[Entry],
    shapes: Mapping[Node, Any],
    known: dict[Node, list[ArrayType]],
    given_dtypes: Mapping[Node, np.dtype] | None = None,
    absent: Collection[Node] = (),
) -> None:
    """Add to ``known`` the shapes and dtypes of each node for which they follow from it and from those given.

    The ``absent`` variables are labels that the graph is to run without.
    """
    nodes = nodes_of(heads, known)
    if not nodes:
        return
    if not known:
        refuse_unsupported(heads)
    borders = {source: known[source] for node in nodes for source, _ in node.inputs if source in known}
    dtypes = infer_dtypes(nodes, {**(given_dtypes or {}), **{node: types[0][1] for node, types in borders.items()}})

    unlabelled = label_sources(nodes, absent)
    is_np = any(node.is_np for node in nodes)

    def variable(node: Node) -> Any:
        declared = shapes.get(node) or declared_shape(node)

        def zeros(shape: tuple[int, ...]) -> Any:
            fits = len(declared or shape) == len(shape) and all(
                a in (0, b) for a, b in zip(declared or shape, shape, strict=True)
            )
            if not fits:
                raise OperatorError(f"'{node.name}' is declared as {declared}, but must be {shape}.")
            return nd.zeros(shape, dtype=dtypes.get(node))

        if () in (declared, shapes.get(node)) and is_np:
            return zeros_of((), dtypes.get(node))
        return zeros(declared) if declared and all(declared) else Deferred(node.name, declared, zeros, nd.NDArray)

    def trace() -> None:
        walk = Walk(run_node, lambda: dtypes, partial=True)
        walk.values = {node: [zeros_of(*kind) for kind in types] for node, types in borders.items()}
        for node in nodes:
            if node in unlabelled:
                walk.values[node] = [Deferred(node.name, None, nd.zeros, nd.NDArray)] * len(node.outputs)
            elif node.op == VARIABLE:
                walk.values[node] = [variable(node)]
            else:
                walk.step(node)
        walk.finish()
        for node, outputs in walk.values.items():
            arrays = [output.array if isinstance(output, Deferred) else output for output in outputs]
            settled = [array for array in arrays if array is not None]
            if len(settled) == len(arrays) and node not in unlabelled:
                known[node] = types_of(settled)

    with state_of(export=None, recording=False, training=False):
        Program(nd.NDArray, "infer_shape", trace, [], cpu(), shapes_only=True, pooling=False)
