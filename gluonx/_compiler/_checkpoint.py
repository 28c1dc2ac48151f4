"""Making ``jax.checkpoint`` save memory under XLA.

Nothing in a backward pass waits for a weight's gradient, so XLA schedules it late and keeps its operands alive until
then. A *tie* prevents that. It is the identity in the forward pass, and an optimization barrier on the gradients of its
operands in the backward pass.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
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
_NORMS = ("BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "_internal._normalize_shard")
_LEAST_RECOMPUTED = 2**20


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


def lean(closed: core.ClosedJaxpr, recomputes: bool) -> FlatFunction | None:
    """The function of a jaxpr with its gradients tied at intervals, or None if it is too small to gain from that.

    With ``recomputes``, it also applies ``recomputing_norms``.
    """
    pairs = _norms_with_activations(closed.jaxpr.eqns) if recomputes else {}
    inside = {position for start, stop in pairs.items() for position in range(start + 1, stop)}
    cuts, size = [], 0
    for position, eqn in enumerate(closed.jaxpr.eqns):
        if size >= _BYTES_BETWEEN_TIES and position not in inside:
            cuts.append(position)
            size = 0
        size += sum(size_of(var.aval) for var in eqn.outvars)
    if len(cuts) < 2:
        return recomputing_norms(closed) if pairs else None
    run = recomputing_norms if pairs else core.jaxpr_as_fun
    return compose(closed, [(piece, tied(run(piece.jaxpr))) for piece in split(closed, cuts)])


def recomputing_norms(closed: core.ClosedJaxpr) -> FlatFunction:
    """The function of a jaxpr, which does not keep a large normalization's result for the activation after it."""
    cuts = [cut for pair in _norms_with_activations(closed.jaxpr.eqns).items() for cut in pair]
    steps = [
        (piece, jax.checkpoint(piece.function(), policy=_is_sum) if number % 2 else piece.function())
        for number, piece in enumerate(split(closed, cuts))
    ]
    return compose(closed, steps)


def _norms_with_activations(eqns: Sequence[core.JaxprEqn]) -> dict[int, int]:
    """The start and stop of each such pair. Running statistics pass through ``stop_gradient`` in between."""
    operators = [position for position, eqn in enumerate(eqns) if eqn.params.get("name") != "stop_gradient"]
    return {i: j + 1 for i, j in itertools.pairwise(operators) if _is_norm_then_activation(eqns[i], eqns[j])}


def _is_norm_then_activation(first: core.JaxprEqn, second: core.JaxprEqn) -> bool:
    """These activations keep their input, unlike ReLU, and the normalization has kept its own anyway."""
    if first.params.get("name") not in _NORMS or second.params.get("name") != "LeakyReLU":
        return False
    return second.invars[0] is first.outvars[0] and size_of(first.outvars[0].aval) >= _LEAST_RECOMPUTED


def _is_sum(primitive: core.Primitive, *_: object, **__: object) -> bool:
    return primitive is jax.lax.reduce_sum_p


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
