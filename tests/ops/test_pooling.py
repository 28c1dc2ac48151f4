import jax
import numpy as np
import pytest

from gluonx import nd
from gluonx.base import MXNetError
from gluonx.ops.pooling import Pooling


def by_definition(data, kernel, stride, pad, pool_type):
    """The pooled values of one image, and the gradient of their sum."""
    counts = [(n + 2 * p - k) // s + 1 for n, k, s, p in zip(data.shape, kernel, stride, pad, strict=True)]
    result, gradient = np.zeros(counts), np.zeros(data.shape)
    for at in np.ndindex(*counts):
        starts = np.multiply(at, stride) - pad
        window = tuple(slice(max(start, 0), start + k) for start, k in zip(starts, kernel, strict=True))
        values = data[window]
        if pool_type == "max":
            result[at] = values.max()
            gradient[window][np.unravel_index(values.argmax(), values.shape)] += 1
        else:
            result[at] = values.sum() / np.prod(kernel)
            gradient[window] += 1 / np.prod(kernel)
    return result, gradient


@pytest.mark.parametrize("pool_type", ["max", "avg"])
@pytest.mark.parametrize("seed", range(9))
def test_random_windows_over_tied_values_follow_the_definition(seed, pool_type):
    rng = np.random.default_rng(seed)
    rank = seed % 3 + 1
    kernel, stride = rng.choice([1, 2, 3, 4, 10], rank), rng.integers(1, 5, rank)
    data = rng.integers(-3, 0, kernel + rng.integers(0, 7, rank)).astype("float32")
    sizes = {"kernel": kernel, "stride": stride, "pad": rng.integers(0, kernel)}
    options = {name: tuple(value.tolist()) for name, value in sizes.items()} | {"pool_type": pool_type}

    @jax.jit
    def run(x):
        result, pullback = jax.vjp(lambda x: Pooling(x[None, None], **options)[0, 0], x)
        return result, pullback(np.ones(result.shape, "float32"))[0]

    for got, want in zip(run(data), by_definition(data, **options), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("options", [{"kernel": 2}, {"kernel": 9}, {"global_pool": True}])
@pytest.mark.parametrize("position", [0, 1])
def test_max_pooling_does_not_hide_nan(options, position):
    data = np.ones((1, 1, 9), "float32")
    data[0, 0, position] = np.nan
    assert np.isnan(nd.Pooling(nd.array(data), **options).asnumpy()[0, 0, 0])


def test_same_convention_pads_the_end_of_every_axis():
    data = nd.arange(12).reshape(1, 1, 3, 4)
    result = nd.Pooling(data, kernel=(2, 3), stride=(2, 2), pooling_convention="same")
    np.testing.assert_array_equal(result.asnumpy()[0, 0], [[6, 7], [10, 11]])


def test_a_float16_average_does_not_overflow():
    result = nd.Pooling(nd.full((1, 1, 30, 30), 1000, dtype="float16"), global_pool=True, pool_type="avg")
    assert (result.dtype, result.asscalar()) == (np.float16, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "kernel must give"),
        ({"kernel": 2}, "must have 3 axes"),
        ({"kernel": (5, 1)}, "kernel spans 5"),
        ({"kernel": (2, 2), "pool_type": "mean"}, "pool_type must be one of"),
        ({"kernel": (2, 2), "pool_type": "lp"}, "p_value must be"),
        ({"kernel": (2, 2), "pad": (1, 1), "pooling_convention": "same"}, "Leave out pad"),
        ({"global_pool": True, "layout": "NCDHW"}, "layout must be one of"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    with pytest.raises(MXNetError, match=message):
        nd.Pooling(nd.ones((1, 1, 4, 4)), **options)
