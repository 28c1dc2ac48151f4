"""Which operators give a sparse array in MXNet."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..ops import OPERATORS, Operator


def _operators(names: str) -> frozenset[Operator]:
    return frozenset(OPERATORS[name] for name in names.split())


_ZERO_FOR_ZERO = _operators(
    "abs arcsin arcsinh arctan arctanh cast cbrt ceil degrees expm1 fix floor identity log1p negative radians relu "
    "rint round sign sin sinh sqrt square stop_gradient tan tanh trunc"
)
SUMS = _operators("add add_n broadcast_add broadcast_sub elemwise_add elemwise_sub subtract")
_PRODUCTS = _operators("broadcast_mul elemwise_mul multiply")
_QUOTIENTS = _operators("broadcast_div divide")
_OF_CSR = _operators("concat slice take")
_LAZY = _operators("adam_update sgd_mom_update sgd_update sparse.adagrad_update")


def _stype(operand: object) -> str:
    """``"number"`` for what is not an array."""
    return getattr(operand, "_stype", "number")


def keeps_zeros(op: Operator, operands: Sequence[Any]) -> bool:
    """Whether the call works on each element of its first operand alone, and leaves 0 as it is."""
    if any(_stype(each) != "number" for each in operands[1:]):
        return False
    if op is OPERATORS["clip"]:
        return len(operands) == 3 and min(operands[1:]) <= 0 <= max(operands[1:])
    return op in _ZERO_FOR_ZERO or op in _PRODUCTS or op in _QUOTIENTS


def is_lazy_update(op: Operator, options: Mapping[str, Any], operands: Mapping[str, Any]) -> bool:
    """Whether the call is an optimizer's step that passes over the rows which its gradient lacks."""
    if _stype(operands.get("grad")) != "row_sparse":
        return False
    if op is OPERATORS["ftrl_update"]:
        return _stype(operands["weight"]) == "row_sparse"
    return op in _LAZY and bool(options.get("lazy_update", True))


def result_stype(op: Operator, options: Mapping[str, Any], operands: Sequence[Any]) -> str:
    """The storage type of the call's result."""
    if asked := options.get("stype") or options.get("forward_stype"):
        return str(asked)
    stypes = list(map(_stype, operands))
    first, sparse = stypes[0], set(stypes) - {"default", "number"}
    if op is OPERATORS["dot"]:
        if first == "csr" and stypes[1] != "csr" and options["transpose_a"]:
            return "row_sparse"
        is_plain = not (options["transpose_a"] or options["transpose_b"])
        return "csr" if stypes == ["default", "csr"] and is_plain else "default"
    if op is OPERATORS["sparse.retain"]:
        return "row_sparse"
    if keeps_zeros(op, operands) or op is OPERATORS["zeros_like"] or (op in SUMS and len(set(stypes)) == 1):
        return first
    if (op in _PRODUCTS or (op in _QUOTIENTS and stypes == ["csr", "default"])) and len(sparse) == 1:
        return sparse.pop()
    is_by_rows = options.get("dim", options.get("axis", 0)) == 0
    return "csr" if op in _OF_CSR and first == "csr" and is_by_rows else "default"
