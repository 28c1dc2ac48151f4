"""Filling a module with the operators declared under one prefix."""

from __future__ import annotations

from typing import Any

from .._core import expose
from ..ops import OPERATORS
from ._ndarray import NDArray


def export(namespace: dict[str, Any], prefix: str, module: str) -> list[str]:
    """Add each operator whose path is ``prefix.name`` to ``namespace``, and give the names."""
    paths = {path.rpartition(".")[2]: path for path in OPERATORS if path.rpartition(".")[0] == prefix}
    namespace.update({name: expose(NDArray, OPERATORS[path], path, module) for name, path in paths.items()})
    return sorted(paths)
