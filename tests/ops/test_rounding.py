"""Compiled code gives the numbers of the run operator by operator, where a compiler's algebra would change them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from tests.common import close, leaf, rand

INF, NAN = np.inf, np.nan
SOME = 1 + np.abs(rand(0, 32))
LONG = np.insert(np.ones(2**15), 3, NAN)  # enough for the CPU's fused reductions
OPTIMIZED = {"xla_backend_optimization_level": 3}  # the suite's own level makes no fused multiply-add


def through(dtype, function):
    return lambda *inputs: function(*(x.astype(dtype) for x in inputs)).astype("float32")


# For each name: the formula, its inputs, and what IEEE arithmetic gives when each step is rounded.
FORMULAS = {
    "epsilon": (lambda p: nd.log(1 - p + 1e-12), [1], np.log(1e-12)),
    "epsilon in elemwise_add": (lambda p: nd.elemwise_add(1 - p, nd.full(p.shape, 1e-12)) * 1e12, [1], 1),
    "epsilon in add_n": (lambda p: nd.add_n(-p, nd.ones_like(p), nd.full(p.shape, 1e-12)) * 1e12, [1], 1),
    "ones_like": (lambda p: nd.log(nd.ones_like(p) - p + 1e-12), [1], np.log(1e-12)),
    "array": (lambda p: nd.log(nd.array([1, 1]) - p + nd.array([1e-12, 1e-12])), [[1, 1]], np.log(1e-12)),
    "two sums": (lambda x: (x + 1 + 1e-12) * 1e12, [-1], 1),
    "big": (lambda x: x + 1e10 - 1e10, [3], 0),
    "big across a reshape": (lambda x: (x + 1e10).reshape((1, -1)).T.reshape(-1) - 1e10, [3], 0),
    "overflowing constants": (lambda x: x * 1e30 * 1e30, [1e-30], 1e30),
    "underflowing constants": (lambda x: x * 1e-30 * 1e-30 * 1e30, [1e30], 1),
    "overflowing product": (lambda x: x * 1e30 * 1e-30, [1e30], INF),
    "scaled factors": (lambda x, y: (x * 1e-30) * (y * 1e-30), [1e30, 1e30], 1),
    "broadcast factors": (lambda x, y: x * y[:1] * y[1:2], [1e-30, [1e30, 1e30]], 1e30),
    "common factor": (lambda x, y: x * 0.25 + y * 0.25, [3e38, 3e38], 1.5e38),
    "times zero": (lambda x, y: x * 0 + nd.zeros_like(y) * y, [[INF, 1], [1, NAN]], NAN),
    "times a comparison": (lambda x, y: (x > 0) * y, [-1, INF], NAN),
    "times logical_not": (lambda x, y: nd.logical_not(x) * y, [1, INF], NAN),
    "times a boolean": (lambda x, y: x.astype("bool").astype("float32") * y, [0, INF], NAN),
    "relu in a sum": (lambda x: nd.relu(x).sum(), [LONG], NAN),
    "Activation in a sum": (lambda x: nd.Activation(x, "relu").sum(), [LONG], NAN),
    "negative zero": (lambda x: 1 / (x * 2), [-0.0], -INF),
    "whole quotient": (lambda x: nd.floor(x / 41), [41], 1),
    "whole quotient by an array": (lambda x: nd.floor(x / nd.full(x.shape, 41)), [41], 1),
    "huge divisor": (lambda x: x / 3e38, [3e38], 1),
    "two divisors": (lambda x, y: x / y / y * 1e30, [1e30, 1e30], 1),
    "quotient as divisor": (lambda x, y: x / (y / x), [1e25, 1e25], 1e25),
    "reciprocal of a quotient": (lambda x, y: nd.reciprocal(x / y), [1e30, 1e-9], 0),
    "log of exp": (lambda x: nd.log(nd.exp(x)), [[100, -200]], [INF, -INF]),
    "product of exps": (lambda x, y: nd.exp(x) * nd.exp(y), [100, -200], NAN),
    "quotient of exps": (lambda x, y: nd.exp(x) / nd.exp(y), [100, 100], NAN),
    "power of exp": (lambda x: nd.exp(x) ** 0.5, [100], INF),
    "root of a product": (lambda x: nd.sqrt(x * x), [1e30], INF),
    "root of a square": (lambda x: nd.sqrt(nd.square(x)), [1e30], INF),
    "root of a power": (lambda x: nd.sqrt(x**2), [1e30], INF),
    "square of a root": (lambda x: nd.square(nd.sqrt(x)), [-1], NAN),
    "square of rsqrt": (lambda x: nd.square(nd.rsqrt(x)), [-1], NAN),
    "rsqrt of a reciprocal": (lambda x: nd.rsqrt(nd.reciprocal(x)), [-INF], -INF),
    "power of a power": (lambda x: (x**2) ** 0.5, [-3], 3),
    "log of a power": (lambda x, y: nd.log(x**y), [1e30, 2], INF),
    "equal squares": (lambda x, y: nd.sqrt(x * x - y * y) * 1e6, [SOME, SOME], 0),
    "equal squares by name": (lambda x, y: (nd.square(x) - y**2) * 1e9, [SOME, SOME], 0),
    "equal products": (lambda a, b, c, d: (a * b - c * d) * 1e9, [SOME, SOME[::-1]] * 2, 0),
    "opposite products": (lambda x, y: (nd.stack(x, -x, axis=1) * y[:, None]).sum(axis=1).sign(), [SOME, SOME], 0),
    "equal gelus": (lambda x, y: (gelu(x) - gelu(y)) * 1e9, [SOME, SOME], 0),
    "equal softmaxes": (lambda x, y: nd.sign(x.softmax() - y.softmax()), [SOME, SOME], 0),
    "equal gradients": (lambda x, a, b: (x * a - x * b) * 1.1e9, [SOME, SOME, SOME], 0),
    "scaled gradient": (lambda x: x * 1e30 * 1e30 * 1e-30 * 1e-30, [1e-30], 1e-30),
    "float16 and back": (through("float16", lambda x: x), [[1e5, 2049]], [INF, 2048]),
    "bfloat16 and back": (through("bfloat16", lambda x: x), [257], 256),
    "big in float16": (through("float16", lambda x, y: x + y - y), [1, 2048], 0),
    "big in bfloat16": (through("bfloat16", lambda x, y: x + y - y), [1, 256], 0),
    "floor in bfloat16": (through("bfloat16", lambda x, y: nd.floor(x - y)), [2, 0.001], 2),
    "saturated in bfloat16": (through("bfloat16", lambda x: nd.log(1 - nd.tanh(x))), [4], -INF),
    "sum in float16": (through("float16", lambda x: x.sum() / 4), [[6e4, 6e4]], INF),
    "dot in float16": (through("float16", lambda x: nd.dot(x[None], x[:, None])[0]), [[300, 300]], INF),
    "dot in bfloat16": (through("bfloat16", lambda x: nd.dot(x[None], x[:, None])[0]), [[16, 1]], 256),
}


def gelu(x):
    return nd.LeakyReLU(x, act_type="gelu")


class Formulas(gluon.HybridBlock):
    """All the formulas, each on inputs of its own, so that a route compiles one program."""

    def forward(self, *inputs):
        remaining = iter(inputs)
        return [formula(*(next(remaining) for _ in given)) for formula, given, _ in FORMULAS.values()]


INPUTS = [np.resize(np.float32(x), max(np.size(x), 2)) for _, given, _ in FORMULAS.values() for x in given]
OWNERS = [name for name, (_, given, _) in FORMULAS.items() for _ in given]


@functools.cache
def run(route):
    """The value of each formula, and the gradient of each input."""
    net = Formulas()
    if route == "functional":
        apply, params, state = mx.functional(net)

        def both(inputs):
            outputs, pullback = jax.vjp(lambda inputs: apply(params, state, *inputs)[0], inputs)
            return outputs, *pullback(jax.tree.map(jnp.ones_like, outputs))

        return jax.jit(both, compiler_options=OPTIMIZED)(INPUTS)
    if route != "eager":
        getattr(net, route)()
    inputs = list(map(leaf, INPUTS))
    with autograd.record():
        outputs = net(*inputs)
    autograd.backward(outputs)
    return outputs, [x.grad for x in inputs]


def differing(names, got, want):
    pairs = zip(names, map(np.asarray, got), map(np.asarray, want), strict=True)
    return {name: (x[:2], y.ravel()[:2]) for name, x, y in pairs if not np.allclose(x, y, 1e-5, 1e-37, equal_nan=True)}


@pytest.mark.parametrize("route", ["eager", "hybridize", "remat", "functional"])
def test_each_step_is_rounded(route):
    assert not differing(FORMULAS, run(route)[0], [want for *_, want in FORMULAS.values()])


@pytest.mark.parametrize("route", ["hybridize", "remat", "functional"])
def test_gradients_are_those_of_the_eager_run(route):
    assert not differing(OWNERS, run(route)[1], run("eager")[1])


def test_a_compiled_step_on_several_devices():
    net = nn.Dense(1, "sigmoid", in_units=1, weight_initializer="ones")
    net.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    loss = gluon.loss.SigmoidBCELoss(from_sigmoid=True)
    step = gluon.Trainer(net.collect_params(), "sgd").compile(lambda x, label: loss(net(x), label))
    close(step(nd.array([[99], [99]]), nd.array([1, 0])), [0, -np.log(1e-12)])
    close(net.weight.data(mx.cpu(0)), [[1]])


def epsilon_and_squares(x):
    apply, params, state = mx.functional(nn.HybridLambda(lambda F, x: F.log(1 - x + 1e-12) + x * x))
    return apply(params, state, x)[0]


def mapped(function):
    return jax.shard_map(function, mesh=Mesh(jax.devices()[:2], "a"), in_specs=P("a"), out_specs=P("a"))


def exported(function):
    artifact = jax.export.export(jax.jit(function))(jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32"))
    return artifact.call


@pytest.mark.parametrize("transform", [jax.vmap, jax.checkpoint, mapped, exported])
def test_under_the_users_transformations(transform):
    function, x = transform(epsilon_and_squares), jnp.array([1, 0.5])
    close(jax.jit(function)(x), np.log([1e-12, 0.5]) + [1, 0.25])
    close(jax.jit(jax.grad(lambda x: function(x).sum()))(x), [-1e12, -1])


def test_forward_mode_and_second_order():
    x = jnp.array([1, 0.5])
    close(jax.jit(lambda x: jax.jvp(epsilon_and_squares, [x], [jnp.ones(2)])[1])(x), [-1e12, -1])
    close(jax.jit(jax.hessian(lambda x: epsilon_and_squares(x).sum()))(x), np.diag([-1e24, -2]))


def test_a_chain_of_operators_is_still_one_loop():
    apply, params, state = mx.functional(nn.HybridLambda(lambda F, x: F.exp(F.sqrt(x * x + 1) * 2 - x) / 3 + (x > 0)))
    compiled = jax.jit(lambda x: apply(params, state, x)[0]).lower(rand(0, 64, 64)).compile()
    assert compiled.as_text().count(" fusion(") == 1 and compiled.memory_analysis().temp_size_in_bytes == 0


def test_distances_between_all_pairs_are_summed_without_storing_their_terms():
    apply, params, state = mx.functional(nn.HybridLambda(lambda F, x: F.square(x[:, None] - x[None]).sum(axis=2)))
    x = rand(0, 128, 256)
    compiled = jax.jit(lambda x: apply(params, state, x)[0]).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes


@pytest.mark.parametrize("name", ["exp", "tanh"])
def test_backward_keeps_no_second_copy_of_a_result(name):
    apply, params, state = mx.functional(nn.HybridLambda(lambda F, x: F.dot(getattr(F, name)(x), x)))
    x = jnp.asarray(rand(0, 8, 8))

    def saved(function):
        return {id(leaf) for leaf in jax.tree.leaves(jax.vjp(function, x)[1])}

    assert len(saved(lambda x: apply(params, state, x)[0])) == len(saved(lambda x: getattr(jnp, name)(x) @ x))
