"""MXNet's checkpoints, ``prefix-symbol.json`` beside ``prefix-0000.params``, and what modules are made from."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from . import symbol as sym
from ._errors import UsageError
from .block import own_graph, write_checkpoint
from .kvstore import KVStore
from .nd import NDArray
from .parameter import read_named

__all__ = ["BatchEndParam", "load_checkpoint", "load_params", "save_checkpoint"]

# For each parameter, its arrays on each context. A fixed one's gradients are None.
_ByParameter: TypeAlias = Sequence[Sequence[Any]]


class BatchEndParam(NamedTuple):
    """What a Module gives a callback after each batch. ``locals`` has the loop's variables, such as ``self``."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: dict[str, Any]


def save_checkpoint(
    prefix: Any,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write a graph, unless it is None, and the values of its arguments and auxiliary states."""
    written = write_checkpoint(prefix, epoch, symbol, with_roles(arg_params, aux_params), remove_amp_cast)
    logging.getLogger().info('Saved checkpoint to "%s"', written[1])


def load_params(prefix: Any, epoch: int) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """The arguments and the auxiliary states of a checkpoint, by name."""
    return by_role(f"{os.fspath(prefix)}-{epoch:04d}.params")


def with_roles(arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """The arrays under the keys that a checkpoint has."""
    roles = {"arg": arg_params, "aux": aux_params}
    return {f"{role}:{key}": array for role, group in roles.items() for key, array in group.items()}


def by_role(file: Any) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
    """``load_params`` for a file's whole name."""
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
    """The graph of a checkpoint, its arguments and its auxiliary states. A Module or a SymbolBlock runs it."""
    graph = own_graph(f"{os.fspath(prefix)}-{epoch:04d}.params") or f"{os.fspath(prefix)}-symbol.json"
    return sym.load(graph), *load_params(prefix, epoch)


# Programs build modules of their own from the functions below, and pass their arguments by MXNet's names.


def _create_kvstore(kvstore: Any, num_device: int, arg_params: Mapping[str, NDArray]) -> tuple[KVStore | None, bool]:
    """The store, if one is needed, and whether MXNet would keep the optimizer's states there."""
    if kvstore is not None and not isinstance(kvstore, str | KVStore):
        raise TypeError(f"kvstore must be a KVStore, the name of a type of store, or None, not {kvstore!r}.")
    store = KVStore(kvstore) if isinstance(kvstore, str) else kvstore
    if store is None or (isinstance(kvstore, str) and num_device == 1 and not store._is_distributed):
        return None, False
    is_large = kvstore == "local" and any(array.size > 2**24 for array in arg_params.values())
    return store, not is_large and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1") != "0"


def _initialize_kvstore(
    kvstore: KVStore,
    param_arrays: _ByParameter,
    arg_params: Mapping[str, NDArray],
    param_names: Sequence[str],
    update_on_kvstore: bool,
) -> None:
    names = list(param_names)
    kvstore.init(names, [arg_params[name] for name in names])
    if update_on_kvstore or kvstore.num_workers > 1:
        kvstore.pull(names, list(param_arrays))


def _trained(grad_arrays: _ByParameter) -> list[int]:
    return [index for index, grads in enumerate(grad_arrays) if grads[0] is not None]


def _update_params_on_kvstore(
    param_arrays: _ByParameter, grad_arrays: _ByParameter, kvstore: KVStore, param_names: Sequence[str]
) -> None:
    names, grads, weights = (
        [each[i] for i in _trained(grad_arrays)] for each in (param_names, grad_arrays, param_arrays)
    )
    kvstore.pushpull(names, grads, weights)  # type: ignore[arg-type]


_update_params_on_kvstore_nccl = _update_params_on_kvstore


def _update_params(
    param_arrays: _ByParameter,
    grad_arrays: _ByParameter,
    updater: Callable[..., None],
    num_device: int,
    kvstore: KVStore | None = None,
    param_names: Sequence[str] = (),
) -> None:
    trained = _trained(grad_arrays)
    if kvstore:
        kvstore.pushpull([param_names[i] for i in trained], [grad_arrays[i] for i in trained])
    for k in range(num_device if trained else 0):
        grads, weights = ([arrays[i][k] for i in trained] for arrays in (grad_arrays, param_arrays))
        updater([i * num_device + k for i in trained], grads, weights)
