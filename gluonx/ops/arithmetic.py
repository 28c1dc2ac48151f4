"""Arithmetic, comparison and logic between two arrays, or an array and a number.

The result has the arrays' dtype, comparisons included. A number is converted to that dtype first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from .._dtypes import FLOAT32, FLOATS
from ._axes import equal_shapes
from ._numbers import convert, is_number, quotient, working_float
from ._registry import Array, Hint, Operand, Scalar, operator, same_dtype, same_shape
from ._rounding import rounded, with_rounded_gradient

_Binary = Callable[[Any, Any], Array]


def _apply(function: _Binary, lhs: Operand, rhs: Operand) -> Array:
    arrays = [operand for operand in (lhs, rhs) if not is_number(operand)]
    same_dtype(*arrays)
    dtype = arrays[0].dtype if arrays else FLOAT32
    if dtype == jnp.bool_ and len(arrays) == 1:
        dtype = FLOAT32 if jnp.result_type(lhs, rhs) in FLOATS else jnp.dtype("int32")
    try:
        jnp.broadcast_shapes(jnp.shape(lhs), jnp.shape(rhs))
    except ValueError:
        raise ValueError("the shapes do not broadcast: from the last axis back, sizes must be equal or 1.") from None
    return convert(function(convert(lhs, dtype), convert(rhs, dtype)), dtype)


@operator("add", "broadcast_add", "broadcast_plus", shapes=same_shape)
def add(lhs: Operand, rhs: Operand) -> Array:
    """``lhs + rhs``, broadcast to a common shape."""
    return _apply(lambda x, y: rounded(x) + rounded(y), lhs, rhs)


@operator("subtract", "broadcast_sub", "broadcast_minus", shapes=same_shape)
def subtract(lhs: Operand, rhs: Operand) -> Array:
    """``lhs - rhs``, broadcast to a common shape."""
    return _apply(lambda x, y: rounded(x) - rounded(y), lhs, rhs)


@operator("multiply", "broadcast_mul", shapes=same_shape)
def multiply(lhs: Operand, rhs: Operand) -> Array:
    """``lhs * rhs``, broadcast to a common shape."""
    return _apply(lambda x, y: rounded(with_rounded_gradient(x) * with_rounded_gradient(y)), lhs, rhs)


def _divide(x: Array, y: Array) -> Array:
    return quotient(x, y) if x.dtype in FLOATS else lax.div(*jnp.broadcast_arrays(x, y))


@operator("divide", "true_divide", "broadcast_div", shapes=same_shape)
def divide(lhs: Operand, rhs: Operand) -> Array:
    """``lhs / rhs``, broadcast to a common shape. Integers stay integers, rounded towards zero."""
    return _apply(_divide, lhs, rhs)


def _remainder(x: Array, y: Array) -> Array:
    return jnp.where(y == 0, 0, jnp.remainder(x, y))


_float_remainder = jax.custom_jvp(_remainder)


@_float_remainder.defjvp
def _float_remainder_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (x, y), (dx, dy) = primals, tangents
    result = _float_remainder(x, y)
    # Taken from the result, the count cannot fall on the other side of a jump.
    multiples = lax.stop_gradient(jnp.where(y == 0, 0, jnp.round((x - result) / y)))
    return result, dx - multiples * dy


def _modulo(x: Array, y: Array) -> Array:
    return _float_remainder(x, y) if x.dtype in FLOATS else _remainder(x, y)


@operator("modulo", "broadcast_mod", "_internal._mod")
def modulo(lhs: Operand, rhs: Operand) -> Array:
    """``lhs % rhs``, broadcast to a common shape. It has the sign of ``rhs``, and is 0 where ``rhs`` is."""
    return _apply(_modulo, lhs, rhs)


@jax.custom_jvp
def _float_power(x: Array, y: Array) -> Array:
    return rounded(jnp.power(x, y))


@functools.partial(_float_power.defjvp, symbolic_zeros=True)
def _float_power_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    (x, y), (dx, dy) = primals, tangents
    result = _float_power(x, y)
    terms = []
    if not isinstance(dx, SymbolicZero):
        # Differentiating a polynomial ends at x ** 0, whose slope at 0 would otherwise be 0 * inf.
        constant = (y == 0) & (x == 0) if y.ndim else y == 0
        terms.append(rounded(dx) * (y * _float_power(x, jnp.where(constant, 0, y - 1))))
    if not isinstance(dy, SymbolicZero):
        terms.append(rounded(dy) * (result * jnp.log(jnp.where(x == 0, 1, x))))
    return result, functools.reduce(jnp.add, terms)


def _power(x: Array, y: Array) -> Array:
    if x.dtype in FLOATS:
        return _float_power(x, y)
    return jnp.where((y < 0) & (jnp.abs(x) != 1), 0, jnp.power(x, jnp.abs(y)))


@operator("broadcast_power", "_internal._power")
def broadcast_power(lhs: Operand, rhs: Operand) -> Array:
    """``lhs ** rhs``, broadcast to a common shape."""
    return _apply(_power, lhs, rhs)


@operator()
def power(base: Operand, exp: Operand) -> Array:
    """``base ** exp``, broadcast to a common shape."""
    return broadcast_power(base, exp)


def _choose(wins: _Binary, lhs: Operand, rhs: Operand) -> Array:
    if is_number(lhs):
        lhs, rhs = rhs, lhs
    return _apply(lambda x, y: jnp.where(wins(x, y) | jnp.isnan(x), x, y), lhs, rhs)


@operator("maximum", "broadcast_maximum", "_internal._maximum")
def maximum(lhs: Operand, rhs: Operand) -> Array:
    """The larger of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""
    return _choose(jnp.greater_equal, lhs, rhs)


@operator("minimum", "broadcast_minimum", "_internal._minimum")
def minimum(lhs: Operand, rhs: Operand) -> Array:
    """The smaller of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""
    return _choose(jnp.less_equal, lhs, rhs)


def _hypot(x: Array, y: Array) -> Array:
    return jnp.hypot(x.astype(working_float(x.dtype)), y.astype(working_float(y.dtype)))


@operator("broadcast_hypot", "hypot", "_internal._hypot")
def hypot(lhs: Operand, rhs: Operand) -> Array:
    """``sqrt(lhs ** 2 + rhs ** 2)``, broadcast to a common shape."""
    return _apply(_hypot, lhs, rhs)


def _declare(function: Callable[..., Array], doc: str, *names: str, **options: Any) -> Callable[..., Array]:
    function.__name__ = function.__qualname__ = names[0].rpartition(".")[2]
    function.__doc__ = doc
    return operator(*names, **options)(function)


def _predicate(name: str, holds: _Binary, meaning: str) -> _Binary:
    def predicate(lhs: Operand, rhs: Operand) -> Array:
        return _apply(holds, lhs, rhs)

    doc = f"1 where {meaning} and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."
    return _declare(predicate, doc, name, f"broadcast_{name}", f"_internal._{name}")


equal = _predicate("equal", jnp.equal, "``lhs == rhs``")
not_equal = _predicate("not_equal", jnp.not_equal, "``lhs != rhs``")
greater = _predicate("greater", jnp.greater, "``lhs > rhs``")
greater_equal = _predicate("greater_equal", jnp.greater_equal, "``lhs >= rhs``")
lesser = _predicate("lesser", jnp.less, "``lhs < rhs``")
lesser_equal = _predicate("lesser_equal", jnp.less_equal, "``lhs <= rhs``")
logical_and = _predicate("logical_and", jnp.logical_and, "both are nonzero")
logical_or = _predicate("logical_or", jnp.logical_or, "either is nonzero")
logical_xor = _predicate("logical_xor", jnp.logical_xor, "exactly one is nonzero")


def _elemwise(function: _Binary, sign: str, *names: str) -> _Binary:
    def elemwise(lhs: Array, rhs: Array) -> Array:
        equal_shapes(lhs, rhs)
        return function(lhs, rhs)

    return _declare(elemwise, f"``lhs {sign} rhs`` for arrays of one shape.", *names, shapes=same_shape)


elemwise_add = _elemwise(add, "+", "elemwise_add", "_internal._plus", "_internal._add")
elemwise_sub = _elemwise(subtract, "-", "elemwise_sub", "_internal._minus", "_internal._sub")
elemwise_mul = _elemwise(multiply, "*", "elemwise_mul", "_internal._mul")
elemwise_div = _elemwise(divide, "/", "elemwise_div", "_internal._div")


def _with_scalar(name: str, function: _Binary, reflected: bool = False) -> None:
    # `is_int` tells MXNet how the number was written, which the number itself tells here.
    def with_scalar(data: Array, scalar: Scalar = 1, is_int: Hint = None) -> Array:
        return function(scalar, data) if reflected else function(data, scalar)

    doc = f"``{function.__name__}({'scalar, data' if reflected else 'data, scalar'})``, in the shape of ``data``."
    _declare(with_scalar, doc, f"_internal._{name}_scalar", shapes=same_shape)


for _name, _function in {"minus": subtract, "div": divide, "mod": modulo, "power": power}.items():
    _with_scalar(_name, _function)
    _with_scalar(f"r{_name}", _function, reflected=True)
_with_scalar("plus", add)
_with_scalar("mul", multiply)
for _function in (maximum, minimum, hypot, logical_and, logical_or, logical_xor):
    _with_scalar(_function.__name__, _function)
for _function in (equal, not_equal, greater, greater_equal, lesser, lesser_equal):
    _with_scalar(_function.__name__, _function)


@operator("add_n", "ElementWiseSum", shapes=same_shape)
def add_n(*args: Array) -> Array:
    """The sum of any number of arrays of one shape."""
    if not args:
        raise ValueError("it needs at least one array.")
    return functools.reduce(elemwise_add, args)
