"""Which of a graph's variables have row-sparse gradients."""

from __future__ import annotations

from ..formats import VARIABLE, Node, nodes_of
from ..symbol import Symbol, options_of

_CSR = "2"


def row_sparse_gradients(symbol: Symbol) -> set[str]:
    """The variables that serve only as the table of a sparse lookup, or are only multiplied by a CSR matrix."""
    sparse: set[str] = set()
    dense: set[str] = set()
    for node in nodes_of(symbol._heads):
        for position, (source, _) in enumerate(node.inputs):
            if source.op == VARIABLE:
                (sparse if position == 1 and _looks_up(node) else dense).add(source.name)
    return sparse - dense


def _looks_up(node: Node) -> bool:
    if node.op == "dot":
        lhs, options = node.inputs[0][0], options_of(node)
        is_csr = lhs.labels.get("__storage_type__") == _CSR or lhs.options.get("stype") == "csr"
        return is_csr and not (options.get("transpose_a") or options.get("transpose_b"))
    if node.op == "Embedding":
        return bool(options_of(node).get("sparse_grad"))
    return node.op == "_contrib_SparseEmbedding"
