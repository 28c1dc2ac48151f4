import jax
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

from gluonx import autograd, nd
from gluonx.base import MXNetError
from gluonx.ops.batchnorm import batch_moments, normalize_channels

DATA, HEAD = np.random.default_rng(0).standard_normal((2, 4, 3, 5), "float32")
GAMMA, BETA = np.float32([1, 2, 3]), np.float32([0, -1, 1])


def test_variance_survives_a_large_mean():
    data = DATA + np.float32(3000)
    np.testing.assert_allclose(batch_moments(data, 1)[1], data.astype("float64").var((0, 2)), rtol=1e-4)


def test_moments_of_float16_are_taken_in_float32():
    data = (1000 * DATA).astype("float16")
    variance = batch_moments(data, -1)[1]
    assert variance.dtype == np.float32
    np.testing.assert_allclose(variance, data.astype("float64").var((0, 1)), rtol=1e-5)


@pytest.mark.parametrize("mapping", ["vmap", "shard_map"])
def test_moments_pooled_between_the_halves_give_the_whole_batchs_gradient(mapping):
    def shard(x):
        mean, variance = batch_moments(x, 1)
        pooled = jax.lax.pmean(mean, "batch")
        variance = jax.lax.pmean(variance + (mean - pooled) ** 2, "batch")
        return normalize_channels(x, pooled, variance, GAMMA, BETA, 1, 1e-5)

    def sharded(x):
        if mapping == "vmap":
            return jax.vmap(shard, axis_name="batch")(x.reshape(2, 2, 3, 5)).reshape(x.shape)
        mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ("batch",))
        return jax.shard_map(shard, mesh=mesh, in_specs=P("batch"), out_specs=P("batch"))(x)

    def whole(x):
        standard = (x - x.mean((0, 2), keepdims=True)) / (x.var((0, 2), keepdims=True) + 1e-5) ** 0.5
        return standard * GAMMA[:, None] + BETA[:, None]

    got, want = (jax.jit(jax.grad(lambda x, f=f: (f(x) * HEAD).sum()))(DATA) for f in (sharded, whole))
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_the_operator_moves_its_statistics_in_training_only():
    gamma, beta, mean, variance = nd.full(1, 5), nd.zeros(1), nd.zeros(1), nd.ones(1)
    arguments = nd.array([[1], [2], [3], [6]]), gamma, beta, mean, variance
    nd.BatchNorm(*arguments)
    with autograd.train_mode():
        nd.BatchNorm(*arguments, use_global_stats=True)
        assert (mean.asscalar(), variance.asscalar()) == (0, 1)
        nd.BatchNorm(*arguments)
    assert (mean.asscalar(), variance.asscalar()) == pytest.approx((0.3, 1.25))
    assert gamma.asscalar() == 5


@pytest.mark.parametrize(
    ("dtype", "axis", "message"),
    [
        ("float32", 2, "3 channels.* got 5"),
        ("float32", 3, "out of range"),
        ("float64", 1, "data is float64 but gamma is float32"),
        ("int32", 1, "must be floating point"),
    ],
)
def test_bad_arguments_are_explained(dtype, axis, message):
    with pytest.raises(MXNetError, match=message):
        nd.BatchNorm(nd.array(DATA, dtype=dtype), *(nd.ones(3) for _ in range(4)), axis=axis)
