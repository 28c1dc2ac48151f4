"""A whole training run in one file."""

from __future__ import annotations

import functools
import io
import os
import re
import socket
import zlib
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from .. import _processes
from .._core import GRAD_REQS, upload
from .._defaults import takes_device
from .._dtypes import FLOATS, as_dtype
from .._streams import random_restorer, random_snapshot
from ..block import Block, deduplicated, to_save
from ..context import Context, current_context
from ..data import DataLoader
from ..formats import RUN_MAGIC, File, name_of, read_states, write_states
from ..nd import NDArray
from ..optimizer import MismatchError, checking, from_plain, to_plain
from ..parameter import Parameter, as_contexts, merge_shapes
from ._listing import paths_in
from ._trainer import Trainer

_Item = TypeVar("_Item")


def save_run(
    filename: File,
    net: Block | Sequence[Block],
    trainer: Trainer | Sequence[Trainer] | None,
    *,
    loader: DataLoader | Sequence[DataLoader] | None = None,
    **extras: Any,
) -> None:
    """Save all that training needs to go on: parameters, optimizer, schedule, loss scale and random state.

    The file is replaced atomically. In a distributed run every process must call this, and each file that they name
    gets the whole run.

    Args:
        net, trainer: One of each, or lists of them. A Trainer's parameters are saved even if no network has them.
        loader: A DataLoader or a list of them, whose place in the epoch and whose samplers' state are saved too.
        **extras: Your own values, such as ``epoch=3``, which ``load_run`` returns. They may be None, numbers, strings,
            NDArrays and NumPy arrays, in lists, tuples and dicts.

    Example:
        >>> net = nn.Dense(1, in_units=2)
        >>> net.initialize()
        >>> trainer = gluon.Trainer(net.collect_params(), "adam")
        >>> mx.save_run("train.run", net, trainer, epoch=3)
        >>> mx.load_run("train.run", net, trainer)
        {'epoch': 3}
    """
    trainers = _listed(trainer, Trainer)
    # Before the random state, since samplers may draw from that.
    places = [place_of(each) for each in _loaders(loader)]
    in_nets = _of_nets(_listed(net, Block), to_save)
    parameters = _with_trainers(in_nets, [each._params for each in trainers])
    for each in trainers:
        each._finish_pending()
    plain = {name: to_plain(value, f"The extra '{name}'") for name, value in extras.items()}
    copies = {key: [np.asarray(data) for data in each._distinct_data()] for key, each in parameters.items()}
    differing = _differing(copies)
    gathering = {key: each for key, each in parameters.items() if each.grad_req == "add" and each._data}
    own = {
        "random": random_snapshot(),
        "loaders": places,
        "values": {key: copies[key] for key in differing},
        "gradients": {key: [np.asarray(grad) for grad in each.list_grad()] for key, each in gathering.items()},
        "fresh": {key: [data._fresh_grad for data in each.list_data()] for key, each in gathering.items()},
    }
    saved = {
        "parameters": {key: (each.grad_req, each.lr_mult, each.wd_mult) for key, each in parameters.items()},
        "values": {key: each[0] for key, each in copies.items() if each and key not in differing},
        "trainers": [each._snapshot(paths_in(in_nets, each._params)) for each in trainers],
        "processes": from_every_process(own),
        "extras": plain,
    }
    target = os.path.realpath(filename) if isinstance(filename, str | os.PathLike) else _processes.index()
    targets = _processes.gather(_processes.digest((socket.gethostname(), target))).ravel().tolist()
    written = False
    try:
        if targets[_processes.index()] not in targets[: _processes.index()]:
            write_states(filename, saved, RUN_MAGIC)
        written = True
    finally:
        outcomes = _processes.gather(written)
    if not outcomes.all():
        raise OSError(f"Process {outcomes.argmin()} could not write {name_of(filename)}. Its own error says why.")


@takes_device
def load_run(
    filename: File,
    net: Block | Sequence[Block],
    trainer: Trainer | Sequence[Trainer] | None,
    ctx: Any = None,
    *,
    loader: DataLoader | Sequence[DataLoader] | None = None,
) -> dict[str, Any]:
    """Continue from what ``save_run`` wrote, and return its extras. A load that fails changes nothing.

    Args:
        net, trainer: Built as they were for the saved run, on any devices. Names may differ, and shapes may still be
            deferred. With ``trainer=None``, the saved optimizers are passed over.
        ctx: Where to put the parameters. By default they stay where they are, or go to ``cpu(0)``.
        loader: Built as for the saved run. If a loop over that one had not ended, the next loop over this one gives
            the batches that were left. With None, saved loaders are passed over.
    """
    nets, trainers, loaders = _listed(net, Block), _listed(trainer, Trainer), _loaders(loader)
    contexts = None if ctx is None else as_contexts(ctx)
    saved = read_states(filename, RUN_MAGIC)
    with checking(name_of(filename)):
        if trainers and len(trainers) != len(saved["trainers"]):
            raise MismatchError(f"it was saved with {len(saved['trainers'])} trainers, not {len(trainers)}")
        in_nets = _as_saved(nets, saved["parameters"])
        _check_keys(in_nets, [key for key in saved["parameters"] if not key.startswith("trainer#")])
        paths = [paths_in(in_nets, each._params) for each in trainers]
        in_order = [
            [each._params[position] for position in each._positions_of(states, own)]
            for each, states, own in zip(trainers, saved["trainers"], paths, strict=False)
        ]
        parameters = _with_trainers(in_nets, in_order)
        _check_keys(parameters, list(saved["parameters"] if trainers else parameters))
        steps = [_parameter_restorer(key, each, saved, contexts) for key, each in parameters.items()]
        for each, states, own in zip(trainers, saved["trainers"], paths, strict=False):
            steps.append(each._restorer(states, contexts, own))
        if loaders:
            steps += _loader_restorers(loaders, [process.get("loaders", []) for process in saved["processes"]])
        # A process that the saved run did not have keeps its own generators, so that no two draw alike.
        if _processes.index() < len(saved["processes"]):
            steps.append(random_restorer(saved["processes"][_processes.index()]["random"]))
        extras = dict(from_plain(saved["extras"], current_context()))
    for each in trainers:
        each._finish_pending()
    for restore in steps:
        restore()
    return extras


def _listed(given: Any, kind: type[_Item]) -> list[_Item]:
    items = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(
                f"A run is given as (filename, net, trainer), but there is a {type(item).__name__} where a "
                f"{kind.__name__} or a list of them belongs."
            )
    return items


def _loaders(given: Any) -> list[DataLoader]:
    loaders = list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
    for each in loaders:
        if not isinstance(each, DataLoader):
            raise TypeError(f"loader must be a gluon.data.DataLoader or a list of them, not a {type(each).__name__}.")
        if not each._knows_place:
            raise TypeError(
                f"{type(each).__name__} defines its own __iter__, so its place in an epoch is not known. Pass a plain "
                "DataLoader and wrap the loop over that, or leave loader out and save between epochs."
            )
    return loaders


def place_of(loader: DataLoader, within_epoch: bool = True) -> Any:
    """A loader's snapshot, as ``write_states`` takes it."""
    return to_plain(loader._snapshot(within_epoch), "The indices and the sampler's state of a DataLoader")


def place_restorer(loader: DataLoader, saved: dict[str, Any]) -> Callable[[], None]:
    """Check a result of ``place_of``, and give the function that puts the loader there."""
    if (own := loader._description()) != saved["description"]:
        raise MismatchError(f"its DataLoader read {saved['description']}, and this one reads {own}. Build it as before")
    return loader._restorer(from_plain(saved, current_context()))


def _loader_restorers(loaders: list[DataLoader], by_process: list[list[Any]]) -> list[Callable[[], None]]:
    cure = "Leave loader out, to start a new epoch"
    if len(by_process[0]) != len(loaders):
        raise MismatchError(f"it was saved with {len(by_process[0])} loaders, not {len(loaders)}. {cure}")
    if len(by_process) != _processes.count():
        raise MismatchError(f"its loaders are those of {len(by_process)} processes, not {_processes.count()}. {cure}")
    return list(map(place_restorer, loaders, by_process[_processes.index()]))


def _of_nets(nets: list[Block], keyed: Callable[[Block], dict[str, Parameter]]) -> dict[str, Parameter]:
    """Each parameter once, under a key that does not depend on its name."""
    found: dict[str, Parameter] = {}
    for number, net in enumerate(nets):
        found |= {f"net#{number}.{key}" if number else key: each for key, each in keyed(net).items()}
    return deduplicated(found)


def _as_saved(nets: list[Block], keys: Collection[str]) -> dict[str, Parameter]:
    """The networks' parameters under the keys of a saved run, which need not have those that are no attribute."""

    def numbered(net: Block) -> dict[str, Parameter]:
        attributes = net._collect_params_with_prefix()
        attached = set(map(id, attributes.values()))
        others = [each for each in net.collect_params().values() if id(each) not in attached]
        return attributes | {f"#{number}": each for number, each in enumerate(others)}

    if any(re.fullmatch(r"(net#\d+\.)?#\d+", key) for key in keys):  # version 1
        return _of_nets(nets, numbered)
    needed = _of_nets(nets, lambda net: net._collect_params_with_prefix())
    found = _of_nets(nets, lambda net: net._all_params())
    return deduplicated(needed | {key: each for key, each in found.items() if key in keys})


def _with_trainers(in_nets: dict[str, Parameter], trainers: list[list[Parameter]]) -> dict[str, Parameter]:
    """Those of the networks, and the parameters that only a Trainer has."""
    known, found = set(map(id, in_nets.values())), dict(in_nets)
    for number, params in enumerate(trainers):
        found |= {f"trainer#{number}.{i}": each for i, each in enumerate(params) if id(each) not in known}
    return deduplicated(found)


def _bytes_of(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _differing(copies: dict[str, list[np.ndarray]]) -> list[str]:
    """The parameters, such as running statistics, that are not the same on every context of every process."""
    mixed = [any(not np.array_equal(_bytes_of(each[0]), _bytes_of(x)) for x in each[1:]) for each in copies.values()]
    if _processes.count() > 1 and copies:
        marks = [zlib.crc32(_bytes_of(each[0]).data) if each else -1 for each in copies.values()]
        rows = _processes.gather(*(-2 if flag else mark for flag, mark in zip(mixed, marks, strict=True)))
        mixed = ((rows != rows[0]) | (rows == -2)).any(axis=0).tolist()
    return [key for key, flag in zip(copies, mixed, strict=True) if flag]


def from_every_process(own: Any) -> list[Any]:
    if _processes.count() == 1:
        return [own]
    stream = io.BytesIO()
    write_states(stream, own)
    # A reader stops at the end of the states, so the padding does no harm.
    padded = stream.getvalue().ljust(_processes.gather(stream.tell()).max(), b"\0")
    return [read_states(io.BytesIO(row)) for row in _processes.rows(np.frombuffer(padded, np.uint8))]


def _check_keys(parameters: dict[str, Parameter], keys: list[str]) -> None:
    missing, extra = sorted(parameters.keys() - keys), sorted(keys - parameters.keys())
    problems = [f"{verb} {found[:8]}" for verb, found in (("lacks", missing), ("has the extra", extra)) if found]
    if problems:
        raise MismatchError(f"it was saved for other networks or trainers: it {' and '.join(problems)}")


def _parameter_restorer(
    key: str, parameter: Parameter, saved: dict[str, Any], contexts: list[Context] | None
) -> Callable[[], None]:
    """Check what is saved for one parameter, and give the function that puts it in place."""
    grad_req, lr_mult, wd_mult = saved["parameters"][key]
    lr_mult, wd_mult = float(lr_mult), float(wd_mult)
    if grad_req not in GRAD_REQS:
        raise ValueError(f"unknown grad_req {grad_req!r}")
    places = parameter._contexts_for(contexts)
    values, gradients, fresh = (
        [process[part].get(key, []) for process in saved["processes"]] for part in ("values", "gradients", "fresh")
    )
    if key in saved["values"]:
        values = [[saved["values"][key]]]
    _check_arrays(key, parameter, [array for each in (*values, *gradients) for array in each])
    own_values = _dealt(values, len(places), _mean)
    own_gradients = _dealt(gradients, len(places), _total) if grad_req == "add" else []
    own_fresh = _dealt(fresh, len(places), lambda flags, count: [any(flags)] * count)

    def restore() -> None:
        parameter.grad_req, parameter.lr_mult, parameter.wd_mult = grad_req, lr_mult, wd_mult
        if not own_values:  # it had no shape yet
            if contexts and parameter._has_contexts:
                parameter.reset_ctx(contexts)
            return
        parameter._load_init(NDArray(upload(own_values[0], places[0]), places[0]), places)
        parameter.zero_grad()
        for position, data in enumerate(parameter._data):
            data._fresh_grad = bool(own_fresh and own_fresh[position])
            if any(value is not own_values[0] for value in own_values):
                data._write(upload(own_values[position], data.context))
        for grad, value in zip(parameter._grad or (), own_gradients, strict=False):
            grad._write(upload(value, grad.context))

    return restore


def _check_arrays(key: str, parameter: Parameter, arrays: list[np.ndarray]) -> None:
    for array in arrays:
        if array.shape != arrays[0].shape or merge_shapes(parameter._shape, array.shape) is None:
            raise MismatchError(f"'{key}' has shape {parameter.shape}, not the saved {array.shape}")
        if array.dtype != as_dtype(parameter.dtype):
            raise MismatchError(f"'{key}' is {as_dtype(parameter.dtype)}, not the saved {array.dtype}. Cast it first")


def _dealt(by_process: list[list[Any]], count: int, merge: Callable[[list[Any], int], list[Any]]) -> list[Any]:
    """An item for each of this process's contexts: its own if the devices are as they were, and otherwise merged."""
    if len(by_process) == _processes.count() and len(by_process[_processes.index()]) == count:
        return by_process[_processes.index()]
    items = [item for each in by_process for item in each]
    return merge(items, count) if items else []


def _sum(arrays: list[np.ndarray]) -> np.ndarray:
    return np.asarray(functools.reduce(np.add, (array.astype(np.float64) for array in arrays)))


def _mean(arrays: list[np.ndarray], count: int) -> list[np.ndarray]:
    first = arrays[0]
    is_mixed = len(arrays) > 1 and first.dtype in FLOATS
    return [np.asarray(_sum(arrays) / len(arrays), first.dtype) if is_mixed else first] * count


def _total(arrays: list[np.ndarray], count: int) -> list[np.ndarray]:
    """All on the first context of the first process, since a step adds the contexts' gradients."""
    zeros = np.zeros_like(arrays[0])
    return [_sum(arrays).astype(zeros.dtype) if _processes.index() == 0 else zeros, *[zeros] * (count - 1)]
