"""Reading jaxprs, and asking which interpreter is running."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import jax
from jax.extend import core

Value: TypeAlias = jax.Array
Atom: TypeAlias = core.Var | core.Literal

# The axis over which programs traced by gluonx pool.
AXIS = "gluonx_data"
# For tracing outside a mesh. Pooling divides one mean by another, so the size does not matter.
AXIS_ENV = [(AXIS, 2)]


def with_parts(closed: Any, **parts: Any) -> Any:
    """A closed jaxpr with other inputs, outputs or equations."""
    debug_info = closed.jaxpr.debug_info._replace(arg_names=None, result_paths=None)
    return core.ClosedJaxpr(closed.jaxpr.replace(debug_info=debug_info, **parts), closed.consts)


def variables(atoms: Iterable[Any]) -> list[Any]:
    """The atoms that are not literals, each once."""
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal)))


def size_of(aval: Any) -> int:
    """The bytes of a value of this type."""
    return math.prod(aval.shape) * aval.dtype.itemsize if hasattr(aval, "shape") else 0


def results_of(eqn: Any) -> list[Any]:
    """The results of an equation that something uses."""
    return [var for var in eqn.outvars if not isinstance(var, core.DropVar)]


def reaching(jaxpr: Any, outputs: Sequence[Any]) -> list[bool]:
    """For each input of a jaxpr, whether ``outputs`` depend on it."""
    needed = set(variables(outputs))
    for eqn in reversed(jaxpr.eqns):
        if not needed.isdisjoint(eqn.outvars):
            needed.update(variables(eqn.invars))
    return [var in needed for var in jaxpr.invars]


def part_of(whole: Any, eqns: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """Some equations of the jaxpr ``whole`` as a closed jaxpr."""
    debug_info = whole.debug_info._replace(arg_names=None, result_paths=None)
    effects = {effect for eqn in eqns for effect in eqn.effects}
    return core.ClosedJaxpr(core.Jaxpr([], list(inputs), list(outputs), list(eqns), effects, debug_info), [])


def as_function(whole: Any, eqns: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """Some equations of the jaxpr ``whole`` as a function from ``inputs`` to a list of ``outputs``."""
    closed = part_of(whole, eqns, inputs, outputs)

    def part(*values: Value) -> list[Value]:
        return core.jaxpr_as_fun(closed)(*values)

    return part


def opened(jaxpr: Any) -> tuple[Any, dict[Any, Value]]:
    """A jaxpr, closed or not, without its constants, and their values by variable."""
    if not isinstance(jaxpr, core.ClosedJaxpr):
        return jaxpr, {}
    return jaxpr.jaxpr, dict(zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True))


def jax_interpreter() -> Any:
    """The interpreter that JAX would hand a primitive to now."""
    with core.take_current_trace() as trace:
        return trace


@functools.cache
def jax_evaluator() -> Any:
    """JAX's interpreter outside any transformation."""
    with jax.core.eval_context():
        return jax_interpreter()


def search_for(*names: str) -> Callable[[Any], bool]:
    """A test of whether an equation is one of these primitives, or has one inside it."""
    known: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()

    def test(eqn: Any) -> bool:
        for inner in core.jaxprs_in_params(eqn.params):
            if inner not in known:
                known[inner] = any(map(test, inner.eqns))
            if known[inner]:
                return True
        return eqn.primitive.name in names

    return test


calls_back = search_for("pure_callback", "io_callback")
