"""Finding the subclasses of a base class by name, as initializers and metrics are found."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from ._errors import UsageError

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

_Class = TypeVar("_Class", bound=type)
_REGISTRY: dict[type, dict[str, type]] = {}


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the classes registered under ``base_class``, by lower-case name."""
    return dict(_REGISTRY.get(base_class, {}))


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A class decorator ``register(klass, name=None)``. Error messages call such a class a ``nickname``."""

    def register(klass: _Class, name: str | None = None) -> _Class:
        """Let ``create`` find a class by ``name``, or else by its own. A later class takes the name over."""
        if not (isinstance(klass, type) and issubclass(klass, base_class)):
            raise UsageError(
                f"Only subclasses of {base_class.__name__} can be registered, and {klass!r} is no {nickname} class."
            )
        _REGISTRY.setdefault(base_class, {})[(name or klass.__name__).lower()] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Callable[[_Class], _Class]]:
    """A function ``alias(*aliases)`` that gives a class decorator."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[_Class], _Class]:
        """A class decorator that lets ``create`` find a class under these names, in any letter case."""

        def add(klass: _Class) -> _Class:
            for name in aliases:
                register(klass, name)
            return klass

        return add

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """A function ``create(name, *args, **kwargs)``, which also takes the name as the keyword ``nickname``."""

    def create(*args: Any, **kwargs: Any) -> Any:
        """An instance of the class with a registered name, made with the other arguments.

        In place of the name there may be an instance, which is returned, a dict of this function's keywords, or JSON
        of such a dict or of ``[name, keywords]``.
        """
        if not args and nickname not in kwargs:
            raise UsageError(f"Say which {nickname} to create, as the first argument or as {nickname!r}.")
        name, *rest = args or [kwargs.pop(nickname)]
        if isinstance(name, base_class):
            if rest or kwargs:
                raise UsageError(f"{name!r} is already made, so it takes no further arguments.")
            return name
        if isinstance(name, str) and name.startswith("["):
            name, keywords = json.loads(name)
            return create(name, *rest, **keywords, **kwargs)
        if isinstance(name, str) and name.startswith("{"):
            name = json.loads(name)
        if isinstance(name, dict):
            if rest:
                raise UsageError(f"A {nickname}'s configuration takes further arguments only by keyword.")
            return create(**name, **kwargs)
        known = get_registry(base_class)
        if not isinstance(name, str) or name.lower() not in known:
            raise UsageError(
                f"No {nickname} is named {name!r}: it is not registered. Use an instance of {base_class.__name__} or "
                f"one of {', '.join(sorted(known))}, or add your class with @register."
            )
        return known[name.lower()](*rest, **kwargs)

    return create
