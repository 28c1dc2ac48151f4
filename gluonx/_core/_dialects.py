"""Which of the two array types a stretch of code is written for.

Users' code may be written for ``np``, and gluonx's own layers are all written for ``nd``. So arrays change their class
where a call passes from the one to the other. Parameters are kept as ``nd``'s, and shown as ``np``'s.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from ._array import BaseArray
from ._nests import leaves_of, map_leaves
from ._state import STATE, Dialect, state_of
from ._symbolic import Symbolic

F = TypeVar("F", bound=Callable[..., Any])
_KINDED = (BaseArray, Symbolic)


class Kinds:
    """The two classes. ``in_use`` spares a program that never asks for ``np`` all of this."""

    nd: ClassVar[type[BaseArray]]
    np: ClassVar[type[BaseArray]]
    in_use = False


def is_np_array() -> bool:
    """Whether Gluon now gives ``np`` arrays: after ``npx.set_np()``, and inside a block that was called with some."""
    return STATE.np_array if STATE.dialect is None else STATE.dialect == "np"


def is_np_shape() -> bool:
    """Whether an unknown size reads -1, and files are written for MXNet's NumPy mode."""
    return STATE.np_shape if STATE.dialect is None else STATE.dialect == "np"


def active_kind() -> Any:
    """The class for an array that gluonx makes from nothing."""
    return Kinds.np if is_np_array() else Kinds.nd


def serves_np() -> bool:
    """``is_np_array``, also inside gluonx's own code that such code has called."""
    return is_np_array() or STATE.dialect == "library"


def set_np_flags(shape: bool | None = None, array: bool | None = None) -> tuple[bool, bool]:
    """Set those of this thread's two switches that are not None, and give both as they were."""
    before = STATE.np_shape, STATE.np_array
    STATE.np_shape, STATE.np_array = before[0] if shape is None else shape, before[1] if array is None else array
    Kinds.in_use |= STATE.np_array
    return before


def keeping_switch(function: F) -> F:
    """``function`` for another thread or process, where it runs with the switches as they are here and now."""
    if not Kinds.in_use:
        return function
    return cast(F, functools.partial(_run_switched, (is_np_shape(), is_np_array()), function))


def _run_switched(flags: tuple[bool, bool], function: Callable[..., Any], *args: Any) -> Any:
    before = set_np_flags(*flags)
    try:
        return function(*args)
    finally:
        set_np_flags(*before)


def view_as(kind: type[BaseArray], array: BaseArray | Symbolic) -> Any:
    """``array`` as a ``kind``, with the same memory and the same place on the tape."""
    if array._kind is kind:
        return array
    Kinds.in_use = True
    if isinstance(array, Symbolic):
        return array._as_kind(kind)
    array = array._local()
    return kind._wrap(array._read(), array._ctx, array._entry)._as_view_of(array)


def as_kind(kind: type[BaseArray], nest: Any) -> Any:
    """A nest with ``view_as`` of each array."""
    if isinstance(nest, BaseArray):
        return view_as(kind, nest)
    if not any(isinstance(leaf, _KINDED) and leaf._kind is not kind for leaf in leaves_of(nest)):
        return nest
    return map_leaves(lambda leaf: view_as(kind, leaf) if isinstance(leaf, _KINDED) else leaf, nest)


def as_active_kind(nest: Any) -> Any:
    """A nest of arrays that gluonx has made, as ``np``'s if ``is_np_array()``."""
    return as_kind(Kinds.np, nest) if is_np_array() else nest


def as_one_kind(nest: Any) -> Any:
    """``as_active_kind``, and also as ``np``'s if one of its arrays is."""
    is_np = Kinds.in_use and (is_np_array() or Kinds.np in _kinds_in((nest,), {}))
    return as_kind(Kinds.np, nest) if is_np else nest


def _kinds_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> set[type[BaseArray]]:
    leaves = args if not kwargs and all(isinstance(x, BaseArray) for x in args) else leaves_of((args, kwargs))
    return {leaf._kind for leaf in leaves if isinstance(leaf, _KINDED)}


def dialect_for(is_library: bool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Dialect | None:
    """What a block's call must switch to, if anything. ``is_library`` says that it runs no code of the user's."""
    kinds, current = _kinds_in(args, kwargs), STATE.dialect
    if current == "library":
        return None if is_library else "np"
    if Kinds.np in kinds or (not kinds and is_np_array()):
        return None if current == "np" and Kinds.nd not in kinds else "np"
    return "nd" if is_np_array() else None


def in_dialect(dialect: Dialect, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call ``function`` with the arrays that it is written for, and give the caller those that it is."""
    inner = Kinds.np if dialect == "np" else Kinds.nd
    outer = Kinds.nd if dialect == "nd" or STATE.dialect == "library" else Kinds.np
    with state_of(dialect=dialect):
        result = function(*(as_kind(inner, x) for x in args), **as_kind(inner, kwargs))
    return result if dialect == "nd" else as_kind(outer, result)


def needs_nd(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a call of gluonx's own code comes from code for ``np``."""
    kinds = _kinds_in(args, kwargs)
    return Kinds.np in kinds or (not kinds and is_np_array())


def on_nd(function: F) -> F:
    """A decorator for gluonx's own code on arrays. Given ``np``'s, or none while ``is_np_array()``, it gives those."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if Kinds.in_use and needs_nd(args, kwargs):
            return in_dialect("library", function, args, kwargs)
        return function(*args, **kwargs)

    return cast(F, run)
