"""The processes of a distributed run, and small exchanges between their hosts."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# Whether `distributed.initialize` found this to be the only process.
alone = False


def is_initialized() -> bool:
    """Whether the processes have been set up, even if there is only one."""
    return alone or jax.distributed.is_initialized()


def count() -> int:
    """How many processes there are."""
    return jax.process_count() if jax.distributed.is_initialized() else 1


def index() -> int:
    """This process's number."""
    return jax.process_index() if jax.distributed.is_initialized() else 0


@functools.cache
def _exchangers() -> tuple[NamedSharding, Callable[..., Any], Callable[..., Any]]:
    # On the CPU, so that an exchange does not wait for the accelerators' queues.
    mesh = Mesh(np.array([jax.local_devices(process, "cpu")[0] for process in range(count())]), ("process",))
    everywhere = NamedSharding(mesh, PartitionSpec())
    gather, first = (jax.jit(pick, out_shardings=everywhere) for pick in (lambda rows: rows, lambda rows: rows[0]))
    return NamedSharding(mesh, PartitionSpec("process")), gather, first


def _exchange(own: np.ndarray, only_first: bool) -> np.ndarray:
    by_row, gather, first = _exchangers()
    with jax.core.eval_context():
        whole = jax.make_array_from_process_local_data(by_row, np.ascontiguousarray(own).reshape(1, -1).view(np.uint8))
        return np.array((first if only_first else gather)(whole).addressable_data(0)).view(own.dtype)


def rows(own: np.ndarray) -> np.ndarray:
    """Every process's vector, as ``(processes, len(own))``. All of them must call it."""
    return own[None] if count() == 1 else _exchange(own, False)


def gather(*numbers: int) -> np.ndarray:
    """``rows`` of whole numbers."""
    return rows(np.array(numbers, np.int64))


def from_first(own: np.ndarray) -> np.ndarray:
    """The array of process 0, which has the shape and dtype of ``own``. All of them must call it."""
    return own if count() == 1 else _exchange(own, True).reshape(own.shape)


def digest(value: Any) -> int:
    """A number for a value that is the same in every process, unlike ``hash``."""
    return int.from_bytes(hashlib.blake2b(repr(value).encode(), digest_size=7).digest())


def agree(value: Any) -> bool:
    """Whether every process has a value with this ``repr``. All of them must call it."""
    return count() == 1 or len(set(gather(digest(value)).flat)) == 1
