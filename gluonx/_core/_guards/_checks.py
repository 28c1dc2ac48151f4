"""Checking, before each call, that the slots which a trace may have read still hold the same."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from .._array import BaseArray
from ._slots import MISSING, MOST_ITEMS, Contents, Part, Path, Slot, pairs


class Guard(NamedTuple):
    """A slot, and the tokens of what it held."""

    slot: Slot
    tokens: list[tuple[Path, object]]

    def difference(self, now: Contents) -> str | None:
        """The words for the first part of the slot that has changed, if any has."""
        if now.tokens == self.tokens:
            return None
        differing = (old for old, new in zip(self.tokens, now.tokens, strict=False) if old != new)
        return self.slot.describe(next(differing, ((),))[0])


class Namespace(NamedTuple):
    """An object's ``__dict__``, and the mentioned attributes that it had. Gaining another changes what code reads."""

    slot: Slot
    had: frozenset[str]


class _Snapshot:
    """The very objects that the slots and their containers hold now. Comparing with these takes no Python loop."""

    def __init__(self, guards: Sequence[Guard], namespaces: Sequence[Namespace]) -> None:
        self.sized: list[Any] = [namespace.slot.holder for namespace in namespaces]
        self.holders: list[Any] = []
        self.keys: list[Any] = []
        self.values: list[object] = []
        # The guards of arrays, which must not be kept alive, and of what can change without being replaced.
        self.slow: list[Guard] = []
        for guard in guards:
            slot, value = guard.slot, guard.slot.get()
            contents = Contents(value)
            if contents.arrays or contents.volatile:
                self.slow.append(guard)
                continue
            if value is MISSING and isinstance(slot.holder, Mapping):
                self.sized.append(slot.holder)
            else:
                self._add(slot.holder, slot.key, value)
            for _, items in contents.containers:
                if not isinstance(items, tuple):
                    self.sized.append(items)
                    for key, item in pairs(items) if len(items) <= MOST_ITEMS else ():
                        self._add(items, key, item)
        self.sized = list({id(each): each for each in self.sized}.values())
        self.lengths = list(map(len, self.sized))

    def _add(self, holder: object, key: object, value: object) -> None:
        self.holders.append(holder)
        self.keys.append(key)
        self.values.append(value)

    def holds(self) -> bool:
        try:
            return list(map(len, self.sized)) == self.lengths and all(
                map(operator.is_, map(operator.getitem, self.holders, self.keys), self.values)
            )
        except LookupError:
            return False


class Guards:
    """What must be as it was for a program to be right.

    Args:
        names: The attributes that the code mentions.
        arrays: The guarded slots' arrays before the trace. Those that were one object must stay so, and no others.
        pinned: The parts that must stay the very same array, since the program takes it for a parameter's.
        spent: The words for what the trace itself used up, such as NumPy's generator. The guards then never hold.
    """

    def __init__(
        self,
        guards: Sequence[Guard],
        namespaces: Sequence[Namespace],
        names: Collection[str],
        arrays: Sequence[BaseArray],
        pinned: Sequence[tuple[Part, BaseArray]],
        spent: str | None,
    ) -> None:
        self._guards, self._namespaces, self._names = guards, namespaces, frozenset(names)
        self._aliases = _aliases(arrays)
        self._pinned = pinned
        self._spent = spent
        self._snapshot: _Snapshot | None = None
        self._suspect: Guard | None = None  # the one that failed last is the likeliest to fail again

    def broken(self) -> str | None:
        """The words for something that has changed, or None if the program may be used."""
        if self._spent:
            return self._spent
        snapshot = self._snapshot
        if snapshot is not None and snapshot.holds():
            return self._compare(snapshot.slow) if snapshot.slow else None
        suspect = self._suspect
        if suspect and (change := suspect.difference(Contents(suspect.slot.get()))):
            return change
        snapshot = _Snapshot(self._guards, self._namespaces)
        change = self._gained() or self._compare(self._guards)
        if change is None:
            self._snapshot = snapshot
        return change

    def _gained(self) -> str | None:
        for slot, had in self._namespaces:
            for name in self._names.intersection(slot.holder) - had:
                return slot.label.replace("{}", name, 1)
        return None

    def _compare(self, guards: Sequence[Guard]) -> str | None:
        arrays: list[tuple[Guard, Path, BaseArray]] = []
        for guard in guards:
            now = Contents(guard.slot.get())
            if change := guard.difference(now):
                self._suspect = guard
                return change
            arrays += [(guard, path, array) for path, array in now.arrays]
        moved = map(operator.ne, _aliases([array for *_, array in arrays]), self._aliases)
        for guard, path, _ in itertools.compress(arrays, moved):
            return guard.slot.describe(path)
        return next((part.slot.describe(part.path) for part, array in self._pinned if part.get() is not array), None)


def _aliases(arrays: Sequence[BaseArray]) -> list[int]:
    """For each array, the position of the first that is the same object."""
    first: dict[int, int] = {}
    return [first.setdefault(id(array), position) for position, array in enumerate(arrays)]
