"""A value that raises in imperative code raises the same in compiled code, and changes nothing."""

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, gluon, nd, nn
from tests.common import close, rand

BAD = {
    "index": lambda x, i: x[i],
    "write": lambda x, i: (y := x * 1).__setitem__(i, 0) or y,
    "take": lambda x, i: nd.take(x, i, mode="raise"),
    "gather_nd": lambda x, i: nd.gather_nd(x, i.reshape((1, -1))),
    "scatter_nd": lambda x, i: nd.scatter_nd(x, i.reshape((1, -1)), (2, 2)),
    "index_copy": lambda x, i: nd.contrib.index_copy(x, i, x),
    "fill": lambda x, i: nd.fill_element_0index(x, x[0], i),
    "last": lambda x, i: nd.SequenceLast(x, i + 1, True),
    "reverse": lambda x, i: nd.SequenceReverse(x, i, True),
    "rnn": lambda x, i: nd.RNN(
        x.reshape((2, 2, 1)), nd.ones(4), nd.zeros((1, 2, 1)), sequence_length=i, use_sequence_length=True,
        state_size=1, num_layers=1, mode="rnn_tanh",
    ),
    "ctc": lambda x, i: nd.CTCLoss(x.reshape((1, 2, 2)), i.reshape((2, 1))),
    "mask": lambda x, i: nd.contrib.dot_product_attention(*[x.reshape((1, 2, 2))] * 3, mask=i.reshape((1, 1, 2))),
    "scale": lambda x, i: nd.random.normal(x[0], 2 - i),
    "potrf": lambda x, i: nd.linalg.potrf(nd.diag(2 - i)),
}  # fmt: skip
GOOD, WRONG = [0, 1], [1, 7]


@pytest.mark.parametrize("name", BAD)
def test_each_check_raises_when_hybridized(name):
    net, x = nn.HybridLambda(lambda F, x, i: BAD[name](x, i)), nd.array(rand(0, 2, 2))
    with pytest.raises((IndexError, ValueError)) as eager:
        net(x, nd.array(WRONG))
    net.hybridize()
    net(x, nd.array(GOOD))
    with pytest.raises(eager.type) as caught:
        net(x, nd.array(WRONG))
    assert str(eager.value).startswith(str(caught.value).rstrip("."))
    net(x, nd.array(GOOD)).wait_to_read()


class Lookup(HybridBlock):
    def __init__(self, ctx=None, norm=nn.BatchNorm):
        super().__init__()
        self.norm, self.pick = norm(in_channels=2), nn.HybridLambda(lambda F, x, i: x.T[i].T[:, :1])
        self.initialize(ctx=ctx)

    def forward(self, x, i):
        return self.pick(self.norm(x), i).sum(axis=1)


def values_of(net):
    return np.concatenate([array.asnumpy() for each in net.collect_params().values() for array in each.list_data()])


@pytest.mark.parametrize("route", ["remat", "inner remat", "budget"])
def test_recomputing_routes_raise_and_keep_the_statistics(route):
    net, x = Lookup(), nd.array(rand(0, 2, 2))
    (net if route == "remat" else net.pick).remat()
    net.hybridize(route != "remat", memory_budget="min" if route == "budget" else None)
    before = values_of(net)
    with pytest.raises(IndexError, match="Index 7 is out of range for axis 0"), autograd.record():
        net(x, nd.array(WRONG))
    close(values_of(net), before)


@pytest.mark.parametrize(("devices", "micro_batches", "position"), [(1, 1, 7), (2, 2, 2), (1, 2, 0)])
def test_a_compiled_step_raises_for_any_shard_and_updates_nothing(devices, micro_batches, position):
    net, ids = Lookup([mx.cpu(i) for i in range(devices)]), np.zeros(8, "int32")
    step = mx.Trainer(net.collect_params(), "sgd").compile(net, micro_batches=micro_batches)
    step(rand(0, 8, 2), ids)
    before, ids[position] = values_of(net), -3
    with pytest.raises(IndexError, match="Index -3"):
        step(rand(0, 8, 2), ids)
    close(values_of(net), before)


@pytest.mark.parametrize("active", [False, True])
def test_a_fault_behind_sync_batchnorm_raises_when_the_contexts_have_come(active):
    ctxs = [mx.cpu(0), mx.cpu(1)]
    net = Lookup(ctxs, gluon.contrib.nn.SyncBatchNorm)
    net.hybridize(active)
    with pytest.raises(IndexError, match="Index 7"), autograd.record():
        for ctx, ids in zip(ctxs, (WRONG, GOOD), strict=True):
            net(nd.array(rand(0, 2, 2), ctx), nd.array(ids, ctx))


def test_only_the_steps_and_branches_that_run_can_raise():
    def forward(F, x, ids, choice):
        rows = F.contrib.foreach(lambda i, states: (x[i], states), ids, [])[0]
        return F.contrib.cond(choice, lambda: rows + x[ids[0] + 5], lambda: rows)

    net, x = nn.HybridLambda(forward), nd.array(rand(0, 2, 2))
    net.hybridize()
    close(net(x, nd.array(GOOD), nd.zeros(1))[:, 0], x)
    with pytest.raises(IndexError, match="Index 5"):
        net(x, nd.array(GOOD), nd.ones(1))
    with pytest.raises(IndexError, match="Index 7"):
        net(x, nd.array(WRONG), nd.zeros(1))


def test_a_pure_function_raises_alone_and_under_jit_grad_and_vmap():
    apply, params, state = mx.functional(Lookup())
    x = rand(0, 2, 2)

    def total(params, ids):
        return apply(params, state, x, ids)[0].sum()

    with pytest.raises(IndexError, match="Index 7"):
        total(params, np.array(WRONG))
    step = jax.jit(jax.vmap(jax.grad(total), (None, 0)))
    jax.block_until_ready(step(params, np.array([GOOD, GOOD])))
    with pytest.raises(Exception, match="Index 7"):
        jax.block_until_ready(step(params, np.array([GOOD, WRONG])))
    jax.block_until_ready(step(params, np.array([GOOD, GOOD])))
