"""The processes of a distributed run, and small exchanges between their hosts."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, get_abstract_mesh

from ._errors import UsageError

# Whether `distributed.initialize` found this to be the only process.
alone = False
# Each exchange starts with a message of this many 8-byte words, so that processes that are out of step find that out.
# The first two say what it is for, and the rest carry a short vector.
_OPENING = 8
_OUT_OF_STEP = "Every process must make the same calls in the same order, such as steps, saves and barriers."
_SHARDED = (
    "A sharded parameter or optimizer state has slices in every process, so all of them must read or save it at the "
    "same point. Do not put that under `if process_index() == 0`."
)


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
    with jax.core.eval_context(), nullcontext() if get_abstract_mesh().empty else jax.set_mesh(None):
        whole = jax.make_array_from_process_local_data(by_row, np.ascontiguousarray(own).reshape(1, -1).view(np.uint8))
        return np.array((first if only_first else gather)(whole).addressable_data(0)).view(own.dtype)


def _opening(purpose: int, payload: bytes = b"", is_sharded: bool = False) -> np.ndarray:
    """Every process's ``payload``, padded, as rows of bytes. Raises if their purposes differ."""
    words = np.array([purpose, is_sharded], np.int64).tobytes() + payload
    found = _exchange(np.frombuffer(words.ljust(8 * _OPENING, b"\0"), np.int64), False)
    if (others := np.flatnonzero(found[:, 0] != purpose)).size:
        raise UsageError(
            f"Process {others[0]} is at another point of the program than process {index()}. "
            + (_SHARDED if found[:, 1].any() else _OUT_OF_STEP)
        )
    return np.ascontiguousarray(found[:, 2:]).view(np.uint8)


def meet_to_gather(what: object) -> None:
    """Wait until every process is about to gather the sharded array that ``what`` describes."""
    _opening(digest(("gather", what)), is_sharded=True)


def rows(own: np.ndarray) -> np.ndarray:
    """Every process's vector, as ``(processes, len(own))``. All of them must call it."""
    if count() == 1:
        return own[None]
    fits = own.nbytes <= 8 * (_OPENING - 2)
    found = _opening(digest((own.shape, own.dtype)), own.tobytes() if fits else b"")
    return np.ascontiguousarray(found[:, : own.nbytes]).view(own.dtype) if fits else _exchange(own, False)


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
