"""A sampler that strides through a data set."""

from __future__ import annotations

from collections.abc import Iterator

from ..._errors import UsageError
from ...data import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Every ``interval``-th index below ``length`` from 0. With ``rollover``, then those from 1, from 2 and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 0 < interval <= length:
            raise UsageError(f"interval must be between 1 and the length, {length}, and is {interval}.")
        self._length = length
        self._interval = interval
        self._rollover = rollover

    def __iter__(self) -> Iterator[int]:
        for start in range(self._interval if self._rollover else 1):
            yield from range(start, self._length, self._interval)

    def __len__(self) -> int:
        return self._length if self._rollover else len(range(0, self._length, self._interval))
