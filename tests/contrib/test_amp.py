import threading

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib import amp
from tests.common import close, rand

X, Y, LOSS = rand(0, 8, 2, 4, 4), np.arange(8) % 3, gluon.loss.SoftmaxCrossEntropyLoss()


@pytest.fixture(autouse=True)
def turned_off_afterwards():
    yield
    amp.turn_off()


def build():
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.PReLU(), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return net, gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})


def backward(net, trainer):
    with autograd.record(), amp.scale_loss(LOSS(net(nd.array(X)), nd.array(Y)), trainer) as scaled:
        scaled.backward()


@pytest.mark.parametrize(("dtype", "how"), [("bfloat16", "loop"), ("float16", "unscale"), ("float16", "compile")])
def test_training_follows_float32_and_keeps_float32_state(dtype, how):
    reference, trainer = build()
    trainer.compile(lambda x, y: LOSS(reference(x), y))(X, Y)
    amp.init(dtype)
    net, trainer = build()
    amp.init_trainer(trainer)
    if dtype == "float16":
        trainer._amp_loss_scaler.loss_scale = 1024
    if how == "compile":
        trainer.compile(lambda x, y: LOSS(net(x), y))(X, Y)
    else:
        backward(net, trainer)
        if how == "unscale":
            amp.unscale(trainer)
        trainer.step(8)
    assert np.dtype(net(nd.array(X)).dtype).name == dtype
    for got, want in zip(net.collect_params().values(), reference.collect_params().values(), strict=True):
        assert got.data().dtype == np.float32
        close(got.data(), want.data(), 2e-3)


def test_an_overflow_skips_the_step_and_halves_the_scale():
    amp.init()
    net, trainer = build()
    amp.init_trainer(trainer)
    trainer._amp_loss_scaler.loss_scale = 2.0**30
    backward(net, trainer)
    before = net[3].weight.data().asnumpy()
    trainer.step(8)
    close(net[3].weight.data(), before, 0)
    assert trainer._amp_loss_scaler.loss_scale == 2.0**29


def test_operators_get_their_precision():
    amp.init(fp32_ops=["relu"])
    full = nd.ones((2, 2))
    low = nd.dot(full, full)
    assert [each.dtype for each in (low * 2, low + full, low.exp(), low.relu())] == [np.float16, *[np.float32] * 3]
    low += full
    assert low.dtype == np.float16


def test_a_converted_block_leaves_the_rest_alone():
    net, x = build()[0], nd.array(X)
    converted = amp.convert_hybrid_block(net)
    assert (converted(x).dtype, net(x).dtype) == (np.float16, np.float32)
    close(converted(x), net(x), 5e-3)


def test_mistakes_are_explained():
    with pytest.raises(ValueError, match=r"amp\.init\(\) before"):
        amp.init_trainer(build()[1])
    with pytest.raises(ValueError, match="no operator 'Conv'"):
        amp.init(fp32_ops=["Conv"])


def test_a_converted_block_leaves_other_threads_in_float32():
    seen = []

    def product():
        seen.append(nd.dot(nd.ones((2, 2)), nd.ones((2, 2))).dtype)

    class Waiting(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            other = threading.Thread(target=product)
            other.start()
            other.join()
            return F.dot(x, x)

    assert amp.convert_hybrid_block(Waiting())(nd.ones((2, 2))).dtype == np.float16
    amp.init("float16")
    try:
        product()  # this thread's own policy is gone again
    finally:
        amp.turn_off()
    assert seen == [np.float32, np.float16]
