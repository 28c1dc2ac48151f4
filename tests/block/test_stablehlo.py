import collections
import dataclasses
import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import nd, nn, rnn
from gluonx.contrib.nn import PixelShuffle2D, SyncBatchNorm
from tests.common import close, python, rand


def convnet():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.MaxPool2D(2, ceil_mode=True), nn.Dropout(0.5), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    return net


def test_it_runs_on_any_batch_size_without_gluonx(tmp_path):
    net = convnet()
    net.hybridize()
    mx.export_stablehlo(net, tmp_path / "net.hlo", nd.zeros((2, 1, 7, 7)), platforms=["cpu", "cuda"])
    np.save(tmp_path / "x.npy", rand(0, 5, 1, 7, 7))
    code = f"""
import pathlib, sys, jax, numpy as np
sys.modules["gluonx"] = None
folder = pathlib.Path({str(tmp_path)!r})
model, x = jax.export.deserialize((folder / "net.hlo").read_bytes()), np.load(folder / "x.npy")
np.save(folder / "y.npy", np.concatenate([model.call(x[:1]), model.call(x[1:])]))
"""
    python("-c", code)
    close(np.load(tmp_path / "y.npy"), net(nd.array(rand(0, 5, 1, 7, 7))))


def assign(F, x):
    y = x * 2
    y[:, 1] = x[:, 0] + 1
    y[..., ::3] = 0
    return y


BLOCKS = {
    "codes": lambda F, x: F.reshape(x, (-3, -2)).reshape((-4, -1, 4, -2)).reshape(x.shape[0], -1),
    "indexing": lambda F, x: x[:, 0, None, 1:3, ::-2] + x[..., -1].sum() + x[0].mean(),
    "gathering": lambda F, x: x[F.arange(x.shape[0]), x[:, 0, 0, 0] > 0],
    "assignment": assign,
    "creation": lambda F, x: F.tile(F.ones((1, 2)), (x.shape[0], 1)) + F.ones((1, 2)).repeat(x.shape[0], 0) / x.size,
    "jax": lambda F, x: jnp.cumsum(x.asjax(), axis=0),
    "sync": SyncBatchNorm,
    "group": lambda: nn.GroupNorm(2),
    "transposed": lambda: nn.Conv2DTranspose(2, 3, 2),
    "shuffle": lambda: PixelShuffle2D(2),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_operators_take_a_free_batch_size(name, tmp_path):
    make = BLOCKS[name]
    net = nn.HybridLambda(make) if name in list(BLOCKS)[:6] else make()
    net.initialize()
    x = rand(1, 3, 4, 6, 6)
    close(mx.export_stablehlo(net, tmp_path / "net.hlo", x[:1]).call(x), net(nd.array(x)))


def test_each_input_has_its_own_batch_axis(tmp_path):
    net = rnn.LSTM(3)
    net.initialize()
    exported = mx.export_stablehlo(net, tmp_path / "net.hlo", nd.zeros((5, 1, 2)), net.begin_state(1), batch_axis=1)
    x, states = rand(0, 5, 4, 2), [rand(1, 1, 4, 3), rand(2, 1, 4, 3)]
    got, want = exported.call(x, states), net(nd.array(x), [nd.array(state) for state in states])
    close(got[0], want[0])
    close(got[1][1], want[1][1])


def test_float64(tmp_path):
    net = nn.Dense(2, dtype="float64", in_units=3)
    net.initialize()
    x = nd.array(rand(0, 2, 3), dtype="float64")
    exported = mx.export_stablehlo(net, tmp_path / "net.hlo", x)
    with jax.enable_x64(True):
        close(exported.call(x.asnumpy()), net(x), 1e-14)


def test_what_cannot_be_exported_says_why_and_writes_nothing(tmp_path):
    path, x = tmp_path / "net.hlo", nd.ones((2, 3))
    counted = nn.HybridLambda(lambda F, x: x / len(x))
    with pytest.raises(TypeError, match=r"x\.shape\[0\] in place of len"):
        mx.export_stablehlo(counted, path, x)
    with pytest.raises(ValueError, match="draws random numbers"):
        mx.export_stablehlo(nn.HybridLambda(lambda F, x: F.Dropout(x, mode="always")), path, x)
    with pytest.raises(ValueError, match="no batch axis 2"):
        mx.export_stablehlo(counted, path, x, batch_axis=2)
    with pytest.raises(ValueError, match="example inputs"):
        mx.export_stablehlo(counted, x)
    assert not list(tmp_path.iterdir())
    close(mx.export_stablehlo(counted, path, x, batch_axis=None).call(x.asnumpy()), x / 2)


Pair = collections.namedtuple("Pair", "y x")
Fields = dataclasses.make_dataclass("Fields", ["y", "x"])
Registered = jax.tree_util.register_dataclass(dataclasses.make_dataclass("Registered", ["y", "x"]))


@pytest.mark.parametrize(
    ("pack", "want"),
    [
        (Pair, (3, 6)),
        (Fields, {"y": 3, "x": 6}),
        (Registered, {"y": 3, "x": 6}),
        (lambda y, x: collections.OrderedDict(y=y, x=[Pair(x, None)]), {"y": 3, "x": [(6, None)]}),
        (lambda y, x: collections.defaultdict(list, {8: y, 16: x}), {"8": 3, "16": 6}),
    ],
)
def test_outputs_come_in_containers_that_load_anywhere(pack, want):
    stream = io.BytesIO()
    mx.export_stablehlo(nn.Lambda(lambda x: pack(x, 2 * x)), stream, nd.ones((2, 3)))
    # Nothing is registered for serialization here, so only plain containers can pass.
    got = jax.export.deserialize(bytearray(stream.getvalue())).call(np.ones((1, 3), "float32"))
    assert jax.tree.map(lambda x: float(x.sum()), got) == want


def test_inputs_are_given_in_plain_containers():
    one, stream = nd.ones((2, 1)), io.BytesIO()
    net = nn.Lambda(lambda pair, named: pair.y - pair.x * (named["b"] - named["a"]))
    mx.export_stablehlo(net, stream, Pair(one, one), collections.OrderedDict(b=one, a=one))
    y, x, b, a = np.array([7, 2, 5, 1], "float32").reshape(4, 1, 1)
    close(jax.export.deserialize(bytearray(stream.getvalue())).call((y, x), {"a": a, "b": b}), [[-1]])


@pytest.mark.parametrize("key", [0, -1, slice(1, None), slice(-2, 9), (1, slice(1, 3)), (slice(None), 0), (None, ...)])
def test_a_write_through_a_view_reaches_an_array_of_free_size(key):
    def forward(x):
        x = x + 1
        view = x[key]
        view *= 2
        x += 1
        return x, view

    net, x = nn.Lambda(forward), rand(0, 4, 3)
    exported = mx.export_stablehlo(net, io.BytesIO(), nd.ones((2, 3)))
    for got, want in zip(exported.call(x), net(nd.array(x)), strict=True):
        close(got, want)
