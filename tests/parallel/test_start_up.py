"""How processes find each other, and their GPUs."""

import json
import os
import shutil
import subprocess
import sys
from ipaddress import ip_address

import jax
import pytest

import gluonx as mx
from gluonx.distributed import _interface, _joining, _launchers
from tests.common import ROOT

# Making a connection is what gives up on a late process, so each must be made at a point where all are known to be.
REPORT = """
import json, pathlib, sys
import jax
import gluonx as mx
from gluonx.distributed._interface import connections

mx.distributed.initialize()
rank, at_start = mx.distributed.process_index(), connections()
mx.distributed.barrier()
at_barrier = connections()
mx._parallel.replica_devices([mx.cpu(0), mx.cpu(1)], True)
before_sum = connections()
store, parts = mx.kv.create("dist_sync"), [mx.nd.ones(1, mx.cpu(i)) * (rank + 1) for i in range(2)]
with jax.set_mesh(jax.make_mesh((4,), ("batch",))):
    store.init(0, parts[0])
    store.pushpull(0, parts)
report = {
    "sum": float(parts[1]),
    "is connected early": at_start == at_barrier and before_sum == connections(),
    "addresses": sorted(set(map(str, connections().values()))),
    "gpus": jax.config.values["jax_cuda_visible_devices"],
}
pathlib.Path(sys.argv[1], str(rank)).write_text(json.dumps(report))
mx.distributed.barrier()
"""


def check_two_processes(launcher, folder, gpus):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "CUDA_VISIBLE_DEVICES": "4,5,6,7"}
    command = [*launcher, "timeout", "-s", "KILL", "120", sys.executable, "-c", REPORT, folder]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    reports = [json.loads((folder / rank).read_text()) for rank in "01"]
    assert [(each["sum"], each["is connected early"], each["gpus"]) for each in reports] == [(6, True, x) for x in gpus]
    return {address for each in reports for address in each["addresses"]}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI's mpirun, as in Debian's openmpi-bin")
def test_mpirun_starts_a_run_whose_tasks_share_the_gpus(tmp_path):
    launcher = "mpirun -np 2 --oversubscribe --bind-to none --mca oob_tcp_if_include lo".split()
    check_two_processes(launcher + ["--allow-run-as-root"] * (os.geteuid() == 0), tmp_path, ["0,1", "2,3"])


def test_processes_meet_on_the_interface_that_reaches_the_coordinator(tmp_path):
    """Debian gives a host's name the address 127.0.1.1. A name that is a number needs no look-up."""
    alone = ["unshare", "--map-root-user", "--net", "--uts", "sh", "-ec"]
    prepare = "ip link set lo up; hostname 127.0.1.1"
    if not shutil.which("unshare") or subprocess.run([*alone, prepare], capture_output=True).returncode:
        pytest.skip("needs unshare, ip and a network namespace")
    both = """export GLUONX_COORDINATOR=127.0.0.1:7000 GLUONX_NUM_PROCESSES=2
        GLUONX_PROCESS_ID=0 "$@" & GLUONX_PROCESS_ID=1 "$@"; wait $!"""
    assert check_two_processes([*alone, f"{prepare}; {both}", "sh"], tmp_path, ["all", "all"]) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("named", "to_coordinator", "want"),
    [
        ("127.0.1.1", "10.0.0.2", "10.0.0.2"),
        (None, "10.0.0.2", "10.0.0.2"),
        ("10.0.0.2", "10.0.0.2", None),
        ("10.0.0.2", "127.0.0.1", None),  # other hosts could not reach the latter
    ],
)
def test_the_hosts_name_is_replaced_only_by_a_better_address(monkeypatch, named, to_coordinator, want):
    monkeypatch.setattr(_interface, "named_address", lambda: named and ip_address(named))
    assert _interface.better_address([ip_address(to_coordinator)]) == (want and ip_address(want))


SLURM = "SLURM_JOB_ID=1 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 SLURM_NODEID=1"
MPI = "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 OMPI_MCA_orte_hnp_uri=any"


@pytest.fixture
def joined(monkeypatch):
    """Call ``initialize`` with these variables on a host with 4 GPUs. Gives JAX's arguments and the GPUs it may use."""
    calls, before = [], {name: jax.config.values[name] for name in _joining._VISIBLE_GPUS}

    def initialize(*arguments, local_device_ids=(0,), **_):
        calls.append(arguments)
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, local_device_ids)))

    def join(variables, **options):
        for each in f"CUDA_VISIBLE_DEVICES=0,1,2,3 {variables}".split():
            monkeypatch.setenv(*each.split("="))
        mx.distributed.initialize(**options)
        return calls[0], jax.config.values["jax_cuda_visible_devices"]

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    yield join
    for name, value in before.items():
        jax.config.update(name, value)


@pytest.mark.parametrize(
    ("variables", "options", "want"),
    [
        (f"{SLURM} SLURM_STEP_TASKS_PER_NODE=1(x4) SLURM_LOCALID=0", {}, "all"),
        (f"{SLURM} SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_LOCALID=1", {}, "2,3"),
        (f"{SLURM} SLURM_STEP_TASKS_PER_NODE=3,1 SLURM_LOCALID=0", {}, "all"),
        (f"{SLURM} SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_LOCALID=1 SLURM_GPUS_PER_TASK=4", {}, "all"),
        (f"{SLURM} SLURM_STEP_TASKS_PER_NODE=4 SLURM_NODEID=0 SLURM_LOCALID=3 CUDA_VISIBLE_DEVICES=3", {}, "all"),
        (f"{MPI} OMPI_COMM_WORLD_LOCAL_SIZE=1", {}, "all"),
        (f"{MPI} OMPI_COMM_WORLD_LOCAL_SIZE=1", {"local_device_ids": [2]}, "2"),
    ],
)
def test_a_task_gets_its_share_of_the_hosts_gpus(joined, variables, options, want):
    assert joined(variables, **options)[1] == want


def test_open_mpi_5_names_the_coordinators_host(joined, monkeypatch):
    variables = "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=prterun-node-a-123@1 PMIX_HOSTNAME=node-b"
    (address, size, rank), _ = joined(f"{variables} OMPI_COMM_WORLD_LOCAL_SIZE=1")
    assert (address.partition(":")[0], size, rank) == ("node-a", 2, 1)
    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    with pytest.raises(ValueError, match="GLUONX_COORDINATOR"):
        _launchers.coordinator_under_mpirun(_launchers.find_launch())
