"""A slot is an attribute, a global or a variable of a closure. Its contents are what a trace could depend on."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from ...context import Context
from .._array import BaseArray
from .._nests import is_record

# The indices and keys that lead from a slot's value to one of its parts.
Path: TypeAlias = tuple[Hashable, ...]

# Guards run on every call. Of a longer container they check the length, and of a larger NumPy array a sample.
MOST_ITEMS = 4096
MOST_ELEMENTS = 65536

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "<not set>"})()
_BY_VALUE = (type(None), int, float, complex, str, bytes, np.generic, np.dtype, range, enum.Enum, Context)


class Source(Protocol):
    """Where a program finds one of its operands on each call."""

    def _replica(self, ctx: Context) -> BaseArray: ...


class Attributes:
    """An object's attributes as a mapping, for those that are not in a ``__dict__``."""

    def __init__(self, owner: object) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self.owner, name)
        except Exception:  # a property may raise anything, and an empty cell raises ValueError
            return MISSING

    def get(self, name: str, default: object) -> Any:
        return self[name]


class Slot(NamedTuple):
    """``holder[key]``. If the holder is not a dict, writes go to the attribute of ``owner``."""

    holder: Any
    key: str
    owner: object
    label: str

    def get(self) -> Any:
        return self.holder.get(self.key, MISSING)

    def set(self, value: Any) -> None:
        is_dict = isinstance(self.holder, dict)
        if value is MISSING:
            self.holder.pop(self.key, None) if is_dict else delattr(self.owner, self.key)
        elif is_dict:
            self.holder[self.key] = value
        else:
            setattr(self.owner, self.key, value)

    def describe(self, path: Path = ()) -> str:
        """The words for it, or for one of its parts, in a message."""
        return self.label.replace("{}", "".join(f"[{key!r}]" for key in path), 1)


class Part:
    """Whatever is at ``path`` in a slot at the time of asking."""

    def __init__(self, slot: Slot, path: Path) -> None:
        self.slot, self.path = slot, path

    def get(self) -> Any:
        return follow(self.slot.get(), self.path)

    def _replica(self, ctx: Context) -> BaseArray:
        return self.get()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and other.slot.owner is self.slot.owner and other._place == self._place

    def __hash__(self) -> int:
        return hash(self._place)

    @property
    def _place(self) -> Hashable:
        return self.slot.key, self.path


def items_in(container: Any) -> Any:
    """The container itself or, for a dataclass, the dict of its fields."""
    return container if isinstance(container, (list, tuple, dict, deque)) else vars(container)


def follow(value: Any, path: Path) -> Any:
    """The part of ``value`` at ``path``."""
    for key in path:
        value = items_in(value)[key]
    return value


def pairs(items: Any) -> Iterable[tuple[Any, Any]]:
    """The keys or indices of a container, each with its item."""
    return items.items() if isinstance(items, Mapping) else enumerate(items)


class _Identity:
    """Equal only for one object, whatever that object's own ``==`` does."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


class Contents:
    """A value's parts by path. A trace that read one value holds for any other with the same ``tokens``.

    A dataclass counts as a container if it holds an array or, with ``all_records``, if a call would get a copy of it.
    """

    def __init__(self, value: object, all_records: bool = False) -> None:
        self.tokens: list[tuple[Path, object]] = []
        self.arrays: list[tuple[Path, BaseArray]] = []
        self.containers: list[tuple[Path, Any]] = []
        self.objects: list[object] = []
        # The tokens of what can change while it stays the same object, such as a NumPy array.
        self.volatile: list[tuple[Path, object]] = []
        self._all_records = all_records
        self._add(value, ())

    def _add(self, value: Any, path: Path, around: tuple[int, ...] = ()) -> None:
        token: object
        if isinstance(value, _BY_VALUE):
            token = type(value), value if isinstance(value, (str, bytes, int)) else repr(value)  # NaN is not itself
        elif isinstance(value, BaseArray):
            self.arrays.append((path, value))
            token = array_token(value)
        elif self._is_container(value) and id(value) not in around:
            items = items_in(value)
            self.containers.append((path, items))
            self.tokens.append((path, (type(value), len(items))))
            for key, item in pairs(items) if len(items) <= MOST_ITEMS else ():
                self._add(item, (*path, key), (*around, id(value)))
            token = None if len(items) <= MOST_ITEMS else _Identity(value)
        elif isinstance(value, (np.ndarray, set)):
            self.volatile.append((path, token := _volatile_token(value)))
        else:
            self.objects.append(value)
            token = _Identity(value)
        self.tokens.append((path, token))

    def _is_container(self, value: object) -> bool:
        if isinstance(value, (list, tuple, dict, deque)):
            return True
        if not is_record(value) or not hasattr(value, "__dict__"):
            return False
        is_copied = self._all_records and type(value).__hash__ is None
        return is_copied or any(isinstance(field, (BaseArray, jax.Array)) for field in vars(value).values())


def array_token(array: BaseArray) -> object:
    """All that a program fixes of an array. Its values are an operand."""
    like = array._type
    return like.shape, like.dtype, array._leaf is None


def _volatile_token(value: np.ndarray | set[object]) -> object:
    if isinstance(value, set):
        return frozenset(value) if len(value) <= MOST_ITEMS else len(value)
    return value.shape, value.dtype, np.asarray(value).reshape(-1)[:: value.size // MOST_ELEMENTS + 1].tobytes()
