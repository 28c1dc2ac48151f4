"""Cutting a jaxpr into parts that run on their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from jax.extend import core

from ._kernel import Value


def with_parts(closed: Any, **parts: Any) -> Any:
    """A closed jaxpr with other inputs, outputs or equations."""
    debug_info = closed.jaxpr.debug_info._replace(arg_names=None, result_paths=None)
    return core.ClosedJaxpr(closed.jaxpr.replace(debug_info=debug_info, **parts), closed.consts)


def variables(atoms: Iterable[Any]) -> list[Any]:
    """The atoms that are not literals, each once."""
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, core.Literal)))


def inputs_of(eqns: Sequence[Any], outputs: Sequence[Any] = ()) -> list[Any]:
    """The variables that these equations and outputs use, and that none of them makes."""
    made = {var for eqn in eqns for var in eqn.outvars}
    return [var for var in variables([*(atom for eqn in eqns for atom in eqn.invars), *outputs]) if var not in made]


def as_function(whole: Any, eqns: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> Callable[..., Any]:
    """Some equations of the jaxpr ``whole`` as a function from ``inputs`` to a list of ``outputs``."""
    debug_info = whole.debug_info._replace(arg_names=None, result_paths=None)
    effects = {effect for eqn in eqns for effect in eqn.effects}
    closed = core.ClosedJaxpr(core.Jaxpr([], list(inputs), list(outputs), list(eqns), effects, debug_info), [])

    def part(*values: Value) -> list[Value]:
        return core.jaxpr_as_fun(closed)(*values)

    return part


def opened(jaxpr: Any) -> tuple[Any, dict[Any, Value]]:
    """A jaxpr, closed or not, without its constants, and their values by variable."""
    if not isinstance(jaxpr, core.ClosedJaxpr):
        return jaxpr, {}
    return jaxpr.jaxpr, dict(zip(jaxpr.jaxpr.constvars, jaxpr.consts, strict=True))
