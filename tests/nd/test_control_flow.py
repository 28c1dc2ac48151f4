"""What the parity cases cannot show: state, randomness and errors inside compiled control flow."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn

from ..common import close, leaf, rand


class Steps(nn.HybridBlock):
    def __init__(self, drive):
        super().__init__()
        self.drive = drive
        self.cell = nn.HybridSequential()
        self.cell.add(nn.Dense(3, weight_initializer=mx.init.Constant(rand(1, 3, 3))), nn.BatchNorm(), nn.Dropout(0.3))
        self.initialize()

    def hybrid_forward(self, F, x):
        return self.drive(F, self.cell, x)


def scanned(F, cell, x):
    def body(row, states):
        h = cell(row + states[1][0]).tanh()
        return h, [states[0] + 1, [h]]

    outputs, (count, _) = F.contrib.foreach(body, x, [F.zeros(1), [x[0]]])
    return F.Dropout(outputs * count, p=0.5)


def looped(F, cell, x):
    step = lambda i, h: (h, [i + 1, cell(h).tanh()])  # noqa: E731
    outputs, (_, last) = F.contrib.while_loop(lambda i, h: i < 2, step, [F.zeros(1), x[0]], max_iterations=4)
    return outputs + last


def branched(F, cell, x):
    def body(row, state):
        return F.contrib.cond(state > 0, lambda: cell[:2](row), lambda: row * x[1]), 1 - state

    return F.contrib.foreach(body, x, F.ones(1))[0]


@pytest.mark.parametrize("drive", [scanned, looped, branched])
def test_compiled_equals_imperative_with_deferred_shapes_statistics_and_dropout(drive):
    found = []
    for hybridize in (False, True):
        net, x = Steps(drive), leaf(rand(0, 3, 4, 3))
        net.hybridize(hybridize)
        mx.random.seed(0)
        with autograd.record():
            y = net(x)
        y.backward(nd.array(rand(2, *y.shape)))
        found.append([y, x.grad, net.cell[0].weight.grad(), net.cell[1].running_mean.data()])
    for want, got in zip(*found, strict=True):
        assert np.abs(want.asnumpy()).max() > 0
        close(got, want, 1e-4)


def test_a_loop_is_a_pure_function_too():
    net, x = Steps(branched), nd.array(rand(0, 3, 4, 3))
    want = net(x)
    apply, params, state = mx.functional(net)
    close(apply(params, state, x.asjax())[0], want)


def compiled(function, *arrays):
    block = nn.HybridLambda(function)
    block.hybridize()
    return block(*arrays)


def test_a_step_that_is_not_taken_leaves_no_nan_in_the_gradient():
    x = leaf([4.0])
    with autograd.record():
        y = compiled(lambda F, x: F.contrib.while_loop(lambda v: v > 0, lambda v: ([], v.sqrt() - 3), x, 3)[1], x)
    y.backward()
    close(y, [-1])
    close(x.grad, [0.25])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda F, x: F.contrib.foreach(lambda r, s: (r, s.sum()), x, x), "before and after a step"),
        (lambda F, x: F.contrib.foreach(lambda r, s: r, x, x), "must return a pair"),
        (lambda F, x: F.contrib.foreach(lambda r, s: (r, s), [x, x.T], []), "one first axis"),
        (lambda F, x: F.contrib.foreach(lambda r, s: (r, s), x, [0]), "not int"),
        (lambda F, x: F.contrib.while_loop(lambda v: v, lambda v: (v, v), x), "max_iterations"),
        (lambda F, x: F.contrib.cond(x, lambda: x, lambda: x), "one element"),
        (lambda F, x: F.contrib.cond(x.sum(), lambda: x, lambda: x.T), "branches"),
    ],
)
def test_bad_control_flow_is_explained(function, message):
    with pytest.raises(ValueError, match=message):
        compiled(function, nd.ones((2, 3)))
