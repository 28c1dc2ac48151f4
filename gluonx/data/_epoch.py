"""One loop over a loader's batch sampler, and how far the user has come in it."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from .._streams import random_restorer, random_snapshot
from ._sampler_state import is_sized, packed, sampler_restorer, sampler_state, unpacked

# A sampler may be endless, so saving reads only so many batches more than the length that it states.
_BEYOND_LENGTH = 2**12
# A length above this stands for an endless sampler.
_LONGEST = 2**22


class Epoch:
    """Gives the batch sampler's lists of indices, and keeps each until its batch has been handed to the user.

    With ``saved``, a result of ``save``, it gives the rest of that epoch.
    """

    def __init__(self, sampler: Any, saved: dict[str, Any] | None = None) -> None:
        self._sampler = sampler
        self.handed: int = saved["handed"] if saved else 0
        self.seeds: list[int] | None = saved["seeds"] if saved else None  # of worker processes
        self.is_open = True  # whether a loop is running over it
        self._coming = collections.deque(unpacked(saved["coming"]) if saved else ())
        self._given = 0  # how many of those are being loaded
        # What the sampler started from. None once it has no more batches.
        self._start: dict[str, Any] | None = saved["start"] if saved else None
        self._source: Iterator[Any] | None = iter(()) if saved and self._start is None else None

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Epoch:
        if self._source is None and self._start is None:
            own = {} if is_sized(self._sampler) else sampler_state(self._sampler)
            self._start, self._source = {"random": random_snapshot(), "sampler": own}, iter(self._sampler)
        elif self._source is None and self._start is not None:
            self._source = self._replayed(self._start)
        return self

    def __next__(self) -> list[Any]:
        if self._given == len(self._coming) and not self._draw():
            raise StopIteration
        self._given += 1
        return list(self._coming[self._given - 1])

    def hand_over(self) -> None:
        """Count the oldest batch as the user's."""
        self._coming.popleft()
        self._given -= 1
        self.handed += 1

    def save(self) -> dict[str, Any] | None:
        """Its rest as plain data, or None if it has not begun. This runs the sampler to its end, if it has one."""
        if self._source is None:
            return None
        most = _length(self._sampler) + _BEYOND_LENGTH
        while self._start is not None and len(self._coming) < most:
            self._draw()
        return {"handed": self.handed, "coming": packed(list(self._coming)), "seeds": self.seeds, "start": self._start}

    def _draw(self) -> bool:
        samples = None if self._source is None else next(self._source, None)
        if samples is None:
            self._start = None
        else:
            self._coming.append(list(samples))
        return samples is not None

    def _replayed(self, start: dict[str, Any]) -> Iterator[Any]:
        """The sampler's iterator as it was when saved. A generator cannot be stored, so it is run again to there."""
        undo = random_restorer(random_snapshot())
        try:
            random_restorer(start["random"])()
            sampler_restorer(self._sampler, start["sampler"])()
            source = iter(self._sampler)
            collections.deque(itertools.islice(source, self.handed + len(self._coming)), maxlen=0)
        finally:
            undo()
        return source


def _length(sampler: Any) -> int:
    try:
        length = len(sampler)
    except (TypeError, NotImplementedError, OverflowError):
        return 0
    return length if length <= _LONGEST else 0
