"""Recognizing a convolution, its input's gradient and its kernel's gradient, and giving each to oneDNN.

JAX expresses all three, and those of a transposed convolution, as ``conv_general_dilated``. A *tap* is one spatial
position in the kernel.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from .._jaxprs import array_type
from ._fallback import in_jax, is_depthwise
from ._layout import Operand, Permuted, permuted
from ._onednn import Grade, Problem, View, call, has_bfloat16, plan_of

T = TypeVar("T")


class _Reading(NamedTuple):
    """One way to see an equation as a problem of oneDNN's."""

    problem: Problem
    first: Operand
    second: Operand
    flipped: bool = False  # whether the taps are reversed: those of `second`, or of the result if that is a kernel


def _stored(value: Operand) -> tuple[jax.Array, Sequence[int]]:
    return (value.stored, value.order) if isinstance(value, Permuted) else (value, range(len(value.shape)))


def _view(shape: Sequence[int], order: Sequence[int], axes: Sequence[int]) -> View:
    """The ``axes`` of an array that has this logical shape and is stored in ``order``."""
    strides = [math.prod(shape[later] for later in order[order.index(axis) + 1 :]) for axis in axes]
    return View([shape[axis] for axis in axes], strides)


def _grouped(kernel: View, groups: int, swapped: bool = False) -> View:
    """A kernel with its first axis split into groups, and perhaps with the inputs and outputs of each exchanged."""
    (outputs, *sizes), (step, *strides) = kernel
    axes = list(zip((groups, outputs // groups, *sizes), (step * outputs // groups, step, *strides), strict=True))
    if swapped:
        axes[1], axes[2] = axes[2], axes[1]
    return View(*zip(*axes, strict=True))


def _readings(
    eqn: core.JaxprEqn, lhs: Operand, rhs: Operand, unflipped: Operand | None, order: Sequence[int]
) -> Iterator[_Reading]:
    """The problems that give the equation's result stored in ``order``, the cheapest first."""
    params, dtype, shape = eqn.params, lhs.dtype.name, array_type(eqn.outvars[0]).shape
    left, right, out = params["dimension_numbers"]
    strides, spacing, dilations = params["window_strides"], params["lhs_dilation"], params["rhs_dilation"]
    before = [low for low, _ in params["padding"]]

    def view(value: Operand, *axes: int) -> View:
        return _view(value.shape, _stored(value)[1], axes)

    def mirrored(kernel: View, gaps: Sequence[int]) -> list[int]:
        return [(size - 1) * gap - low for size, gap, low in zip(kernel.shape[2:], gaps, before, strict=True)]

    if left[1] == 0 and params["feature_group_count"] == 1:  # it contracts the batch axis, so it is a kernel's gradient
        a, b = view(lhs, left[1], left[0], *left[2:]), view(rhs, right[1], right[0], *right[2:])
        kernel, groups = _view(shape, order, (out[1], out[0], *out[2:])), params["batch_group_count"]
        if max(spacing) == 1:
            yield _Reading(Problem("dw", dtype, a, _grouped(kernel, groups), b, dilations, strides, before), lhs, rhs)
        if max(dilations) == 1:  # that of a transposed convolution, in which the data and its gradient change places
            w, margins = _grouped(kernel, groups, swapped=True), mirrored(kernel, strides)
            yield _Reading(Problem("dw", dtype, b, w, a, spacing, strides, margins), rhs, lhs, flipped=True)
    elif params["batch_group_count"] == 1:
        data, result, groups = view(lhs, *left), _view(shape, order, out), params["feature_group_count"]

        def backward(kernel: Operand, flipped: bool) -> Iterator[_Reading]:
            if max(strides) == 1:
                w, margins = _grouped(view(kernel, *right), groups, True), mirrored(view(kernel, *right), dilations)
                problem = Problem("dx", dtype, result, w, data, spacing, dilations, margins)
                yield _Reading(problem, lhs, kernel, flipped)

        if unflipped is not None:
            yield from backward(unflipped, False)
        if max(spacing) == 1:
            w = _grouped(view(rhs, *right), groups)
            yield _Reading(Problem("y", dtype, data, w, result, strides, dilations, before), lhs, rhs)
        yield from backward(rhs, True)


def _is_uncropped(problem: Problem) -> bool:
    """Whether no padding is negative, except for a remainder of the data that is shorter than the stride."""
    return min(problem.before) >= 0 and min(map(operator.add, problem.after(), problem.stride)) > 0


def _in_onednn(
    eqn: core.JaxprEqn, lhs: Operand, rhs: Operand, unflipped: Operand | None, is_final: bool
) -> Operand | None:
    (left, right, out), shape = eqn.params["dimension_numbers"], array_type(eqn.outvars[0]).shape
    order = range(len(out)) if is_final or left[1] == 0 else (out[0], *out[2:], out[1])
    # A slower kind of kernel loses to the same problem in float32, and a product for each channel to plain JAX.
    limit = Grade.PADDED if lhs.dtype == jnp.bfloat16 else Grade.PATCHES if is_depthwise(eqn) else Grade.UNUSABLE
    best = None
    for reading in _readings(eqn, lhs, rhs, unflipped, order):
        if limit > Grade.DIRECT and _is_uncropped(reading.problem):
            plan = plan_of(reading.problem.text())
            if plan and plan.grade < limit:
                best, limit = (reading, plan), plan.grade
    if best is None:
        return None
    (problem, first, second, flipped), plan = best
    kernel, kernel_order = _stored(second)
    if flipped and problem.kind == "dx":
        kernel = lax.rev(kernel, [kernel_order.index(axis) for axis in right[2:]])
    result = call(plan, _stored(first)[0], kernel, [shape[axis] for axis in order])
    return permuted(lax.rev(result, out[2:]) if flipped and problem.kind == "dw" else result, order)


def convolution(
    eqn: core.JaxprEqn, lhs: Operand, rhs: Operand, unflipped: Operand | None, is_final: bool
) -> Sequence[Operand] | None:
    """The result of a ``conv_general_dilated``, or None if it is to run as written.

    Args:
        unflipped: ``rhs`` with its taps reversed, if the program has that already.
        is_final: Whether the result is wanted in the default layout, and not channels last.
    """
    aval = array_type(eqn.outvars[0])
    is_empty = not all(math.prod(each.shape) for each in (aval, lhs, rhs))
    if aval.dtype != lhs.dtype or not jnp.issubdtype(aval.dtype, jnp.floating) or is_empty or not 3 <= aval.ndim <= 5:
        return None
    result = _in_onednn(eqn, lhs, rhs, unflipped, is_final) if aval.dtype == jnp.bfloat16 and has_bfloat16() else None
    if result is not None:
        return [result]
    # XLA's CPU arithmetic in 16 bits is far slower than converting.
    working = jnp.promote_types(aval.dtype, jnp.float32)
    lhs, rhs, unflipped = _converted((lhs, rhs, unflipped), working)
    result = _in_onednn(eqn, lhs, rhs, unflipped, is_final) if working == jnp.float32 else None
    return [_converted(in_jax(eqn, lhs, rhs) if result is None else result, aval.dtype)]


def _converted(values: T, dtype: jnp.dtype) -> T:
    return jax.tree.map(lambda x: x if x.dtype == dtype else lax.convert_element_type(x, dtype), values)
