"""Batches from arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import nd
from .._core import Kinds, view_as
from .._errors import UsageError
from ..context import current_context
from ..nd import NDArray
from ._base import DataBatch, DataDesc, DataIter, check_batching

_Named = list[tuple[str, Any]]


class NDArrayIter(DataIter):
    """Batches of the rows of arrays.

    Args:
        data: An array, a list of them, or a dict of them, which is taken in the order of its sorted names. NumPy arrays
            become float32, unless that would round integers. An ``h5py.Dataset`` is read a batch at a time.
        label: Likewise, or None.
        shuffle: Reorder the samples at each ``reset``, by ``np.random``. As in MXNet, NDArrays then become float32 too.
        last_batch_handle: What becomes of samples that do not fill a batch. ``"pad"`` adds the first ones again,
            ``"discard"`` drops them, and ``"roll_over"`` starts the next epoch with them, counted in its first ``pad``.
        layout: The samples lie along the axis ``N``, or the first in an array that has too few.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        check_batching(batch_size, last_batch_handle)
        if DataDesc.get_batch_axis(layout) < 0:
            raise UsageError(f"layout needs an N for the axis of the samples, and is {layout!r}.")
        super().__init__(int(batch_size))
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.layout = layout
        self.data, self.label = _named(data, data_name, shuffle), _named(label, label_name, shuffle)
        if not self.data:
            raise UsageError("NDArrayIter needs at least one array as data.")
        lengths = {name: array.shape[self._axis(array)] for name, array in self.data + self.label}
        if len(set(lengths.values())) > 1:
            raise UsageError(f"The arrays of an NDArrayIter need the same number of samples, and have {lengths}.")
        self.num_data = lengths[self.data[0][0]]
        self.num_source = len(self.data) + len(self.label)
        self.idx = np.arange(self.num_data)
        self.cursor = -self.batch_size
        self._held: dict[str, list[np.ndarray]] = {}
        self.reset()

    @property
    def data_list(self) -> list[Any]:
        """The arrays of the data, and then of the labels."""
        return [array for _, array in self.data + self.label]

    @property
    def provide_data(self) -> list[DataDesc]:
        """The name, shape and dtype of each array in a batch's ``data``."""
        return [self._describe(*pair) for pair in self.data]

    @property
    def provide_label(self) -> list[DataDesc]:
        """The name, shape and dtype of each array in a batch's ``label``."""
        return [self._describe(*pair) for pair in self.label]

    def _axis(self, array: Any) -> int:
        axis = DataDesc.get_batch_axis(self.layout)
        return axis if axis < len(array.shape) else 0

    def _describe(self, name: str, array: Any) -> DataDesc:
        shape = list(array.shape)
        shape[self._axis(array)] = self.batch_size
        return DataDesc(name, tuple(shape), array.dtype if isinstance(array, NDArray) else np.float32, self.layout)

    def reset(self) -> None:
        """Start the next epoch, with any samples that roll over."""
        left = self.num_data - self.cursor
        if self.last_batch_handle == "roll_over" and 0 < left < self.batch_size:
            self._held = {field: self._gather(field) for field in ("data", "label")}
            self._start(left)
        else:
            self._start(0)

    def hard_reset(self) -> None:
        """Start the next epoch, and drop any samples that would roll over."""
        self._start(0)

    def _start(self, held: int) -> None:
        # The samples that rolled over stand before position 0.
        self.cursor = -held - self.batch_size
        self._first = -held
        if self.shuffle:
            np.random.shuffle(self.idx)
            self.data, self.label = self._shuffled(self.data), self._shuffled(self.label)

    def _shuffled(self, arrays: _Named) -> _Named:
        return [
            (name, _like(self._take(array, self.idx), array) if isinstance(array, NDArray) else array)
            for name, array in arrays
        ]

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether any samples are left for it."""
        self.cursor += self.batch_size
        return self.cursor < self.num_data

    def next(self) -> DataBatch:
        """The next whole batch."""
        if not self.iter_next() or (self.last_batch_handle != "pad" and self.cursor + self.batch_size > self.num_data):
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad())

    def getdata(self) -> list[NDArray]:
        """The present batch's data."""
        return [_like(rows, array) for rows, (_, array) in zip(self._gather("data"), self.data, strict=True)]

    def getlabel(self) -> list[NDArray]:
        """The present batch's labels."""
        return [_like(rows, array) for rows, (_, array) in zip(self._gather("label"), self.label, strict=True)]

    def getpad(self) -> int:
        """How many samples were added at the present batch's end, or rolled over to its start."""
        if self.last_batch_handle == "pad":
            return max(self.cursor + self.batch_size - self.num_data, 0)
        return -self.cursor if self._first == self.cursor else 0

    def _gather(self, field: str) -> list[np.ndarray]:
        if not self._first <= self.cursor < self.num_data:
            raise UsageError("The NDArrayIter is not at a batch. Call iter_next() first, and reset() after the last.")
        end = self.cursor + self.batch_size
        end = end if self.last_batch_handle == "pad" else min(end, self.num_data)
        positions = np.arange(max(self.cursor, 0), end) % self.num_data
        arrays = [array for _, array in getattr(self, field)]
        batch = [self._take(array, positions) for array in arrays]
        if self.cursor >= 0:
            return batch
        parts = zip(self._held[field], batch, strict=True)
        return [np.concatenate(pair, self._axis(array)) for pair, array in zip(parts, arrays, strict=True)]

    def _take(self, array: Any, positions: np.ndarray) -> np.ndarray:
        axis = self._axis(array)
        if isinstance(array, NDArray):
            return np.asarray(array).take(positions, axis)
        # HDF5 reads only distinct rows, in increasing order.
        rows, order = np.unique(self.idx[positions], return_inverse=True)
        return array[(slice(None),) * axis + (rows,)].take(order, axis)


def _like(rows: np.ndarray, source: Any) -> NDArray:
    if isinstance(source, NDArray):
        array = nd.array(rows, source.context, source.dtype)
        return array.tostype("csr") if source.stype == "csr" else view_as(source._kind, array)
    if nd.would_round(rows):
        raise UsageError(
            f"NDArrayIter makes the HDF5 data set {source.name} float32, which would round its integers. "
            "Give it as an array, which dataset[:] is, or use gluon.data.DataLoader."
        )
    return nd.array(rows)


def _named(arrays: Any, name: str, shuffle: bool) -> _Named:
    if arrays is None:
        return []
    if hasattr(arrays, "shape"):
        arrays = [arrays]
    if isinstance(arrays, (list, tuple)):
        arrays = {name if len(arrays) == 1 else f"_{number}_{name}": array for number, array in enumerate(arrays)}
    if not isinstance(arrays, Mapping):
        raise TypeError(f"{name} must be an array, or a list or dict of arrays, not a {type(arrays).__name__}.")
    return [(key, _as_source(key, arrays[key], shuffle)) for key in sorted(arrays)]


def _as_source(name: str, array: Any, shuffle: bool) -> Any:
    if not (type(array).__module__.startswith("h5py.") or (isinstance(array, NDArray) and not shuffle)):
        array = _converted(name, array)
    if not array.shape:
        raise TypeError(f"{name} is one number. A list is taken as several arrays, so give np.array(values).")
    return array


def _converted(name: str, array: Any) -> NDArray:
    ctx = array.context if isinstance(array, NDArray) else current_context()
    try:
        values = np.asarray(array.toarray() if hasattr(array, "toarray") else array)  # SciPy's sparse matrices
        if isinstance(array, Kinds.np):
            return view_as(Kinds.np, nd.array(values, ctx, values.dtype))
        return nd.keeping_ids(values, ctx)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers, and is a {type(array).__name__}: {error}") from None
