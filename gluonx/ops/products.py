"""Matrix products. Transposition only changes which axes are contracted, so that no copy is made or kept."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._axes import at_least_1d, axis_index
from ._numbers import convert
from ._registry import Array, Scalar, Shape, one_of, operator, same_dtype
from .storage import check_stype


def _contract(lhs: Array, rhs: Array, lhs_axis: int, rhs_axis: int, batch: tuple[int, ...] = ()) -> Array:
    same_dtype(lhs, rhs)
    if lhs.shape[lhs_axis] != rhs.shape[rhs_axis]:
        raise ValueError(
            f"axis {lhs_axis} of the first array, of size {lhs.shape[lhs_axis]}, must match "
            f"axis {rhs_axis} of the second, of size {rhs.shape[rhs_axis]}."
        )
    return lax.dot_general(lhs, rhs, (((lhs_axis,), (rhs_axis,)), (batch, batch)))


def _dot_shapes(known: Mapping[str, Shape], static: Mapping[str, Any]) -> Mapping[str, Shape]:
    transpose_a, transpose_b = static.get("transpose_a"), static.get("transpose_b")
    if known.get("lhs"):
        inner = known["lhs"][0 if transpose_a else -1]
        return {"rhs": (0, inner) if transpose_b else (inner, 0)}
    if known.get("rhs"):
        inner = known["rhs"][-1 if transpose_b else 0]
        return {"lhs": (inner, 0) if transpose_a else (0, inner)}
    return {}


@operator(shapes=_dot_shapes)
def dot(
    lhs: Array, rhs: Array, transpose_a: bool = False, transpose_b: bool = False, forward_stype: str | None = None
) -> Array:
    """The sum of products over the last axis of ``lhs`` and the first of ``rhs``.

    ``(*a, k)`` by ``(k, *b)`` gives ``(*a, *b)``, and two vectors give ``(1,)``. With ``transpose_a``, ``lhs`` is
    ``(k, *a)``; with ``transpose_b``, ``rhs`` is ``(*b, k)``.
    """
    check_stype("forward_stype", forward_stype, (lhs.shape[1:] + rhs.shape[1:]) or (1,))
    lhs_axis = axis_index(0 if transpose_a else -1, lhs.ndim)
    rhs_axis = axis_index(-1 if transpose_b else 0, rhs.ndim)
    return at_least_1d(_contract(lhs, rhs, lhs_axis, rhs_axis))


@operator()
def matmul(lhs: Array, rhs: Array) -> Array:
    """``lhs @ rhs``: ``(..., m, k)`` by ``(..., k, n)`` gives ``(..., m, n)``, and the leading axes broadcast.

    A vector counts as one row on the left, or one column on the right. Two vectors give ``(1,)``.
    """
    same_dtype(lhs, rhs)
    return at_least_1d(jnp.matmul(lhs, rhs))


@operator("_internal._einsum")
def _einsum(*data: Array, subscripts: str = "") -> Array:
    """``nd.einsum``, with the subscripts by name."""
    same_dtype(*data)
    return at_least_1d(jnp.einsum(subscripts, *data))


def _batched(lhs: Array, rhs: Array, transpose_a: bool, transpose_b: bool, axis: int = -2) -> Array:
    if lhs.ndim != rhs.ndim or lhs.ndim < 2:
        raise ValueError("the inputs must have the same number of axes, and at least two.")
    rows, columns = axis_index(axis, lhs.ndim), lhs.ndim - 1
    if rows == columns:
        raise ValueError("axis says where the rows are, and cannot be the last axis, which holds the columns.")
    batch = tuple(index for index in range(columns) if index != rows)
    if any(lhs.shape[index] != rhs.shape[index] for index in batch):
        raise ValueError(f"the inputs must have equal sizes along the batch axes {batch}.")
    product = _contract(lhs, rhs, rows if transpose_a else columns, columns if transpose_b else rows, batch)
    return jnp.moveaxis(product, -2, rows)


@operator()
def batch_dot(
    lhs: Array, rhs: Array, transpose_a: bool = False, transpose_b: bool = False, forward_stype: str | None = None
) -> Array:
    """``(*batch, m, k)`` by ``(*batch, k, n)``, giving ``(*batch, m, n)``. A flag swaps its input's last two axes."""
    one_of("forward_stype", forward_stype, (None, "default"))
    return _batched(lhs, rhs, transpose_a, transpose_b)


@operator("linalg.gemm2", "linalg_gemm2")
def gemm2(
    A: Array, B: Array, transpose_a: bool = False, transpose_b: bool = False, alpha: Scalar = 1, axis: int = -2
) -> Array:
    """``alpha`` times the product of the matrices whose rows run along ``axis`` and columns along the last axis.

    The other axes are batch axes, as in ``batch_dot``.
    """
    return convert(alpha * _batched(A, B, transpose_a, transpose_b, axis), A.dtype)


@operator("linalg.gemm", "linalg_gemm")
def gemm(
    A: Array,
    B: Array,
    C: Array,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1,
    beta: Scalar = 1,
    axis: int = -2,
) -> Array:
    """``gemm2(A, B) + beta * C``, where ``C`` has the shape of the product."""
    same_dtype(A, C)
    product = gemm2(A, B, transpose_a, transpose_b, alpha, axis)
    if C.shape != product.shape:
        raise ValueError(f"C must have the shape of the product, {product.shape}.")
    return convert(product + beta * C, A.dtype)
