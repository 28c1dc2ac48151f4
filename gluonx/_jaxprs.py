"""Reading jaxprs, cutting them into parts that run on their own, and asking which interpreter is running."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

Value: TypeAlias = Any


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


def read(atoms: Iterable[Any], known: dict[Any, Value]) -> list[Value]:
    """The values of variables and literals."""
    return [jnp.asarray(x.val, x.aval.dtype) if hasattr(x, "val") else known[x] for x in atoms]


def inputs_of(eqns: Sequence[Any], outputs: Sequence[Any] = ()) -> list[Any]:
    """The variables that these equations and outputs use, and that none of them makes."""
    made = {var for eqn in eqns for var in eqn.outvars}
    return [var for var in variables([*(atom for eqn in eqns for atom in eqn.invars), *outputs]) if var not in made]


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


def signature(eqns: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, ...]:
    """A hashable value that two parts share only if they compute the same."""
    numbers = {var: n for n, var in enumerate([*inputs, *(var for eqn in eqns for var in eqn.outvars)])}

    def named(atoms: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(
            (x.aval, np.asarray(x.val).tobytes() if isinstance(x, core.Literal) else numbers[x]) for x in atoms
        )

    return named(inputs), *((eqn.primitive, *eqn.params.items(), named(eqn.invars)) for eqn in eqns), named(outputs)


def opened(jaxpr: Any) -> tuple[Any, dict[Any, Value]]:
    """A jaxpr, closed or not, without its constants, and their values by variable."""
    if not isinstance(jaxpr, core.ClosedJaxpr):
        return jaxpr, {}
    return jaxpr.jaxpr, dict(zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True))


def current_trace() -> Any:
    """The interpreter that JAX would hand a primitive to now."""
    with core.take_current_trace() as trace:
        return trace


@functools.cache
def evaluating() -> Any:
    """JAX's interpreter outside any transformation."""
    with jax.core.eval_context():
        return current_trace()
