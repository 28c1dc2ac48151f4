"""Two real processes on loopback, with two devices each."""

import contextlib
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest

import gluonx as mx
from tests.common import ROOT, close, python
from tests.parallel.setups import batches, reference


@contextlib.contextmanager
def two_processes(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = os.environ | {"GLUONX_COORDINATOR": address, "GLUONX_NUM_PROCESSES": "2", "JAX_NUM_CPU_DEVICES": "2"}
    command = [sys.executable, "-m", "tests.parallel.worker", *map(str, arguments)]
    processes = [
        subprocess.Popen(command, cwd=ROOT, env=shared | {"GLUONX_PROCESS_ID": rank}, stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def test_two_processes_give_the_run_of_one_device(tmp_path):
    with two_processes("train", tmp_path) as processes:
        assert [process.wait(240) for process in processes] == [0, 0]
    results = [np.load(tmp_path / f"results{rank}.npz") for rank in range(2)]
    steps, final = reference(batches())
    for route in ("loop", "hybridized", "compiled", "sharded"):
        for number, (losses, slope) in enumerate(steps):
            close(np.concatenate([each[f"{route} losses {number}"] for each in results]), losses, 1e-4)
            if route in ("loop", "hybridized"):
                close(np.concatenate([each[f"{route} slope {number}"] for each in results]), slope, 1e-4)
        for key, want in final.items():
            for each in results:
                close(each[f"{route} {key}"], want, 1e-4)
    for each in results:
        close(each["store"], [[1, 1], [6, 6], [6, 6]])
    assert (results[0]["mask"] != results[1]["mask"]).any()
    assert sorted(path.name for path in tmp_path.glob("?.*")) == sorted(
        ["1.names", *(f"{rank}.{kind}" for rank in "01" for kind in ("params", "run", "states", "error"))]
    )
    assert all("sharded" in (tmp_path / f"{rank}.error").read_text() for rank in "01")


@pytest.mark.parametrize("how", ["kill0", "kill1", "raise1"])
def test_when_one_process_dies_the_other_exits_with_an_error(how):
    with two_processes(how) as processes:
        victim = int(how[-1])
        assert "failing\n" in iter(processes[victim].stdout.readline, "")
        assert processes[1 - victim].wait(30) != 0


def test_an_incomplete_setup_is_explained():
    with pytest.raises(ValueError, match="GLUONX_PROCESS_ID"):
        mx.distributed.initialize("127.0.0.1:1", 2)
    with pytest.raises(ValueError, match="from 0 to 1"):
        mx.distributed.initialize("127.0.0.1:1", 2, 2)


ALONE = """
import os, signal, sys, time
import gluonx as mx

address = sys.argv[1]
mx.distributed.initialize(address, 1, 0, coordinator_bind_address=address)
mx.nd.ones(2).asnumpy()
if not (child := os.fork()):
    signal.alarm(30)
    sys.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(30)
"""


def test_a_forked_child_can_exit_and_sigterm_ends_the_process():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    done = python("-c", ALONE, address, check=False, timeout=120)
    assert done.returncode == -signal.SIGTERM, done.stderr
