"""Calls that MXNet's graphs spell differently from ``nd``."""

from __future__ import annotations

from typing import Any, NamedTuple

from .._core import active_export, as_number
from ..ops import OPERATORS, Kind
from ._catalogue import graph_name

_ARITHMETIC = {
    "add": ("plus", "add"),
    "subtract": ("minus", "sub"),
    "multiply": ("mul", "mul"),
    "divide": ("div", "div"),
    "modulo": ("mod", "mod"),
    "power": ("power", "power"),
    "broadcast_power": ("power", "power"),
    "maximum": ("maximum", "maximum"),
    "minimum": ("minimum", "minimum"),
    "broadcast_hypot": ("hypot", "hypot"),
}
_PREDICATES = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor".split()
_MIRRORED = {
    **{name: f"r{name}" for name in ("minus", "div", "mod", "power")},
    **{"greater": "lesser", "lesser": "greater", "greater_equal": "lesser_equal", "lesser_equal": "greater_equal"},
}


class Spelled(NamedTuple):
    """An operator's name in graphs, its arguments there, and the stem of its node's automatic name."""

    op: str
    arguments: dict[str, Any]
    hint: str


def spell(path: str, given: dict[str, Any]) -> Spelled:
    """The call of the operator at ``path`` with the arguments ``given``, as a graph has it."""
    op, hint = OPERATORS[path], path.rpartition(".")[2].lower()
    if (op.name in _ARITHMETIC or op.name in _PREDICATES) and len(given) == 2:
        return _binary(path, *(given[argument.name] for argument in op.positional))
    if op.takes_key and any(argument.kind is Kind.OPERAND for argument in op.arguments.values()):
        return _sampler(path, given)
    name = graph_name(path)
    if path == "full":
        given = {"value" if key == "val" else key: value for key, value in given.items()}
    elif path == "zeros" and given.get("stype") == "default":
        del given["stype"]
    elif name == "CTCLoss" and not given.get("use_data_lengths") and "data_lengths" in given:
        # Inputs that are not in use take no position.
        given.setdefault("label_lengths", given.pop("data_lengths"))
    elif path == "split_v2" and "indices_or_sections" in given:
        cuts = given.pop("indices_or_sections")
        parts = {"indices": (0, *cuts)} if isinstance(cuts, (tuple, list)) else {"indices": (), "sections": cuts}
        given = {"axis": 0, **given, **parts}
    return Spelled(name, given, name if name == f"_{path}" else hint)


def _binary(path: str, lhs: Any, rhs: Any) -> Spelled:
    name = OPERATORS[path].name
    stem, broadcast = _ARITHMETIC.get(name, (name, name))
    left, right = as_number(lhs), as_number(rhs)
    if left is None and right is None:
        if path.startswith("broadcast_"):
            return Spelled(graph_name(path), {"lhs": lhs, "rhs": rhs}, path)
        # Arrays broadcast here, and MXNet's symbols do not.
        op = f"broadcast_{broadcast}" if active_export() is not None else graph_name(f"_{stem}")
        return Spelled(op, {"lhs": lhs, "rhs": rhs}, f"_{stem}")
    data, number, stem = (lhs, right, stem) if left is None else (rhs, left, _MIRRORED.get(stem, stem))
    hint = f"_{stem}_scalar" if name in _PREDICATES else f"_{stem}scalar"
    return Spelled(f"_{stem}_scalar", {"data": data, "scalar": number}, hint)


def _sampler(path: str, given: dict[str, Any]) -> Spelled:
    """Numbers make a ``_random_`` node and arrays a ``_sample_`` node, each with its own names for them."""
    op = OPERATORS[path]
    family = path.removeprefix("random.").removeprefix("random_").removeprefix("sample_").replace("randn", "normal")
    operands = {a.name: given.pop(a.name, a.default) for a in op.arguments.values() if a.kind is Kind.OPERAND}
    if op.name == "random.exponential":
        operands = {"lam": 1 / operands["scale"]}
    kind = "random" if all(as_number(value) is not None for value in operands.values()) else "sample"
    target = OPERATORS.get(f"{kind}_{family}", op)
    renamed = dict(zip(target.arguments, operands.values(), strict=False))
    return Spelled(f"_{kind}_{family}", renamed | given, f"_{kind}_{family}")
