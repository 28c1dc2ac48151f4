import importlib.util

import pytest

import gluonx as mx
from gluonx.compat._missing import mxnet_names
from tests.common import python

SCRIPT = """
import sys
import mxnet as mx
import mxnet.ndarray as F
from mxnet import gluon, init, kv
from mxnet.gluon.nn.basic_layers import Dense
from mxnet.gluon.contrib.nn import HybridConcurrent
import gluonx, sibling
gluonx.compat.install()
print(mx.__version__, __name__, sys.argv[1:], F is gluonx.nd, Dense is gluonx.nn.Dense, gluonx.__version__)
sys.exit(3)
"""


def test_a_script_runs_as_python_would_run_it(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "sibling.py").touch()
    done = python("-m", "gluonx", tmp_path / "train.py", "--help", "-m", check=False)
    assert done.stdout.strip() == f"1.9.1 __main__ ['--help', '-m'] True True {mx.__version__}", done.stderr
    assert done.returncode == 3
    assert "no file absent.py" in python("-m", "gluonx", "absent.py", check=False).stderr


def test_symbols_and_iterators_are_real_under_mxnets_paths():
    script = """
import gluonx
gluonx.compat.install()
import mxnet.io, mxnet.sym, mxnet.symbol.contrib
from mxnet.gluon.block import SymbolBlock
from mxnet.image.image import ImageIter
from mxnet.symbol.symbol import Symbol
from mxnet.rnn.rnn_cell import LSTMCell
assert LSTMCell is mxnet.rnn.LSTMCell is mxnet.rnn.rnn_cell.LSTMCell is gluonx.contrib.symbolic_rnn.LSTMCell
assert mxnet.gluon.rnn.LSTMCell is mxnet.gluon.rnn.rnn_cell.LSTMCell is gluonx.rnn.LSTMCell is not LSTMCell
x = mxnet.sym.var("x")
[batch] = mxnet.io.NDArrayIter(mxnet.nd.array([-1, 2]), batch_size=2)
print(SymbolBlock(x.relu(), x)(*batch.data).asnumpy(), isinstance(x, Symbol), issubclass(ImageIter, mxnet.io.DataIter))
"""
    assert python("-c", script).stdout.strip() == "[0. 2.] True True"


def test_a_name_that_is_absent_says_so():
    with pytest.raises(NotImplementedError, match=r"gluonx does not support.*gluon\.Trainer"):
        mx.mod.Module()
    with pytest.raises(ImportError, match="always dense"):
        from gluonx.ndarray.sparse import csr_matrix  # noqa: F401
    with pytest.raises(AttributeError, match="part of MXNet"):
        mx.nn.Dense(1).optimize_for()
    assert not hasattr(mx.nd, "Pooling_v1")
    with pytest.raises(AttributeError, match="has no attribute 'relo'"):
        mx.nd.relo()


def test_loading_twice_and_beside_other_libraries():
    script = """
import importlib, sys
import jax
before = dict(jax.config.values)
import gluonx
assert all(jax.config.values[name] == value for name, value in before.items())
assert "mxnet" not in sys.modules and "flax" not in sys.modules
jax.config.update("jax_num_cpu_devices", 3)  # refused once the backend has started
import flax.nnx, optax
importlib.reload(gluonx)
for name in [n for n in sys.modules if n.split(".")[0] == "gluonx"]:
    del sys.modules[name]
import gluonx
layer = gluonx.nn.BatchNorm()
layer.initialize()
layer.hybridize()
print(layer(gluonx.nd.ones((2, 3))).shape)
"""
    assert python("-c", script).stdout.strip() == "(2, 3)"


@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["keras", "torch"])), reason="needs Keras and PyTorch")
@pytest.mark.parametrize("order", ["gluonx, keras, torch", "torch, keras, gluonx", "keras, gluonx, torch"])
def test_one_process_with_keras_and_pytorch(order):
    script = f"""
import os
os.environ["KERAS_BACKEND"] = "jax"
import {order}
x = gluonx.nd.from_dlpack(torch.nn.ReLU()(torch.ones(2, 3)))
layer = gluonx.nn.BatchNorm()
layer.initialize()
y = torch.from_dlpack(layer(x))
print(round(float(keras.layers.BatchNormalization()(y.numpy()).sum())))
"""
    assert python("-c", script).stdout.strip() == "6"


def test_the_compilation_cache_is_filled_on_request(tmp_path):
    (tmp_path / "script.py").write_text("import mxnet\nprint(mxnet.nd.ones(2).sum().asscalar())")
    python("-m", "gluonx", "--cache", tmp_path / "cache", tmp_path / "script.py")
    assert any("sum" in path.name for path in (tmp_path / "cache").iterdir())


def test_cache_entries_that_were_damaged_are_replaced(tmp_path):
    script = "import sys, gluonx; gluonx.enable_compilation_cache(sys.argv[1]); gluonx.nd.ones(2).sin().exp().sum()"
    (tmp_path / "my-cache").write_text("not JAX's")
    for _ in range(2):  # the second run finds the entries sound
        python("-c", script, tmp_path)
    entries = sorted(tmp_path.glob("jit*-cache"))
    assert len(entries) >= 3
    for entry, end in zip(entries, [0, 20, -1], strict=False):
        entry.write_bytes(entry.read_bytes()[:end])
    assert "Error reading" not in python("-c", script, tmp_path).stderr
    assert all(entry.stat().st_size > 20 for entry in entries) and (tmp_path / "my-cache").exists()


def test_mxnets_main_classes_have_each_member_or_say_what_to_use():
    examples = {
        "ndarray.NDArray": mx.nd.ones(1),
        "gluon.Block": mx.Block(),
        "gluon.HybridBlock": mx.HybridBlock(),
        "gluon.Parameter": mx.Parameter("weight"),
        "gluon.Trainer": mx.Trainer([mx.Parameter("weight")], "sgd"),
        "context.Context": mx.cpu(),
        "symbol.Symbol": mx.sym.var("data"),
        "kvstore.KVStore": mx.kv.create(),
    }
    members = [(path, name) for path, names in mxnet_names()[1].items() for name in names]
    assert [(path, name) for path, name in members if name not in dir(examples[path])] == []
    with pytest.raises(NotImplementedError, match=r"^HybridBlock\.optimize_for is part of MXNet, "):
        examples["gluon.HybridBlock"].optimize_for(mx.nd.ones(1))
    assert not hasattr(mx.Block, "save")
