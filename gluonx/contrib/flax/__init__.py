"""Flax modules as Blocks, and Blocks as NNX modules."""

import importlib
from typing import TYPE_CHECKING, Any

from ..._public_paths import publish as _publish

if TYPE_CHECKING:
    from ._from_flax import FlaxBlock, from_flax
    from ._to_flax import BlockModule, to_flax

__all__ = ["BlockModule", "FlaxBlock", "from_flax", "to_flax"]

_HOMES = {
    "BlockModule": "_to_flax",
    "FlaxBlock": "_from_flax",
    "Linen": "_modules",
    "Nnx": "_modules",
    "from_flax": "_from_flax",
    "to_flax": "_to_flax",
}


def __getattr__(name: str) -> Any:
    # Importing Flax takes over a second, so it waits until a name is used.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}", name=name)
    exports = {key: getattr(importlib.import_module(f"{__name__}.{home}"), key) for key, home in _HOMES.items()}
    _publish(__name__, exports)
    return exports[name]


def __dir__() -> list[str]:
    return __all__
