"""Filling a module with a function on symbols for each operator declared under one prefix."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._core import described
from ..ops import OPERATORS
from ._catalogue import canonical, catalogue, graph_name
from ._compose import compose, make
from ._forms import form_of
from ._symbol import Symbol


def _function(path: str, module: str) -> Callable[..., Any]:
    return described(lambda *args, **kwargs: compose(Symbol, path, args, kwargs), OPERATORS[path], path, module)


def _as_in_files(name: str, module: str) -> Callable[..., Any]:
    def function(*inputs: Symbol, **attributes: Any) -> Any:
        given = {key: value for key, value in attributes.items() if value is not None}
        return make(Symbol, canonical(name), name.lower(), inputs, given)

    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = module, f"A node of the operator that files call ``{canonical(name)}``."
    return function


def export(namespace: dict[str, Any], prefix: str, module: str) -> list[str]:
    """Add each operator whose path is ``prefix.name`` to ``namespace``, and give the names."""
    paths = {path.rpartition(".")[2]: path for path in OPERATORS if path.rpartition(".")[0] == prefix}
    if prefix == "_internal":  # MXNet also has these under older names, such as `_Plus`
        known = {graph_name(path): path for path in paths.values()}
        paths |= {name: known[each.name] for name, each in catalogue().items() if each.name in known and name[0] == "_"}
    found = {name: _function(path, module) for name, path in paths.items()}
    if prefix == "_internal":  # programs rebuild a graph by calling each node's operator, as its file names it
        found = {
            name: _as_in_files(name, module) for name in catalogue() if name[0] == "_" and form_of(canonical(name))
        } | found
    namespace.update(found)
    return sorted(found)
