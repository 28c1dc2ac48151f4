"""Data sets: anything with a length and samples by index."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from .. import recordio
from .._core import as_active_kind, is_np_array
from .._errors import UsageError
from ..nd import NDArray
from ._rows import rows
from .sampler import FilterSampler, Sampler, SequentialSampler

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """A subclass defines ``__getitem__`` and ``__len__``. A sample is one value or a tuple, such as (image, label)."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The samples for which ``fn(sample)`` is true. Every sample is read now."""
        return _SampledDataset(self, FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Part ``index`` of ``num_shards`` consecutive parts. The first ones take a sample more if it is uneven."""
        if not 0 <= index < num_shards:
            raise UsageError(f"shard needs 0 <= index < num_shards, and got index {index} of {num_shards} shards.")
        size, longer = divmod(len(self), num_shards)
        return _SampledDataset(self, SequentialSampler(size + (index < longer), size * index + min(index, longer)))

    def take(self, count: int | None) -> Dataset:
        """The first ``count`` samples, or all of them if there are fewer or ``count`` is None."""
        return _SampledDataset(self, SequentialSampler(len(self) if count is None else min(count, len(self))))

    def sample(self, sampler: Sampler) -> Dataset:
        """The samples at the indices of one pass through ``sampler``."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"sample takes a gluon.data.Sampler, not a {type(sampler).__name__}.")
        return _SampledDataset(self, sampler)

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """The results of ``fn``, which gets a tuple's fields as separate arguments.

        It runs at each read, or with ``lazy=False`` once for every sample now.
        """
        if not callable(fn):
            raise TypeError(f"A transform must be callable, not a {type(fn).__name__}. Join several with Compose.")
        transformed = _LazyTransformDataset(self, fn)
        return transformed if lazy else SimpleDataset([transformed[index] for index in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """``transform`` for the first field alone, which leaves labels as they are."""
        return self.transform(_TransformFirstClosure(fn) if callable(fn) else fn, lazy)


class SimpleDataset(Dataset):
    """The items of a list or the rows of an array."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]


class ArrayDataset(Dataset):
    """Tuples with a field from each of some lists, arrays or data sets of one length. One alone gives bare samples.

    An NDArray of one axis gives NumPy scalars, so its batches have shape ``(batch,)``.
    """

    def __init__(self, *args: Any) -> None:
        if not args:
            raise UsageError("ArrayDataset needs at least one array.")
        lengths = [len(data) for data in args]
        if len(set(lengths)) > 1:
            raise UsageError(f"The arrays of an ArrayDataset must have the same length, and these have {lengths}.")
        self._length = lengths[0]
        self._data = [data.asnumpy() if _gives_scalars(data) else data for data in args]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, idx: Any) -> Any:
        fields = tuple(data[idx] for data in self._data)
        return fields if len(fields) > 1 else fields[0]


def _gives_scalars(data: Any) -> bool:
    # With the switch off, only its elements can tell the loader that a vector is `np`'s.
    return isinstance(data, NDArray) and data.ndim == 1 and (data._kind is NDArray or is_np_array())


class RecordFileDataset(Dataset):
    """The records of a ``.rec`` file as bytes, in the order of the ``.idx`` file beside it, if there is one."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self.filename = os.fspath(filename)
        self.idx_file = os.path.splitext(self.filename)[0] + ".idx"
        self._record = recordio.MXIndexedRecordIO(self.idx_file, self.filename, "r")
        self._record._entries()  # to refuse a bad index now

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: Any) -> Any:
        return self._record._read_at(idx)


class _LazyTransformDataset(Dataset):
    def __init__(self, data: Any, fn: Callable[..., Any]) -> None:
        self._data = data
        self._fn = fn

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _TransformFirstClosure:
    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn = fn

    def __call__(self, first: Any, *rest: Any) -> Any:
        return (self._fn(first), *rest) if rest else self._fn(first)


class _SampledDataset(Dataset):
    def __init__(self, dataset: Any, sampler: Iterable[int]) -> None:
        self._dataset = dataset
        self._indices = list(iter(sampler))

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, idx: Any) -> Any:
        if isinstance(idx, slice):
            return _SampledDataset(self._dataset, self._indices[idx])
        return self._dataset[self._indices[idx]]


class _DownloadedDataset(Dataset):
    """Samples and labels that a subclass's ``_get_data`` reads from the folder ``_root``."""

    def __init__(self, root: str | os.PathLike[str], transform: Callable[..., Any] | None) -> None:
        self._root = os.path.expanduser(root)
        self._transform = transform
        self._data: Any = None
        self._label: Any = None
        self._get_data()

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        sample = as_active_kind((self._data[idx], self._label[idx]))
        return sample if self._transform is None else self._transform(*sample)

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data.")


def _whole_batch(dataset: Any, indices: list[Any]) -> Any:
    """What stacking these samples would give, if they are plain rows of arrays, and otherwise None."""
    getter = getattr(type(dataset), "__getitem__", None)
    if getter in (ArrayDataset.__getitem__, SimpleDataset.__getitem__):
        columns = dataset._data if getter is ArrayDataset.__getitem__ else [dataset._data]
    elif getter is _DownloadedDataset.__getitem__ and dataset._transform is None:
        columns = [dataset._data, dataset._label]
    else:
        columns = [dataset]
    fields = [rows(column, indices) for column in columns]
    if any(field is None for field in fields):
        return None
    return fields if len(fields) > 1 else fields[0]
