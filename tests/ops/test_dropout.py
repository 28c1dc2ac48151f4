"""The activations that draw random numbers: Dropout and the randomized ReLU."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx.base import MXNetError
from tests.common import compilations


def recorded(function, x):
    mx.random.seed(0)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    y.backward()
    return y.asnumpy(), x.grad.asnumpy()


def test_dropout_keeps_the_mean_and_backward_uses_the_same_mask():
    result, gradient = recorded(lambda x: nd.Dropout(x, 0.75), nd.ones((100, 100)))
    assert set(np.unique(result)) == {0, 4}
    assert result.mean() == pytest.approx(1, abs=0.06)
    np.testing.assert_array_equal(gradient, result)


def test_dropout_shares_one_draw_along_its_axes():
    result, _ = recorded(lambda x: nd.Dropout(x, axes=(0, -1)), nd.ones((3, 40, 4)))
    assert (result == result[:1, :, :1]).all()
    assert set(np.unique(result)) == {0, 2}


def test_dropping_everything_gives_zeros():
    assert not np.any(recorded(lambda x: nd.Dropout(x, 1), nd.ones(5)))


def test_mode_always_drops_in_prediction_with_a_new_mask_each_time():
    first, second = (nd.Dropout(nd.ones(100), mode="always").asnumpy() for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize("function", [nd.Dropout, lambda x: nd.LeakyReLU(x, act_type="rrelu")])
def test_draws_do_not_depend_on_the_dtype(function):
    single, double = (recorded(function, -nd.ones(100, dtype=dtype))[0] for dtype in ("float32", "float64"))
    assert double.dtype == np.float64
    np.testing.assert_allclose(single, double, rtol=1e-6)


def test_randomized_relu_draws_a_slope_for_each_negative_element():
    data = np.float32([-1] * 1000 + [2])
    result, slopes = recorded(lambda x: nd.LeakyReLU(x, None, "rrelu", 0, 0.2, 0.4), nd.array(data))
    np.testing.assert_allclose(result, slopes * data)
    assert slopes[-1] == 1
    np.testing.assert_allclose(np.quantile(slopes[:-1], [0, 0.5, 1]), [0.2, 0.3, 0.4], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"), [({"p": 1.5}, "between 0 and 1"), ({"axes": 2}, "out of range"), ({"mode": "on"}, "mode")]
)
def test_bad_arguments_are_explained_even_in_prediction(options, message):
    with pytest.raises(MXNetError, match=message):
        nd.Dropout(nd.ones((2, 2)), **options)


def test_masks_are_uncorrelated_across_draws_and_positions():
    masks = np.stack([nd.Dropout(nd.ones(2**16), 0.5, "always").asnumpy() - 1 for _ in range(32)])
    across = masks @ masks.T / 2**8 - 2**8 * np.eye(32)
    along = [(masks * np.roll(masks, lag, 1)).mean() * masks.size**0.5 for lag in (*range(1, 40), 64, 256, 4096)]
    assert max(np.abs(across).max(), np.abs(along).max()) < 5.5  # standard deviations


def test_a_new_rate_compiles_nothing():
    x = nd.ones((50, 200))
    nd.Dropout(x, 0.5, "always")
    with compilations() as compiled:
        results = {p: nd.Dropout(x, p, "always").asnumpy() for p in (0.125, 0.3, 0.9)}
    assert not compiled
    for p, y in results.items():
        assert (y == 0).mean() == pytest.approx(p, abs=0.02)
        assert y.max() == pytest.approx(1 / (1 - p), rel=1e-6)


def test_a_bad_rate_is_refused_after_a_good_one():
    with autograd.train_mode():
        nd.Dropout(nd.ones(3), 0.3)
        with pytest.raises(MXNetError, match="between 0 and 1"):
            nd.Dropout(nd.ones(3), 1.5)


@pytest.mark.parametrize("p", [0.1, 0.999])
def test_a_rate_gives_the_same_scale_when_hybridized(p):
    def values(active):
        layer = nn.Dropout(p)
        layer.hybridize(active)
        return np.unique(recorded(layer, nd.ones(20000))[0]).tolist()

    assert values(True) == values(False) == [0, 1 / (1 - np.float32(p))]


def test_a_recorded_graph_has_the_rate():
    x = nd.ones(3)
    x.attach_grad()
    with autograd.record():
        y = nd.Dropout(x, 0.3)
    assert float(autograd.get_symbol(y).attr("p")) == 0.3
