"""What has been compiled once is not compiled again: repeated layers, and what a changed input does not reach."""

import threading

import numpy as np
import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, compilations, rand


class Unit(HybridBlock):
    def __init__(self, width):
        super().__init__()
        self.body = nn.HybridSequential()
        self.body.add(nn.Dense(width, "tanh"), nn.BatchNorm(), nn.Dropout(0.2), nn.Dense(width))

    def forward(self, x):
        return x + 0.1 * self.body(x)


def deep(units, width, ctx=None):
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Dense(width), *(Unit(width) for _ in range(units)), nn.Dense(2))
    net.initialize(mx.init.Xavier(), ctx)
    return net


def step(net, *inputs, head=lambda output: output):
    with autograd.record():
        loss = head(net(*inputs)).square().sum()
    loss.backward()
    parameters = net.collect_params().values()
    found = [loss, *(p.data() if p.grad_req == "null" else p.grad() for p in parameters)]
    return np.concatenate([each.asnumpy().ravel() for each in found])


def test_repeated_layers_give_the_imperative_results_and_compile_once():
    x = nd.array(rand(0, 6, 3), mx.cpu(1))
    want, net = step(deep(24, 5, x.context), x), deep(24, 5, x.context)
    net.hybridize()
    close(step(net, x), want, 1e-3)
    deeper = deep(48, 5, x.context)
    deeper.hybridize()
    with compilations() as names:
        step(deeper, x)
    assert not names


def test_backward_does_not_keep_a_normalized_array_for_prelu():
    def run(active):
        mx.random.seed(0)
        net, x = nn.HybridSequential(), nd.array(rand(0, 2**15, 8))
        net.add(nn.Dense(8), nn.BatchNorm(), nn.PReLU(), nn.Dense(1))
        net.initialize(mx.init.Xavier())
        net.hybridize(active)
        with autograd.record():
            residuals = net(x)._entry[0].residuals
        return step(net, x) / len(x), sum(getattr(each, "shape", ()) == x.shape for each in residuals)

    (got, kept), (want, _) = run(True), run(False)
    close(got, want)
    assert kept == 3  # the inputs of the two Dense layers and of BatchNorm


def test_blocks_that_are_hybridized_one_by_one_share_their_programs():
    net = nn.Sequential()
    net.add(*(nn.Dense(7, "softsign", in_units=7) for _ in range(5)))
    net.initialize()
    for layer in net:
        layer.hybridize()
    with compilations() as names:
        net(nd.array(rand(0, 2, 7)))
    assert len(names) == 1


class Detector(HybridBlock):
    def __init__(self):
        super().__init__()
        self.features, self.head = deep(2, 6), nn.Dense(1, flatten=False)
        self.head.initialize()

    def forward(self, x, boxes):
        ranks = nd.arange(boxes.shape[1]).reshape((1, -1, 1))
        found = self.features(x)
        return self.head(found.expand_dims(1) - boxes * ranks).mean(axis=1), found, nd.ones(1)


@pytest.mark.parametrize("head", [0, 1])
def test_only_what_a_changed_input_reaches_is_compiled_again(head):
    x, boxes = nd.array(rand(0, 4, 3)), [nd.array(rand(1, 4, count, 2)) for count in (1, 2, 3)]

    def run(net):
        return [step(net, x, each, head=lambda outputs: outputs[head]) for each in boxes]

    want, net = run(Detector()), Detector()
    net.hybridize()
    close(run(net), want, 1e-3)
    assert all(p.data()._fresh_grad for p in net.head.collect_params().values())
    programs = [entry.value[0].program for entry in net._call_plan.programs._programs._entries.values()]
    first, second = ({program.stages.steps[i][1] for program in programs} for i in (0, 1))
    assert (len(first), len(second)) == (1, 3)


def test_threads_that_share_a_network_plan_its_budget_once():
    contexts = [mx.cpu(0), mx.cpu(1)]

    def count(threaded, width):
        net, outputs = nn.HybridSequential(), []
        net.add(nn.Dense(width, in_units=width), SyncBatchNorm(in_channels=width), nn.Activation("tanh"))
        net.initialize(ctx=contexts)
        net.hybridize(memory_budget="min")

        def call(context):
            with autograd.record():
                outputs.append(net(nd.array(rand(0, 64, width), context)))

        with compilations() as names:
            threads = [threading.Thread(target=call, args=(context,)) for context in contexts]
            for thread in threads:
                thread.start() if threaded else thread.run()
            for thread in threads if threaded else ():
                thread.join()
        autograd.backward(outputs)
        return len(names)

    assert count(True, 11) <= count(False, 13)
