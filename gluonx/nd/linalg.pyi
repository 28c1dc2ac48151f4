# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['det', 'extractdiag', 'extracttrian', 'gelqf', 'gemm', 'gemm2', 'inverse', 'makediag', 'maketrian', 'potrf', 'potri', 'slogdet', 'sumlogdiag', 'syevd', 'syrk', 'trmm', 'trsm']

def det(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The determinant of each matrix: ``(*batch,)``, or ``(1,)`` for one matrix."""

def extractdiag(A: Any, offset: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """The diagonal that lies ``offset`` above the main one: ``(*batch, n - abs(offset))``."""

def extracttrian(A: Any, offset: Any = 0, lower: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """A lower triangle's entries row by row, or an upper one's column by column."""

def gelqf(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """``Q``, with orthonormal rows, and the lower triangular ``L`` with ``L @ Q == A``."""

def gemm(A: Any, B: Any, C: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, beta: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``gemm2(A, B) + beta * C``, where ``C`` has the shape of the product."""

def gemm2(A: Any, B: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``alpha`` times the product of the matrices whose rows run along ``axis`` and columns along the last axis."""

def inverse(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse of each matrix."""

def makediag(A: Any, offset: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """Square matrices with the last axis of ``A`` on the diagonal ``offset`` above the main one."""

def maketrian(A: Any, offset: Any = 0, lower: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """The triangular matrices from which ``extracttrian`` would give ``A``."""

def potrf(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The lower triangular ``L`` with ``L @ L.T == A``, for a positive definite ``A``."""

def potri(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse of ``A @ A.T`` for a lower triangular ``A``, such as ``potrf`` gives."""

def slogdet(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""

def sumlogdiag(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The sum of the logarithms of each diagonal: ``(*batch,)``, or ``(1,)`` for one matrix."""

def syevd(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """A symmetric matrix's eigenvectors, as rows whose largest entry is positive, and its ascending eigenvalues."""

def syrk(A: Any, transpose: Any = False, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """``alpha * A @ A.T``, or ``alpha * A.T @ A`` with ``transpose``."""

def trmm(A: Any, B: Any, transpose: Any = False, rightside: Any = False, lower: Any = True, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """``alpha * A @ B``, or ``alpha * B @ A`` with ``rightside``, for a triangular ``A`` that may be transposed."""

def trsm(A: Any, B: Any, transpose: Any = False, rightside: Any = False, lower: Any = True, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The ``X`` for which ``trmm(A, X)`` with the same options is ``alpha * B``."""
