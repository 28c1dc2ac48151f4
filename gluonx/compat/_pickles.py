"""Opening pickles of format version 1, which name private classes and functions by paths that are gone."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace

from ..nd import unpickle_array


def _dropped(*arguments: object) -> None:
    """A cache, which the block makes again when it needs one."""


_GONE: dict[str, dict[str, object]] = {
    "gluonx.block._compiler": {"ProgramCache": _dropped},
    "gluonx.block._recompute": {"Remat": SimpleNamespace, "Budgeted": SimpleNamespace},
    "gluonx.nd._meeting": {"Meetings": _dropped},
    "gluonx.nd._ndarray": {"_unpickle": unpickle_array},
}


def link() -> None:
    """Let ``pickle.load`` find what each of those paths has become."""
    for path, names in _GONE.items():
        vars(sys.modules.setdefault(path, ModuleType(path))).update(names)
