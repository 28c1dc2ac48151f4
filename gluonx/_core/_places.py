"""Which block a thread is running, and the path by which profiles, compiled code and errors name it."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Protocol, TypeAlias, TypeVar

import jax

from .._compiler import INNER_SCOPE, OUTER_SCOPE, layer_scope
from ._state import STATE

Child_co = TypeVar("Child_co", covariant=True)


class Parent(Protocol[Child_co]):
    """A block as a node of the model tree."""

    @property
    def _children(self) -> Mapping[str, Child_co]: ...


B = TypeVar("B", bound=Parent[Any])
# A call of a block: the block, the call that it is in, and the scopes by `id` that the outermost call has looked up.
# Every call makes one, so it is a plain tuple. The tape keeps it, and a block may keep the tape, so the block is weak.
Place: TypeAlias = "tuple[weakref.ref[Any], Place | None, dict[int, str]]"


def descendants(net: Parent[B], path: str = "") -> Iterator[tuple[str, B]]:
    """The blocks inside ``net`` with their attribute paths, each before its children."""
    for key, child in net._children.items():
        yield path + key, child
        yield from descendants(child, f"{path}{key}.")


def paths_in(net: Parent[Any]) -> dict[int, str]:
    """The path of each descendant of ``net``, by its ``id``. A block with several gets the first."""
    return {id(block): path for path, block in reversed(list(descendants(net)))}


def active_place() -> Place | None:
    """The call of a block that this thread is in, if any."""
    return STATE.place


def place_of(block: object) -> Place:
    """The place of a call of ``block`` from where this thread is."""
    outer = STATE.place
    return weakref.ref(block), outer, {} if outer is None else outer[2]


def move_to(place: Place | None) -> None:
    """Make ``place`` this thread's. It is ``state_of(place=...)`` for code that cannot afford a ``with`` block."""
    STATE.place = place


def blocks_at(place: Place | None) -> list[Any]:
    """The blocks that are running at a place, outermost first."""
    found = []
    while place is not None:
        reference, place, _ = place
        if (block := reference()) is not None:
            found.append(block)
    return found[::-1]


def scope_at(place: Place | None) -> str | None:
    """The name scope of a place's block: its path in the outermost network that has it, or else its class."""
    if place is None or (block := place[0]()) is None:
        return None
    known = place[2]
    if id(block) in known:
        return known[id(block)]
    running = blocks_at(place)
    # A loss function may call the parts of a network, and never the whole.
    for net in (running[0]._highest_collector(), *running):
        if net is not None and id(block) in (paths := paths_in(net)):
            scopes = {key: layer_scope(INNER_SCOPE, path) for key, path in paths.items()}
            known.update(scopes | known)
            return known[id(block)]
    return layer_scope(OUTER_SCOPE, type(block).__name__)


def layer_at(place: Place | None) -> str | None:
    """``scope_at``, as a name for the user."""
    scope = scope_at(place)
    return scope and scope.partition(":")[2]


def in_scope() -> contextlib.AbstractContextManager[object]:
    """Code that is traced in this block gets the name of the running block."""
    scope = scope_at(STATE.place)
    return jax.named_scope(scope) if scope else contextlib.nullcontext()
