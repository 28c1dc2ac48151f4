"""What all iterators share: batches, their descriptions, and the protocol."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .._errors import UsageError


class _NameAndShape(NamedTuple):
    name: str
    shape: Any


class DataDesc(_NameAndShape):
    """The pair ``(name, shape)`` of one array of a batch, which also has a ``dtype`` and a ``layout``."""

    dtype: Any = np.float32
    layout: str | None = "NCHW"

    def __new__(cls, name: str, shape: Any, dtype: Any = np.float32, layout: str | None = "NCHW") -> Self:
        self = super().__new__(cls, name, shape)
        self.dtype, self.layout = dtype, layout
        return self

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Where ``N`` is in a layout: 0 for None, and -1 if it has none."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Sequence[Any]], types: Any) -> list[DataDesc]:
        """Descriptions from ``(name, shape)`` pairs, and ``(name, dtype)`` pairs or None for float32."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name]) for name, shape, *_ in shapes]


class DataBatch:
    """Lists of arrays, ``data`` and ``label``. ``pad`` counts the samples that only fill the batch up.

    ``index`` numbers the samples. The other three are for iterators whose shapes change from batch to batch.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            if arrays is not None and not isinstance(arrays, (list, tuple)):
                raise UsageError(f"A DataBatch's {name} is a list of arrays, not a {type(arrays).__name__}: give [x].")
        self.data = data
        self.label = label
        self.pad = pad
        self.index = index
        self.bucket_key = bucket_key
        self.provide_data = provide_data
        self.provide_label = provide_label

    def __str__(self) -> str:
        data, label = ([array.shape for array in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """An iterator of ``DataBatch``. A subclass defines ``next``, or ``iter_next`` and the ``get`` methods.

    By custom it also has ``provide_data`` and ``provide_label``, which are lists of ``DataDesc``.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def reset(self) -> None:
        """Start the next epoch."""

    def next(self) -> DataBatch:
        """The next batch. It raises ``StopIteration`` at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def iter_next(self) -> Any:
        """Move to the next batch, and say whether there is one."""

    def getdata(self) -> Any:
        """The present batch's data."""

    def getlabel(self) -> Any:
        """The present batch's labels."""

    def getindex(self) -> Any:
        """The numbers of the present batch's samples, or None."""

    def getpad(self) -> Any:
        """How many samples only fill the present batch up."""


def check_batching(batch_size: Any, last_batch_handle: str) -> None:
    """Refuse a batch size or a way to end the epoch that makes no sense."""
    if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
        raise UsageError(f"batch_size must be a positive integer, not {batch_size!r}.")
    if last_batch_handle not in ("pad", "discard", "roll_over"):
        raise UsageError(f"last_batch_handle must be 'pad', 'discard' or 'roll_over', not {last_batch_handle!r}.")


def check_part(num_parts: int, part_index: int) -> None:
    """Refuse a part that does not exist."""
    if not 0 <= part_index < num_parts:
        raise UsageError(f"part_index must be from 0 to num_parts - 1, but they are {part_index} and {num_parts}.")
