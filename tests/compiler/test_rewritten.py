"""Each fast path is taken where it should be, and gives the values, gradients and ties of XLA's plain one."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from gluonx import autograd, nn
from gluonx._compiler._cpu import Permuted, rewritten
from gluonx.ops.batchnorm import BatchNorm
from gluonx.ops.convolution import Convolution
from gluonx.ops.pooling import Pooling
from tests.common import close, leaf, rand
from tests.compiler.programs import compilations, equations

CHANNELS_LAST = (0, 2, 3, 1)


def check(function, *inputs, tol=2e-5):
    """Compare the function and its gradients with and without the rewrite, and give the rewritten jaxpr."""

    def both_ways(*inputs):
        result, pullback = jax.vjp(function, *inputs)
        return result, *pullback(rand(9, *result.shape))

    fast = jax.jit(rewritten(both_ways)).trace(*inputs)
    for got, want in zip(fast.lower().compile()(*inputs), jax.jit(both_ways)(*inputs), strict=True):
        scale = np.abs(want).max() or 1
        close(got / scale, want / scale, tol)
    return fast.jaxpr


def transposed(jaxpr):
    """The shape of each array that is transposed."""
    return [eqn.invars[0].aval.shape for eqn in equations(jaxpr, "transpose")]


def in_any_layout(function, *inputs):
    """The rewritten jaxpr of a function whose result need not return to the default layout."""
    return jax.make_jaxpr(rewritten(lambda *inputs: (function(*inputs),), any_layout=0))(*inputs)


def stored(array, order):
    return Permuted(jnp.asarray(array.transpose(order)), order)


def test_residuals_reach_backward_channels_last():
    net, x = nn.HybridSequential(), leaf(rand(0, 2, 11, 5, 7))
    net.add(nn.Conv2D(13, 3, activation="tanh", in_channels=11), nn.GlobalAvgPool2D())
    net.initialize()
    net.hybridize()
    with autograd.record():
        y = net(x)
    with compilations() as modules:
        y.backward()
    [backward] = [module for module in modules if "HybridSequential_backward" in module]
    assert "tensor<2x3x5x13xf32>" in backward.partition("@main(")[2].partition("->")[0]


AFTER = {
    "tied maxima": lambda y: Pooling(y + lax.stop_gradient(y.round() - y), (3, 3), stride=(2, 2), pad=(1, 1)),
    "disjoint maxima": lambda y: Pooling(y + lax.stop_gradient(y.round() - y), (2, 2), stride=(2, 2)),
    "average": lambda y: Pooling(y, (3, 2), "avg", stride=(1, 2)) * Pooling(y, pool_type="avg", global_pool=True),
    "batchnorm": lambda y: BatchNorm(y, *jnp.ones((4, 4)), training=True).result,
    "shuffle": lambda y: y.reshape(2, 2, 2, 7, 6).swapaxes(1, 2).reshape(2, 4, 7, 6)[:, 1:, ::-1],
    "flatten": lambda y: jnp.concatenate(jnp.split(y, 2, 1), 3).reshape(2, -1).cumsum(1),
    "tokens": lambda y: y.reshape(2, 4, -1).transpose(0, 2, 1)[:, None] * y.max((2, 3))[:, None, None],
    "checkpoint": jax.checkpoint(lambda y: lax.cond(y.sum() > 0, jnp.sin, jnp.cos, y)),
}
# What must leave channels last: the operand of a reshape that merges axes which are apart, and each branch's result.
TRANSPOSED_BACK = {"shuffle": [(2, 7, 6, 2, 2)], "flatten": [(2, 7, 12, 2)], "checkpoint": [(2, 7, 6, 4)] * 2}


@pytest.mark.parametrize("name", AFTER)
def test_what_follows_a_convolution_keeps_its_meaning_and_its_layout(name):
    def function(x, w):
        return AFTER[name](Convolution(x, w, kernel=(1, 1), num_filter=4, no_bias=True))

    x, w = rand(0, 2, 3, 7, 6), rand(1, 4, 3, 1, 1)
    check(function, x, w, tol=1e-3 if name == "batchnorm" else 2e-5)
    # The smaller arrays are the kernel, and operands that are about to be broadcast.
    jaxpr = in_any_layout(function, stored(x, CHANNELS_LAST), w)
    assert [shape for shape in transposed(jaxpr) if math.prod(shape) > w.size] == TRANSPOSED_BACK.get(name, [])


PRIMITIVES = {
    "elementwise": lambda x: jnp.where(x > 0, jnp.tanh(x), x * x - 1),
    "reduce": lambda x: x.sum(2) + x.max(2) * x.min(2),
    "broadcast": lambda x: lax.broadcast_in_dim(x, (2, 3, 6, 4, 5), (0, 1, 3, 4)),
    "concatenate": lambda x: lax.concatenate([x, x], 1),
    "pad": lambda x: lax.pad(x, 1.0, [(0, 0, 0), (1, 0, 0), (0, 2, 1), (-1, 0, 0)]),
    "reduce_window_sum": lambda x: lax.reduce_window(x, 0.0, lax.add, (1, 1, 2, 3), (1, 1, 2, 1), "SAME"),
    "rev": lambda x: lax.rev(x, (1, 3)),
    "slice": lambda x: lax.slice(x, (0, 1, 0, 2), (2, 3, 4, 5), (1, 1, 2, 1)),
    "split": lambda x: lax.split(x, (1, 2), 1)[1],
    "squeeze": lambda x: lax.squeeze(x[:1], (0,)),
    "transpose": lambda x: x.transpose(3, 1, 0, 2),
    "optimization_barrier": lax.optimization_barrier,
}


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_primitive_works_channels_last(name):
    function, array = PRIMITIVES[name], rand(0, 2, 3, 4, 5)
    close(jax.jit(rewritten(function))(stored(array, CHANNELS_LAST)), jax.jit(function)(array))
    assert transposed(in_any_layout(function, stored(array, CHANNELS_LAST))) == []


@pytest.mark.parametrize("seed", range(40))
def test_random_reshapes_of_reordered_arrays(seed):
    random = np.random.default_rng(seed)
    old, new = (
        [int(np.prod(part)) for part in np.split([2, 3, 2, 5], np.sort(random.integers(0, 5, 3)))] for _ in "on"
    )
    array, order = rand(0, *old), tuple(random.permutation(4).tolist())
    close(rewritten(lambda x: jnp.reshape(x, new))(stored(array, order)), array.reshape(new), 0)
    # It transposes exactly where NumPy would have to copy an array of that layout.
    view = np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))
    moves = bool(transposed(in_any_layout(lambda x: jnp.reshape(x, new), stored(array, order))))
    assert moves != np.shares_memory(view.reshape(new), view)
