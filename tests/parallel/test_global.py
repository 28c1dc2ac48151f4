"""A parameter's contexts are the shards of one array, whichever kind of step updates it."""

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from tests.common import close
from tests.parallel.setups import cpus


def stepper(net, ctxs, compiled, **options):
    trainer, x = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, **options}), nd.ones((4, 1))

    def loop():
        with autograd.record():
            losses = [net(shard) for shard in mx.utils.split_and_load(x, ctxs)]
        autograd.backward(losses)
        trainer.step(4)

    step = trainer.compile(net)
    return (lambda: (step(x), step.compiled())) if compiled else loop


def line(ctxs):
    net = nn.Dense(1, in_units=1, use_bias=False, weight_initializer="ones")
    net.initialize(ctx=ctxs)
    return net


@pytest.mark.parametrize("compiled", [False, True])
def test_a_weight_set_on_one_context_is_replaced_by_the_first_ones(compiled):
    net = line(cpus(2))
    step = stepper(net, cpus(2), compiled)
    for ctx, want in ((mx.cpu(0), 2.9), (mx.cpu(1), 2.8)):
        net.weight.data(ctx)[:] = 3
        step()
        close([x.asscalar() for x in net.weight.list_data()], [want, want])


@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_moves_only_the_batch_between_devices(compiled, monkeypatch):
    net, put, moved = line(cpus(4)), jax.device_put, []
    wide = nn.HybridSequential()
    wide.add(net, nn.Dense(7, in_units=1), nn.Dense(2, in_units=7))
    wide[1:].initialize(ctx=cpus(4))
    step = stepper(wide, cpus(4), compiled, momentum=0.9)
    step()
    monkeypatch.setattr(jax, "device_put", lambda x, *a, **k: (moved.extend(jax.tree.leaves(x)), put(x, *a, **k))[1])
    step()
    assert moved
    assert [x.shape for x in moved if 7 in x.shape] == []


class Scale(mx.HybridBlock):
    def __init__(self):
        super().__init__()
        self.factor = self.params.get("factor", shape=(), init=mx.init.Constant(2))

    def hybrid_forward(self, F, x, factor):
        return x * factor


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("count", [1, 2])
def test_a_parameter_without_axes_trains(count, compiled):
    net = Scale()
    net.initialize(ctx=cpus(count))
    stepper(net, cpus(count), compiled)()
    close(net.factor.data(cpus(count)[-1]), np.float32(1.9))


def test_a_state_that_is_a_view_is_updated():
    class Reshaped(mx.optimizer.SGD):
        def create_state(self, index, weight):
            return nd.zeros(weight.size, weight.context).reshape(weight.shape)

    for ctxs in (cpus(1), cpus(2)):
        net = line(ctxs)
        step = mx.Trainer(net.collect_params(), Reshaped(learning_rate=0.1, momentum=0.5)).compile(net)
        step(nd.ones((4, 1))), step(nd.ones((4, 1)))
        close(net.weight.data(ctxs[-1]), [[0.75]])
