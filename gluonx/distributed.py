"""Training in several processes, on one host or many."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax

from . import _processes
from ._errors import UsageError
from ._streams import STREAMS

__all__ = ["barrier", "initialize", "is_initialized", "process_count", "process_index"]

_VARIABLES = ("GLUONX_COORDINATOR", "GLUONX_NUM_PROCESSES", "GLUONX_PROCESS_ID")
# How many processes Slurm's srun and Open MPI have started. JAX reads the rest of their settings itself.
_LAUNCHER_SIZES = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE")


def initialize(
    coordinator_address: str | None = None,
    num_processes: int | None = None,
    process_id: int | None = None,
    *,
    timeout: int = 60,
    **options: Any,
) -> None:
    """Join the other processes of a run. Call it before making any array. Calling it again does nothing.

    The first three arguments default to ``GLUONX_COORDINATOR``, ``GLUONX_NUM_PROCESSES`` and ``GLUONX_PROCESS_ID``, and
    then to what Slurm or Open MPI says. With none of these, the run has this one process.

    Args:
        coordinator_address: ``host:port``, where process 0 listens.
        timeout: The seconds after which a process that has gone silent ends the others, with an error.
        options: Passed to ``jax.distributed.initialize``, such as ``local_device_ids`` or ``initialization_timeout``.
    """
    if is_initialized():
        return
    arguments = (coordinator_address, num_processes, process_id)
    given = [
        os.environ.get(name) if value is None else value for name, value in zip(_VARIABLES, arguments, strict=True)
    ]
    detected = "cluster_detection_method" in options or any(
        int(os.environ.get(name, 1)) > 1 for name in _LAUNCHER_SIZES
    )
    if not detected and given == [None] * 3:
        _processes.alone = True
        return
    if not detected and None in given:
        raise UsageError(
            "distributed.initialize needs all of coordinator_address, num_processes and process_id. "
            f"Pass the missing one, or set {_VARIABLES[given.index(None)]}."
        )
    address = None if given[0] is None else str(given[0])
    size, rank = (None if value is None else int(value) for value in given[1:])
    if size is not None and rank is not None and not 0 <= rank < size:
        raise UsageError(f"process_id must be from 0 to {size - 1} in a run of {size} processes, not {rank}.")
    with _keeping_sigterm():
        jax.distributed.initialize(address, size, rank, **{"heartbeat_timeout_seconds": timeout, **options})
    STREAMS.restart_keys()
    _exit_at_once_on_error()


@contextlib.contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Leave out JAX's preemption service unless it is asked for. It takes SIGTERM over, and merely notes it."""
    name = "jax_enable_preemption_service"
    before = jax.config.values[name]
    jax.config.update(name, before and name.upper() in os.environ)
    try:
        yield
    finally:
        jax.config.update(name, before)


def _exit_at_once_on_error() -> None:
    """An ordinary exit waits for the other processes, which would be waiting for this one's gradients."""
    report = sys.excepthook

    def report_and_exit(*exception: Any) -> None:
        report(*exception)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        os._exit(1)

    if not hasattr(sys, "ps1") and not sys.flags.inspect:
        sys.excepthook = report_and_exit


def is_initialized() -> bool:
    """Whether ``initialize``, or JAX's own, has been called."""
    return _processes.is_initialized()


def process_count() -> int:
    """How many processes the run has."""
    return _processes.count()


def process_index() -> int:
    """This process's number."""
    return _processes.index()


def barrier() -> None:
    """Wait until every process has called this, for example before reading a checkpoint that another writes."""
    _processes.gather(0)
