import threading
import weakref

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from tests.common import close, leaf, rand


def modes():
    return autograd.is_recording(), autograd.is_training()


def test_modes_nest_and_belong_to_the_thread():
    seen = []
    with autograd.record():
        seen.append(modes())
        for scope in (autograd.pause(), autograd.predict_mode(), autograd.record(False)):
            with scope:
                seen.append(modes())
        thread = threading.Thread(target=lambda: seen.append(modes()))
        thread.start()
        thread.join()
    with autograd.train_mode():
        seen.append(modes())
    assert seen == [(1, 1), (0, 0), (1, 0), (1, 0), (0, 0), (0, 1)]
    assert modes() == (False, False)


def test_write_replaces_and_add_accumulates_in_the_same_buffer():
    written, added, unused = leaf([1, 2]), leaf([1, 2], grad_req="add"), leaf([1])
    buffer = written.grad
    unused.grad[:] = 7
    for _ in range(2):
        with autograd.record():
            heads = [written * 2 + added, written * added]
        autograd.backward(heads, [None, nd.array([10, 100])])
    close(buffer, [12, 202])
    close(added.grad, [22, 402])
    close(unused.grad, [7])


def test_a_graph_is_freed_unless_retained():
    x = leaf([3])
    with autograd.record():
        shared = x * x
        first, second = shared + 1, shared + 2
    first.backward(retain_graph=True)
    first.backward()
    for head in (first, second):
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            head.backward()
    with autograd.record():
        later = shared * x
    later.backward()
    close(x.grad, [9])


def test_a_head_must_be_recorded():
    x = leaf([1, 2])
    with autograd.record():
        y = x * 2
    with pytest.raises(mx.MXNetError, match="not on the tape"):
        y.mean().backward()
    with pytest.raises(mx.MXNetError, match=r"shape \(3,\)"):
        y.backward(nd.ones(3))


def test_backward_uses_the_values_that_forward_saw():
    x = leaf([3])
    with autograd.record():
        y = x * x
    x[:] = 10
    y.backward()
    close(x.grad, [6])


def test_gradients_cross_copies_casts_and_contexts():
    x = leaf([1, 2])
    with autograd.record():
        y = x.copy().as_in_context(mx.cpu(1)).astype("float64") ** 2
        z = y.astype("float32") + x
    z.backward()
    close(x.grad, [3, 5])
    assert x.grad.asjax().devices() == x.asjax().devices()
    assert x.copy().grad is None


def test_pause_detach_and_attach_grad_cut_the_graph():
    x = leaf([2])
    with autograd.record():
        with autograd.pause():
            paused = x * 3
        middle = x * 5
        middle.attach_grad()
        y = x * paused + x * x.detach() + middle * x
    y.backward()
    close(x.grad, [6 + 2 + 10])
    close(middle.grad, [2])


def test_detach_lets_the_graph_go():
    x = leaf([2])
    with autograd.record():
        y = x.exp()
        kept, alive = y.detach(), weakref.ref(y)
    del y
    assert alive() is None
    close(kept, np.exp([2]))


@pytest.mark.parametrize("hybridize", [False, True])
def test_writes_while_recording_have_the_right_gradient(hybridize):
    def compute(F, x):
        out = F.zeros((2, 2))
        flat = out.reshape(-1)
        out[0] = x * x
        out[1] += x
        out *= 3
        flat[0] = 5
        return flat * F.arange(1, 5)

    net = nn.HybridLambda(compute)
    net.hybridize(hybridize)
    x = leaf([1, 2])
    with autograd.record():
        y = net(x)
    y.backward()
    close(y, [5, 24, 9, 24])
    close(x.grad, [9, 24 + 12])


def test_a_leaf_cannot_be_overwritten_while_recording():
    x = leaf([1])
    with autograd.record(), pytest.raises(mx.MXNetError, match="in place"):
        x += 1
    close(x, [1])


def test_grad_leaves_buffers_alone_and_goes_to_any_order():
    x = leaf([0.5, 2])
    with autograd.record():
        y = x**4 + x.as_in_context(mx.cpu(1)).sin()
    point = x.asnumpy()
    for want in (4 * point**3 + np.cos(point), 12 * point**2 - np.sin(point), 24 * point - np.cos(point)):
        [y] = autograd.grad(y, [x], create_graph=True)
        close(y, want)
    close(x.grad, [0, 0])
    with pytest.raises(mx.MXNetError, match="not computed from variable 0"):
        autograd.grad(y, [leaf([1])])


@pytest.mark.parametrize("hybridize", [False, True])
def test_gradient_penalty_matches_finite_differences(hybridize):
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv1D(2, 2), nn.BatchNorm(), nn.Activation("tanh"), nn.Dropout(0.3), nn.MaxPool1D(), nn.Dense(1))
    net.initialize(mx.init.Normal(1))
    net.cast("float64")
    net.hybridize(hybridize)
    x = leaf(rand(0, 3, 2, 5), dtype="float64")

    def penalty():
        mx.random.seed(1)
        with autograd.record():
            return autograd.grad(net(x) ** 2, [x], create_graph=True)[0].square().sum()

    penalty().backward()
    weight = net[0].weight
    start, direction = weight.data().asnumpy(), rand(1, *weight.shape).astype(float)
    slope = (weight.grad().asnumpy() * direction).sum()
    ends = []
    for step in (1e-6, -1e-6):
        weight.set_data(start + step * direction)
        ends.append(penalty().asscalar())
    close(slope, (ends[0] - ends[1]) / 2e-6)


def test_a_long_tape_needs_no_recursion():
    y = x = leaf([1])
    with autograd.record():
        for _ in range(5000):
            y = y + 1
    y.backward()
    close(x.grad, [1])


def test_mark_variables():
    x, grad = nd.array([3]), nd.zeros(1)
    autograd.mark_variables([x], [grad])
    with autograd.record():
        y = x * x
    y.backward()
    close(grad, [6])


class Split(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        return a.round(), a * b

    def backward(self, rounded, product):
        a, b = self.saved_tensors
        return rounded + product * b, product * a


@pytest.mark.parametrize("hybridize", [False, True])
def test_function_supplies_its_own_gradient(hybridize):
    net = nn.HybridLambda(lambda F, a, b: Split()(a * 2, b))
    net.hybridize(hybridize)
    a, b = leaf([0.3, 1.1]), leaf([5, 7])
    with autograd.record():
        rounded, product = net(a, b)
    close(rounded, [1, 2])
    rounded.backward(retain_graph=True)
    close(a.grad, [2, 2])
    product.backward()
    close(a.grad, [10, 14])
    close(b.grad, [0.6, 2.2])


def test_function_may_use_numpy_and_is_checked():
    class Sine(autograd.Function):
        def forward(self, x):
            self.x = x.asnumpy()
            return nd.array(np.sin(self.x))

        def backward(self, dy):
            return dy * nd.array(np.cos(self.x))

    x, function = leaf([1, 2]), Sine()
    with autograd.record():
        y = function(x) * 2
    y.backward()
    close(x.grad, 2 * np.cos([1, 2]))
    with pytest.raises(ValueError, match="called already"):
        function(x)
    Sine.backward = lambda self, dy: dy[:1]
    with autograd.record():
        y = Sine()(x)
    with pytest.raises(mx.MXNetError, match=r"Sine\.backward gave a gradient of shape"):
        y.backward()


def test_an_array_that_a_leaf_was_copied_into_does_not_become_that_leaf():
    x, other, buffer = leaf(np.ones(3)), leaf(np.ones(3)), nd.zeros(3)
    for factor in (2, 3):
        with autograd.record():
            buffer[:] = x
            y = buffer * factor
        y.backward()
        close(x.grad, np.full(3, factor))
    assert buffer.grad is None
    with autograd.record():
        x.copyto(buffer)
        buffer[:] = 5
        y = buffer * other + x
    y.backward()
    close(x.grad, np.ones(3))


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_functions_forward_sees_the_training_mode(hybridize):
    class DoubleInTraining(autograd.Function):
        def forward(self, x):
            return x * (2 if autograd.is_training() else 1)

        def backward(self, head):
            return head

    block = nn.HybridLambda(lambda F, x: DoubleInTraining()(x))
    block.hybridize(hybridize)
    close(block(nd.ones(1)), [1])
    with autograd.record():
        close(block(nd.ones(1)), [2])
