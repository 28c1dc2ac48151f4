"""Helpers for reading and building jaxprs, and for asking which of JAX's interpreters is running."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias, cast

import jax
from jax.extend import core

Atom: TypeAlias = core.Var | core.Literal
# A function with a jaxpr's calling convention: arrays as positional arguments, and a list of arrays as its result.
FlatFunction: TypeAlias = Callable[..., list[jax.Array]]

# The name of the data-parallel axis, over which gluonx's programs average statistics with `pmean`.
AXIS = "gluonx_data"
# Binds that name for tracing outside a mesh. The programs divide one mean by another, so any size will do.
AXIS_ENV = [(AXIS, 2)]


def with_parts(closed: core.ClosedJaxpr, **parts: Sequence[Atom] | Sequence[core.JaxprEqn]) -> core.ClosedJaxpr:
    """A copy of a closed jaxpr with other ``invars``, ``outvars`` or ``eqns``."""
    debug_info = closed.jaxpr.debug_info._replace(arg_names=None, result_paths=None)
    return core.ClosedJaxpr(closed.jaxpr.replace(debug_info=debug_info, **parts), closed.consts)


def variables(atoms: Iterable[Atom]) -> list[core.Var]:
    """The atoms that are not literals, in order and without repeats."""
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal)))


def array_type(atom: Atom) -> jax.core.ShapedArray:
    """The type of an atom that is known to be an array, and not a token."""
    return cast(jax.core.ShapedArray, atom.aval)


def size_of(aval: jax.core.AbstractValue | jax.ShapeDtypeStruct | jax.Array) -> int:
    """The bytes of an array, or of an array of this type. A token has none."""
    if not hasattr(aval, "shape"):
        return 0
    array = cast(jax.core.ShapedArray, aval)
    return math.prod(array.shape) * array.dtype.itemsize


def reaching(jaxpr: core.Jaxpr, outputs: Sequence[Atom]) -> list[bool]:
    """For each input of a jaxpr, whether ``outputs`` depend on it."""
    needed = set(variables(outputs))
    for eqn in reversed(jaxpr.eqns):
        if not needed.isdisjoint(eqn.outvars):
            needed.update(variables(eqn.invars))
    return [var in needed for var in jaxpr.invars]


def part_of(
    whole: core.Jaxpr, eqns: Sequence[core.JaxprEqn], inputs: Sequence[core.Var], outputs: Sequence[core.Var]
) -> core.ClosedJaxpr:
    """Some equations of ``whole`` as a closed jaxpr of their own."""
    debug_info = whole.debug_info._replace(arg_names=None, result_paths=None)
    effects = {effect for eqn in eqns for effect in eqn.effects}
    return core.ClosedJaxpr(core.Jaxpr([], list(inputs), list(outputs), list(eqns), effects, debug_info), [])


def opened(jaxpr: core.ClosedJaxpr | core.Jaxpr) -> tuple[core.Jaxpr, dict[core.Var, jax.Array]]:
    """The open jaxpr inside a closed or an open one, and the value of each of its constants."""
    if not isinstance(jaxpr, core.ClosedJaxpr):
        return jaxpr, {}
    return jaxpr.jaxpr, dict(zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True))


def jax_interpreter() -> jax.core.Trace:
    """JAX's current trace, which is the interpreter that it would hand a primitive to now."""
    with core.take_current_trace() as trace:
        return trace


@functools.cache
def jax_evaluator() -> jax.core.Trace:
    """JAX's trace outside any transformation, which runs primitives eagerly."""
    with jax.core.eval_context():
        return jax_interpreter()


def uses_primitive(*names: str) -> Callable[[core.JaxprEqn], bool]:
    """A predicate: whether an equation is one of these primitives, or has one in a jaxpr nested inside it."""
    known: weakref.WeakKeyDictionary[core.Jaxpr, bool] = weakref.WeakKeyDictionary()

    def test(eqn: core.JaxprEqn) -> bool:
        for inner in core.jaxprs_in_params(eqn.params):
            if inner not in known:
                known[inner] = any(map(test, inner.eqns))
            if known[inner]:
                return True
        return eqn.primitive.name in names

    return test


calls_back = uses_primitive("pure_callback", "io_callback")
