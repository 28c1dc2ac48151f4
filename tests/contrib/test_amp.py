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


def scaled_sgd(dtype="float32"):
    """A weight of 1, its Trainer, and a function that steps on inputs, which are also the gradients."""
    amp.init("float16")
    net = nn.Dense(1, in_units=1, use_bias=False, dtype=dtype, weight_initializer="ones", prefix="dense_")
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    amp.init_trainer(trainer)

    def steps(values, factor=1, unscale=False):
        for value in values:
            with autograd.record(), amp.scale_loss(net(nd.array([[value]])).sum() * factor, trainer) as scaled:
                scaled.backward()
            if unscale:
                amp.unscale(trainer)
            trainer.step(1)
        return trainer._amp_loss_scaler.loss_scale

    return net.weight, trainer, steps


def test_the_scale_comes_back_after_bad_batches_also_in_a_resumed_run(tmp_path):
    weight, trainer, steps = scaled_sgd()
    assert steps([np.nan] * 60) == 2**-8
    trainer.save_states(tmp_path / "states")
    steps([1])
    close(weight.data(), [[0.9]], 1e-3)
    assert steps([1] * 30) == 2**15
    _, trainer, steps = scaled_sgd()
    trainer.load_states(tmp_path / "states")
    assert steps([1] * 31) == 2**15


def test_a_scale_that_is_really_too_large_stays_down():
    weight, _, steps = scaled_sgd()
    # Gradients of 2**17 fit in float16 from a scale of 1/4 down, which takes 18 halvings. One step then tries 1/2.
    assert steps([1] * 25, factor=2**17) == 0.25
    close(weight.data(), [[1 - 6 * 0.1 * 2**17]])


def test_overflows_at_the_floor_are_an_error_and_change_no_weight():
    weight, _, steps = scaled_sgd()
    with pytest.raises(mx.base.MXNetError, match=r"124 steps in a row.*loss scale is at its floor"):
        steps([np.inf] * 200)
    close(weight.data(), [[1]], 0)


def test_the_scale_has_a_ceiling_and_a_saved_zero_is_raised():
    weight, trainer, steps = scaled_sgd()
    trainer._amp_loss_scaler._state = 2.0**24, 1999, 1.0
    assert steps([0], factor=0) == 2**24
    trainer._amp_loss_scaler._state = 0.0, 0, 0.0
    assert steps([1]) == 2**-7
    close(weight.data(), [[0.9]], 1e-3)


@pytest.mark.parametrize("unscale", [False, True])
def test_float16_weights_take_a_scale_that_float16_cannot_hold(unscale):
    weight, trainer, steps = scaled_sgd("float16")
    trainer._amp_loss_scaler.loss_scale = 2.0**17
    steps([1], factor=0.25, unscale=unscale)
    close(weight.data(), [[0.975]], 1e-3)
