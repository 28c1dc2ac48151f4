import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd
from gluonx.base import MXNetError

DRAWS = 20_000
# The parameters, then the mean and variance that they give.
DISTRIBUTIONS = {
    "uniform": ((-1, 3), 1, 16 / 12),
    "normal": ((2, 3), 2, 9),
    "exponential": ((4,), 4, 16),
    "gamma": ((2, 3), 6, 18),
    "poisson": ((5,), 5, 5),
    "negative_binomial": ((3, 0.25), 9, 36),
    "generalized_negative_binomial": ((3, 0.5), 3, 7.5),
}


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


def assert_moments(draws, mean, variance):
    values = draws.asnumpy().astype("float64")
    assert abs(values.mean() - mean) < 5 * (variance / values.size) ** 0.5
    assert values.var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_moments(name):
    parameters, mean, variance = DISTRIBUTIONS[name]
    draws = getattr(nd.random, name)(*parameters, DRAWS)
    assert (draws.shape, draws.dtype) == ((DRAWS,), np.float32)
    assert_moments(draws, mean, variance)


@pytest.mark.parametrize("name", ["normal", "exponential"])
def test_the_other_forms_draw_from_the_same_distribution(name):
    parameters, mean, variance = DISTRIBUTIONS[name]
    if name == "exponential":
        parameters = (1 / parameters[0],)  # these forms take the rate
    assert_moments(getattr(nd, f"random_{name}")(*parameters, DRAWS, mx.cpu(1), "float32"), mean, variance)
    assert_moments(getattr(nd.random, f"{name}_like")(nd.zeros(DRAWS), *parameters), mean, variance)
    assert_moments(getattr(nd, f"sample_{name}")(*(nd.array([p]) for p in parameters), DRAWS), mean, variance)


def test_counts_without_dispersion_are_poisson():
    assert_moments(nd.random.generalized_negative_binomial(3, 0.0, DRAWS), 3, 3)
    assert nd.random.negative_binomial(3, 1.0, DRAWS).max().asscalar() == 0


def test_array_parameters_lead_the_shape():
    loc, scale = nd.array([0, 100]), nd.array([1, 2])
    draws = nd.random.normal(loc, scale, DRAWS)
    assert draws.shape == (2, DRAWS)
    assert_moments(draws[1], 100, 4)
    assert nd.random.normal(loc, 1).shape == (2,)


def test_parameters_get_no_gradient():
    loc = nd.array([1, 2])
    loc.attach_grad()
    with autograd.record():
        y = nd.random.normal(loc, loc) + loc
    y.backward()
    assert loc.grad.asnumpy().tolist() == [1, 1]


def test_shapes_dtypes_and_contexts():
    assert nd.random.uniform().shape == nd.random.randn().shape == nd.random.randint(0, 2).shape == (1,)
    assert nd.random.randn(2, 3, loc=5, scale=0).asnumpy().tolist() == [[5] * 3] * 2
    assert nd.random.normal_like(nd.zeros(2, dtype="float16")).dtype == np.float16
    for draws in (nd.random.uniform(0, 1, 2, "float64", mx.cpu(1)), nd.uniform(0, 1, 2, mx.cpu(1), "float64")):
        assert (draws.dtype, draws.context) == (np.float64, mx.cpu(1))


def test_out_gives_shape_and_dtype():
    out = nd.zeros((2, 3), dtype="float64")
    nd.random.uniform(1, 2, out=out)
    assert len(np.unique(out.asnumpy())) == 6
    assert out.min().asscalar() >= 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda: nd.random.uniform(-1, 3, DRAWS),
        lambda: nd.random.normal(2, 3, DRAWS),
        lambda: nd.random.gamma(2, 3, 5),
        lambda: nd.random.poisson(5, DRAWS),
        lambda: nd.random.randint(-2, 3, DRAWS),
        lambda: nd.random.multinomial(nd.array([0.2, 0, 0.8]), DRAWS),
        lambda: nd.random.shuffle(nd.arange(50)),
    ],
)
def test_only_the_seed_decides(draw):
    first, second = draw().asnumpy(), draw().asnumpy()
    assert not np.array_equal(first, second)
    mx.random.seed(0)
    with jax.enable_x64(True):
        np.testing.assert_array_equal(draw().asnumpy(), first, strict=True)


def test_randint():
    draws = nd.random.randint(-2, 3, DRAWS)
    assert draws.dtype == np.int32
    assert_moments(draws, 0, 2)
    assert np.unique(nd.random.randint(254, 256, 99, dtype="uint8").asnumpy()).tolist() == [254, 255]
    assert nd.random.randint(2**40, 2**40 + 1, dtype="int64").asscalar() == 2**40


def test_multinomial_frequencies():
    probabilities = np.array([[0, 0.2, 0, 0.8, 0], [0.5, 0.1, 0.1, 0.1, 0.2]])
    draws = nd.random.multinomial(nd.array(probabilities * [[1], [7]]), DRAWS).asnumpy()
    frequencies = np.array([np.bincount(row, minlength=5) for row in draws]) / DRAWS
    np.testing.assert_allclose(frequencies, probabilities, atol=0.015)
    assert not frequencies[probabilities == 0].any()


def test_multinomial_log_probabilities_have_a_gradient():
    probabilities = nd.array([0.25, 0.75])
    probabilities.attach_grad()
    with autograd.record():
        classes, logs = nd.sample_multinomial(probabilities, shape=(2, 4), get_prob=True)
    logs.backward()
    assert (classes.shape, classes.dtype) == ((2, 4), np.int32)
    np.testing.assert_allclose(logs.asnumpy(), np.log([0.25, 0.75])[classes.asnumpy()], rtol=1e-6)
    counts = np.bincount(classes.asnumpy().ravel(), minlength=2)
    np.testing.assert_allclose(probabilities.grad.asnumpy(), counts / [0.25, 0.75], rtol=1e-6)
    assert nd.random.multinomial(probabilities).shape == (1,)


def test_shuffle_moves_whole_rows():
    rows = np.arange(40).reshape(20, 2).tolist()
    shuffled = nd.shuffle(nd.array(rows)).asnumpy().tolist()
    assert shuffled != rows
    assert sorted(shuffled) == rows


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.random.uniform(3), "low cannot exceed high"),
        (lambda: nd.random.normal(0, -1), "scale=-1"),
        (lambda: nd.random.gamma(-2, 3, DRAWS), "must be positive"),
        (lambda: nd.random.poisson(-1, DRAWS), "cannot be negative"),
        (lambda: nd.random.negative_binomial(3, 0.0, DRAWS), "p above 0"),
        (lambda: nd.random_exponential(0), "lam must be positive"),
        (lambda: nd.random.uniform(dtype="int32"), "randint"),
        (lambda: nd.random.randint(3, 3), "below high"),
        (lambda: nd.random.randint(0, 2**40), "int64"),
        (lambda: nd.random.randint(0, 2, dtype="float32"), "integer type"),
        (lambda: nd.random.multinomial(nd.ones(300), dtype="uint8"), "300 classes"),
    ],
)
def test_bad_parameters(call, message):
    with pytest.raises(MXNetError, match=message):
        call()
