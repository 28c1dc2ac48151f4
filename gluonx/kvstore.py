"""Enough of MXNet's key-value store for Gluon programs, which make one to learn their rank and hand it to Trainer."""

from __future__ import annotations

from . import _processes
from ._errors import UnsupportedMember, UsageError

__all__ = ["KVStore", "create"]

_LOCAL = ("device", "local", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_DISTRIBUTED = ("dist", "dist_sync", "dist_device_sync", "dist_sync_device")
_ADVICE = "gluon.Trainer sums gradients over contexts by itself."


class KVStore:
    """Where a Trainer sums gradients: over this process's contexts or, for a ``dist`` type, over all processes.

    ``rank`` is this process's number among ``num_workers``. It stores nothing, so it has no ``push`` or ``pull``.
    """

    broadcast = UnsupportedMember(_ADVICE)
    init = UnsupportedMember(_ADVICE)
    is_capable = UnsupportedMember(_ADVICE)
    load_optimizer_states = UnsupportedMember(_ADVICE)
    pull = UnsupportedMember(_ADVICE)
    push = UnsupportedMember(_ADVICE)
    pushpull = UnsupportedMember(_ADVICE)
    row_sparse_pull = UnsupportedMember(_ADVICE)
    save_optimizer_states = UnsupportedMember(_ADVICE)
    set_gradient_compression = UnsupportedMember(_ADVICE)
    set_optimizer = UnsupportedMember(_ADVICE)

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


def create(name: str = "local") -> KVStore:
    """A store of the type ``name``."""
    return KVStore(name)
