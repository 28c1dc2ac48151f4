"""The array types that answer as MXNet's sparse ones do. To an operator they are dense."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._core import SomeRows, active_trace, call, is_recording, live, upload
from .._errors import OperatorError
from ..context import Context
from ..ops import OPERATORS
from ._ndarray import NDArray
from ._storage_rules import SUMS, is_lazy_update, keeps_zeros, result_stype

_LIMIT, _LIMIT_VARIABLE = 2**31, "GLUONX_MAX_SPARSE_BYTES"


def check_size(stype: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse a new sparse array whose dense form would be too large."""
    size, limit = math.prod(shape) * dtype.itemsize, int(os.environ.get(_LIMIT_VARIABLE, _LIMIT))
    if size > limit:
        raise OperatorError(
            f"Sparse arrays have dense storage, and this {stype} array of shape {shape} would take "
            f"{size / 2**30:,.1f} GiB, above the limit of {limit / 2**30:g} GiB. Make it a batch at a time, look rows "
            f"up with Embedding(sparse_grad=True), or raise the limit with the environment's {_LIMIT_VARIABLE}."
        )


class BaseSparseNDArray(NDArray):
    """What ``CSRNDArray`` and ``RowSparseNDArray`` share. Each takes the memory of a dense array of its shape."""

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._ctx}>"

    def __reduce__(self) -> tuple[Any, ...]:
        unpickle, arguments = super().__reduce__()
        return unpickle, (*arguments, self._stype)

    @property
    def data(self) -> NDArray:
        """A copy of the stored values: ``(stored,)`` for CSR, and ``(stored, *shape[1:])`` for row-sparse."""
        return self._dense(self._stored()[1])

    @property
    def indices(self) -> NDArray:
        """A copy of each stored value's column for CSR, or of its row for row-sparse: int64 of shape ``(stored,)``."""
        return self._dense(self._stored()[0].astype(np.int64))

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the indices are not valid. Only the order of a CSR row's columns can be wrong once it is made."""

    def _stored(self) -> tuple[np.ndarray, ...]:
        raise NotImplementedError

    def _dense(self, host: np.ndarray) -> NDArray:
        return NDArray._wrap(upload(host.copy(), self._ctx), self._ctx)

    @classmethod
    def _operate(cls, kernel: Any, operands: list[Any], out: Any, run: Callable[[list[Any], Any], Any]) -> Any:
        op, options = kernel.op, kernel.static
        if not operands:
            check_size(cls._stype, options["shape"], options["dtype"])
        elif is_lazy_update(op, options, dict(zip(kernel.names, operands, strict=True))):
            return _update_lazily(operands, out, run)
        elif keeps_zeros(op, operands) and _is_compact(first := operands[0]) and (out is None or out is first):
            indices, values = first._stored()
            values = np.asarray(run([first._dense(values), *operands[1:]], None))
            return (out if out is not None else _blank(first, values.dtype))._hold(indices, values)
        result = run(operands, out)
        stype = result_stype(op, options, operands)
        if out is not None or stype == "default":
            return result
        result = cls._sparse_types[stype]._wrap(result._read(), result._ctx, result._entry)
        is_retained = op is OPERATORS["sparse.retain"]
        if stype == "row_sparse" and (is_retained or op in SUMS) and result._is_known() and not result._entry:
            listed = [np.asarray(operands[1])] if is_retained else [each._stored()[0] for each in operands]
            indices = np.unique(np.concatenate(listed).astype(np.int64))
            indices = indices[(indices >= 0) & (indices < len(result))]
            result._hold(indices, np.asarray(result)[indices])  # type: ignore[attr-defined]
        return result


class CSRNDArray(BaseSparseNDArray, stype="csr"):
    """A matrix in compressed sparse rows. Make one with ``nd.sparse.csr_matrix`` or ``tostype("csr")``."""

    # The buffer's version, and the indices, data and indptr that the array was then made from.
    _made_from: tuple[int, tuple[np.ndarray, ...]] = (-1, ())

    @property
    def indptr(self) -> NDArray:
        """A copy of where each row starts in ``data``, and the last ends: int64 of shape ``(rows + 1,)``."""
        return self._dense(self._stored()[2].astype(np.int64))

    def asscipy(self) -> Any:
        """A copy as a ``scipy.sparse.csr_matrix``."""
        import scipy.sparse  # slow to import

        indices, data, indptr = self._stored()
        return scipy.sparse.csr_matrix((data, indices, indptr), self.shape, copy=True)

    def check_format(self, full_check: bool = True) -> None:
        """With ``full_check``, raise unless each row's columns ascend."""
        indices, _, indptr = self._stored()
        if full_check and not np.isin(np.flatnonzero(np.diff(indices) <= 0) + 1, indptr).all():
            raise OperatorError("The columns of each CSR row must ascend. Sort them, and add up any that repeat.")

    def __getitem__(self, key: Any) -> NDArray:
        if isinstance(key, int | np.integer):
            row = range(len(self))[key]
            key = slice(row, row + 1)
        found = super().__getitem__(key)
        return CSRNDArray._wrap(found._read(), found._ctx, found._entry) if isinstance(key, slice) else found

    def _stored(self) -> tuple[np.ndarray, ...]:
        if self._made_from[0] == self._buffer.version:
            return self._made_from[1]
        whole = np.asarray(self)
        rows, columns = np.nonzero(whole)
        return columns, whole[rows, columns], np.searchsorted(rows, np.arange(len(whole) + 1))


class RowSparseNDArray(BaseSparseNDArray, stype="row_sparse"):
    """An array that is 0 outside some rows. Make one with ``nd.sparse.row_sparse_array`` or ``tostype``."""

    def retain(self, indices: NDArray, **kwargs: Any) -> Any:
        """``nd.sparse.retain`` of this array."""
        return call(NDArray, OPERATORS["sparse.retain"], (self, indices), kwargs)

    def copyto(self, other: NDArray | Context) -> NDArray:
        if not _is_compact(self):
            return super().copyto(other)
        if isinstance(other, Context):
            return self._wrap(self._type, other)
        if isinstance(other, RowSparseNDArray) and other.shape == self.shape and other._view is None:
            return other._hold(*self._stored())
        return super().copyto(other)

    def __copy__(self) -> NDArray:
        return self.copy() if _is_compact(self) else super().__copy__()

    def _stored(self) -> tuple[np.ndarray, ...]:
        return SomeRows.of(self).merged()

    def _hold(self, indices: np.ndarray, values: np.ndarray) -> Self:
        """Become these rows, off the tape."""
        dtype = self._type.dtype
        self._buffer.write(SomeRows(self.shape, dtype, [(indices, values.astype(dtype, copy=False))]))
        return self


def _is_compact(array: object) -> bool:
    """Whether it holds only its rows, and nothing needs to see the whole: no trace, and no tape."""
    is_rows = isinstance(array, RowSparseNDArray) and isinstance(array._type, SomeRows)
    return is_rows and active_trace() is None and not (is_recording() and live(array._entry))  # type: ignore[attr-defined]


def _blank(like: NDArray, dtype: np.dtype) -> RowSparseNDArray:
    return RowSparseNDArray._zeros(like.shape, dtype, like._ctx)


def _update_lazily(operands: list[Any], out: Any, run: Callable[[list[Any], Any], Any]) -> Any:
    """Run an optimizer's operator, and put back the rows of weight and state that the gradient lacks."""
    weight, grad, *others = operands
    states = [each for each in others if isinstance(each, NDArray) and each.shape == weight.shape]
    before = [each.copy() for each in (weight, *states)]
    is_used = np.zeros(len(weight), np.float32)
    is_used[grad._stored()[0]] = 1
    result, mask = run(operands, out), NDArray._wrap(upload(is_used, weight._ctx), weight._ctx)
    for new, old in zip((result, *states), before, strict=True):
        call(NDArray, OPERATORS["where"], (mask, new, old), {"out": new})
    return result
