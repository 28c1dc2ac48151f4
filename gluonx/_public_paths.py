"""Giving classes and functions the path at which users find them, since that is what a pickle stores."""

import inspect
import re
from collections.abc import Mapping

_PRIVATE = re.compile(r"gluonx\.(ops\.|formats\.|(\w+\.)*_)")


def publish(module: str, exports: Mapping[str, object]) -> None:
    """Make ``module`` the ``__module__`` of each class and function that it exports from one of gluonx's private files.

    One that it exports under another name is left alone, as ``pickle`` would not find it there.
    """
    for name, value in exports.items():
        is_named = (inspect.isclass(value) or inspect.isfunction(value)) and value.__qualname__ == name
        if is_named and _PRIVATE.match(value.__module__):
            value.__module__ = module
