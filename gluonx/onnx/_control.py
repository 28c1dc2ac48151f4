"""Rules for calls, branches and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._graph import Graph, Value
from ._walk import compute, inline, result_of, rule


@rule("jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call", "cuda_kernel")
def _call(g: Graph, eqn: Any, *operands: Value) -> list[Value]:
    return inline(g, eqn.params["jaxpr" if "jaxpr" in eqn.params else "call_jaxpr"], operands)


def _portable(platforms: Sequence[Any]) -> int:
    """The branch of ``lax.platform_dependent`` for the CPU."""
    return next(number for number, names in enumerate(platforms) if names is None or "cpu" in names)


@rule("platform_index")
def _platform(g: Graph, eqn: Any) -> Value:
    return g.constant(_portable(eqn.params["platforms"]), result_of(eqn).dtype)


def _ending(body: Graph, results: Sequence[Value]) -> Graph:
    for result in results:
        body.output(result)
    return body


@rule("cond")
def _branch(g: Graph, eqn: Any, index: Value, *operands: Value) -> list[Value]:
    branches = eqn.params["branches"]
    if platforms := eqn.params.get("branches_platforms"):
        return inline(g, branches[_portable(platforms)], operands)

    def from_branch(g: Graph, number: int) -> list[Value]:
        if number == len(branches) - 1:
            return inline(g, branches[number], operands)
        this, rest = Graph(g), Graph(g)
        _ending(this, inline(this, branches[number], operands))
        _ending(rest, from_branch(rest, number + 1))
        is_this = g.op("Equal", index, g.constant(number, index.dtype))
        results = g.several("If", len(eqn.outvars), is_this, then_branch=this, else_branch=rest)
        return [result.like(var.aval) for result, var in zip(results, eqn.outvars, strict=True)]

    return from_branch(g, 0)


@rule("while")
def _while(g: Graph, eqn: Any, *operands: Value) -> list[Value]:
    first, second = eqn.params["cond_nconsts"], eqn.params["cond_nconsts"] + eqn.params["body_nconsts"]
    start, body = operands[second:], Graph(g)

    def test(g: Graph, state: Sequence[Value]) -> Value:
        return inline(g, eqn.params["cond_jaxpr"], [*operands[:first], *state])[0]

    _, _, *old = map(body.input, [np.int64(0), np.True_, *start])
    new = inline(body, eqn.params["body_jaxpr"], [*operands[first:second], *old])
    if (live := test(body, old)).shape:  # under vmap, each sample stops by itself
        new = [compute(body, _if_live, live, *pair) for pair in zip(new, old, strict=True)]
    _ending(body, [compute(body, jnp.any, test(body, new)), *new])
    return g.several("Loop", len(start), None, compute(g, jnp.any, test(g, start)), *start, body=body)


def _if_live(live: Any, new: Any, old: Any) -> Any:
    return lax.select(lax.broadcast_in_dim(live, new.shape, range(live.ndim)), new, old)


@rule("scan")
def _scan(g: Graph, eqn: Any, *operands: Value) -> list[Value]:
    if "ft_in" in eqn.params:  # JAX 0.12
        fixed, carried, _ = map(len, eqn.params["ft_in"].unpack())
    else:
        fixed, carried = eqn.params["num_consts"], eqn.params["num_carry"]
    jaxpr, body = eqn.params["jaxpr"], Graph(g)
    given = [body.input(aval) for aval in jaxpr.in_avals[fixed:]]
    _ending(body, inline(body, jaxpr, [*operands[:fixed], *given]))
    inputs = list(operands[fixed:])
    if len(inputs) == carried:  # Scan takes its length from a sequence
        inputs.append(compute(g, lambda: lax.iota("int32", eqn.params["length"])))
        body.input(np.int32(0))
    counts = {"scan_input_directions": len(inputs) - carried, "scan_output_directions": len(eqn.outvars) - carried}
    directions = {key: [1] * count for key, count in counts.items() if count and eqn.params["reverse"]}
    return g.several("Scan", len(eqn.outvars), *inputs, body=body, num_scan_inputs=len(inputs) - carried, **directions)
