"""Sparse batches from LibSVM files."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .. import nd
from .._errors import OperatorError
from ..context import cpu
from ..formats import SparseTable, name_of
from ._base import check_part
from ._files import MXDataIter, Rows, files_at
from ._options import Count, FileName, Options, Shape


@dataclasses.dataclass(frozen=True, kw_only=True)
class _LibSVMOptions(Options):
    data_libsvm: FileName
    data_shape: Shape
    label_libsvm: FileName = "NULL"
    label_shape: Shape = (1,)
    num_parts: Count = 1
    part_index: int = 0
    round_batch: bool = True


class LibSVMIter(MXDataIter):
    """CSR batches ``(batch_size, columns)`` and labels ``(batch_size,)``, from lines such as ``1 0:0.5 7:2``.

    Args:
        data_libsvm: A file, or a folder of them. It is read as it is needed, so it may be larger than memory.
        data_shape: ``(columns,)``. Columns count from 0.
        label_libsvm, label_shape: Likewise for sparse labels, which replace the number that starts each line.
        num_parts, part_index: Read only one of so many consecutive parts, whose sizes differ by one at most.
        batch_size, round_batch: See ``MXDataIter``. ``round_batch`` must stay True.
        dtype: Of the data and the labels.
        data_name, label_name: For ``provide_data`` and ``provide_label``.
    """

    def __init__(self, **options: Any) -> None:
        self._options = given = _LibSVMOptions.parse("LibSVMIter", options)
        check_part(given.num_parts, given.part_index)
        if not given.round_batch:
            raise OperatorError(
                "LibSVMIter always fills its last batch. Leave round_batch out, and use the batch's pad."
            )
        if len(given.data_shape) != 1 or len(given.label_shape) != 1:
            raise OperatorError("LibSVMIter's rows are vectors. Give data_shape and label_shape as (columns,).")
        if (given.label_libsvm == "NULL") != (given.label_shape == (1,)):
            raise OperatorError("Give LibSVMIter both label_libsvm and a label_shape of several columns, or neither.")
        self._data = SparseTable(files_at(given.data_libsvm), given.data_shape[0], "data_shape")
        self._labels, count, name = None, len(self._data), name_of(given.data_libsvm)
        if given.label_libsvm != "NULL":
            self._labels = SparseTable(files_at(given.label_libsvm), given.label_shape[0], "label_shape")
            if len(self._labels) != count:
                raise OperatorError(
                    f"Cannot load {name_of(given.label_libsvm)}: it has {len(self._labels)} rows of labels, and {name} "
                    f"has {count} of data. Give each a row for every sample."
                )
        self._start, stop = (count * (given.part_index + end) // given.num_parts for end in (0, 1))
        if self._start == stop:
            raise OperatorError(f"Part {given.part_index} of the {count} rows of {name} is empty. Lower num_parts.")
        super().__init__(given, stop - self._start, round_batch=True)

    def _read(self, positions: range) -> Rows:
        given, index = self._options, np.array(positions) % self._count

        def matrix(parts: tuple[np.ndarray, ...], shape: Shape) -> Any:
            return nd.sparse.csr_matrix(parts, (len(index), *shape), cpu(), given.dtype)

        labels, data = self._data.take(self._start + index)
        if self._labels is None:
            return matrix(data, given.data_shape), labels.astype(given.dtype), index
        return (
            matrix(data, given.data_shape),
            matrix(self._labels.take(self._start + index)[1], given.label_shape),
            index,
        )
