"""Each fast path against XLA's plain one, in value, gradients and ties."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gluonx._compiler._cpu import Permuted, rewritten
from gluonx.ops.batchnorm import BatchNorm
from gluonx.ops.convolution import Convolution, Deconvolution
from gluonx.ops.pooling import Pooling
from tests.common import close, rand


def check(function, *inputs, tol=2e-5):
    def both_ways(*inputs):
        result, pullback = jax.vjp(function, *inputs)
        return result, *pullback(rand(9, *result.shape))

    fast = jax.jit(rewritten(both_ways))
    for got, want in zip(fast(*inputs), jax.jit(both_ways)(*inputs), strict=True):
        scale = np.abs(want).max() or 1
        close(got / scale, want / scale, tol)


@pytest.mark.parametrize("seed", range(24))
def test_random_convolutions(seed):
    random = np.random.default_rng(seed)
    rank, groups = 1 + (seed % 4 > 0) + (seed % 8 == 3), int(random.choice([1, 1, 3]))
    kernel, stride, dilate, pad = (
        tuple(random.integers(*span, rank).tolist()) for span in ((1, 4), (1, 4), (1, 2 + seed % 2), (0, 3))
    )
    inputs, outputs = (groups * random.integers(1, 3, 2)).tolist()
    options = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad, "num_group": groups, "no_bias": True}
    data = rand(seed, 2, inputs, *random.integers(6, 9, rank))
    operator, shape = (
        (Convolution, (outputs, inputs // groups)) if seed % 3 else (Deconvolution, (inputs, outputs // groups))
    )
    check(lambda x, w: operator(x, w, num_filter=outputs, **options), data, rand(1, *shape, *kernel))


@pytest.mark.parametrize(
    ("shape", "outputs", "groups", "pad"),
    [
        ((16, 64, 14, 13), 64, 1, 1),
        ((6, 64, 70, 70), 64, 1, 1),
        ((6, 32, 70, 70), 32, 32, 1),
        ((6, 32, 70, 70), 4, 2, 0),
        ((32, 128, 8, 9), 64, 1, 0),
        ((8, 24, 30, 30), 24, 24, 1),
        ((4, 3, 40, 40), 8, 1, 1),
    ],
)
def test_convolutions_of_real_sizes(shape, outputs, groups, pad):
    options = {"kernel": (3, 3), "pad": (pad, pad), "num_filter": outputs, "num_group": groups, "no_bias": True}
    check(lambda x, w: Convolution(x, w, **options), rand(0, *shape), rand(1, outputs, shape[1] // groups, 3, 3))


AFTER = {
    "tied maxima": lambda y: Pooling(y + jax.lax.stop_gradient(y.round() - y), (3, 3), stride=(2, 2), pad=(1, 1)),
    "disjoint maxima": lambda y: Pooling(y + jax.lax.stop_gradient(y.round() - y), (2, 2), stride=(2, 2)),
    "average": lambda y: Pooling(y, (3, 2), "avg", stride=(1, 2)) * Pooling(y, pool_type="avg", global_pool=True),
    "batchnorm": lambda y: BatchNorm(y, *jnp.ones((4, 4)), training=True).result,
    "shuffle": lambda y: y.reshape(2, 2, 2, 7, 6).swapaxes(1, 2).reshape(2, 4, 7, 6)[:, 1:, ::-1],
    "flatten": lambda y: jnp.concatenate(jnp.split(y, 2, 1), 3).reshape(2, -1).cumsum(1),
    "tokens": lambda y: y.reshape(2, 4, -1).transpose(0, 2, 1)[:, None] * y.max((2, 3))[:, None, None],
    "checkpoint": jax.checkpoint(lambda y: jax.lax.cond(y.sum() > 0, jnp.sin, jnp.cos, y)),
}


@pytest.mark.parametrize("name", AFTER)
def test_what_follows_a_convolution_keeps_its_meaning(name):
    def function(x, w):
        return AFTER[name](Convolution(x, w, kernel=(1, 1), num_filter=4, no_bias=True))

    check(function, rand(0, 2, 3, 7, 6), rand(1, 4, 3, 1, 1), tol=1e-3 if name == "batchnorm" else 2e-5)


@pytest.mark.parametrize("seed", range(40))
def test_random_reshapes_of_reordered_arrays(seed):
    random = np.random.default_rng(seed)
    old, new = (
        [int(np.prod(part)) for part in np.split([2, 3, 2, 5], np.sort(random.integers(0, 5, 3)))] for _ in "on"
    )
    array, order = rand(0, *old), tuple(random.permutation(4).tolist())
    close(
        rewritten(lambda x: jnp.reshape(x, new))(Permuted(jnp.asarray(array.transpose(order)), order)),
        array.reshape(new),
        0,
    )
