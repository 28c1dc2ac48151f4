"""NumPy's forms of the primitives that compute. Each gives the one right answer, or raises ``Inexact``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ..._dtypes import FLOATS, HALVES


class Inexact(Exception):
    """Compiled code might give other bits than NumPy."""


def require(condition: object) -> None:
    """Give up unless ``condition`` holds."""
    if not condition:
        raise Inexact


def bits(x: np.ndarray) -> np.ndarray:
    """The same memory as unsigned integers."""
    return x.view(f"u{x.dtype.itemsize}")


def _convert(x: np.ndarray, new_dtype: np.dtype, **_: Any) -> np.ndarray:
    if x.dtype in FLOATS and new_dtype.kind in "iu":
        # XLA saturates, and takes NaN for 0.
        limits, x = np.iinfo(new_dtype), x.astype("float32") if x.dtype in HALVES else x
        above, below = x >= limits.max + 1.0, x < limits.min
        result = np.array(np.where(np.isnan(x), 0, x)).astype(new_dtype)
        result[above], result[below] = limits.max, limits.min
        return result
    if new_dtype in HALVES and x.dtype not in HALVES:
        # Some processors round twice, by way of float32.
        single = x.astype("float32")
        require(x.dtype == single.dtype or np.array_equal(single.astype(x.dtype), x, equal_nan=True))
        return single.astype(new_dtype)
    return x.astype(new_dtype, copy=False)


def _divide(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x / y if x.dtype in FLOATS else np.where(y == 0, ~np.zeros_like(x), (x - np.fmod(x, y)) // y)


def _remainder(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.fmod(x, y) if x.dtype in FLOATS else np.where(y == 0, x, np.fmod(x, y))


def _ordered(x: np.ndarray) -> np.ndarray:
    """``x``, unless it has -0.0. Whether that beats 0.0 depends on the order in which they meet."""
    require(x.dtype not in FLOATS or not np.any(bits(x) == 1 << (8 * x.dtype.itemsize - 1)))
    return x


def _reduction(function: np.ufunc) -> Callable[..., np.ndarray]:
    def reduce(x: np.ndarray, axes: tuple[int, ...], **_: Any) -> np.ndarray:
        require(x.size and (x.dtype not in FLOATS or function is not np.add))
        result = function.reduce(_ordered(x), tuple(axes), x.dtype)
        require(np.all(result == result))  # some of XLA's loops lose a NaN
        return result

    return reduce


def _position_of(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda x, axes, index_dtype: function(_comparable(x), axes[0]).astype(index_dtype)


def _comparable(x: np.ndarray) -> np.ndarray:
    return x.astype("float32") if x.dtype in HALVES else x


def _sort(*operands: np.ndarray, dimension: int, is_stable: bool, num_keys: int) -> list[np.ndarray]:
    require(is_stable and num_keys == 1)
    order = np.argsort(_comparable(operands[0]), dimension, kind="stable")
    return [np.take_along_axis(operand, order, dimension) for operand in operands]


def _round(x: np.ndarray, rounding_method: lax.RoundingMethod) -> np.ndarray:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return np.rint(x)
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))


def _reduce_precision(x: np.ndarray, exponent_bits: int, mantissa_bits: int) -> np.ndarray:
    require((exponent_bits, mantissa_bits) == (jnp.finfo(x.dtype).nexp, jnp.finfo(x.dtype).nmant))
    return x


def _bitcast(x: np.ndarray, new_dtype: np.dtype) -> np.ndarray:
    require(x.dtype.itemsize == new_dtype.itemsize)
    return x.view(new_dtype)


def _plain(function: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    def rule(*operands: np.ndarray, **options: Any) -> np.ndarray:
        require(all(option is None for option in options.values()))
        return function(*operands)

    return rule


_PLAIN: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "add_any": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": _remainder,
    "neg": np.negative,
    "abs": np.abs,
    "sign": lambda x: np.asarray(np.where(x == 0, x, np.sign(x))),
    "floor": np.floor,
    "ceil": np.ceil,
    "max": lambda x, y: np.maximum(_ordered(x), _ordered(y)),
    "min": lambda x, y: np.minimum(_ordered(x), _ordered(y)),
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "is_finite": np.isfinite,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shift_right_logical": lambda x, count: (bits(x) >> bits(count)).view(x.dtype),
    "rounded": lambda x: x,
}
NUMBERS: dict[str, Callable[..., Any]] = {name: _plain(function) for name, function in _PLAIN.items()} | {
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
    "reduce_precision": _reduce_precision,
    "round": _round,
    "reduce_sum": _reduction(np.add),
    "reduce_max": _reduction(np.maximum),
    "reduce_min": _reduction(np.minimum),
    "reduce_and": _reduction(np.bitwise_and),
    "reduce_or": _reduction(np.bitwise_or),
    "argmax": _position_of(np.argmax),
    "argmin": _position_of(np.argmin),
    "sort": _sort,
}
