"""What the iterators that read files share: epochs, and the filling of an epoch's last batch."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from .. import nd
from .._errors import OperatorError, UsageError
from ..context import cpu
from ..formats import name_of
from ..nd import NDArray
from ._base import DataBatch, DataDesc, DataIter
from ._options import Options

# Data, labels and sample numbers, in NumPy. Sparse ones are NDArrays already.
Rows = tuple[Any, ...]


class MXDataIter(DataIter):
    """The base of the iterators that read files. A batch has one array of data and one of labels, on ``cpu(0)``.

    With ``round_batch`` the last batch is filled from the start of the data, and the next epoch begins after those
    samples. Without it, the filling is left over from the batch before. Either way ``pad`` counts it.
    """

    def __init__(self, options: Options, count: int, round_batch: bool) -> None:
        super().__init__(options.batch_size)
        self._count = count
        self._round_batch = round_batch
        # Positions run on from lap to lap of the data. An epoch ends with the lap that it began in.
        self._position, self._end = 0, count
        self._rows: Rows = ()
        self._batch: DataBatch | None = None
        self._repeats = False
        self.first_batch: DataBatch | None = None
        self.first_batch = first = self.next()  # so that a bad file fails here
        self.provide_data = [DataDesc(options.data_name, first.data[0].shape, first.data[0].dtype)]
        self.provide_label = [DataDesc(options.label_name, first.label[0].shape, first.label[0].dtype)]

    def _read(self, positions: range) -> Rows:
        raise NotImplementedError

    def _span(self, start: int) -> range:
        stop = start + self.batch_size
        return range(start, stop if self._round_batch else min(stop, self._end))

    def reset(self) -> None:
        """Start the next epoch."""
        if self.first_batch is None:  # or else nothing has been taken from this one
            self._position = max(self._position, self._end)
            self._end = (self._position // self._count + 1) * self._count
            self._batch = None

    def debug_skip_load(self) -> None:
        """Give one batch again and again without end, to time a loop without its reading."""
        self._repeats = True

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        if self.first_batch is not None or (self._repeats and self._batch is not None):
            self.first_batch = None
            return True
        if self._position >= self._end:
            return False
        positions = self._span(self._position)
        self._position = positions.stop  # first, so that the caller may go on past a bad batch
        rows = self._read(positions)
        if len(positions) < self.batch_size:
            before = self._rows or [np.zeros_like(each, shape=(self.batch_size, *each.shape[1:])) for each in rows]
            rows = tuple(np.concatenate([new, old[len(new) :]]) for new, old in zip(rows, before, strict=True))
        if not self._round_batch:
            self._rows = rows
        data, label, index = rows
        label = label.reshape(-1) if label.size == len(label) else label
        arrays = ([each if isinstance(each, NDArray) else nd.array(each, cpu(), each.dtype)] for each in (data, label))
        pad = max(positions.start + self.batch_size - self._end, 0)
        self._batch = DataBatch(next(arrays), next(arrays), pad, index.astype(np.uint64))
        return True

    def next(self) -> DataBatch:
        """The next batch."""
        if not self.iter_next():
            raise StopIteration
        return self._present()

    def _present(self) -> DataBatch:
        if self._batch is None:
            raise UsageError(f"The {type(self).__name__} is not at a batch. Call iter_next() first.")
        return self._batch

    def getdata(self) -> NDArray:
        """The present batch's data, as one array."""
        return self._present().data[0]

    def getlabel(self) -> NDArray:
        """The present batch's labels, as one array."""
        return self._present().label[0]

    def getindex(self) -> np.ndarray:
        """The numbers of the present batch's samples."""
        return self._present().index

    def getpad(self) -> Any:
        """How many samples at the present batch's end only fill it up."""
        return self._present().pad


def files_at(paths: str, ignored: tuple[str, ...] = ()) -> list[str]:
    """The files that an option names: a file, a folder of them in sorted order, or several such joined by ``;``."""
    found = []
    for path in [paths] if os.path.exists(paths) else paths.strip(";").split(";"):
        if not os.path.isdir(path):
            found.append(path)
            continue
        inside = [os.path.join(path, name) for name in sorted(os.listdir(path)) if not name.startswith(".")]
        # Spark and Hadoop leave empty files beside their output.
        files = [file for file in inside if os.path.isfile(file) and os.path.getsize(file)]
        files = [file for file in files if not file.endswith(ignored)]
        if not files:
            raise OperatorError(f"Cannot load {name_of(path)}: it is a folder with no data files in it.")
        found += files
    return found
