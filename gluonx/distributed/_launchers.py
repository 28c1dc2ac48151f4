"""What Slurm's ``srun`` and Open MPI's ``mpirun`` tell a process about its run and its share of the host."""

from __future__ import annotations

import glob
import os
import re
import socket
from typing import NamedTuple

from .. import _processes
from .._errors import UsageError

# Linux hands out no port from here on by itself.
_FIRST_PORT = 61000


class Launch(NamedTuple):
    """This process is ``rank`` of ``size`` in the run, and ``local_rank`` of ``local_size`` on its host."""

    rank: int
    size: int
    local_rank: int
    local_size: int | None
    # Whether the launcher has given each process GPUs of its own.
    binds_gpus: bool = False

    def gpus(self) -> list[int] | None:
        """Its equal share of the visible GPUs, or None for all of them."""
        count = _visible_gpus()
        if self.binds_gpus or self.local_size == 1:
            return None
        if not count or self.local_size is None:
            return [0 if count == 1 else self.local_rank]
        if count < self.local_size:  # too few to go round, so they have been dealt out already
            return None
        each = count // self.local_size
        return list(range(self.local_rank * each, (self.local_rank + 1) * each))


def find_launch() -> Launch | None:
    """The settings of the launcher that started this process, if one did."""
    env = os.environ
    if "OMPI_COMM_WORLD_SIZE" in env:  # first, since inside a Slurm job `mpirun` leaves Slurm's variables too
        rank, size, local_rank = (int(env.get(f"OMPI_COMM_WORLD_{name}", 0)) for name in ("RANK", "SIZE", "LOCAL_RANK"))
        return Launch(rank, size, local_rank, int(env.get("OMPI_COMM_WORLD_LOCAL_SIZE", 0)) or None)
    if "SLURM_STEP_NUM_TASKS" not in env:
        return None
    rank, size, local_rank = (int(env.get(f"SLURM_{name}", 0)) for name in ("PROCID", "STEP_NUM_TASKS", "LOCALID"))
    binds = "SLURM_GPUS_PER_TASK" in env or "gpu" in env.get("SLURM_TRES_PER_TASK", "")
    return Launch(rank, size, local_rank, _slurm_tasks_here(size), binds)


def _slurm_tasks_here(size: int) -> int | None:
    env = os.environ
    # "2(x3),1" stands for three hosts with two tasks and one with one.
    runs = re.findall(
        r"(\d+)(?:\(x(\d+)\))?", env.get("SLURM_STEP_TASKS_PER_NODE", env.get("SLURM_TASKS_PER_NODE", ""))
    )
    by_host = [int(tasks) for tasks, hosts in runs for _ in range(int(hosts or 1))]
    if (host := int(env.get("SLURM_NODEID", 0))) < len(by_host):
        return by_host[host]
    return 1 if size == int(env.get("SLURM_STEP_NUM_NODES", 1)) else None


def _visible_gpus() -> int:
    """Counted without CUDA, which must not start before the choice is made."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(glob.glob("/dev/nvidia[0-9]*") if listed is None else [x for x in listed.split(",") if x.strip()])


def is_unknown_to_jax() -> bool:
    """Whether the launcher is Open MPI 5 or later, which lacks the variable that JAX looks for."""
    return "OMPI_COMM_WORLD_SIZE" in os.environ and "OMPI_MCA_orte_hnp_uri" not in os.environ


def coordinator_under_mpirun(launch: Launch) -> str:
    """Where process 0 listens under Open MPI 5, whose name for a job holds the host that ``mpirun`` runs on."""
    job = os.environ.get("PMIX_NAMESPACE", "")
    port = os.environ.get("JAX_COORDINATOR_PORT") or _FIRST_PORT + _processes.digest(job) % (2**16 - _FIRST_PORT)
    if launch.local_size == launch.size:
        return f"127.0.0.1:{port}"
    named = re.fullmatch(r"[^-]+-(.+)-\d+@\d+", job)
    here = os.environ.get("PMIX_HOSTNAME") or socket.gethostname()
    if named is None or (launch.rank == 0 and named[1].partition(".")[0] != here.partition(".")[0]):
        raise UsageError(
            "The processes cannot tell which host has process 0. Start mpirun on that host, or pass "
            "`-x GLUONX_COORDINATOR=host:port` to it."
        )
    return f"{named[1]}:{port}"
