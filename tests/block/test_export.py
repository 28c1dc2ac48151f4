import contextlib
import itertools
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from tests.common import close, rand


def exported(net, folder, *inputs):
    net.initialize()
    net.hybridize()
    net(*inputs)
    graph, values = net.export(folder / "net")
    names = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
    return gluon.SymbolBlock.imports(graph, names, values)


class Gate(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dense(3, prefix="same_"), nn.Dense(3, prefix="same_")
        self.offset = nd.arange(3)

    def forward(self, x, y):
        return nd.sigmoid(self.first(x)) * self.second(y)[:, :1] + self.offset


def test_a_plain_forward_with_constants_and_repeated_names_exports_for_any_batch(tmp_path):
    net = Gate()
    loaded = exported(net, tmp_path, nd.ones((2, 4)), nd.ones((2, 5)))
    x, y = nd.array(rand(0, 7, 4)), nd.array(rand(1, 7, 5))
    close(loaded(x, y), net(x, y))


@pytest.mark.parametrize(
    "forward",
    [
        lambda F, x: x.reshape(x.shape[0], -1),
        lambda F, x: x.reshape(x.shape[0], x.shape[1], 2, x.shape[2] // 2).sum(axis=2),
        lambda F, x: x.reshape(x.shape[0], x.shape[1], 2, x.shape[2] // 2).swapaxes(2, 3).reshape(x.shape),
        lambda F, x: x.reshape(x.shape[0] * x.shape[1], x.shape[2]),
        lambda F, x: F.concat(x, x, dim=0).reshape(x.shape[0], 2, x.shape[1], x.shape[2]),
        lambda F, x: x * len(x.shape),
    ],
)
def test_sizes_that_a_forward_reads_stay_free(forward, tmp_path):
    loaded, x = exported(nn.HybridLambda(forward), tmp_path, nd.ones((4, 4, 4))), nd.array(rand(0, 3, 5, 6))
    close(loaded(x), forward(nd, x))


def test_an_unrolled_cell_keeps_its_steps_and_takes_any_batch(tmp_path):
    class Unrolled(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.RNNCell(2)

        def forward(self, x):
            return self.cell.unroll(x.shape[1], x, merge_outputs=True)[0]

    net, x = Unrolled(), nd.array(rand(0, 5, 3, 2))
    loaded = exported(net, tmp_path, nd.ones((2, 3, 2)))
    close(loaded(x), net(x))
    with pytest.raises(mx.MXNetError):
        loaded(nd.ones((2, 6, 2)))


def test_a_size_that_the_weights_settle_may_be_read(tmp_path):
    net = nn.HybridSequential()
    net.add(nn.HybridLambda(lambda F, x: x.reshape(x.shape[0] * x.shape[1], -1) / x.shape[2]), nn.Dense(2))
    x = nd.array(rand(0, 3, 5, 4))
    close(exported(net, tmp_path, nd.ones((4, 4, 4)))(x), net(x))


@pytest.mark.parametrize(
    "forward",
    [
        lambda F, x: F.sum(x, axis=0) / x.shape[0],
        lambda F, x: x / x.shape[1],
        lambda F, x: x / x.size,
        lambda F, x: x[: len(x) - 1],
        lambda F, x: x + F.arange(x.shape[1]),
        lambda F, x: x + nd.array(np.arange(x.shape[1])),
        lambda F, x: sum(x[i] for i in range(x.shape[0])),
        lambda F, x: x * 2 if x.shape[0] > 64 else x + 1,
    ],
)
def test_a_size_that_the_graph_would_keep_is_refused(forward, tmp_path):
    with pytest.raises(mx.MXNetError, match=r"reads shapes.*\(2, 3\) but not"):
        exported(nn.HybridLambda(forward), tmp_path, nd.ones((2, 3)))
    assert not list(tmp_path.iterdir())


class Fixed(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.centre = self.params.get_constant("centre", [[0.5, 0.4, 0.3]])
        self.rows = self.params.get_constant("rows", nd.array([2, 0], dtype="int32"))
        self.table = self.params.get("table", shape=(1, 3), grad_req="null", init="ones")
        self.norm, self.dense, self.offset = nn.BatchNorm(center=False), nn.Dense(2), nd.ones(2)

    def hybrid_forward(self, F, x, centre, rows, table):
        return self.dense(F.take(self.norm((x - centre) * table), rows, axis=1)) + self.offset


def test_an_imported_graph_trains_what_its_layers_trained(tmp_path):
    net, x = Fixed(), nd.array(rand(0, 8, 3))
    net.dense.weight.grad_req = "null"  # freezing is the script's business, and no part of the model
    loaded = exported(net, tmp_path, x)

    def trained():
        return sorted(key.split("_")[-1] for key, each in loaded.collect_params().items() if each.grad_req != "null")

    assert trained() == ["bias", "gamma", "weight"]
    loaded.collect_params().setattr("grad_req", "write")
    assert trained() == ["bias", "gamma", "table", "weight"]
    loaded.cast("float16")
    assert loaded.params[net.rows.name].dtype == np.int32


def test_a_constant_of_mxnets_is_known_by_its_initializer():
    constant = mx.sym.var("c", shape=(1,), attr={"__init__": "Constant_net0_c_140587629529424"})
    block = gluon.SymbolBlock(mx.sym.var("data") * constant, mx.sym.var("data"))
    block.collect_params().setattr("grad_req", "write")
    assert block.params["c"].grad_req == "null"


def scaling(activation, weight):
    net = nn.Dense(1, activation=activation, prefix="net_")
    net.initialize(mx.init.Constant(weight))
    net.hybridize()
    return net, pytest.approx(net(nd.ones((1, 2))).asscalar())


def imported(folder, graph="net-symbol.json"):
    return gluon.SymbolBlock.imports(folder / graph, ["data"], folder / "net-0000.params")(nd.ones((1, 2))).asscalar()


@pytest.mark.parametrize("call", ["fsync", "rename", "replace"])
def test_ctrl_c_at_any_moment_leaves_the_old_model_or_the_new(call, tmp_path, monkeypatch):
    (old, before), (new, after), real, seen = scaling("relu", 1.0), scaling("tanh", 2.0), getattr(os, call), []

    def interrupted(*arguments):
        real(*arguments)
        if next(calls) == number:
            raise KeyboardInterrupt

    for number in range(6):  # noqa: B007
        old.export(tmp_path / "net")
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            calls = itertools.count()
            patch.setattr(os, call, interrupted)
            new.export(tmp_path / "net")
        seen.append(imported(tmp_path))
        assert seen[-1] in (before, after) and len(os.listdir(tmp_path)) == 2
    assert (seen[0], seen[-1]) == (before, after)


def test_a_kill_at_any_moment_never_pairs_old_and_new(tmp_path):
    (old, _), (new, _), seen = scaling("relu", 1.0), scaling("tanh", 2.0), []
    paths = list(map(Path, old.export(tmp_path / "net")))

    def look(*event):
        if all(path.exists() for path in paths):
            seen.append(tuple(path.read_bytes() for path in paths))

    sys.setprofile(lambda frame, event, function: event == "c_return" and function.__module__ == "posix" and look())
    try:
        new.export(tmp_path / "net")
    finally:
        sys.setprofile(None)
    assert len(set(seen)) == 2


def test_an_earlier_epoch_is_not_run_with_a_later_graph(tmp_path):
    (old, before), (new, after) = scaling("relu", 1.0), scaling("tanh", 2.0)
    old.export(tmp_path / "net")
    old.weight.lr_mult = 2
    old.export(tmp_path / "net", 1)
    assert imported(tmp_path) == before
    new.export(tmp_path / "net", 2)
    with pytest.raises(mx.MXNetError, match=r"another graph.*net-0000-symbol\.json"):
        imported(tmp_path)
    assert imported(tmp_path, "net-0000-symbol.json") == before
    assert "relu" in mx.model.load_checkpoint(tmp_path / "net", 1)[0].tojson()
    new.export(tmp_path / "net")
    assert imported(tmp_path) == after


def test_what_a_graph_cannot_express_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"Cannot export.*indexing with lists"):
        exported(nn.HybridLambda(lambda F, x: x[[0, 1], [1, 0]]), tmp_path, nd.ones((2, 3)))
    with pytest.raises(RuntimeError, match=r"hybridize\(\), and run it once"):
        nn.Dense(1).export(tmp_path / "net")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("empty", "words"),
    [(lambda F: F.zeros((0, 2)), "zeros makes an empty"), (lambda F: nd.array(np.ones((0, 2))), "uses an empty")],
)
def test_an_empty_array_is_refused_as_its_zero_would_mean_unknown(empty, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        exported(nn.HybridLambda(lambda F, x: F.concat(empty(F), x, dim=0)), tmp_path, nd.ones((4, 2)))
