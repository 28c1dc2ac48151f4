"""Joining a run, and leaving it when something fails."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import jax

from .. import _processes
from .._errors import UsageError
from .._streams import STREAMS
from ..base import MXNetError
from . import _interface, _launchers

_VARIABLES = ("GLUONX_COORDINATOR", "GLUONX_NUM_PROCESSES", "GLUONX_PROCESS_ID")
_VISIBLE_GPUS = ("jax_cuda_visible_devices", "jax_rocm_visible_devices")
# How long the others wait for a process to start. A later exchange waits as long.
_PATIENCE_SECONDS = 1800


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
    then to what Slurm or Open MPI says. With none of these, the run has this one process. The tasks that a launcher
    starts on one host get equal shares of its GPUs. It waits up to 30 minutes for the others, and starts JAX.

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
    method = options.get("cluster_detection_method")
    launch = _launchers.find_launch() if method != "deactivate" else None
    detected = method is not None or (launch is not None and launch.size > 1)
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
    if launch is not None and method is None and _launchers.is_unknown_to_jax():
        address = address or os.environ.get("JAX_COORDINATOR_ADDRESS") or _launchers.coordinator_under_mpirun(launch)
        size, rank = launch.size if size is None else size, launch.rank if rank is None else rank
        options["cluster_detection_method"] = "deactivate"
    options = {"heartbeat_timeout_seconds": timeout, "initialization_timeout": _PATIENCE_SECONDS, **options}
    before = _interface.connections()
    with _keeping_sigterm(), _with_share_of_gpus(launch, options):
        jax.distributed.initialize(address, size, rank, **options)
    _exit_at_once_on_error()
    _connect(_interface.better_address(end for key, end in _interface.connections().items() if key not in before))
    STREAMS.restart_keys()


def _connect(address: _interface.Address | None) -> None:
    """Start the backends and make the first exchange now, while all processes are here.

    JAX would do each when it is first needed, and then wait only 2 minutes for the one and 30 s for the other.
    """
    is_used = _interface.listening_on(address, jax.devices)
    if jax.config.values["jax_cpu_collectives_implementation"] is None:
        return
    try:
        barrier()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        cure = _interface.advice(None if is_used else address)
        raise MXNetError(f"The processes have found the coordinator, but not each other. {cure}\n{error}") from error


@contextlib.contextmanager
def _with_share_of_gpus(launch: _launchers.Launch | None, options: dict[str, Any]) -> Iterator[None]:
    """Undo JAX's choice of one GPU for each task of a launcher, unless the user has chosen."""
    before = {name: jax.config.values[name] for name in _VISIBLE_GPUS}
    yield
    if launch is not None and options.get("local_device_ids") is None and not os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        share = launch.gpus()
        for name, value in before.items():
            jax.config.update(name, ",".join(map(str, share)) if share and value == "all" else value)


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
