"""Comparing the slots with what they held before a trace, to find its writes and its guards."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple

import jax

from .._array import BaseArray
from .._nests import leaves_of, map_leaves
from ._checks import Guard, Guards, Namespace
from ._mentions import Use
from ._slots import MISSING, Contents, Part, Slot, Source
from ._survey import Seen, Survey, is_layer, label_of
from ._writes import Edit, Late, Writes, changes_to


class Carried(NamedTuple):
    """A write that the next call would read.

    If it fills an empty slot, ``outputs`` has its arrays' positions in ``Writes.arrays``, and is None otherwise.
    """

    label: str
    outputs: list[int] | None


class Outcome:
    """What a trace wrote and what it depends on. Making it puts the slots back as they were.

    Args:
        is_traced: Whether an array was made by this trace.
        captured: The id of each outside array that the code used, with its parameter if it has one.
        is_inner: Whether the writes will be replayed at once, in the trace around this one.
    """

    def __init__(
        self,
        survey: Survey,
        is_traced: Callable[[BaseArray], bool],
        captured: Mapping[int, Source | None],
        is_inner: bool,
    ) -> None:
        _add_unforeseen(survey)
        self._survey, self._is_traced, self._captured, self._is_inner = survey, is_traced, captured, is_inner
        # A slot that held one of the trace's own arrays belongs to a closure or an object that the code itself made.
        slots = [seen for seen in survey.seen.values() if not any(is_traced(x) for _, x in seen.contents.arrays)]
        # Where each array in a slot is, by its id.
        self.places = {id(array): Part(seen.slot, path) for seen in slots for path, array in seen.contents.arrays}
        self.writes = Writes(None if survey.arguments is None else survey.arguments.slot)
        self.carried: list[Carried] = []
        # The words for what the code has changed in a way that cannot be undone, such as NumPy's generator.
        self.spent = survey.drawn_from()
        self._used = set(captured)
        self._edited: set[int] = set()
        self._undo: list[Callable[[], None]] = []
        self._existing = {id(seen.value) for seen in slots if seen.contents.containers}
        is_guarded = [self._sort_out(seen) for seen in slots]
        if survey.arguments is not None:
            self._sort_out(survey.arguments)
        for restore in self._undo:
            restore()
        guarded = [seen for seen, flag in zip(slots, is_guarded, strict=True) if flag or _holds_any(seen, self._used)]
        self.guards = _guards(survey, guarded, captured, self.spent)

    def _sort_out(self, seen: Seen) -> bool:
        """Take in the changes to a slot, and say whether it needs a guard."""
        use, is_own = self._survey.use_of(seen), is_layer(seen.slot.owner)
        is_read = Use.READ in use or _holds_any(seen, self._captured)
        changes = list(changes_to(seen, self._edited))
        for edit, restore in changes:
            new, rebinds = list(filter(self._is_new, leaves_of(edit.value))), edit.path is None
            if rebinds and not new and Use.STORED not in use and not self._survey.is_dynamic:
                continue  # gluonx did it, or another thread
            # Plain values that are only logged or counted outside the blocks are like a `print`.
            is_replayed = bool(new) or (rebinds and is_own)
            is_read |= is_replayed and Use.TALLIED in use
            if is_replayed or is_read:
                self._undo.append(restore)
                self.writes.edits.append(edit._replace(value=self._template(edit), has_arrays=bool(new)))
            if is_read and seen is not self._survey.arguments:
                is_first = rebinds and (seen.value is None or seen.value is MISSING)
                outputs = list(map(self.writes.position_of, new)) if is_first else None
                self.carried.append(Carried(seen.slot.describe(edit.path or ()), outputs))
        if is_read and seen.contents.volatile and Contents(seen.value).volatile != seen.contents.volatile:
            self.spent = seen.slot.describe()
        # Storing what is already there shows no change, so it must still be there.
        return is_read or (not changes and (Use.STORED in use or not seen.contents.containers))

    def _is_new(self, leaf: object) -> bool:
        return isinstance(leaf, jax.core.Tracer) or (isinstance(leaf, BaseArray) and self._is_traced(leaf))

    def _template(self, edit: Edit) -> object:
        """The edit's value, with a ``Late`` for whatever a call must not take from this trace, or must not copy."""
        value = edit.value
        if edit.path is None and id(value) in self._existing:
            return Late(lambda outputs, ctx: value)
        return map_leaves(self._late, value)

    def _late(self, leaf: object) -> object:
        if self._is_new(leaf):
            position = self.writes.position_of(leaf)
            return Late(lambda outputs, ctx: outputs[position])
        source = None if self._is_inner else self._captured.get(id(leaf)) or self.places.get(id(leaf))
        if source is None:
            return leaf
        self._used.add(id(leaf))
        return Late(lambda outputs, ctx: source._replica(ctx))


def _holds_any(seen: Seen, arrays: Container[int]) -> bool:
    return any(id(array) in arrays for _, array in seen.contents.arrays)


def _add_unforeseen(survey: Survey) -> None:
    """Make slots of the attributes that were added while the code ran, or replaced without being named."""
    for owner, own, before in list(survey.namespaces):
        for name in {*own, *before}.difference(getattr(type(owner), "_unguarded", ())):
            if own.get(name, MISSING) is not before.get(name, MISSING):
                survey.add_attribute(owner, own, name, before.get(name, MISSING))


def _guards(
    survey: Survey, guarded: Sequence[Seen], captured: Mapping[int, Source | None], spent: str | None
) -> Guards:
    arrays = [(Part(seen.slot, path), array) for seen in guarded for path, array in seen.contents.arrays]
    read = {name for name, use in survey.names.items() if Use.READ in use}
    namespaces = [
        Namespace(
            Slot(own, "", owner, f"`{{}}` of {label_of(owner)}"),
            frozenset([*before, *getattr(type(owner), "_unguarded", ())]),
        )
        for owner, own, before in survey.namespaces
    ]
    return Guards(
        [Guard(seen.slot, seen.contents.tokens) for seen in guarded],
        namespaces,
        read,
        [array for _, array in arrays],
        [(part, array) for part, array in arrays if captured.get(id(array))],
        spent,
    )
