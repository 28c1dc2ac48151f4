"""What signatures cannot say: that a number is only a default, and that an argument has a second name."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class Default(float):
    """A number in a signature, which yields to one that the user has given elsewhere."""


def also_named(**names: str) -> Callable[[F], F]:
    """A decorator by which a function takes each of these keywords for its own argument, as in ``rho="gamma1"``."""

    def decorate(function: F) -> F:
        order = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            for other, own in names.items() if kwargs else ():
                if other in kwargs:
                    if own in kwargs or own in order[: len(args)]:
                        raise TypeError(f"{function.__qualname__} got both {own} and {other}. Give only one of them.")
                    kwargs[own] = kwargs.pop(other)
            return function(*args, **kwargs)

        return cast(F, renaming)

    return decorate


def takes_device(function: F) -> F:
    """A decorator by which a function takes Gluon 2's ``device`` for its ``ctx`` or ``context``."""
    arguments = inspect.signature(function).parameters
    if "ctx_list" in arguments:
        return also_named(device_list="ctx_list")(function)
    return also_named(device="ctx" if "ctx" in arguments else "context")(function)
