"""MXNet's key-value store, which sums arrays over contexts and processes as the Trainer sums gradients."""

from __future__ import annotations

import functools
import numbers
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _processes, autograd, nd
from ._dtypes import precision_for
from ._errors import OperatorError, UsageError
from ._parallel import GlobalArray, replica_devices, sum_of_rows
from .context import Context
from .formats import File, name_of, read_states, write_states
from .nd import NDArray
from .optimizer import Optimizer, Updater

__all__ = ["KVStore", "create"]

_LOCAL = ("device", "local", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED = ("dist", "dist_sync", "dist_device_sync", "dist_sync_device")

Key: TypeAlias = int | str
Keys: TypeAlias = Key | Sequence[Key]
# For each key, an array or a list of them.
Arrays: TypeAlias = NDArray | Sequence["NDArray | Sequence[NDArray]"]


class KVStore:
    """Arrays by key. A push sums over this process's contexts or, for a ``dist`` type, over all processes.

    ``rank`` is this process's number among ``num_workers``. Each method takes a key with an array or a list of them,
    or a list of keys with one of those for each. ``priority`` has no effect. In a ``dist`` store, every process must
    make the same calls of ``init`` and ``push``.
    """

    OPTIMIZER = "optimizer"
    _updater: Callable[[Key, NDArray, NDArray], None] | None = None

    def __init__(self, name: str = "local") -> None:
        self.type = name.lower() if isinstance(name, str) else ""
        self._is_distributed = self.type in _DISTRIBUTED
        if self._is_distributed and not _processes.is_initialized():
            raise UsageError(f"kvstore={name!r} needs gluonx.distributed.initialize() at the start of each process.")
        if not self._is_distributed and self.type.startswith(("dist", "horovod", "byteps")):
            raise NotImplementedError(f"kvstore={name!r} is not supported. Use 'dist_sync' to span several processes.")
        if self.type not in _LOCAL + _DISTRIBUTED:
            raise ValueError(f"kvstore must be 'device', 'local', 'nccl', 'dist_sync' or None, not {name!r}.")
        self.rank = _processes.index() if self._is_distributed else 0
        self.num_workers = _processes.count() if self._is_distributed else 1

    @functools.cached_property
    def _stored(self) -> dict[Key, list[NDArray]]:
        """Each key's value, on one context or on several."""
        return {}

    def init(self, key: Keys, value: Arrays) -> None:
        """Give new keys their first values, which in a ``dist`` store are those of process 0."""
        given = _by_key(key, value, "init")
        for name, arrays in given.items():
            if name in self._stored or len(arrays) > 1:
                raise OperatorError(f"Key {name!r} is initialized twice. Give it one array, once, and then use push().")
        for name, [array] in given.items():
            if self._is_distributed:
                if not _processes.agree((name, array.shape, np.dtype(array.dtype))):
                    raise UsageError(f"Key {name!r}, or its shape or dtype, differs between the processes.")
                array = nd.array(_processes.from_first(array.asnumpy()), array.context, array.dtype)
            self._stored[name] = [array._wrap(array._value, array.context)]

    def push(self, key: Keys, value: Arrays, priority: int = 0) -> None:
        """Sum each key's arrays. The sum replaces its value or, after ``set_optimizer``, is its gradient.

        All keys whose arrays are on the same contexts are summed by one collective program.
        """
        groups: defaultdict[tuple[Context, ...], dict[Key, list[NDArray]]] = defaultdict(dict)
        with autograd.pause():
            for name, arrays in self._known(key, value, "push").items():
                dtype = self._stored[name][0].dtype
                arrays = [x.astype(dtype, copy=False) for x in arrays]
                if all(x.stype == "row_sparse" for x in arrays):
                    self._take({name: [arrays[0]._wrap(sum_of_rows(arrays, self._is_distributed), arrays[0].context)]})
                else:
                    groups[tuple(x.context for x in arrays)][name] = arrays
            for contexts, group in groups.items():
                devices = replica_devices(contexts, self._is_distributed)
                with precision_for({arrays[0]._type.dtype for arrays in group.values()}):
                    sums = devices.sum(list(group.values()))
                totals = [GlobalArray(x._zeros_like() for x in each[: len(devices.local)]) for each in group.values()]
                for total, whole in zip(totals, sums, strict=True):
                    total.write(devices, whole)
                self._take(dict(zip(group, totals, strict=True)))

    def _take(self, totals: Mapping[Key, list[NDArray]]) -> None:
        if self._updater is None:
            self._stored.update(totals)
            return
        for name, total in totals.items():
            self._stored[name] = [self._stored[name][0].as_in_context(total[0].context)]
            self._updater(name, total[0], self._stored[name][0])

    def pull(self, key: Keys, out: Arrays | None = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy each key's value into its arrays in ``out``."""
        with autograd.pause():
            for name, arrays in self._known(key, out, "pull").items():
                on = {each.context: each for each in self._stored[name]}
                for array in arrays:
                    on.get(array.context, self._stored[name][0]).copyto(array)

    def pushpull(self, key: Keys, value: Arrays, out: Arrays | None = None, priority: int = 0) -> None:
        """``push``, and then ``pull`` into ``out`` or else into ``value``."""
        self._known(key, value if out is None else out, "pushpull")
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Keys, value: Arrays, out: Arrays, priority: int = 0) -> None:
        """``init``, and then ``pull`` into ``out``."""
        self.init(key, value)
        self.pull(key, out)

    def row_sparse_pull(
        self, key: Keys, out: Arrays | None = None, priority: int = 0, row_ids: Arrays | None = None
    ) -> None:
        """Copy only the rows ``row_ids``, and set the others to 0. One array of ids may serve all of ``out``."""
        for name, arrays in self._known(key, out, "row_sparse_pull").items():
            ids = [row_ids] if isinstance(row_ids, NDArray) else _by_key(key, row_ids, "row_sparse_pull")[name]
            if len(ids) not in (1, len(arrays)):
                raise UsageError(f"row_sparse_pull has {len(arrays)} arrays for key {name!r}, and {len(ids)} of ids.")
            value = self._stored[name][0]
            with autograd.pause():
                for array, own in zip(arrays, ids * len(arrays), strict=False):
                    rows, part = own.as_in_context(value.context).reshape(-1), nd.zeros_like(value)
                    part[rows] = value[rows]
                    if array.stype == "row_sparse":  # it lists the rows, even those of zeros
                        part = part.tostype("row_sparse").retain(rows)
                    part.copyto(array)

    def _known(self, key: Keys, value: Arrays | None, method: str) -> dict[Key, list[NDArray]]:
        given = _by_key(key, value, method)
        for name, arrays in given.items():
            if name not in self._stored:
                raise OperatorError(f"{method} got the key {name!r}, which has no value. Call init() for it first.")
            shape = self._stored[name][0].shape
            if others := [array.shape for array in arrays if array.shape != shape]:
                raise OperatorError(f"Key {name!r} has shape {shape}, and {method} got an array of {others[0]}.")
        return given

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether it can do ``"optimizer"``, which is the only capability that there is."""
        if capability.lower() != KVStore.OPTIMIZER:
            raise ValueError(f"The only capability is 'optimizer', not {capability!r}.")
        return True

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """Have each push update the value by ``optimizer``, which gets the key as its index."""
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"set_optimizer takes an Optimizer, such as optimizer.create('sgd'), not {optimizer!r}.")
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Key, NDArray, NDArray], None]) -> None:
        self._updater = updater

    def set_gradient_compression(self, compression_params: Mapping[str, Any] | None) -> None:
        """Refuse any compression but ``{"type": "none"}``."""
        refuse_compression(compression_params)

    def save_optimizer_states(self, fname: File, dump_optimizer: bool = False) -> None:
        """Save the optimizer's states for gluonx and MXNet.

        With ``dump_optimizer`` the file also has its hyperparameters, counts and schedule, and is for gluonx alone.
        """
        if dump_optimizer:
            write_states(fname, self._with_states()._snapshot(True))
        else:
            self._with_states()._save(fname)

    def load_optimizer_states(self, fname: File) -> None:
        """Continue from what ``save_optimizer_states`` wrote, here or in MXNet."""
        self._with_states()._load(read_states(fname), name_of(fname))

    def _with_states(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise UsageError("This store has no optimizer, and so no states. Call set_optimizer() first.")
        return self._updater

    def _barrier(self) -> None:
        if self._is_distributed:
            _processes.gather(0)


def refuse_compression(compression_params: Mapping[str, Any] | None) -> None:
    """Raise unless these ask for no compression."""
    if compression_params and dict(compression_params) != {"type": "none"}:
        raise NotImplementedError("gluonx does not compress gradients. Leave compression_params out.")


def _by_key(key: Any, value: Any, method: str) -> dict[Key, list[NDArray]]:
    """Each key's arrays. Those of a key that is listed twice are joined."""
    if not isinstance(key, list | tuple):
        key, value = [key], [value]
    elif not isinstance(value, list | tuple) or len(value) != len(key):
        raise UsageError(f"{method} got {len(key)} keys, so it needs a list with as many arrays, or lists of arrays.")
    found: dict[Key, list[NDArray]] = {}
    for name, given in zip(key, value, strict=True):
        arrays = list(given) if isinstance(given, list | tuple) else [given]
        if not isinstance(name, numbers.Integral | str):
            raise TypeError(f"A key is an int or a str, not {name!r}.")
        if not arrays or not all(isinstance(array, NDArray) for array in arrays):
            raise TypeError(f"{method} needs an NDArray or a list of them for key {name!r}, not {given!r}.")
        found.setdefault(name if isinstance(name, str) else int(name), []).extend(arrays)
    return found


def create(name: str = "local") -> KVStore:
    """A store of the type ``name``."""
    return KVStore(name)
