"""JAX code on recorded arrays, against jax.grad of the same code."""

from contextlib import nullcontext

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx._compiler import jax_evaluator, jax_interpreter
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, leaf, rand


@jax.custom_vjp
def halved_gradient(x):
    return x


halved_gradient.defvjp(lambda x: (x, None), lambda _, head: (head / 2,))

FUNCTIONS = {
    "arithmetic": lambda x: jnp.sin(x) * 2 + x**2 / (1 + jnp.exp(-x)) - np.float32(3) * x,
    "methods": lambda x: (x.T @ x).reshape(-1)[::2].sum(keepdims=True) + x.mean(),
    "indexing": lambda x: x.at[0, 1].set(5.0)[jnp.argsort(x[:, 0])] * jnp.concatenate([x[1:], x[:1]]),
    "custom_jvp": lambda x: jax.nn.relu(x) * jax.nn.softplus(x),
    "custom_vjp": lambda x: halved_gradient(x * x),
    "stop_gradient": lambda x: x * jax.lax.stop_gradient(x),
    "scan_closure": lambda x: jax.lax.scan(lambda c, row: (jnp.tanh(c * x[0] + row), c), x[1], x)[1],
    "cond": lambda x: jax.lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
    "vmap": lambda x: jax.vmap(lambda row: jnp.outer(row, x[0]))(x),
    "grad": lambda x: jax.grad(lambda y: jnp.sum(jnp.sin(y * x) * jax.nn.relu(y)))(x),
    "checkpoint": lambda x: jax.checkpoint(lambda y: jnp.tanh(y) * y)(x),
    "complex": lambda x: jnp.fft.irfft(jnp.fft.rfft(x) ** 2) + jnp.abs(x + 1j),
    "random": lambda x: x * jax.random.normal(jax.random.key(0), x.shape),
    "narrow": lambda x: x.astype(jnp.float8_e4m3fn).astype("float32") * x,
    "linalg": lambda x: jnp.linalg.solve(x @ x.T + jnp.eye(3), x),
}


class Raw(mx.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return nd.from_jax(self.function((x * 2).asjax())) * 3


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_are_those_of_jax(name, hybrid):
    function, x = FUNCTIONS[name], leaf(rand(0, 3, 4))
    net = Raw(function)
    net.hybridize(hybrid)
    with autograd.record():
        y = net(x)
    y.backward()
    want, pull = jax.vjp(lambda a: function(a * 2) * 3, jnp.asarray(rand(0, 3, 4)))
    close(y, want, 1e-4)
    close(x.grad, pull(jnp.ones_like(want))[0], 1e-4)
    assert jax_interpreter() is jax_evaluator()


@pytest.mark.parametrize("hybrid", [False, True])
def test_arrays_go_into_jax_and_come_back_without_conversions(hybrid):
    class Mixed(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(2, in_units=4)
            self.scale = self.params.get("scale", shape=(4,), init=mx.init.Uniform(1))

        def hybrid_forward(self, F, x, scale):
            hidden = self.dense(jnp.sin(x) * scale)
            return jnp.concatenate([hidden, jax.nn.gelu(hidden.asjax())]), {"first": hidden + jnp.tanh(hidden)}

    net, x = Mixed(), rand(1, 3, 4)
    net.initialize(mx.init.Uniform(1))
    net.hybridize(hybrid)
    with autograd.record():
        y, extra = net(nd.array(x))
        loss = y.sum() + extra["first"].sum()
    loss.backward()

    def reference(params):
        hidden = (np.sin(x) * params["scale"]) @ params["dense.weight"].T + params["dense.bias"]
        return (2 * hidden + jax.nn.gelu(hidden) + jnp.tanh(hidden)).sum()

    for key, want in jax.grad(reference)(mx.functional(net)[1]).items():
        close(net._collect_params_with_prefix()[key].grad(), want)
    assert isinstance(net(nd.array(x))[0], nd.NDArray)


def test_values_can_be_read_while_recording_and_afterwards():
    x = leaf([1, -2, 3])
    with autograd.record():
        a = x.asjax()
        positive = a[a > 0] if a.sum() > 0 else -a
        total = jnp.sum(positive**2)
        assert (float(total), total.item(), f"{total:.1f}", str(total)) == (10, 10, "10.0", "10.0")
        close(np.asarray(a), [1, -2, 3])
        assert a.devices() == {mx.cpu()._device}
        y = nd.from_jax(total)
    y.backward()
    close(x.grad, [2, 0, 6])
    close(jnp.sqrt(total) + jax.nn.relu(total), 10 + 10**0.5)


def test_pausing_stops_gradients_and_later_writes_do_not_reach_it():
    x = leaf([1, 2])
    with autograd.record():
        doubled = x * 2
        a = doubled.asjax()
        doubled += 100
        with autograd.pause():
            constant = jnp.square(a)
            with autograd.record():
                jnp.sin(a)
        y = nd.from_jax(a * constant)
    y.backward()
    close(x.grad, [8, 32])


@pytest.mark.parametrize("hybrid", [False, True])
def test_an_array_taken_in_a_pause_is_a_constant(hybrid):
    def forward(F, x):
        with autograd.pause():
            constant = jnp.square(x.asjax())
        return x * constant

    net, x = nn.HybridLambda(forward), leaf([1, 2])
    net.hybridize(hybrid)
    with autograd.record():
        y = net(x)
    y.backward()
    close(x.grad, [1, 4])


def test_second_order():
    x = leaf([0.5, -1.0])
    with autograd.record():
        y = nd.from_jax(jnp.sin(x) + jax.nn.relu(x.asjax()) ** 3)
        [first] = autograd.grad(y, x, create_graph=True)
    first.backward()
    close(x.grad, -np.sin([0.5, -1.0]) + [3, 0])


def test_jitted_functions_take_and_give_recorded_ndarrays():
    x = leaf([1, 2], mx.cpu(1))
    with autograd.record():
        y = jax.jit(lambda a: nd.exp(a) * a)(x)
    y.backward()
    assert y.context == mx.cpu(1)
    close(x.grad, np.exp([1, 2]) * [2, 3])


def test_jax_code_between_sync_batchnorms_keeps_the_shards_together():
    def gradient(contexts):
        net = nn.HybridSequential()
        net.add(SyncBatchNorm(in_channels=4), Raw(lambda a: jnp.sin(a) * jax.nn.relu(a) * (a > 0.5)), SyncBatchNorm())
        net.initialize(ctx=contexts)
        with autograd.record():
            shards = mx.utils.split_and_load(nd.array(rand(2, 8, 4)), contexts)
            losses = [(net(shard) ** 3).sum() for shard in shards]
        autograd.backward(losses)
        return sum(grad.asnumpy() for grad in net[0].gamma.list_grad())

    close(gradient([mx.cpu(0), mx.cpu(1)]), gradient([mx.cpu(0)]), 1e-3)


@pytest.mark.parametrize("training", [False, True])
def test_a_functional_block_is_jax_code_like_any_other(training):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(2, 2), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    x = leaf(rand(3, 2, 1, 5, 5))
    net.infer_shape(x)
    apply, params, state = mx.functional(net)
    with autograd.record():
        y = nd.from_jax(apply(params, state, x, training=training)[0])
    y.backward()
    close(x.grad, jax.grad(lambda a: apply(params, state, a, training=training)[0].sum())(x.asjax()), 1e-4)


def test_code_without_a_gradient_fails_only_if_backward_reaches_it():
    x = leaf([1, 2])
    with autograd.record():
        grown = jax.lax.while_loop(lambda a: a.sum() < 10, lambda a: a * 2, x.asjax())
        y = nd.from_jax(jnp.asarray(x) * jax.lax.stop_gradient(jnp.array(x))) + nd.from_jax(grown).detach()
    y.backward()
    close(y, [5, 12])
    close(x.grad, [1, 2])
    with pytest.raises(ValueError, match="while_loop"):
        nd.from_jax(grown).backward()


def test_float64():
    x = leaf([1, 2], dtype="float64")
    with jax.enable_x64(True), autograd.record():
        y = nd.from_jax(jnp.sin(x))
    y.backward()
    close(x.grad, np.cos([1, 2]), 1e-14)
    for code in (jnp.sin, jax.jit(jnp.sin), nd.NDArray.asjax):
        with autograd.record(), pytest.raises(mx.MXNetError, match="enable_x64"):
            code(x)


@pytest.mark.parametrize(
    "transform",
    [jax.jit, jax.vmap, jax.checkpoint, lambda f: lambda k: jax.lax.map(f, k)],
    ids=["jit", "vmap", "checkpoint", "scan"],
)
@pytest.mark.parametrize("first", [True, False])
def test_an_array_taken_inside_a_transformation_keeps_its_gradient_or_is_refused(transform, first):
    x = leaf([1, 2])
    is_followed = transform is jax.vmap and not first
    with autograd.record(), nullcontext() if is_followed else pytest.raises(mx.MXNetError, match="as an argument"):
        if not first:
            x.asjax()
        nd.from_jax(transform(lambda k: x.asjax().sum() * k)(jnp.ones(3))).backward()
        close(x.grad, [3, 3])


def test_where_backward_cannot_follow_it_says_so():
    x = leaf([1, 2])
    with autograd.record(), pytest.raises(mx.MXNetError, match="backward cannot see"):
        jax.vmap(lambda row: row * jnp.sin(x))(jnp.ones((3, 2)))
    with autograd.record():
        a = x.asjax()
    with autograd.record(), pytest.raises(mx.MXNetError, match="backward cannot see"):
        jnp.sin(a)


def test_an_exception_or_set_recording_gives_jax_its_interpreter_back():
    x = leaf([1, 2])
    with pytest.raises(TypeError), autograd.record():
        x.asjax() @ jnp.ones(3)
    assert jax_interpreter() is jax_evaluator()
    autograd.set_recording(True)
    y = nd.from_jax(jnp.square(x))
    autograd.set_recording(False)
    assert jax_interpreter() is jax_evaluator()
    y.backward()
    close(x.grad, [2, 4])


def test_other_work_is_unchanged_while_jax_code_is_followed():
    def run(follow):
        mx.random.seed(0)
        net = nn.HybridSequential()
        net.add(nn.Conv2D(2, 3), SyncBatchNorm(), nn.Dropout(0.5), nn.Dense(1))
        net.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
        net.hybridize()
        with autograd.record():
            if follow:
                nd.ones(1).asjax()
            losses = [net(nd.array(rand(i, 2, 1, 4, 4), mx.cpu(i))) for i in range(2)]
            autograd.backward(losses)
            doubled = jax.pmap(lambda a: a * 2)(np.ones(2))
        return np.append(net[0].weight.grad(mx.cpu(1)).asnumpy(), doubled)

    close(run(True), run(False))
