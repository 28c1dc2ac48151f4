"""Threads that share a network get what one thread would."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from tests.common import close, leaf, rand


def together(function, count=3):
    start, interval = threading.Barrier(count), sys.getswitchinterval()

    def call(number):
        start.wait()
        return function(number)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(call, range(count)))
    finally:
        sys.setswitchinterval(interval)


class Slow(mx.init.Normal):
    def _init_weight(self, name, array):
        time.sleep(0.02)
        super()._init_weight(name, array)


class Scaled(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = self.params.get("weight", shape=(0, 0, 0), allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        return F.elemwise_mul(x, weight * 2)


class OwnShapes(Scaled):
    def infer_shape(self, x):
        time.sleep(0.05)
        self.weight.shape = x.shape

    def hybrid_forward(self, F, x, weight):
        return x * weight.reshape(weight.shape)


def stack():
    net = nn.HybridSequential()
    net.add(nn.Dense(4), nn.LayerNorm(), nn.Dense(2))
    return net


def linen():
    return mx.contrib.flax.from_flax(pytest.importorskip("flax.linen").Dense(2))


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("make", [stack, Scaled, OwnShapes, lambda: gluon.rnn.GRU(2), linen])
def test_a_race_to_the_first_call_gives_the_weights_and_gradients_of_one_thread(make, hybridize):
    ctxs, x = [mx.cpu(0), mx.cpu(1)], rand(0, 2, 2, 3)

    def first_calls(run):
        mx.random.seed(0)
        net = make()
        net.initialize(Slow(1), ctxs)
        net.hybridize(hybridize)

        def call(number):
            with autograd.record():
                y = net(nd.array(x, ctxs[number]))
            y.backward()
            return y

        return [*run(call), *(each for p in net.collect_params().values() for each in p.list_data() + p.list_grad())]

    alone = first_calls(lambda call: [call(0), call(1)])
    for got, want in zip(first_calls(lambda call: together(call, 2)), alone, strict=True):
        close(got, want)


def test_of_two_first_calls_with_other_widths_one_is_refused():
    net = nn.Dense(2)
    net.initialize(Slow())

    def call(number):
        try:
            return net(nd.ones((1, 3 + number))).shape
        except (ValueError, mx.MXNetError):
            return None

    shapes = together(call, 2)
    assert shapes.count(None) == 1 and net.weight.shape == net.weight.data().shape == (2, 3 + shapes.index((1, 2)))


def test_threads_take_different_names_and_random_numbers():
    names = mx.name.NameManager()
    assert len({*np.ravel(together(lambda _: [names.get(None, "a") for _ in range(5000)]))}) == 15000
    draws = np.concatenate(together(lambda _: [nd.random.uniform(shape=4).asnumpy() for _ in range(50)]))
    assert len(np.unique(draws, axis=0)) == 150


def test_threads_add_to_one_gradient():
    x = leaf([1.0], grad_req="add")

    def add(_):
        for _ in range(50):
            with autograd.record():
                y = x * 2
            y.backward()

    together(add)
    assert x.grad.asscalar() == 300
