"""MXNet's rules for element types: nothing is promoted, and numbers take the type of the array they meet."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from .._dtypes import FLOAT32, FLOATS, WIDE
from ._portable import PORTABLE
from ._registry import Array, DType, Operand
from ._rounding import rounded


def is_number(operand: Operand) -> bool:
    """Whether ``operand`` is, or stands for, a Python number rather than an array."""
    if isinstance(operand, (int, float)):
        return True
    return operand.ndim == 0 and jax.typeof(operand).weak_type


def convert(operand: Operand, dtype: DType) -> Array:
    """``operand`` as ``dtype``. Fractions are cut towards zero and small integers wrap round, as in C."""
    array = jnp.asarray(operand)
    if array.dtype in FLOATS and np.dtype(dtype).kind in "iu" and np.dtype(dtype).itemsize < 4:
        array = array.astype("int32")  # XLA would saturate
    result = jax.lax.convert_element_type(array, dtype)
    # XLA turns a product with a converted mask into a choice, which would drop a NaN.
    return rounded(result) if array.dtype == np.bool_ else result


@jax.custom_jvp
def quotient(x: Array, y: Array) -> Array:
    """``x / y`` for floats, correctly rounded."""
    if PORTABLE.value:
        return x / y
    # XLA multiplies by the reciprocal of a divisor that is broadcast, which makes floor(41 / 41) zero.
    return rounded(x / jnp.where(jnp.isnan(x), x, y))


@functools.partial(quotient.defjvp, symbolic_zeros=True)
def _quotient_jvp(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
    (x, y), (dx, dy) = primals, tangents
    result = quotient(x, y)
    if not isinstance(dy, SymbolicZero):
        dy = result * rounded(dy)
        return result, (-dy if isinstance(dx, SymbolicZero) else rounded(dx) - dy) / y
    return result, rounded(dx) / y


@jax.custom_jvp
def finite_part(x: Array) -> Array:
    """``x`` with 0 for NaN and infinity, which a weight of 0 would not keep out of a sum. Its slope is 1."""
    return jnp.where(jnp.isfinite(x), x, 0)


finite_part.defjvps(lambda tangent, *_: tangent)


def root(x: Array, function: Callable[[Array], Array] = jnp.sqrt) -> Array:
    """The root of a sum of powers. At 0, where it has no slope, the gradient is 0."""
    return jnp.where(x == 0, 0, function(jnp.where(x == 0, 1, x)))


def working_float(dtype: DType) -> np.dtype:
    """The float type in which to compute with values of ``dtype``: never narrower than float32."""
    return np.dtype("float64") if dtype in WIDE else FLOAT32


def working_integer(dtype: DType) -> np.dtype:
    """The integer type in which to count or index with values of ``dtype``."""
    return np.dtype("int64" if dtype in WIDE else "int32")


def largest_whole(dtype: DType) -> int:
    """The number up to which ``dtype`` holds every integer exactly."""
    if dtype in FLOATS:
        return 2 ** (jnp.finfo(dtype).nmant + 1)
    return 1 if dtype == np.bool_ else np.iinfo(dtype).max
