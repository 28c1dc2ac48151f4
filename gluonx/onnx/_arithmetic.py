"""Rules for elementwise arithmetic, reductions and products."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._graph import Graph, Value
from ._walk import Refused, compute, result_of, rule

_DIRECT = {name: name.title() for name in "abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor".split()}
_DIRECT |= {name: name.title() for name in "add div log min mul neg sign sin sinh sqrt tan tanh".split()}
_DIRECT |= {"add_any": "Add", "logistic": "Sigmoid", "max": "Max", "sub": "Sub", "eq": "Equal"}
_ORDERS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}


def _log1p(x: Any) -> Any:
    # The quotient makes up for what the sum lost.
    whole = 1 + x
    return jnp.where((whole == 1) | (x == np.inf), x, jnp.log(whole) * (x / (whole - 1)))


def _atan2(y: Any, x: Any) -> Any:
    angle = jnp.arctan(jnp.where((x == 0) & (y == 0), 0, y / x))
    return jnp.where(x + 1 / x < 0, angle + jnp.where(y + 1 / y < 0, -np.pi, np.pi), angle)  # 1 / x tells -0 from 0


def _round_away(x: Any) -> Any:
    whole = jnp.floor(abs(x))
    return jnp.sign(x) * jnp.where(abs(x) - whole >= 0.5, whole + 1, whole)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "atan2": _atan2,
    "cbrt": lambda x: jnp.sign(x) * abs(x) ** (1 / 3),
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "erfc": lambda x: 1 - lax.erf(x),
    "exp2": lambda x: 2.0**x,
    "expm1": lambda x: jnp.tanh(x / 2) * (jnp.exp(x) + 1),
    "is_finite": lambda x: abs(x) < np.inf,
    "le_to": lambda x, y: (x <= y) | jnp.isnan(y),  # searchsorted's order, which has NaN last
    "log1p": _log1p,
    "log2": lambda x: jnp.log(x) / math.log(2),
    "lt_to": lambda x, y: (x < y) | (jnp.isnan(y) & ~jnp.isnan(x)),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "rsqrt": lambda x: 1 / jnp.sqrt(x),
    "square": lambda x: x * x,
}


def _unexpanded(eqn: Any, *operands: Value) -> list[Value]:
    """The operands before their broadcasts, which ONNX's operators make themselves, if the result stays the same."""
    small, shape = [x.small or x for x in operands], result_of(eqn).shape
    covered = all(any(x.shape and x.shape[axis] == size for x in small) for axis, size in enumerate(shape))
    return small if covered else list(operands)


@rule(*_DIRECT)
def _direct(g: Graph, eqn: Any, *operands: Value) -> Value:
    op, given = _DIRECT[eqn.primitive.name], _unexpanded(eqn, *operands)
    dtype, last = result_of(eqn).dtype, given[-1]
    if op in ("Max", "Min") and dtype == np.bool_:
        return g.op("Or" if op == "Max" else "And", *given)
    if op == "Max" and dtype.kind == "f" and last.shape == () and last.known == 0:
        return g.op("Relu", given[0])
    if op == "Sub" and dtype.kind == "f" and last.is_fixed:  # runtimes fold a sum into a convolution, but no difference
        return g.op("Add", given[0], g.op("Neg", last))
    return g.op(op, *(given if op == "Equal" else [g.cast(x, dtype) for x in given]))


@rule(*_COMPOSED)
def _composed(g: Graph, eqn: Any, *operands: Value) -> Value:
    return compute(g, _COMPOSED[eqn.primitive.name], *operands)


@rule(*_ORDERS)
def _compare(g: Graph, eqn: Any, *operands: Value) -> Value:
    return g.op(_ORDERS[eqn.primitive.name], *(g.widened(x) for x in _unexpanded(eqn, *operands)))


@rule("ne")
def _differ(g: Graph, eqn: Any, *operands: Value) -> Value:
    return g.op("Not", g.op("Equal", *_unexpanded(eqn, *operands)))


@rule("and", "or", "xor", "not")
def _logic(g: Graph, eqn: Any, *operands: Value) -> Value:
    kind = "" if operands[0].dtype == np.bool_ else "Bitwise"
    return g.op(kind + eqn.primitive.name.title(), *_unexpanded(eqn, *operands))


@rule("rem")
def _remainder(g: Graph, eqn: Any, x: Value, y: Value) -> Value:
    if jnp.issubdtype(x.dtype, jnp.integer):
        return g.op("Sub", x, g.op("Mul", g.op("Div", x, y), y))
    return g.op("Mod", x, y, fmod=1)


@rule("shift_left", "shift_right_arithmetic", "shift_right_logical")
def _shift(g: Graph, eqn: Any, x: Value, bits: Value) -> Value:
    # BitShift is only for unsigned types.
    if (
        bits.known is None
        or x.dtype.kind != "i"
        or not np.all((bits.known >= 0) & (bits.known < 8 * x.dtype.itemsize - 1))
    ):
        raise Refused("other than of signed integers by a constant")
    factor = g.constant(2**bits.known, x.dtype)
    if eqn.primitive.name == "shift_left":
        return g.op("Mul", x, factor)
    shifted = g.op("Div", g.op("Sub", x, g.op("Mod", x, factor)), factor)
    if eqn.primitive.name == "shift_right_arithmetic":
        return shifted
    ones = np.iinfo(f"u{x.dtype.name}").max
    return g.op("BitwiseAnd", shifted, g.constant(np.asarray(ones >> bits.known.astype("uint64")).astype(x.dtype)))


@rule("pow")
def _power(g: Graph, eqn: Any, x: Value, y: Value) -> Value:
    return g.op("Pow", x, g.cast(y, x.dtype))


@rule("integer_pow")
def _whole_power(g: Graph, eqn: Any, x: Value) -> Value:
    power = eqn.params["y"]
    if power in (1, 2, 3):
        return functools.reduce(functools.partial(g.op, "Mul"), [x] * power)
    return g.op("Pow", x, g.constant(power, x.dtype))


@rule("round")
def _round(g: Graph, eqn: Any, x: Value) -> Value:
    to_even = eqn.params["rounding_method"] == lax.RoundingMethod.TO_NEAREST_EVEN
    return g.op("Round", x) if to_even else compute(g, _round_away, x)


@rule("select_n")
def _select(g: Graph, eqn: Any, *operands: Value) -> Value:
    which, result, *cases = _unexpanded(eqn, *operands)
    result = g.widened(result)
    for number, case in enumerate(cases, 1):
        is_chosen = which if which.dtype == np.bool_ else g.op("Equal", which, g.constant(number, which.dtype))
        result = replace(g.op("Where", is_chosen, g.widened(case), result), dtype=result.dtype)
    return g.cast(result, result_of(eqn).dtype)


@rule("convert_element_type")
def _convert(g: Graph, eqn: Any, x: Value) -> Value:
    return g.cast(x, result_of(eqn).dtype)


@rule("reduce_precision")
def _reduce_precision(g: Graph, eqn: Any, x: Value) -> Value:
    if eqn.params["exponent_bits"] < jnp.finfo(x.dtype).nexp or eqn.params["mantissa_bits"] < jnp.finfo(x.dtype).nmant:
        raise Refused("with fewer bits than its type has")
    return x


@rule(*(f"reduce_{name}" for name in _REDUCTIONS))
def _reduce(g: Graph, eqn: Any, x: Value) -> Value:
    kind, axes = eqn.primitive.name.removeprefix("reduce_"), eqn.params["axes"]
    if kind in ("and", "or") and x.dtype != np.bool_:
        raise Refused("on integers")
    if not axes:  # to ONNX, that means all
        return x
    wide = g.widened(x)
    result = g.op(f"Reduce{_REDUCTIONS[kind]}", wide, axes, keepdims=0)
    return result if wide is x else g.cast(result, x.dtype)


@rule("argmax", "argmin")
def _position(g: Graph, eqn: Any, x: Value) -> Value:
    op, axis = "ArgMax" if eqn.primitive.name == "argmax" else "ArgMin", eqn.params["axes"][0]
    found = g.op(op, g.widened(x), axis=axis, keepdims=0)
    if jnp.issubdtype(x.dtype, jnp.floating):  # in JAX, the first NaN wins
        nans = g.cast(g.op("IsNaN", x), np.int32)
        has_nan = g.cast(g.op("ReduceMax", nans, [axis], keepdims=0), np.bool_)
        found = g.op("Where", has_nan, g.op("ArgMax", nans, axis=axis, keepdims=0), found)
    return g.cast(found, result_of(eqn).dtype)


@rule("cumsum")
def _running_sum(g: Graph, eqn: Any, x: Value) -> Value:
    return g.op("CumSum", x, g.constant(eqn.params["axis"], np.int64), reverse=int(eqn.params["reverse"]))


@rule("dot_general")
def _product(g: Graph, eqn: Any, x: Value, y: Value) -> Value:
    (x_summed, y_summed), (x_batch, y_batch) = eqn.params["dimension_numbers"]
    result = result_of(eqn)

    def matrices(array: Value, batch: Any, summed: Any, is_left: bool) -> Value:
        kept = [axis for axis in range(len(array.shape)) if axis not in (*batch, *summed)]
        if is_left and kept and not batch:  # MatMul repeats the right matrix for these axes
            groups = [*([axis] for axis in kept), summed]
        else:
            groups = [*([axis] for axis in batch), *((kept, summed) if is_left else (summed, kept))]
        moved = g.transpose(g.cast(array, result.dtype), [axis for group in groups for axis in group])
        return g.reshape(moved, [math.prod(array.shape[axis] for axis in group) for group in groups])

    left, right = matrices(x, x_batch, x_summed, True), matrices(y, y_batch, y_summed, False)
    product = g.op("MatMul", left, right)
    return product if (*left.shape[:-1], right.shape[-1]) == result.shape else g.reshape(product, result.shape)
