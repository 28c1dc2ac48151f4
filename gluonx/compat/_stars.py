"""Having ``from mxnet.x import *`` bring the names that it brings in MXNet."""

from __future__ import annotations

import sys
from importlib.resources import files
from types import ModuleType

from . import _missing, _paths


def link(mxnet: ModuleType) -> None:
    """Add MXNet's names to each module's ``__all__``. ``mxnet`` gets no others, which might hide a script's."""
    seen = set()
    for line in files(__package__).joinpath("mxnet_stars.txt").read_text(encoding="utf-8").splitlines():
        path, *entries = line.split()
        module = sys.modules.get(_paths.home_of(path))
        if module is None or module in seen:  # where MXNet's modules are one here, the shortest path decides
            continue
        seen.add(module)
        sources = dict(entry.partition("=")[::2] for entry in entries)
        _missing.offer(module, path, sources)
        own = vars(module).get("__all__", [name for name in vars(module) if name[0] != "_"])
        vars(mxnet if path == "." else module)["__all__"] = list(
            sources if path == "." else dict.fromkeys(own) | sources
        )
