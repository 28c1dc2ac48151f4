"""Graphs as data, over the operators of ``nd``. A ``gluon.SymbolBlock`` runs and trains them."""

from __future__ import annotations

from typing import Any

from ..nd._custom import REGISTERED as _REGISTERED
from . import _internal as _internal
from . import contrib, image, linalg, random
from ._compose import make as _make
from ._namespace import export as _export
from ._symbol import Group, Symbol, load, load_json, var

Variable = var
fromjson = load_json


def Custom(*data: Symbol, op_type: str, **kwargs: Any) -> Any:
    """A node for the operator that ``operator.register(op_type)`` declared. Missing inputs become variables."""
    if op_type not in _REGISTERED:
        raise ValueError(f"No operator is registered as {op_type!r}. Import the module that registers it first.")
    return _make("Custom", "custom", data, kwargs | {"op_type": op_type})


__all__ = ["Custom", "Group", "Symbol", "Variable", "contrib", "fromjson", "image", "linalg", "load", "load_json"]
__all__ += ["pow", "random", "var", *_export(globals(), "", __name__)]
pow = globals()["power"]
