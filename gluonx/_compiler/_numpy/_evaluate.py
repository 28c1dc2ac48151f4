"""Running a jaxpr's equations in NumPy, and giving up where XLA would not compute them one by one as IEEE 754 says.

XLA's code flushes subnormal numbers to zero. Unless ``rounded`` stands between, it regroups sums and products, and
fuses a product into a sum. So each float carries a note of how it was made.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ..._dtypes import FLOATS, HALVES
from .._jaxprs import array_type, opened
from ._moves import MOVES
from ._numbers import NUMBERS, Inexact, bits, require
from ._threefry import RANDOM

_RULES = MOVES | NUMBERS | RANDOM
# The primitives that just run a jaxpr, and the parameter that has it.
_CALLS = {"jit": "jaxpr", "remat2": "jaxpr", "closed_call": "call_jaxpr", "custom_jvp_call": "call_jaxpr"}
_SUMS = ("add", "add_any", "sub")


class _Value(NamedTuple):
    array: np.ndarray
    is_constant: bool = False  # whether the compiler knows it
    # The arithmetic that made it, if the compiler may merge that with what follows: "sum" or "product".
    loose: frozenset[str] = frozenset()
    maker: str = ""  # the primitive
    sources: Sequence[np.ndarray] = ()  # its operands


def largest_array(jaxpr: core.Jaxpr) -> int:
    """How many elements its largest array has. Raises ``Inexact`` if one of its primitives has no rule."""
    sizes = [math.prod(array_type(var).shape) for var in jaxpr.constvars]
    for eqn in jaxpr.eqns:
        if eqn.primitive.name in _CALLS:
            sizes.append(largest_array(opened(eqn.params[_CALLS[eqn.primitive.name]])[0]))
        else:
            require(eqn.primitive.name in _RULES)
        sizes += [math.prod(array_type(var).shape) for var in eqn.outvars]
    return max(sizes + [math.prod(array_type(var).shape) for var in jaxpr.invars], default=0)


def evaluate(jaxpr: core.ClosedJaxpr, operands: Sequence[Any]) -> list[np.ndarray]:
    """Its results, which may be views of the operands. Raises ``Inexact`` if compiled code might give others."""
    with np.errstate(all="ignore"):
        given = [_Value(np.asarray(x, aval.dtype)) for x, aval in zip(operands, jaxpr.in_avals, strict=True)]
        return [value.array for value in _run(jaxpr, given, {})]


def _run(closed: core.ClosedJaxpr | core.Jaxpr, given: list[_Value], normal: dict[int, np.ndarray]) -> list[_Value]:
    jaxpr, constants = opened(closed)
    known = {var: _Value(np.asarray(x, array_type(var).dtype), True) for var, x in constants.items()}
    known.update(zip(jaxpr.invars, given, strict=True))

    def read(atom: core.Var | core.Literal) -> _Value:
        if isinstance(atom, core.Literal):
            return _Value(np.asarray(atom.val).astype(array_type(atom).dtype), True)
        return known[atom]

    for eqn in jaxpr.eqns:
        name, operands = eqn.primitive.name, list(map(read, eqn.invars))
        results = _run(eqn.params[_CALLS[name]], operands, normal) if name in _CALLS else _step(eqn, operands, normal)
        known.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _step(eqn: core.JaxprEqn, operands: list[_Value], normal: dict[int, np.ndarray]) -> list[_Value]:
    name, arrays = eqn.primitive.name, [operand.array for operand in operands]
    try:
        found = _RULES[name](*arrays, **eqn.params)
    except (TypeError, ValueError) as error:  # the equation is valid, so it has a form that the rule does not know
        raise Inexact from error
    results = list(map(np.asarray, found if isinstance(found, list) else [found]))
    require([x.shape for x in results] == [array_type(var).shape for var in eqn.outvars])
    if name in NUMBERS:
        for array in (*arrays, *results):
            if array.dtype in FLOATS and id(array) not in normal:
                require(not _has_subnormal(array))
                normal[id(array)] = array
    is_constant = name != "rounded" and all(operand.is_constant for operand in operands)
    loose = _loose(name, operands, results[0]) if results[0].dtype in FLOATS else frozenset()
    return [_Value(result, is_constant, loose, name, arrays) for result in results]


def _has_subnormal(x: np.ndarray) -> bool:
    """The smallest normal number counts too, as a result may have been rounded up to it."""
    doubled = bits(x) << 1  # without the sign
    doubled -= 1  # zero wraps round
    return bool(np.min(doubled, initial=np.iinfo(doubled.dtype).max) < 2 << jnp.finfo(x.dtype).nmant)


def _loose(name: str, operands: list[_Value], result: np.ndarray) -> frozenset[str]:
    """``_Value.loose`` for a float result, if the compiler's algebra cannot change that."""
    before = frozenset[str]().union(*(operand.loose for operand in operands))
    if name == "rounded":
        return frozenset()
    if name == "convert_element_type" and operands[0].array.dtype == np.bool_:
        return frozenset({"product"})  # a product with a mask becomes a choice
    if name not in (*_SUMS, "mul", "div"):
        # It may skip a narrowing that is undone again.
        require(name != "convert_element_type" or not before or operands[0].array.dtype not in HALVES)
        return before
    require(not before or result.dtype not in HALVES)
    x, y = operands
    if name == "div":
        # It multiplies by the reciprocal of a divisor that is constant or broadcast, which ``quotient``'s is not.
        require(not before and y.maker == "select_n" and not y.is_constant)
        return frozenset({"sum", "product"})
    if name == "mul":
        require(before <= {"sum"})
        return frozenset({"product"})
    require("sum" not in before)
    for one, other in ((x, y), (y, x)):
        # Fusing changes nothing if the product is exact, or if nothing is added.
        require(not one.loose or (not other.array.any() and _same(one.array, result)) or _is_exact_product(one))
        # It drops the addition of a constant 0, which would have turned -0.0 into 0.0.
        require(not one.is_constant or one.array.any() or _same(other.array, result))
    return frozenset({"sum"})


def _same(x: np.ndarray, y: np.ndarray) -> bool:
    return bool(np.all(bits(x) == bits(y)))


def _is_exact_product(value: _Value) -> bool:
    """Double precision holds the product of any two singles."""
    if value.maker != "mul" or not all(np.array_equal(x.astype("float32"), x) for x in value.sources):
        return False
    x, y = value.sources
    return np.array_equal(np.multiply(x, y, dtype="float64"), value.array)
