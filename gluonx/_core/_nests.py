"""Taking the arrays out of nested containers, and putting others in their place.

Unlike ``jax.tree``, this keeps a dict's order, opens dataclasses, and never reads an array's value.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import jax

from ._array import A, BaseArray

# None for a leaf. For a container: its type, what else it takes to build one, and the layouts of its items.
Layout: TypeAlias = "tuple[Any, Any, tuple[Layout, ...]] | None"

_NUMBERS_AND_TEXT = frozenset({bool, int, float, str})


def is_record(value: object) -> bool:
    """Whether it is only a holder of named fields, as a dataclass is."""
    return type(value) is SimpleNamespace or (dataclasses.is_dataclass(value) and not callable(value))


def _fields(record: Any) -> dict[str, Any]:
    if hasattr(record, "__dict__"):
        return vars(record)
    return {each.name: getattr(record, each.name) for each in dataclasses.fields(record) if hasattr(record, each.name)}


def _open(nest: Any) -> tuple[Any, Hashable, Collection[Any]] | None:
    """A container's type, details and items, or None for a leaf."""
    kind = type(nest)
    if kind is tuple or kind is list:
        return kind, None, nest
    if kind is dict or kind is OrderedDict:
        return kind, tuple(nest), nest.values()
    if kind in _NUMBERS_AND_TEXT or isinstance(nest, (BaseArray, jax.Array)):
        return None
    if kind is defaultdict:
        return kind, (nest.default_factory, tuple(nest)), nest.values()
    if kind is deque:
        return kind, nest.maxlen, nest
    items, tree = jax.tree.flatten(nest, is_leaf=lambda item: item is not nest)
    if not items or items[0] is not nest:  # None, a named tuple, or a class that is registered with JAX
        return jax.tree_util.PyTreeDef, tree, items
    if is_record(nest):
        fields = _fields(nest)
        # One without arrays is passed on as the object that it is, if that can be part of a program's key.
        if kind.__hash__ is None or any(isinstance(x, (BaseArray, jax.Array)) for x in leaves_of([*fields.values()])):
            return kind, tuple(fields), fields.values()
    return None


def _flatten(nest: Any, leaves: list[Any]) -> Layout:
    opened = _open(nest)
    if opened is None:
        leaves.append(nest)
        return None
    return opened[0], opened[1], tuple([_flatten(item, leaves) for item in opened[2]])


def _build(layout: Layout, leaves: Iterator[Any]) -> Any:
    if layout is None:
        return next(leaves)
    kind, details, inner = layout
    items = [_build(each, leaves) for each in inner]
    if kind is tuple or kind is list:
        return kind(items)
    if kind is dict or kind is OrderedDict:
        return kind(zip(details, items, strict=True))
    if kind is defaultdict:
        return kind(details[0], zip(details[1], items, strict=True))
    if kind is deque:
        return kind(items, details)
    if kind is jax.tree_util.PyTreeDef:
        return details.unflatten(items)
    record = kind.__new__(kind)  # its constructor has had its say, and it may be frozen
    for name, item in zip(details, items, strict=True):
        object.__setattr__(record, name, item)
    return record


class Structure(NamedTuple):
    """Nested containers with the arrays taken out. It is hashable if their other contents are."""

    layout: Layout
    others: tuple[tuple[int, type, object], ...]  # each other leaf's position, type and value
    kind: type[BaseArray]  # the class of its arrays

    def rebuild(self, arrays: Sequence[object]) -> Any:
        """The nest again, around ``arrays``."""
        leaves = list(arrays)
        for position, _, value in self.others:
            leaves.insert(position, value)
        return _build(self.layout, iter(leaves))


def leaves_of(nest: Any) -> list[Any]:
    """All that a nest holds, in order, but for None."""
    leaves: list[Any] = []
    _flatten(nest, leaves)
    return leaves


def map_leaves(function: Callable[[Any], Any], nest: Any) -> Any:
    """A copy of the nest with ``function`` applied to each leaf."""
    leaves: list[Any] = []
    return _build(_flatten(nest, leaves), map(function, leaves))


def unwrapped(nest: Any) -> Any:
    """The nest with ``asjax()`` of each array."""
    return map_leaves(lambda leaf: leaf.asjax() if isinstance(leaf, BaseArray) else leaf, nest)


def take_arrays(kind: type[A], nest: Any) -> tuple[list[A], Structure]:
    """The arrays in a nest, with any ``jax.Array`` wrapped as a ``kind``, and the rest of it."""
    leaves: list[Any] = []
    layout = _flatten(nest, leaves)
    arrays: list[A] = []
    others = []
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, BaseArray):
            arrays.append(leaf)  # type: ignore[arg-type]  # one call does not mix array types
        elif isinstance(leaf, jax.Array):
            arrays.append(kind(leaf))
        else:
            others.append((position, type(leaf), leaf))
    return arrays, Structure(layout, tuple(others), arrays[0]._kind if arrays else kind)
