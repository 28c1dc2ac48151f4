"""Spans, counters and marks of the user's own."""

from __future__ import annotations

from typing import Self

from .._errors import UsageError
from ._recording import RECORDING, now

_SCOPES = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A category, under which its objects appear in the trace and in the statistics."""

    def new_task(self, name: str) -> Task:
        """A ``Task`` of this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A ``Frame`` of this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """A ``Counter`` of this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A ``Marker`` of this domain."""
        return Marker(self, name)


class _Member(_Named):
    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain


class _Span(_Member):
    _start: float | None = None

    def start(self) -> None:
        """Begin a span."""
        self._start = now()

    def stop(self) -> None:
        """End the span, and record it."""
        if self._start is None:
            raise UsageError(f"{self.name!r} has not been started. Call start() first.")
        RECORDING.note("X", self.domain.name, self.name, self._start, dur=now() - self._start)


class Task(_Span):
    """A piece of work, timed from ``start`` to ``stop``."""


class Frame(_Span):
    """One round of a loop, timed from ``start`` to ``stop``."""


class Event(_Span):
    """A span that has no domain, timed from ``start`` to ``stop``."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Member):
    """A number whose changes are recorded. It takes ``+=`` and ``-=``."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(domain, name)
        self._value = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Make it ``value``."""
        self._value = int(value)
        RECORDING.note("C", self.domain.name, self.name, now(), args={self.name: self._value})

    def increment(self, delta: int = 1) -> None:
        """Add ``delta``."""
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Subtract ``delta``."""
        self.set_value(self._value - delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Member):
    """A name for instants."""

    def mark(self, scope: str = "process") -> None:
        """Record this instant. ``scope`` is how far its line reaches, such as ``"global"`` or ``"thread"``."""
        if scope not in _SCOPES:
            raise UsageError(f"scope must be one of {', '.join(_SCOPES)}, not {scope!r}.")
        RECORDING.note("i", self.domain.name, self.name, now(), s=_SCOPES[scope])
