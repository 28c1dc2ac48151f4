"""A ``DataLoader`` as one of MXNet's iterators."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .. import nd
from .._errors import UsageError
from ..io import DataDesc, DataIter
from ..nd import NDArray

__all__ = ["DataLoaderIter"]


class DataLoaderIter(DataIter):
    """The ``(data, label)`` batches of ``loader`` as ``dtype``, for a Module.

    The first batch sets the shapes. A shorter one is filled up with zeros, which ``pad`` counts.
    """

    def __init__(
        self, loader: Iterable[Any], data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32"
    ) -> None:
        first = next(iter(loader), None)
        if first is None:
            raise UsageError("The loader has no batches. Give it more samples, or last_batch='keep'.")
        if not isinstance(first, (list, tuple)) or len(first) != 2:
            raise UsageError("DataLoaderIter needs batches of (data, label). Give the loader a data set of pairs.")
        super().__init__(len(first[0]))
        self._loader, self.dtype = loader, dtype
        self.provide_data = [DataDesc(data_name, first[0].shape, dtype)]
        self.provide_label = [DataDesc(label_name, first[1].shape, dtype)]
        self._current_batch: Any = None
        self.reset()

    def reset(self) -> None:
        """Start the loader's next epoch."""
        self._iter = iter(self._loader)

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        self._current_batch = next(self._iter, None)
        return self._current_batch is not None

    def _filled(self, field: int) -> list[NDArray]:
        pad, array = self.getpad(), self._current_batch[field].astype(self.dtype)
        return [nd.concat(array, nd.zeros((pad, *array.shape[1:]), array.context, self.dtype), dim=0) if pad else array]

    def getdata(self) -> list[NDArray]:
        """The present batch's data."""
        return self._filled(0)

    def getlabel(self) -> list[NDArray]:
        """The present batch's labels."""
        return self._filled(1)

    def getpad(self) -> int:
        """How many rows of zeros end the present batch."""
        if self._current_batch is None:
            raise UsageError("The DataLoaderIter is not at a batch. Call iter_next() first.")
        if (size := len(self._current_batch[0])) > self.batch_size:
            raise UsageError(f"A batch has {size} samples, and the first had {self.batch_size}. Give them one size.")
        return self.batch_size - size
