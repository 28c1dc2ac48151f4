import copy
import gc
import logging
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn
from tests.common import close, leaf, rand


def small_net():
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Dropout(0.3), nn.Activation("relu"), nn.Dropout(0.3), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    return net


def train_step(net, trainer, x):
    with autograd.record():
        loss = net(x).square().sum()
    loss.backward()
    trainer.step(len(x))
    return loss


def compiled(function):
    net = nn.HybridLambda(function)
    net.hybridize()
    return net


def test_training_is_the_same_hybridized_dropout_masks_included():
    def run(hybridize):
        net = small_net()
        net.hybridize(hybridize)
        trainer = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01, "momentum": 0.9})
        losses = [train_step(net, trainer, nd.array(rand(step, 4, 2, 5, 5))) for step in range(3)]
        return losses + [parameter.data() for parameter in net.collect_params().values()]

    for got, want in zip(run(True), run(False), strict=True):
        close(got, want, 1e-4)


def test_nothing_compiles_for_new_values_rates_or_draws(caplog):
    gc.collect()  # a network like it that is still alive would lend it its programs
    net = small_net()
    net.hybridize()
    trainer = mx.Trainer(net.collect_params(), "adam")
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        train_step(net, trainer, nd.array(rand(0, 4, 2, 5, 5)))
        programs = [record.args[0] for record in caplog.records if record.msg.startswith("Compiling")]
        assert [name for name in programs if "Sequential" in name] == [
            "jit(HybridSequential_forward)",
            "jit(HybridSequential_backward)",
        ]
        caplog.clear()
        for step in range(3):
            trainer.set_learning_rate(0.1 * step)
            net[0].bias.set_data(rand(step, 4))
            train_step(net, trainer, nd.array(rand(step, 4, 2, 5, 5)))
        assert not caplog.records


def test_it_is_traced_once_per_mode_and_shape():
    traces = []
    net = nn.HybridSequential()
    net.add(
        nn.Dense(2), nn.HybridLambda(lambda F, x: traces.append(x.shape) or x * (3 if autograd.is_training() else 1))
    )
    net.initialize()
    net.hybridize(static_alloc=True, static_shape=True)
    for rows in (1, 1, 4, 1):
        plain = net(nd.ones((rows, 3)))
    with autograd.record():
        close(net(nd.ones((1, 3))), plain * 3)
    assert traces == [(1, 2), (4, 2), (1, 2)]


def test_nested_inputs_keywords_and_outputs():
    class Mixed(HybridBlock):
        def hybrid_forward(self, F, x, states, unused, mask=None, *, scale=1):
            return {"sum": (x + states[0] + states[1][0]) * scale, "rest": (x[0], mask, "label")}

    net = Mixed()
    net.hybridize()
    x = nd.array([[1, 2]])
    for scale in (2, 3):
        out = net(x, [nd.ones(2), [nd.ones((1, 1))]], x, scale=scale)
        close(out["sum"], [[3 * scale, 4 * scale]])
    close(out["rest"][0], [1, 2])
    assert out["rest"][1:] == (None, "label")
    with pytest.raises(TypeError, match=r"nd\.array"):
        net(np.ones(2), [], x)


def test_a_plain_forward_compiles_and_may_use_jax():
    class Plain(HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(2,), init="ones")

        def forward(self, x):
            step = lambda carry, _: (carry * self.weight.data().asjax(), None)  # noqa: E731
            return nd.from_jax(jnp.sin(jax.lax.scan(step, x.asjax(), length=2)[0]))

    net = Plain()
    net.initialize()
    net.hybridize()
    with autograd.record():
        y = net(nd.array([1, 2]))
    y.backward()
    close(net.weight.grad(), 2 * np.array([1, 2]) * np.cos([1, 2]))


def test_outside_arrays_are_read_written_and_differentiated_on_every_call():
    scale, calls = leaf([2]), nd.zeros(1)

    def forward(F, x):
        calls[:] += 1
        return x * scale

    net = compiled(forward)
    for value in (2, 5):
        scale[:] = value
        with autograd.record():
            y = net(nd.array([3]))
        y.backward()
        close(y, [3 * value])
        close(scale.grad, [3])
    close(calls, [2])


def test_pause_and_detach_stop_gradients_when_compiled():
    def forward(F, x):
        with autograd.pause():
            constant = x * 3
        return x * constant + x * x.detach()

    x = leaf([2])
    with autograd.record():
        y = compiled(forward)(x)
    y.backward()
    close(x.grad, [8])


def test_wide_types_inside_a_float32_block():
    def forward(F, x):
        wide = x.astype("float64")
        return ((wide + 1e-12) * wide - wide * wide).astype("float32"), F.shape_array(x) + 2**40

    x = leaf([1, 1])
    with autograd.record():
        y, shape = compiled(forward)(x)
    y.backward()
    close(y * 1e12, [1, 1], 1e-3)
    close(x.grad * 1e12, [1, 1], 1e-3)
    assert shape.asscalar() == 2**40 + 2


def test_changes_to_the_tree_are_noticed():
    inner, outer = nn.HybridSequential(), nn.HybridSequential()
    inner.add(nn.Dense(1, weight_initializer="ones"))
    outer.add(inner)
    outer.initialize()
    outer.hybridize()
    close(outer(nd.ones((1, 2))), [[2]])
    inner.add(nn.HybridLambda(lambda F, x: -x))
    close(outer(nd.ones((1, 2))), [[-2]])
    outer.collect_params().reset_ctx(mx.cpu(1))
    assert outer(nd.ones((1, 2), ctx=mx.cpu(1))).context == mx.cpu(1)
    outer.cast("float16")
    assert outer(nd.ones((1, 2), mx.cpu(1), "float16")).dtype is np.float16


def test_reading_a_value_says_why_it_cannot_be_done():
    with pytest.raises(mx.MXNetError, match="without hybridize"):
        compiled(lambda F, x: x if x.sum() > 0 else -x)(nd.ones(2))
    assert not autograd.is_recording()
    close(nd.ones(1) + 1, [2])


def test_options_are_honoured_or_refused():
    with pytest.raises(TypeError, match="static_aloc"):
        nn.Dense(1).hybridize(static_aloc=True)
    with pytest.raises(ValueError, match="backend"):
        nn.Dense(1).hybridize(backend="MKLDNN")


def test_every_backward_pass_reuses_its_forward_mask():
    net = compiled(lambda F, x: F.Dropout(x, 0.5))
    x = leaf(np.ones((8, 32)))
    with autograd.record():
        first, second = net(x), net(x)
        total = first + 4 * second
    assert (first != second).sum() > 0
    for _ in range(2):
        total.backward(retain_graph=True)
        close(x.grad, total)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_of_a_used_block_trains_alone(clone):
    net, x = small_net(), nd.array(rand(0, 4, 2, 5, 5))
    net.hybridize()
    train_step(net, mx.Trainer(net.collect_params(), "sgd"), x)
    before = net(x)
    twin = clone(net)
    close(twin(x), before)
    train_step(twin, mx.Trainer(twin.collect_params(), "sgd"), x)
    assert not np.allclose(twin(x), before)
    close(net(x), before)


@pytest.mark.parametrize(
    ("cause", "arguments"), [("shapes", lambda i: (nd.ones(i), 2)), ("not arrays", lambda i: (nd.ones(1), i))]
)
def test_repeated_compiling_gets_one_warning_with_its_cause(cause, arguments):
    block = nn.HybridLambda(lambda F, x, factor: x * factor)
    block.hybridize()
    with pytest.warns(UserWarning, match=f"keeps being compiled again.*{cause}") as caught:
        for i in range(1, 12):
            block(*arguments(i))
    assert len(caught) == 1
