"""Making sparse arrays from their parts, from dense data and from SciPy's matrices."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from .._core import call, upload
from .._dtypes import as_dtype
from .._errors import OperatorError, UsageError
from ..context import Context, _as_context
from ..ops import OPERATORS
from ._ndarray import NDArray
from ._sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, check_size


def is_scipy_matrix(source: object) -> bool:
    """Whether it is one of SciPy's sparse matrices, without importing SciPy."""
    return type(source).__module__.startswith("scipy.sparse")


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> Any:
    """Zeros of ``shape`` whose storage type is ``"csr"``, ``"row_sparse"`` or ``"default"``."""
    return call(NDArray, OPERATORS["zeros"], (shape, ctx, dtype, stype), kwargs)


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """The same as ``zeros``."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """A copy of a sparse array or of a SciPy sparse matrix, with its shape and, by default, its dtype."""
    if isinstance(source_array, BaseSparseNDArray):
        return source_array.astype(dtype or source_array.dtype, copy=False).copyto(_as_context(ctx))
    if not is_scipy_matrix(source_array):
        raise UsageError(f"sparse.array takes a sparse array, not {type(source_array).__name__}. Use tostype().")
    return csr_matrix(source_array, ctx=ctx, dtype=dtype)


def csr_matrix(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> CSRNDArray:
    """A ``CSRNDArray`` of shape ``(rows, columns)``. Values that are given for one place add up.

    Args:
        arg1: ``(data, indices, indptr)``, of shapes ``(stored,)``, ``(stored,)`` and ``(rows + 1,)``; or
            ``(data, (row, column))``, each ``(stored,)``; or a dense or SciPy matrix; or the shape of zeros.
        shape: By default, the smallest that holds the values.
        dtype: By default that of the values if they are an array, and otherwise float32.
    """
    if isinstance(arg1, tuple) and len(arg1) == 2 and isinstance(arg1[1], tuple | list):
        return _from_coordinates(arg1[0], *arg1[1], shape=shape, ctx=ctx, dtype=dtype)
    if is_scipy_matrix(arg1):
        matrix = arg1.tocoo()
        return _from_coordinates(
            matrix.data, matrix.row, matrix.col, shape=_agreed(arg1.shape, shape), ctx=ctx, dtype=dtype
        )
    if not isinstance(arg1, tuple) or len(arg1) != 3:
        return _from_whole("csr", arg1, shape, ctx, dtype)
    data, indices, indptr = _values(arg1[0], dtype), _indices("indices", arg1[1]), _indices("indptr", arg1[2])
    shape = (len(indptr) - 1, _reach(indices)) if shape is None else _shape(shape)
    if len(shape) != 2 or len(indptr) != shape[0] + 1 or indptr[0] or (np.diff(indptr) < 0).any():
        raise OperatorError(f"For the shape {shape}, indptr must ascend from 0, with one number more than the rows.")
    if data.shape != indices.shape or indptr[-1] != len(data):
        raise OperatorError(f"data and indices must each have the {indptr[-1]} elements at which indptr ends.")
    _check_reach("indices", indices, shape[1])
    check_size("csr", shape, data.dtype)
    whole, ctx = np.zeros(shape, data.dtype), _as_context(ctx)
    np.add.at(whole, (np.repeat(np.arange(shape[0]), np.diff(indptr)), indices), data)
    made = CSRNDArray._wrap(upload(whole, ctx), ctx)
    made._made_from = made._buffer.version, (indices, data, indptr)
    return made


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> RowSparseNDArray:
    """A ``RowSparseNDArray`` of shape ``(rows, ...)``.

    Args:
        arg1: ``(data, indices)``, of shapes ``(stored, ...)`` and ``(stored,)``; or a dense array; or the shape of
            zeros.
        shape: By default, the smallest that holds the rows.
        dtype: By default that of the values if they are an array, and otherwise float32.
    """
    if not isinstance(arg1, tuple) or len(arg1) != 2 or isinstance(arg1[0], numbers.Integral):
        return _from_whole("row_sparse", arg1, shape, ctx, dtype)
    data, indices = _values(arg1[0], dtype), _indices("indices", arg1[1])
    shape = (_reach(indices), *data.shape[1:]) if shape is None else _shape(shape)
    wanted = (len(indices), *shape[1:])
    if data.shape != wanted and (data.size or indices.size):
        raise OperatorError(f"For these indices and the shape {shape}, data must be {wanted}, not {data.shape}.")
    _check_reach("indices", indices, shape[0])
    check_size("row_sparse", shape, data.dtype)
    return RowSparseNDArray._zeros(shape, data.dtype, _as_context(ctx))._hold(indices, data.reshape(wanted))


def _from_coordinates(data: Any, row: Any, column: Any, *, shape: Any, ctx: Context | None, dtype: Any) -> CSRNDArray:
    data, row, column = _values(data, dtype), _indices("row", row), _indices("column", column)
    shape = (_reach(row), _reach(column)) if shape is None else _shape(shape)
    if not data.shape == row.shape == column.shape or len(shape) != 2:
        raise OperatorError("data, row and column must have one length, and the shape two sizes.")
    _check_reach("row", row, shape[0])
    _check_reach("column", column, shape[1])
    check_size("csr", shape, data.dtype)
    places, inverse = np.unique(row * shape[1] + column, return_inverse=True)
    sums = np.zeros(len(places), data.dtype)
    np.add.at(sums, inverse, data)
    row, column = np.divmod(places, shape[1] or 1)
    return csr_matrix((sums, column, np.searchsorted(row, np.arange(shape[0] + 1))), shape, ctx)


def _from_whole(stype: str, source: Any, shape: Any, ctx: Context | None, dtype: Any) -> Any:
    if isinstance(source, tuple):
        return zeros(stype, _agreed(_shape(source), shape), ctx, dtype)
    if getattr(source, "stype", stype) not in (stype, "default") or is_scipy_matrix(source):
        raise UsageError(f"A {stype} array cannot be made from a {type(source).__name__}. Make that dense first.")
    if hasattr(source, "shape"):  # it may be a view that takes no memory
        check_size(stype, source.shape, as_dtype(dtype or source.dtype))
    whole, ctx = _values(source, dtype), _as_context(ctx)
    _agreed(whole.shape, shape)
    return NDArray._wrap(upload(whole, ctx), ctx).tostype(stype)


def _shape(shape: Any) -> tuple[int, ...]:
    if not all(isinstance(size, numbers.Integral) and int(size) >= 0 for size in shape):
        raise UsageError(f"Expected a shape or the parts of a sparse array, not {shape!r}.")
    return tuple(map(int, shape))


def _agreed(found: tuple[int, ...], asked: Any) -> tuple[int, ...]:
    if asked is not None and tuple(asked) != found:
        raise UsageError(f"The source has the shape {found}, not {tuple(asked)}. Leave shape out.")
    return found


def _values(source: Any, dtype: Any) -> np.ndarray:
    return np.array(source, as_dtype(getattr(source, "dtype", None) if dtype is None else dtype), order="C")


def _indices(name: str, source: Any) -> np.ndarray:
    indices = np.asarray(source).astype(np.int64)
    if indices.ndim != 1:
        raise OperatorError(f"{name} must have one axis, not the shape {indices.shape}.")
    return indices


def _reach(indices: np.ndarray) -> int:
    if not indices.size:
        raise UsageError("There are no indices from which to tell the shape. Pass shape.")
    return int(indices.max()) + 1


def _check_reach(name: str, indices: np.ndarray, size: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise OperatorError(f"{name} must be from 0 to {size - 1}, not from {indices.min()} to {indices.max()}.")
