"""The switch for NumPy mode, and small queries that libraries make of MXNet. The switch is each thread's own."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

from ._core import is_np_array, is_np_shape, set_np_flags
from .context import gpu_memory_info as get_gpu_memory
from .context import num_gpus as get_gpu_count

__all__ = [
    "get_gpu_count",
    "get_gpu_memory",
    "is_np_array",
    "is_np_shape",
    "np_array",
    "np_shape",
    "reset_np",
    "set_np",
    "set_np_shape",
    "use_np",
    "use_np_array",
    "use_np_shape",
]


def set_np(shape: bool = True, array: bool = True) -> None:
    """Have parameters, data sets, loaders and first states give ``np``'s arrays, and unknown sizes read -1."""
    if array and not shape:
        raise ValueError("array=True needs shape=True.")
    set_np_flags(bool(shape), bool(array))


def reset_np() -> None:
    """Undo ``set_np``."""
    set_np(False, False)


def set_np_shape(active: bool) -> bool:
    """Set ``is_np_shape()`` alone, and give what it was."""
    if not active and set_np_flags()[1]:
        raise ValueError("np's arrays need its shapes. Call reset_np() to turn both off.")
    return set_np_flags(shape=bool(active))[0]


@contextlib.contextmanager
def _switched(shape: bool | None, array: bool | None) -> Iterator[None]:
    before = set_np_flags(shape, array)
    try:
        yield
    finally:
        set_np_flags(*before)


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A ``with`` block in which ``is_np_shape()`` is ``active``."""
    return _switched(bool(active), None)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """A ``with`` block in which ``is_np_array()`` is ``active``."""
    return _switched(None, bool(active))


def _decorated(target: Any, shape: bool | None, array: bool | None) -> Any:
    if not callable(target):
        raise TypeError(f"This decorates a function or a class, not a {type(target).__name__}.")
    if not inspect.isclass(target):
        return _switched(shape, array)(target)
    for name, member in list(vars(target).items()):
        if isinstance(member, staticmethod | classmethod):
            setattr(target, name, type(member)(_decorated(member.__func__, shape, array)))
        elif isinstance(member, property) and member.fget:
            setattr(target, name, member.getter(_decorated(member.fget, shape, array)))
        elif inspect.isfunction(member):
            setattr(target, name, _decorated(member, shape, array))
    return target


def use_np(func: Any) -> Any:
    """A decorator that has ``set_np`` apply inside a function, or inside a class's own methods."""
    return _decorated(func, True, True)


def use_np_shape(func: Any) -> Any:
    """``use_np`` for ``is_np_shape()`` alone."""
    return _decorated(func, True, None)


def use_np_array(func: Any) -> Any:
    """``use_np`` for ``is_np_array()`` alone."""
    return _decorated(func, None, True)
