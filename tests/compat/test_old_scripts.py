"""What MXNet's own example scripts need of ``python -m gluonx``. One run serves all the checks."""

import json
import os
import subprocess
import sys

import pytest

from tests.common import ROOT

# pickle.dumps({"embedding": mx.nd.arange(3)}) on MXNet 1.9.1
PICKLE = (
    "80049592000000000000007d948c09656d62656464696e67948c156d786e65742e6e6461727261792e6e646172726179948c074e4441727261"
    "799493944e859452947d948c0668616e646c65948c086275696c74696e73948c09627974656172726179949394432cc9fa93f9000000000100"
    "00000300000000000000010000000000000000000000000000000000803f0000004094859452947362732e"
)
SCRIPT = """
import json, logging, pickle, sys
import mxnet as mx
from mxnet.test_utils import get_bz2_data
from gluonx.compat._missing import mxnet_names

def error_of(function):
    try:
        function()
    except Exception as error:
        return [type(error).__name__, str(error)]

def starred(path):
    names = {}
    exec(f"from mxnet.{path}".rstrip(".") + " import *", names)
    return names

def on_last_gpu(x):
    return (mx.nd.ones(1, mx.gpu(mx.context.num_gpus() - 1)) * mx.context.num_gpus()).as_in_context(mx.cpu())

logging.basicConfig(level=logging.DEBUG)
logging.debug("sum %d", (mx.nd.ones(3) * 2).sum().asscalar())
gpus = [mx.gpu(i) for i in range(mx.context.num_gpus())]
shards = mx.gluon.utils.split_and_load(mx.nd.ones((4, 2)), gpus)
stars = {path: starred(path) for path in mxnet_names()[0]}
loader = mx.gluon.data.DataLoader(mx.gluon.data.SimpleDataset([0]).transform(on_last_gpu), 1, num_workers=1)
print(json.dumps({
    "pickle": pickle.loads(bytes.fromhex(sys.argv[1]))["embedding"].asnumpy().tolist(),
    "absent": error_of(get_bz2_data),
    "unknown": [error_of(lambda: home.ROIAlign_v2)[0] for home in (mx.sym, mx.sym.contrib)],
    "top": sorted(stars["."]),
    "nd": [stars["ndarray"][name].__name__ for name in ("NDArray", "zeros", "CachedOp")],
    "borrowed": [stars["test_utils"]["np"].__name__, stars["test_utils"]["mx"] is mx, stars["initializer"]["sqrt"](4)],
    "shards": [[str(x.context) for x in shards], len({x.asjax().device for x in shards})],
    "from jax": str(mx.nd.from_jax(shards[1].asjax() + 1).context),
    "fast paths": sys.modules["gluonx._core"].is_on_host(shards[1]),
    "beyond": error_of(lambda: mx.nd.ones(1, mx.gpu(2)))[1],
    "worker": [batch.asnumpy().tolist() for batch in loader],
}))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    script = tmp_path_factory.mktemp("old") / "script.py"
    script.write_text(SCRIPT)
    env = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    command = [sys.executable, "-m", "gluonx", "--no-cache", "--virtual-gpus", "2", script, PICKLE]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout) | {"log": done.stderr.splitlines()}


def test_an_array_that_mxnet_pickled_loads(run):
    assert run["pickle"] == [0, 1, 2]


def test_a_debug_log_holds_the_scripts_lines_and_not_jaxs(run):
    assert run["log"] == ["DEBUG:root:sum 6"]


def test_an_absent_function_fails_when_it_is_called_and_an_unknown_name_at_once(run):
    assert "get_bz2_data is part of MXNet" in run["absent"][1]
    assert run["unknown"] == ["AttributeError"] * 2


def test_star_imports_bring_mxnets_names(run):
    assert {"nd", "sym", "img", "rnd", "viz", "profiler", "is_np_array", "gpu"} <= set(run["top"])
    assert not {"data", "loss", "nn", "utils"} & set(run["top"])
    assert run["nd"] == ["NDArray", "zeros", "CachedOp"]
    assert run["borrowed"] == ["numpy", True, 2]


def test_a_script_for_gpus_rehearses_on_the_cpu(run):
    assert run["shards"] == [["gpu(0)", "gpu(1)"], 2]
    assert (run["from jax"], run["fast paths"], run["worker"]) == ("gpu(1)", True, [[[2]]])
    assert "--virtual-gpus" in run["beyond"]
