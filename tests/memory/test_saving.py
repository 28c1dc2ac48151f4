"""The saving is real: the compiler's figures, and the arrays that are alive between forward and backward."""

import jax
import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm
from tests.memory.models import held_after_forward, sequence

SHAPE = (2048, 16)


def network(how, norm=nn.BatchNorm, ctxs=None):
    def layers():
        return [layer for _ in range(4) for layer in (nn.Dense(16), norm(), nn.Activation("tanh"))]

    net = sequence(*(sequence(*layers()).remat() if how == "remat" else sequence(*layers()) for _ in range(5)))
    net.initialize(ctx=ctxs)
    net(nd.zeros((2, 16)))
    net.hybridize(memory_budget="min" if how == "budget" else None)
    return net


def in_one_program(route, how):
    net, x = network(how), nd.ones(SHAPE)
    if route == "compile":
        step = gluon.Trainer(net.collect_params(), "sgd").compile(lambda x: net(x).sum(1))
        step(x)
        return step.compiled().memory_analysis().temp_size_in_bytes
    apply, params, state = mx.functional(net)
    gradient = jax.jit(jax.value_and_grad(lambda params, x: apply(params, state, x, training=True)[0].sum()))
    return gradient.lower(params, x.asjax()).compile().memory_analysis().temp_size_in_bytes


@pytest.mark.parametrize("route", ["compile", "functional"])
def test_the_compiler_keeps_the_checkpoints(route):
    plain = in_one_program(route, None)
    assert in_one_program(route, "remat") < 0.6 * plain
    assert in_one_program(route, "budget") < 0.6 * plain


@pytest.mark.parametrize("rows", [[2048], [2048, 2048], [2048, 2047]])
def test_the_loop_holds_less(rows):
    ctxs = [mx.cpu(i) for i in range(len(rows))]
    shards = [nd.ones((count, 16), ctx) for count, ctx in zip(rows, ctxs, strict=True)]
    plain, remat = (held_after_forward(network(how, SyncBatchNorm, ctxs), *shards) for how in (None, "remat"))
    assert remat < 0.3 * plain
