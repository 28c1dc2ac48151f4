"""What an Optax transformation does with a weight, which decides whether its multipliers can be honoured."""

from __future__ import annotations

import collections
import enum
from typing import Any

from jax.extend import core

_COPYING = ("convert_element_type", "copy", "neg", "reshape", "select_n", "stop_gradient", "transpose")
_LOCATING = ("add", "add_any", "sub", "max", "min", "clamp", "lt", "le", "gt", "ge", "concatenate")
_CALLING = ("jit", "cond", "closed_call", "custom_jvp_call", "custom_vjp_call")


class Use(enum.Flag):
    """The ways to use a weight."""

    DECAY = enum.auto()  # it is multiplied by a number
    SIZE = enum.auto()  # its norm or the like is taken, as in LAMB
    PLACE = enum.auto()  # it is kept, compared or added to, so the change is a way to a point and not a step


def uses_of(jaxpr: Any, keeps: bool = True) -> list[Use]:
    """How each input of a jaxpr is used. If it ``keeps`` its results, one that is among them is a place."""
    users = collections.defaultdict(list)
    for eqn in jaxpr.eqns:
        for position, atom in enumerate(eqn.invars):
            users[id(atom)].append((eqn, position))
    results = set(map(id, jaxpr.outvars if keeps else ()))
    inner: dict[int, list[list[Use]]] = {}

    def of(var: Any) -> Use:
        found = Use.PLACE if id(var) in results else Use(0)
        for eqn, position in users[id(var)]:
            name = eqn.primitive.name
            if name == "jit" and eqn.params["name"] == "_where":
                found |= of(eqn.outvars[0])
            elif name in _CALLING:
                if id(eqn) not in inner:
                    inner[id(eqn)] = [uses_of(body, False) for body in core.jaxprs_in_params(eqn.params)]
                for uses in inner[id(eqn)]:
                    found |= uses[position - len(eqn.invars)]
            elif name in _COPYING:
                found |= of(eqn.outvars[0])
            elif name == "mul" and (factor := eqn.invars[1 - position]) is not var and not factor.aval.shape:
                found |= Use(0) if isinstance(factor, core.Literal) and factor.val == 0 else Use.DECAY
            else:
                found |= Use.PLACE if name in _LOCATING or name in ("while", "scan") else Use.SIZE
        return found

    return [of(var) for var in jaxpr.invars]
