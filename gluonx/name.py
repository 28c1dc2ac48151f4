"""The counters behind automatic names such as ``dense0``."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Self

from ._core import fork_safe_lock

__all__ = ["NameManager", "Prefix"]

_COUNTING = fork_safe_lock()


class NameManager:
    """Numbers each kind of block from 0. A ``with`` block on a new one starts the numbering afresh."""

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """``name`` if there is one, and otherwise ``hint`` with its next number."""
        if name:
            return name
        with _COUNTING:
            number = self._counter.get(hint, 0)
            self._counter[hint] = number + 1
        return f"{hint}{number}"

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


class Prefix(NameManager):
    """A name manager that puts ``prefix`` before every name."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_entered: ContextVar[tuple[NameManager, ...]] = ContextVar("name_managers", default=(NameManager(),))


def _current() -> NameManager:
    return _entered.get()[-1]
