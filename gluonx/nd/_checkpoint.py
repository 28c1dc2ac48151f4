"""Making ``jax.checkpoint`` save memory, and applying it to code on arrays in mid-trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core

from .._cpu import DROPS_BARRIERS
from .._jaxprs import as_function, inputs_of, opened, read, results_of, size_of, variables
from ._kernel import Value
from ._state import STATE, state_of
from ._trace import Trace, take_arrays

# How many bytes of results a plain program computes between two ties.
_STRETCH_BYTES = 128 * 2**20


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


def tied_in_stretches(closed: Any) -> Callable[..., list[Value]] | None:
    """The function of a jaxpr with its gradients tied at intervals, or None if it is too small to gain from that."""
    jaxpr, constants = opened(closed)
    stretches: list[list[Any]] = []
    size = _STRETCH_BYTES
    for eqn in jaxpr.eqns:
        if size >= _STRETCH_BYTES:
            stretches.append([])
            size = 0
        stretches[-1].append(eqn)
        size += sum(size_of(var.aval) for var in eqn.outvars)

    def run(*values: Value) -> list[Value]:
        known = constants | dict(zip(jaxpr.invars, values, strict=True))
        for eqns in stretches:
            inputs, outputs = inputs_of(eqns), [var for eqn in eqns for var in results_of(eqn)]
            results = as_function(jaxpr, eqns, inputs, outputs)(*tie_gradients(*(known[var] for var in inputs)))
            known.update(zip(outputs, results, strict=True))
        return read(jaxpr.outvars, known)

    return run if len(stretches) > 2 else None


def _with_fresh_results(function: Callable[..., Any]) -> Callable[..., list[Value]]:
    """``function`` with a free copy after each equation.

    Operators have checkpoints of their own, and JAX saves a value once more for each of those that reads it directly.
    """

    def run(*values: Value) -> list[Value]:
        jaxpr, known = opened(jax.make_jaxpr(function)(*values))
        known.update(zip(jaxpr.invars, values, strict=True))
        for eqn in jaxpr.eqns:
            inputs, outputs = variables(eqn.invars), results_of(eqn)
            results = as_function(jaxpr, [eqn], inputs, outputs)(*(known[var] for var in inputs))
            known.update(zip(outputs, map(jnp.copy, results), strict=True))
        return read(jaxpr.outvars, known)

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


def needs_fence(trace: Trace) -> bool:
    """Note that ``trace`` recomputes, and say if it runs where the compiler's options are needed but cannot be set."""
    trace.recomputes = True
    return DROPS_BARRIERS and not trace.restartable and jax.default_backend() == "cpu"


def run_transformed(outer: Trace, code: Callable[[], Any], transform: Callable[..., Callable[[], list[Value]]]) -> Any:
    """Run ``code`` as ``transform(pure)()``, where ``pure()`` closes over what it reads and returns the rest.

    Its writes are made afterwards, and its keys are the next of ``outer``, so running ``pure`` again repeats neither.
    """
    with core.take_current_trace() as enclosing:
        pass
    paused = STATE.paused_in_trace
    found: dict[str, Any] = {}

    def from_outside(read: Callable[[], Value]) -> Value:
        with core.set_current_trace(enclosing), state_of(trace=outer):
            return read()

    def pure() -> list[Value]:
        trace = outer.inner(
            lambda array, owner: from_outside(lambda: array._value), lambda: from_outside(lambda: outer.draw_keys(0))
        )
        with trace.running(), state_of(paused_in_trace=paused):
            outputs, structure = take_arrays(code())
            values = [output._value for output in outputs]
            written = [shadow for shadow in trace.shadows.values() if shadow.cell._buffer.version]
            writes = [(shadow.original, shadow.cell._buffer in trace.assigned) for shadow in written]
            found.update(structure=structure, outputs=outputs, writes=writes, draws=trace.draws)
            outer.recomputes |= trace.recomputes
            return [*values, *(shadow.cell._value for shadow in written)]

    results = iter(transform(pure)())
    outer.draws += found["draws"]
    outputs = [output._wrap(next(results), outer.ctx) for output in found["outputs"]]
    for (array, assigned), value in zip(found["writes"], results, strict=True):
        if assigned:
            array._assign(array._wrap(value, outer.ctx))
        else:
            array._write(value)
    return found["structure"].rebuild(outputs)
