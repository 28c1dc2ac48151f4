"""What traced code did to its slots: undoing that after the trace, and doing it again after each call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from ...context import Context
from .._array import BaseArray
from .._nests import map_leaves
from ._slots import MISSING, Path, Slot, follow, items_in, pairs
from ._survey import Seen


class Late:
    """A leaf whose value is ``find(outputs, ctx)`` on each call."""

    def __init__(self, find: Callable[[Any, Context], object]) -> None:
        self.find = find


class Edit(NamedTuple):
    """A change to the container at ``path`` in a slot or, if that is None, a new value for the slot."""

    slot: Slot
    path: Path | None
    change: Callable[[Any, Any], None]
    value: Any
    has_arrays: bool = False


def _rebind(slot: Slot, value: object) -> None:
    slot.set(value)


def _extend(items: Any, tail: Sequence[object]) -> None:
    items.extend(tail)


def _replace(items: Any, new: Any) -> None:
    items.clear()
    items.update(new) if isinstance(items, dict) else items.extend(new)


def _set_items(items: Any, changed: Mapping[Any, object]) -> None:
    for key, item in changed.items():
        if item is MISSING:
            items.pop(key, None)
        else:
            items[key] = item


def _difference(before: Any, now: Any) -> tuple[Callable[[Any, Any], None], Any] | None:
    """How to bring about in a container what has happened to it."""
    if isinstance(before, dict):
        changed = dict.fromkeys(before.keys() - now.keys(), MISSING)
        changed |= {key: item for key, item in now.items() if before.get(key, MISSING) is not item}
        return (_set_items, changed) if changed else None
    if len(now) == len(before):
        changed = {index: item for index, item in pairs(now) if before[index] is not item}
        return (_set_items, changed) if changed else None
    if len(now) > len(before) and all(map(operator.is_, before, now)):
        return _extend, list(now)[len(before) :]
    return _replace, list(now)


class Writes:
    """Changes to Python state. ``arrays`` are the traced arrays among their values, which the program must return."""

    def __init__(self, arguments: Slot | None) -> None:
        self.arrays: list[Any] = []
        self.edits: list[Edit] = []
        self.arguments = arguments
        # Held while the function is traced for other shapes, when its slots hold that trace's arrays.
        self.lock: AbstractContextManager[object] = nullcontext()

    def position_of(self, array: object) -> int:
        """Its position in ``arrays``, to which it is added if need be."""
        if not any(each is array for each in self.arrays):
            self.arrays.append(array)
        return next(position for position, each in enumerate(self.arrays) if each is array)

    def __bool__(self) -> bool:
        return bool(self.edits)

    def replay(self, outputs: Sequence[BaseArray] | None, ctx: Context, arguments: object = None) -> None:
        """Make the changes, with ``outputs`` for ``arrays``. Without outputs, make those that need none."""

        def filled(leaf: object) -> object:
            return leaf.find(outputs, ctx) if isinstance(leaf, Late) else leaf

        def target(edit: Edit) -> object:
            root = arguments if edit.slot is self.arguments else edit.slot.get()
            return edit.slot if edit.path is None else items_in(follow(root, edit.path))

        edits = [
            edit
            for edit in self.edits
            if (outputs is not None or not edit.has_arrays)
            and (arguments is not None or edit.slot is not self.arguments)
        ]
        with self.lock:
            # All are looked up before any is made, since one may move what another refers to.
            for change, *operands in [(each.change, target(each), map_leaves(filled, each.value)) for each in edits]:
                change(*operands)


def changes_to(seen: Seen, edited: set[int]) -> Iterator[tuple[Edit, Callable[[], None]]]:
    """Each change to a slot and its containers, with how to undo it. ``edited`` has the containers already met."""
    slot = seen.slot
    for (path, items), before in zip(seen.contents.containers, seen.copies, strict=True):
        if id(items) not in edited and (found := _difference(before, items)):
            edited.add(id(items))
            yield Edit(slot, path, *found), lambda items=items, before=before: _replace(items, before)  # type: ignore[misc]
    if (now := slot.get()) is not seen.value and not _is_computed(slot):
        yield Edit(slot, None, _rebind, now), lambda: slot.set(seen.value)


def _is_computed(slot: Slot) -> bool:
    """Whether it is a property, which may give another object each time."""
    return isinstance(getattr(type(slot.owner), slot.key, None), property)
