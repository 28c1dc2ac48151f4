"""Handles that remove hooks again."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self


class HookHandle:
    """A registered hook. ``detach()`` removes it, and so does leaving a ``with`` block on the handle."""

    def __init__(self) -> None:
        self._key = object()
        self._hooks: Callable[[], Any] = lambda: None

    @classmethod
    def _of(cls, hooks: OrderedDict[Any, Any], hook: Callable[..., Any]) -> Self:
        handle = cls()
        handle.attach(hooks, hook)
        return handle

    def attach(self, hooks_dict: OrderedDict[Any, Any], hook: Callable[..., Any]) -> None:
        """Add ``hook`` to a block's hooks."""
        if not callable(hook):
            raise TypeError(f"A hook must be callable, and {hook!r} is not.")
        hooks_dict[self._key] = hook
        self._hooks = weakref.ref(hooks_dict)

    def detach(self) -> None:
        """Remove the hook. Doing so twice is harmless."""
        if (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._key, self._hooks()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._key, hooks = state[:2]
        self._hooks = (lambda: None) if hooks is None else weakref.ref(hooks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()
