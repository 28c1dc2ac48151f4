"""Factorizations and triangular matrices. The last two axes hold a matrix, and any before them are batch axes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._errors import OperatorError
from ._axes import at_least_1d
from ._faults import Complaint, Fault
from ._layer_inputs import widened
from ._numbers import convert
from ._registry import Array, Scalar, operator, same_dtype
from .products import gemm2


def _linalg(function: Callable[..., Any]) -> Callable[..., Any]:
    return operator(f"linalg.{function.__name__}", f"linalg_{function.__name__}")(function)


def _square(A: Array) -> Array:
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise ValueError("the last two axes of A must form a square matrix.")
    return A


def _symmetric(A: Array) -> Array:
    """The symmetric matrix with the lower triangle of ``A``. Both triangles share its gradient."""
    A = widened(_square(A))
    return lax.stop_gradient(jnp.tril(A) + jnp.tril(A, -1).mT) + (A - lax.stop_gradient(A))


def _check_positive_definite(A: Array) -> list[Fault]:
    complaint = Complaint(OperatorError, "linalg.potrf: A is not positive definite. Add a little to its diagonal.")
    if isinstance(A, jax.core.Tracer):
        A = lax.stop_gradient(A)
        return [Fault(jnp.isnan(potrf(A)).any() & ~jnp.isnan(A).any(), 0, complaint)]
    try:
        np.linalg.cholesky(np.asarray(A, "float64"))
    except np.linalg.LinAlgError:
        return [Fault(True, 0, complaint)]
    return []


@operator("linalg.potrf", "linalg_potrf", check=_check_positive_definite)
def potrf(A: Array) -> Array:
    """The lower triangular ``L`` with ``L @ L.T == A``, for a positive definite ``A``."""
    return jnp.linalg.cholesky(_symmetric(A)).astype(A.dtype)


@_linalg
def potri(A: Array) -> Array:
    """The inverse of ``A @ A.T`` for a lower triangular ``A``, such as ``potrf`` gives."""
    inverted = trsm(A, jnp.broadcast_to(jnp.eye(_square(A).shape[-1], dtype=A.dtype), A.shape))
    return gemm2(inverted, inverted, transpose_a=True)


@_linalg
def trmm(
    A: Array, B: Array, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: Scalar = 1
) -> Array:
    """``alpha * A @ B``, or ``alpha * B @ A`` with ``rightside``, for a triangular ``A`` that may be transposed."""
    A = (jnp.tril if lower else jnp.triu)(_square(A))
    return gemm2(B, A, False, transpose, alpha) if rightside else gemm2(A, B, transpose, False, alpha)


@_linalg
def trsm(
    A: Array, B: Array, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: Scalar = 1
) -> Array:
    """The ``X`` for which ``trmm(A, X)`` with the same options is ``alpha * B``."""
    same_dtype(_square(A), B)
    options = {"left_side": not rightside, "lower": bool(lower), "transpose_a": bool(transpose)}
    return (alpha * lax.linalg.triangular_solve(widened(A), widened(B), **options)).astype(A.dtype)


@_linalg
def syrk(A: Array, transpose: bool = False, alpha: Scalar = 1) -> Array:
    """``alpha * A @ A.T``, or ``alpha * A.T @ A`` with ``transpose``."""
    return gemm2(A, A, transpose, not transpose, alpha)


@_linalg
def gelqf(A: Array) -> list[Array]:
    """``Q``, with orthonormal rows, and the lower triangular ``L`` with ``L @ Q == A``."""
    if A.ndim < 2 or A.shape[-2] > A.shape[-1]:
        raise ValueError("A must be a matrix with no more rows than columns.")
    return [factor.mT.astype(A.dtype) for factor in jnp.linalg.qr(widened(A).mT)]


@_linalg
def syevd(A: Array) -> list[Array]:
    """A symmetric matrix's eigenvectors, as rows whose largest entry is positive, and its ascending eigenvalues."""
    values, columns = jnp.linalg.eigh(_symmetric(A))
    largest = jnp.take_along_axis(columns, jnp.argmax(jnp.abs(columns), -2, keepdims=True), -2)
    return [(columns * jnp.sign(largest)).mT.astype(A.dtype), values.astype(A.dtype)]


@_linalg
def inverse(A: Array) -> Array:
    """The inverse of each matrix."""
    return jnp.linalg.inv(widened(_square(A))).astype(A.dtype)


@_linalg
def det(A: Array) -> Array:
    """The determinant of each matrix: ``(*batch,)``, or ``(1,)`` for one matrix."""
    return at_least_1d(jnp.linalg.det(widened(_square(A)))).astype(A.dtype)


@_linalg
def slogdet(A: Array) -> list[Array]:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return [at_least_1d(part).astype(A.dtype) for part in jnp.linalg.slogdet(widened(_square(A)))]


@_linalg
def sumlogdiag(A: Array) -> Array:
    """The sum of the logarithms of each diagonal: ``(*batch,)``, or ``(1,)`` for one matrix."""
    return convert(at_least_1d(jnp.log(extractdiag(A)).sum(-1)), A.dtype)


@_linalg
def extractdiag(A: Array, offset: int = 0) -> Array:
    """The diagonal that lies ``offset`` above the main one: ``(*batch, n - abs(offset))``."""
    _check_offset(A, offset)
    return jnp.diagonal(A, offset, -2, -1)


@_linalg
def makediag(A: Array, offset: int = 0) -> Array:
    """Square matrices with the last axis of ``A`` on the diagonal ``offset`` above the main one."""
    along = np.arange(A.shape[-1])
    return _placed(A, len(along) + abs(offset), along + max(-offset, 0), along + max(offset, 0))


@_linalg
def extracttrian(A: Array, offset: int = 0, lower: bool = True) -> Array:
    """A lower triangle's entries row by row, or an upper one's column by column.

    An ``offset`` other than 0 picks the diagonal that bounds the triangle, and its side.
    """
    _check_offset(A, offset)
    return A[(..., *_triangle(A.shape[-1], offset, lower))]


@_linalg
def maketrian(A: Array, offset: int = 0, lower: bool = True) -> Array:
    """The triangular matrices from which ``extracttrian`` would give ``A``."""
    side = math.isqrt(2 * A.shape[-1])
    if side * (side + 1) != 2 * A.shape[-1]:
        raise ValueError(f"{A.shape[-1]} entries do not fill a triangle.")
    return _placed(A, side + abs(offset), *_triangle(side + abs(offset), offset, lower))


def _check_offset(A: Array, offset: int) -> None:
    if abs(offset) >= _square(A).shape[-1]:
        raise ValueError(f"offset {offset} lies outside the matrix.")


def _triangle(size: int, offset: int, lower: bool) -> tuple[np.ndarray, ...]:
    below = np.tril_indices(size, -abs(offset))
    return below if offset < 0 or (lower and not offset) else below[::-1]


def _placed(entries: Array, size: int, rows: np.ndarray, columns: np.ndarray) -> Array:
    return jnp.zeros((*entries.shape[:-1], size, size), entries.dtype).at[..., rows, columns].set(entries)


@operator()
def khatri_rao(*args: Array) -> Array:
    """The Kronecker product of each column: matrices ``(m, k)`` and ``(n, k)`` give ``(m * n, k)``."""
    same_dtype(*args)
    if not args or any(x.ndim != 2 or x.shape[1] != args[0].shape[1] for x in args):
        raise ValueError("the inputs must be matrices with equally many columns.")
    product = args[0]
    for matrix in args[1:]:
        product = (product[:, None] * matrix).reshape(-1, matrix.shape[1])
    return product
