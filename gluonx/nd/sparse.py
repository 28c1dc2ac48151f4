"""MXNet's sparse arrays, on dense storage. The operators are those of ``nd``, which all take them."""

from typing import Any as _Any

from .._public_paths import publish as _publish
from ..ops import SPARSE_OPERATORS as _SHARED
from . import _operators
from ._namespace import export as _export
from ._sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from ._sparse_making import array, csr_matrix, empty, row_sparse_array, zeros

__all__ = [
    "BaseSparseNDArray",
    "CSRNDArray",
    "RowSparseNDArray",
    "array",
    "csr_matrix",
    "empty",
    "row_sparse_array",
    "zeros",
]
_shared: dict[str, _Any] = {
    name: getattr(_operators, name) for name in (*_SHARED, "add", "divide", "multiply", "subtract")
}
globals().update(_shared)
__all__ += [*_shared, *_export(globals(), "sparse", __name__)]

_publish(__name__, globals())
