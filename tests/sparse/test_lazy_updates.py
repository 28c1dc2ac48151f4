"""Row-sparse gradients, and the updates that pass over the rows that they lack."""

import json

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd
from gluonx._core import SomeRows

from . import scenes

MXNET = json.loads(scenes.RECORDED.read_text())
TWO = [mx.cpu(0), mx.cpu(1)]


def check(table, name):
    np.testing.assert_allclose(table.asnumpy(), MXNET[name], rtol=1e-5, atol=1e-6)


def hybridized(**options):
    return lambda net, trainer: net.hybridize(**options)


def compiled(**options):
    return lambda net, trainer: trainer.compile(lambda *batch: scenes.losses(mx, net, *batch), **options)


def recomputed(net, trainer):
    net.remat()
    net.hybridize()


@pytest.mark.parametrize("optimizer", scenes.OPTIMIZERS)
def test_each_optimizer_is_as_lazy_as_mxnets(optimizer):
    check(scenes.train(mx, optimizer), optimizer)


@pytest.mark.parametrize(
    "route",
    [
        pytest.param({"prepare": hybridized()}, id="hybridized"),
        pytest.param({"prepare": hybridized(memory_budget="min")}, id="budget"),
        pytest.param({"prepare": recomputed}, id="remat"),
        pytest.param({"parts": 2}, id="add"),
        pytest.param({"contexts": TWO}, id="contexts"),
        pytest.param({"contexts": TWO, "shard": "states"}, id="sharded states"),
        pytest.param({"contexts": TWO, "shard": "parameters"}, id="sharded parameters"),
        pytest.param({"prepare": compiled()}, id="compile"),
        pytest.param({"prepare": compiled(micro_batches=2), "contexts": TWO}, id="compile in parts"),
    ],
)
def test_every_route_gives_mxnets_table_and_never_makes_the_whole_gradient(route, monkeypatch):
    monkeypatch.delattr(SomeRows, "resolve")
    check(scenes.train(mx, "adam", **route), "adam")


def test_an_update_that_is_not_lazy_still_compiles_as_one_program():
    check(scenes.train(mx, "rmsprop", contexts=TWO, prepare=compiled()), "rmsprop")


def test_clipping_keeps_the_rows():
    check(scenes.train(mx, "sgd", clip=1.0), "clipped")


def test_a_sparse_weight_makes_ftrl_lazy():
    check(scenes.train(mx, "ftrl", gluon.contrib.nn.SparseEmbedding), "SparseEmbedding")


@pytest.mark.parametrize(("contexts", "name"), [(TWO[:1], "module"), (TWO, "module"), (TWO[:1], "module, csr")])
def test_a_module_is_lazy(contexts, name):
    check(scenes.train_module(mx, contexts, "csr" in name), name)


def test_an_executor_gives_a_sparse_embeddings_table_a_gradient_of_rows():
    graph = mx.sym.contrib.SparseEmbedding(mx.sym.var("x"), input_dim=5, output_dim=1, name="table")
    executor = graph.simple_bind(mx.cpu(), x=(2,))
    executor.forward(True, x=nd.array([3, 1]))
    executor.backward(nd.array([[0], [2]]))
    grad = executor.grad_dict["table_weight"]
    assert (grad.indices.asnumpy().tolist(), grad.data.asnumpy().tolist()) == ([1, 3], [[2], [0]])


def test_a_store_updates_lazily_from_the_summed_rows():
    store, table = mx.kv.create(), nd.ones((3, 1))
    store.init(0, table)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, wd=0.5))
    store.push(
        0,
        [nd.sparse.row_sparse_array(([[g]], [i]), (3, 1), ctx) for g, i, ctx in zip((0, 2), (0, 1), TWO, strict=True)],
    )
    store.pull(0, table)
    assert table.asnumpy().tolist() == [[0.5], [-1.5], [1]]


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("is_tied", [False, True])
def test_the_gradient_adds_up_every_use_of_the_table(hybridize, is_tied):
    def forward(F, x, w):
        rows = F.Embedding(x, w, 4, 1, sparse_grad=True) + 2 * F.take(w, x * 0 + 9)
        return rows.sum() + w[1].sum() if is_tied else rows.sum()

    block, table = gluon.nn.HybridLambda(forward), nd.ones((4, 1))
    block.hybridize(hybridize)
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        loss = block(nd.array([[0, 0]]), table)
    want = [[2], [is_tied], [0], [4]]
    assert autograd.grad(loss, [table], retain_graph=True)[0].asnumpy().tolist() == want
    loss.backward()
    assert table.grad.asnumpy().tolist() == want
    assert table.grad.indices.asnumpy().tolist() == ([0, 1, 3] if is_tied else [0, 3])
