"""The FLOPs of each equation of a forward pass, and the residuals that it saves for backward."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

import jax
from jax.extend import core

from .._dtypes import FLOATS
from ._jaxprs import AXIS_ENV, array_type, part_of, size_of, variables
from ._vjp import Mask, forward_pass

# Primitives that only move or relabel values, and so count no FLOPs.
_FREE = frozenset(
    {"broadcast_in_dim", "concatenate", "copy", "dynamic_slice", "dynamic_update_slice", "gather", "iota", "pad"}
    | {"reduce_precision", "reshape", "rev", "rounded", "slice", "split", "squeeze", "stop_gradient", "transpose"}
)


class Work(NamedTuple):
    """All FLOPs, and the FLOPs and output bytes of the *products*: convolutions and matrix multiplications."""

    flops: float = 0
    product_flops: float = 0
    product_bytes: float = 0


class Cost(NamedTuple):
    """What one equation costs in a training step."""

    forward: Work
    step_flops: float  # forward and backward
    saved: list[core.Var]  # its inputs and outputs that are residuals
    internal_bytes: int  # the size of its other residuals, which are values inside it


# The fields of a `Cost`, but with `saved` as positions in `[*inputs, *outputs]`, so that like equations can share it.
_Measured: TypeAlias = tuple[Work, float, list[int], int]


def _used_outputs(eqn: core.JaxprEqn) -> list[core.Var]:
    return [var for var in eqn.outvars if not isinstance(var, core.DropVar)]


def _product_flops(eqn: core.JaxprEqn) -> float:
    left, right = (array_type(atom).shape for atom in eqn.invars)
    outputs, numbers = math.prod(array_type(eqn.outvars[0]).shape), eqn.params["dimension_numbers"]
    if eqn.primitive.name == "dot_general":
        return 2 * outputs * math.prod(left[axis] for axis in numbers[0][0])
    taps = math.prod(right) / max(1, right[numbers.rhs_spec[0]])
    # The gradient of a strided convolution skips the zeros that dilation puts in either operand.
    return 2 * outputs * taps / math.prod(eqn.params["lhs_dilation"])


def work_of(eqns: Sequence[core.JaxprEqn]) -> Work:
    """The work of some equations, with their nested jaxprs: a scan's body for each step, a cond's costliest branch."""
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


def _measure(jaxpr: core.Jaxpr, eqn: core.JaxprEqn, inputs: list[core.Var], tracked: Mask) -> _Measured:
    """Differentiate one equation abstractly."""
    forward = work_of([eqn])
    if not any(tracked):
        return forward, forward.flops, [], 0
    outputs = _used_outputs(eqn)
    function = core.jaxpr_as_fun(part_of(jaxpr, [eqn], inputs, outputs))
    saved: list[int] = []
    internal_sizes: list[int] = []

    def step(*values: jax.Array) -> Sequence[jax.Array]:
        passed = forward_pass(lambda *operands: (function(*operands), ()), values, tracked)
        visible = len(values) + len(passed.outputs)
        saved.extend(source for source in passed.sources if source < visible)
        internal_sizes.extend(map(size_of, passed.saved))
        return passed.backward(passed.residuals(values), passed.outputs)

    types = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in map(array_type, inputs)]
    traced = jax.make_jaxpr(step, axis_env=AXIS_ENV)(*types)
    return forward, work_of(traced.jaxpr.eqns).flops, saved, sum(internal_sizes)


def costs_of(jaxpr: core.Jaxpr, tracked: Sequence[bool]) -> list[Cost]:
    """The cost of each equation, when the ``tracked`` inputs want gradients."""
    wanted = {var for var, wants in zip(jaxpr.invars, tracked, strict=True) if wants}
    known: dict[Hashable, _Measured] = {}
    costs = []
    for eqn in jaxpr.eqns:
        inputs, outputs = variables(eqn.invars), _used_outputs(eqn)
        mask = tuple(var in wanted for var in inputs)
        # Calls of an operator on the same shapes share one inner jaxpr, so even a deep network has few to measure.
        inner = map(id, core.jaxprs_in_params(eqn.params))
        kind = (eqn.primitive, mask, *inner, *(var.aval for var in (*inputs, *outputs)))
        if kind not in known:
            known[kind] = _measure(jaxpr, eqn, inputs, mask)
        forward, step_flops, positions, internal_bytes = known[kind]
        costs.append(
            Cost(forward, step_flops, [[*inputs, *outputs][position] for position in positions], internal_bytes)
        )
        if any(mask):
            wanted.update(var for var in outputs if getattr(var.aval, "dtype", None) in FLOATS)
    return costs
