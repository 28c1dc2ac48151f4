"""MXNet's checkpoints: ``prefix-symbol.json`` beside ``prefix-0000.params``."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from . import symbol as sym
from ._errors import UsageError
from .block import own_graph, write_checkpoint
from .nd import NDArray
from .parameter import read_named

__all__ = ["load_checkpoint", "load_params", "save_checkpoint"]


def save_checkpoint(
    prefix: Any,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write a graph, unless it is None, and the values of its arguments and auxiliary states."""
    roles = {"arg": arg_params, "aux": aux_params}
    arrays = {f"{role}:{key}": array for role, group in roles.items() for key, array in group.items()}
    write_checkpoint(prefix, epoch, symbol, arrays, remove_amp_cast)


def load_params(prefix: Any, epoch: int) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """The arguments and the auxiliary states of a checkpoint, by name."""
    file = f"{os.fspath(prefix)}-{epoch:04d}.params"
    found: dict[str, dict[str, NDArray]] = {"arg": {}, "aux": {}}
    for key, array in read_named(file).items():
        role, _, name = key.partition(":")
        if role not in found:
            raise UsageError(
                f"'{file}' is not a checkpoint: its key '{key}' starts with neither 'arg:' nor 'aux:'. "
                "Read it with load_parameters() or nd.load()."
            )
        found[role][name] = array
    return found["arg"], found["aux"]


def load_checkpoint(prefix: Any, epoch: int) -> tuple[sym.Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """The graph of a checkpoint, its arguments and its auxiliary states. ``SymbolBlock`` runs the graph."""
    graph = own_graph(f"{os.fspath(prefix)}-{epoch:04d}.params") or f"{os.fspath(prefix)}-symbol.json"
    return sym.load(graph), *load_params(prefix, epoch)
