"""Making ``jax.checkpoint`` save memory under XLA.

Nothing in a backward pass waits for a weight's gradient, so XLA schedules it late and keeps its operands alive until
then. A *tie* prevents that. It is the identity in the forward pass, and an optimization barrier on the gradients of its
operands in the backward pass.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend import core

from ._jaxprs import FlatFunction, size_of
from ._split import Piece, compose, split

# One of `jax.checkpoint_policies`, or None to save nothing.
Policy: TypeAlias = Callable[..., bool] | None

# In a program without checkpoints, the bytes of intermediate values from one tie to the next.
_BYTES_BETWEEN_TIES = 128 * 2**20


@jax.custom_jvp
def tie_gradients(*values: jax.Array) -> tuple[jax.Array, ...]:
    """The values themselves. In backward, none of their gradients can be used until all have been computed."""
    return values


def _tie_tangents(
    values: tuple[jax.Array, ...], tangents: tuple[jax.Array, ...]
) -> tuple[tuple[jax.Array, ...], tuple[jax.Array, ...]]:
    nonzero = {i: each for i, each in enumerate(tangents) if not isinstance(each, SymbolicZero)}
    tied = jax.lax.optimization_barrier(nonzero)
    return values, tuple(tied.get(i, each) for i, each in enumerate(tangents))


tie_gradients.defjvp(_tie_tangents, symbolic_zeros=True)


def is_tie(eqn: core.JaxprEqn) -> bool:
    """Whether an equation is a call of ``tie_gradients``."""
    return (
        eqn.primitive.name == "custom_jvp_call"
        and eqn.params["call_jaxpr"].jaxpr.debug_info.func_name == "tie_gradients"
    )


def is_checkpoint(eqn: core.JaxprEqn) -> bool:
    """Whether an equation is a call of ``jax.checkpoint``."""
    return "prevent_cse" in eqn.params


def tied(function: FlatFunction) -> FlatFunction:
    """``function`` with the gradients of its inputs tied."""
    return lambda *values: function(*tie_gradients(*values))


def tied_at_intervals(closed: core.ClosedJaxpr) -> FlatFunction | None:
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


def _with_fresh_results(function: FlatFunction) -> FlatFunction:
    """``function`` with a ``copy`` of each equation's results, which costs nothing once compiled.

    Some operators contain a checkpoint. Without the copy, JAX saves a residual again for each of those that reads it.
    """

    def copying(piece: Piece) -> FlatFunction:
        return lambda *values: [jnp.copy(result) for result in piece.function()(*values)]

    def run(*values: jax.Array) -> list[jax.Array]:
        closed = jax.make_jaxpr(function)(*values)
        pieces = split(closed, range(1, len(closed.jaxpr.eqns)))
        return compose(closed, [(piece, copying(piece)) for piece in pieces])(*values)

    return run


def _zeros(aval: jax.core.ShapedArray) -> jax.Array:
    zeros, varying = jnp.zeros(aval.shape, aval.dtype), tuple(aval.manual_axis_type.varying)
    return jax.lax.pcast(zeros, varying, to="varying") if varying else zeros


def checkpoint(function: FlatFunction, policy: Policy, in_cond: bool = False) -> FlatFunction:
    """``jax.checkpoint``, with the gradients of its inputs tied.

    ``in_cond`` puts it in a ``lax.cond`` instead. XLA cannot merge a recomputation in there with the forward pass, even
    where it drops optimization barriers.
    """

    def run(*values: jax.Array) -> list[jax.Array]:
        converted, closure = jax.closure_convert(function, *values)
        recomputed = jax.checkpoint(converted if policy is None else _with_fresh_results(converted), policy=policy)
        operands = (*values, *closure)
        floats = [x for x in operands if jnp.issubdtype(x.dtype, jnp.floating) and x.size]
        if not floats:
            return converted(*operands)
        if not in_cond:
            return recomputed(*tie_gradients(*operands))
        types = jax.make_jaxpr(recomputed)(*operands).out_avals
        probe = jax.lax.stop_gradient(min(floats, key=jnp.size)).ravel()[0]
        always = jnp.isnan(probe) | (probe == probe)  # true, but XLA cannot fold it
        return jax.lax.cond(always, recomputed, lambda *_: [_zeros(each) for each in types], *operands)

    return run
