"""Making ``jax.checkpoint`` save memory under XLA."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from ._jaxprs import Value, size_of
from ._split import Piece, compose, split

# How many bytes of results a plain program computes between two ties.
_BYTES_BETWEEN_TIES = 128 * 2**20


@jax.custom_jvp
def tie_gradients(*values: Value) -> tuple[Value, ...]:
    """The values themselves. In backward, none of their gradients can be used until all have been computed.

    XLA would otherwise put off the weights' gradients, which nothing waits for, and hold on to all that they need.
    """
    return values


def _tie_tangents(values: tuple[Value, ...], tangents: tuple[Value, ...]) -> tuple[Any, Any]:
    real = {i: each for i, each in enumerate(tangents) if not isinstance(each, jax.custom_derivatives.SymbolicZero)}
    tied = jax.lax.optimization_barrier(real)
    return values, tuple(tied.get(i, each) for i, each in enumerate(tangents))


tie_gradients.defjvp(_tie_tangents, symbolic_zeros=True)


def is_tie(eqn: Any) -> bool:
    """Whether an equation is a call of ``tie_gradients``."""
    return (
        eqn.primitive.name == "custom_jvp_call"
        and eqn.params["call_jaxpr"].jaxpr.debug_info.func_name == "tie_gradients"
    )


def is_checkpoint(eqn: Any) -> bool:
    """Whether an equation is a call of ``jax.checkpoint``."""
    return "prevent_cse" in eqn.params


def tied(function: Callable[..., list[Value]]) -> Callable[..., list[Value]]:
    """``function`` with the gradients of its inputs tied."""
    return lambda *values: function(*tie_gradients(*values))


def tied_at_intervals(closed: core.ClosedJaxpr) -> Callable[..., list[Value]] | None:
    """The function of a jaxpr with its gradients tied at intervals, or None if it is too small to gain from that."""
    cuts, size = [], 0
    for position, eqn in enumerate(closed.jaxpr.eqns):
        if size >= _BYTES_BETWEEN_TIES:
            cuts.append(position)
            size = 0
        size += sum(size_of(var.aval) for var in eqn.outvars)
    if len(cuts) < 2:
        return None
    return compose(closed, [(piece, tied(piece.function())) for piece in split(closed, cuts)])


def _with_fresh_results(function: Callable[..., list[Value]]) -> Callable[..., list[Value]]:
    """``function`` with a free copy after each equation.

    Operators have checkpoints of their own, and JAX saves a value once more for each of those that reads it directly.
    """

    def copying(piece: Piece) -> Callable[..., list[Value]]:
        return lambda *values: [jnp.copy(result) for result in piece.function()(*values)]

    def run(*values: Value) -> list[Value]:
        closed = jax.make_jaxpr(function)(*values)
        pieces = split(closed, range(1, len(closed.jaxpr.eqns)))
        return compose(closed, [(piece, copying(piece)) for piece in pieces])(*values)

    return run


def _zeros(aval: Any) -> Value:
    zeros, varying = jnp.zeros(aval.shape, aval.dtype), tuple(aval.manual_axis_type.varying)
    return jax.lax.pcast(zeros, varying, to="varying") if varying else zeros


def checkpoint(function: Callable[..., Any], policy: Any, fenced: bool = False) -> Callable[..., Any]:
    """``jax.checkpoint`` with tied gradients. ``fenced`` puts it in a conditional, which XLA cannot see through."""

    def run(*values: Value) -> Any:
        converted, closure = jax.closure_convert(function, *values)
        recomputed = jax.checkpoint(converted if policy is None else _with_fresh_results(converted), policy=policy)
        operands = (*values, *closure)
        floats = [x for x in operands if jnp.issubdtype(x.dtype, jnp.floating) and x.size]
        if not floats:
            return converted(*operands)
        if not fenced:
            return recomputed(*tie_gradients(*operands))
        types = jax.make_jaxpr(recomputed)(*operands).out_avals
        probe = jax.lax.stop_gradient(min(floats, key=jnp.size)).ravel()[0]
        always = jnp.isnan(probe) | (probe == probe)
        return jax.lax.cond(always, recomputed, lambda *_: [_zeros(each) for each in types], *operands)

    return run
