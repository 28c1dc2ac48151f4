"""Turning a jaxpr into nodes, by one rule for each of JAX's primitives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax.extend import core

from .._compiler import INNER_SCOPE, NODE_SCOPE
from .._errors import OperatorError
from ..memory import marked_scopes
from ._graph import Graph, Value

F = TypeVar("F", bound=Callable[..., Any])

# A rule is `rule(graph, equation, *operands)`, and gives a Value or a list of them.
RULES: dict[str, Callable[..., Any]] = {}


class Refused(Exception):
    """Raised by a rule for a form of its primitive that ONNX lacks. The text says which, as in "with two keys"."""


def rule(*primitives: str) -> Callable[[F], F]:
    """Declare the rule for these primitives."""

    def declare(function: F) -> F:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return declare


def inline(g: Graph, program: Any, operands: Sequence[Value]) -> list[Value]:
    """Add the equations of an open or a closed jaxpr to the graph, and give its results."""
    jaxpr = getattr(program, "jaxpr", program)
    values = dict(zip(jaxpr.constvars, map(g.constant, getattr(program, "consts", ())), strict=True))
    values.update(zip(jaxpr.invars, operands, strict=True))

    def read(atom: Any) -> Value:
        return (
            g.constant(atom.val, getattr(atom.aval, "dtype", None)) if isinstance(atom, core.Literal) else values[atom]
        )

    shared = g.shared
    layer, operator = shared.layer, shared.operator
    for eqn in jaxpr.eqns:
        if eqn.outvars:  # the others only print or check
            shared.layer = (marked_scopes(eqn, NODE_SCOPE) or marked_scopes(eqn, INNER_SCOPE) or [layer])[-1]
            shared.operator = operator or (eqn.params["name"] if eqn.primitive.name == "jit" else "")
            results = _convert(g, eqn, list(map(read, eqn.invars)))
            values.update((var, result.like(var.aval)) for var, result in zip(eqn.outvars, results, strict=True))
    shared.layer, shared.operator = layer, operator
    return list(map(read, jaxpr.outvars))


def _convert(g: Graph, eqn: core.JaxprEqn, operands: list[Value]) -> list[Value]:
    name = eqn.primitive.name
    try:
        if name not in RULES:
            raise Refused
        if any(jax.dtypes.issubdtype(var.aval.dtype, jax.numpy.complexfloating) for var in eqn.outvars):  # type: ignore[attr-defined]
            raise Refused("with complex numbers")
        results = RULES[name](g, eqn, *operands)
    except Refused as refusal:
        what = f"JAX's primitive '{name}' {refusal}".strip()
        what = f"the operator {g.shared.operator}, which needs {what}" if g.shared.operator else what
        where = f"The layer '{g.shared.layer}'" if g.shared.layer else "The network's own forward"
        raise OperatorError(
            f"{where} uses {what}. That cannot be exported to ONNX. Write it with other operators, or export the "
            "network without it and compute it outside."
        ) from None
    return [results] if isinstance(results, Value) else results


def compute(g: Graph, function: Callable[..., Any], *operands: Value) -> Value:
    """Add what a JAX function of one result computes. So a rule can be written with simpler primitives."""
    traced = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in operands))
    return inline(g, traced, operands)[0]


def result_of(eqn: core.JaxprEqn) -> Any:
    """The shape and the dtype of an equation's first result."""
    return eqn.outvars[0].aval
