# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['gemm', 'gemm2']

def gemm(A: Any, B: Any, C: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, beta: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``gemm2(A, B) + beta * C``, where ``C`` has the shape of the product."""

def gemm2(A: Any, B: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``alpha`` times the product of the matrices whose rows run along ``axis`` and columns along the last axis."""
