"""What each equation of a traced forward pass computes, and what it keeps for backward."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core

from .._dtypes import FLOATS
from ._jaxprs import AXIS_ENV, as_function, results_of, size_of, variables
from ._vjp import forward_pass

# These only move or relabel values.
_FREE = frozenset(
    {"broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "iota", "pad"}
    | {"reshape", "rev", "slice", "split", "squeeze", "stop_gradient", "transpose"}
)


class Work(NamedTuple):
    """FLOPs in all, those of convolutions and matrix products, and the bytes that the latter give."""

    flops: float = 0
    heavy_flops: float = 0
    heavy_bytes: float = 0


class Cost(NamedTuple):
    """One equation in a training step."""

    forward: Work
    step_flops: float  # forward and backward
    saved: list[Any]  # the inputs and outputs that backward needs
    hidden_bytes: int  # and the size of what else it needs


def _product_flops(eqn: Any) -> float:
    left, right = (atom.aval.shape for atom in eqn.invars)
    outputs, numbers = math.prod(eqn.outvars[0].aval.shape), eqn.params["dimension_numbers"]
    if eqn.primitive.name == "dot_general":
        return 2 * outputs * math.prod(left[axis] for axis in numbers[0][0])
    taps = math.prod(right) / max(1, right[numbers.rhs_spec[0]])
    # The gradient of a strided convolution skips the zeros that dilation puts in either operand.
    return 2 * outputs * taps / math.prod(eqn.params["lhs_dilation"])


def work_of(eqns: Sequence[Any]) -> Work:
    """The work of some equations, and of those inside them."""
    parts = [Work()]
    for eqn in eqns:
        name = eqn.primitive.name
        if name in ("dot_general", "conv_general_dilated"):
            parts.append(Work(_product_flops(eqn), _product_flops(eqn), size_of(eqn.outvars[0].aval)))
        elif inner := [work_of(jaxpr.eqns) for jaxpr in core.jaxprs_in_params(eqn.params)]:
            parts.append(Work(*(eqn.params.get("length", 1) * amount for amount in max(inner))))
        elif name not in _FREE:
            atoms = eqn.invars if name.startswith(("reduce_", "arg")) else eqn.outvars
            parts.append(Work(max((math.prod(getattr(atom.aval, "shape", ())) for atom in atoms), default=0)))
    return Work(*map(sum, zip(*parts, strict=True)))


def _measure(jaxpr: Any, eqn: Any, inputs: list[Any], tracked: tuple[bool, ...]) -> tuple[Work, float, list[int], int]:
    forward = work_of([eqn])
    if not any(tracked):
        return forward, forward.flops, [], 0
    outputs = results_of(eqn)
    function = as_function(jaxpr, [eqn], inputs, outputs)
    found: list[Any] = []

    def step(*values: jax.Array) -> Sequence[jax.Array]:
        passed = forward_pass(lambda *operands: (function(*operands), ()), values, tracked)
        visible = len(values) + len(passed.outputs)
        found.extend([[i for i in passed.sources if i < visible], sum(map(size_of, passed.saved))])
        return passed.backward(passed.residuals(values), passed.outputs)

    types = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype, weak_type=var.aval.weak_type) for var in inputs]
    traced = jax.make_jaxpr(step, axis_env=AXIS_ENV)(*types)
    return forward, work_of(traced.jaxpr.eqns).flops, found[0], found[1]


def costs_of(jaxpr: Any, tracked: Sequence[bool]) -> list[Cost]:
    """The cost of each equation, when the ``tracked`` inputs want gradients."""
    wanted = {var for var, wants in zip(jaxpr.invars, tracked, strict=True) if wants}
    known: dict[Any, Any] = {}
    costs = []
    for eqn in jaxpr.eqns:
        inputs, outputs = variables(eqn.invars), results_of(eqn)
        mask = tuple(var in wanted for var in inputs)
        # Calls of one operator on the same shapes share their inner jaxpr, so a deep network has few kinds.
        inner = map(id, core.jaxprs_in_params(eqn.params))
        kind = (eqn.primitive, mask, *inner, *(var.aval for var in (*inputs, *outputs)))
        if kind not in known:
            known[kind] = _measure(jaxpr, eqn, inputs, mask)
        forward, step_flops, positions, hidden_bytes = known[kind]
        costs.append(Cost(forward, step_flops, [[*inputs, *outputs][position] for position in positions], hidden_bytes))
        if any(mask):
            wanted.update(var for var in outputs if getattr(var.aval, "dtype", None) in FLOATS)
    return costs
