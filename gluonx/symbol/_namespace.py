"""Filling a module with a function on symbols for each operator declared under one prefix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core import described
from ..ops import OPERATORS
from ._catalogue import catalogue, graph_name
from ._compose import compose
from ._symbol import Symbol


def _function(path: str, module: str) -> Callable[..., Any]:
    return described(lambda *args, **kwargs: compose(Symbol, path, args, kwargs), OPERATORS[path], path, module)


def export(namespace: dict[str, Any], prefix: str, module: str) -> list[str]:
    """Add each operator whose path is ``prefix.name`` to ``namespace``, and give the names."""
    paths = {path.rpartition(".")[2]: path for path in OPERATORS if path.rpartition(".")[0] == prefix}
    if prefix == "_internal":  # MXNet also has these under older names, such as `_Plus`
        known = {graph_name(path): path for path in paths.values()}
        paths |= {name: known[each.name] for name, each in catalogue().items() if each.name in known and name[0] == "_"}
    namespace.update({name: _function(path, module) for name, path in paths.items()})
    return sorted(paths)
