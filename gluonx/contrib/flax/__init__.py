"""Flax modules as Blocks, and Blocks as NNX modules."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._from_flax import FlaxBlock, from_flax
    from ._to_flax import BlockModule, to_flax

__all__ = ["BlockModule", "FlaxBlock", "from_flax", "to_flax"]


def __getattr__(name: str) -> Any:
    # Importing Flax takes over a second, so it waits until a name is used.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
    home = "_to_flax" if name in ("BlockModule", "to_flax") else "_from_flax"
    return getattr(importlib.import_module(f"gluonx.contrib.flax.{home}"), name)


def __dir__() -> list[str]:
    return __all__
