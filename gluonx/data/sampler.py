"""The order in which a data set is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._errors import UsageError

__all__ = ["BatchSampler", "BucketSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """A source of indices. A subclass defines ``__iter__`` and ``__len__``."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __len__(self) -> int:
        raise _NoLengthError(f"{type(self).__name__} must define __len__.")


class _NoLengthError(NotImplementedError, TypeError):
    """``list(sampler)`` asks for the length as a hint, and goes on without it only after a TypeError."""


class SequentialSampler(Sampler):
    """``length`` consecutive indices from ``start``."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length = length
        self._start = start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """The indices below ``length``, in a new order each time. The order follows ``np.random.seed``, as in MXNet."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(np.random.permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which ``fn(sample)`` is true. The whole data set is read once, at the start."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """Lists of ``batch_size`` indices from ``sampler``.

    ``last_batch`` says what becomes of a short last list: ``"keep"``, ``"discard"``, or ``"rollover"`` into the start
    of the next epoch.
    """

    def __init__(self, sampler: Any, batch_size: Any, last_batch: str = "keep") -> None:
        if not isinstance(batch_size, (int, float, np.integer, np.floating)) or batch_size < 1 or batch_size % 1:
            raise UsageError(f"batch_size must be a positive whole number, not {batch_size!r}.")
        if last_batch not in ("keep", "discard", "rollover"):
            raise UsageError(f"last_batch must be 'keep', 'discard' or 'rollover', not {last_batch!r}.")
        self._sampler = sampler
        self._batch_size = int(batch_size)
        self._last_batch = last_batch
        self._prev: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        batch, self._prev = self._prev, []
        for index in self._sampler:
            batch.append(index)
            if len(batch) == self._batch_size:
                yield batch
                batch = []
        if self._last_batch == "rollover":
            self._prev = batch
        elif batch and self._last_batch == "keep":
            yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")


class BucketSampler(Sampler):
    """Lists of ``batch_size`` indices of samples that have similar ``lengths``, for a loader's ``batch_sampler``.

    With ``batchify.Pad`` and the same ``round_to``, little is padded and batches have few shapes. ``shuffle`` mixes the
    samples of each rounded length, and the order of the batches, by ``np.random``. At most one batch is short.
    """

    def __init__(self, lengths: Any, batch_size: int, round_to: int = 1, shuffle: bool = False) -> None:
        lengths = np.asarray(lengths)
        if lengths.ndim != 1 or lengths.dtype.kind not in "iuf":
            raise UsageError("lengths must have one number for each sample, as [len(x) for x in samples] does.")
        if not isinstance(round_to, int | np.integer) or round_to < 1:
            raise UsageError(f"round_to must be a positive whole number, not {round_to!r}.")
        self._buckets, self._shuffle = np.ceil(lengths / round_to), shuffle
        self._places = list(BatchSampler(range(len(lengths)), batch_size))

    def __iter__(self) -> Iterator[list[int]]:
        ordered = np.random.permutation if self._shuffle else np.arange
        indices = ordered(len(self._buckets))
        indices = indices[np.argsort(self._buckets[indices], kind="stable")]
        return iter([indices[self._places[number]].tolist() for number in ordered(len(self))])

    def __len__(self) -> int:
        return len(self._places)
