"""Telling whether two jaxprs compute the same, so that they can share compiled code."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Hashable, Iterable

import jax
import numpy as np
from jax.extend import core

from ._jaxprs import Atom


class _Key:
    """A tuple that is hashed only once, since an operator's jaxpr is a part of many others."""

    def __init__(self, *parts: Hashable) -> None:
        self.parts = parts
        self.hash = hash(parts)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.hash == other.hash and self.parts == other.parts


_KNOWN: weakref.WeakKeyDictionary[core.Jaxpr, _Key] = weakref.WeakKeyDictionary()


def fingerprint(closed: core.ClosedJaxpr) -> Hashable:
    """A key that is equal for the same equations, types, literals and constants, whatever the variables."""
    return _Key(_of_equations(closed.jaxpr), *map(_of_constant, closed.consts))


def operation_of(eqn: core.JaxprEqn) -> Hashable:
    """A key that is equal for equations that do the same to operands of the same types."""
    return _Key(eqn.primitive, _of_parameter(tuple(eqn.params.items())), *map(_of_atom, eqn.invars))


def _of_atom(atom: Atom) -> Hashable:
    return (atom.aval, np.asarray(atom.val).tobytes()) if isinstance(atom, core.Literal) else atom.aval


def _of_equations(jaxpr: core.Jaxpr) -> _Key:
    if jaxpr in _KNOWN:
        return _KNOWN[jaxpr]
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    numbers = {var: number for number, var in enumerate([*inputs, *(v for eqn in jaxpr.eqns for v in eqn.outvars)])}

    def named(atoms: Iterable[Atom]) -> Hashable:
        return tuple(_of_atom(x) if isinstance(x, core.Literal) else numbers[x] for x in atoms)

    eqns = ((eqn.primitive, _of_parameter(tuple(eqn.params.items())), named(eqn.invars)) for eqn in jaxpr.eqns)
    key = _KNOWN[jaxpr] = _Key(tuple(var.aval for var in inputs), *eqns, named(jaxpr.outvars))
    return key


def _of_parameter(value: object) -> Hashable:
    if isinstance(value, core.ClosedJaxpr):
        return fingerprint(value)
    if isinstance(value, core.Jaxpr):
        return _of_equations(value)
    if type(value) in (tuple, list):
        return tuple(map(_of_parameter, value))  # type: ignore[call-overload]
    try:
        hash(value)
    except TypeError:
        return object()  # equal to nothing else
    return value


def _of_constant(value: jax.Array | np.ndarray) -> Hashable:
    if isinstance(value, jax.core.Tracer) or jax.dtypes.issubdtype(value.dtype, jax.dtypes.extended):
        return object()
    return hashlib.sha256(np.asarray(value).tobytes()).digest()
