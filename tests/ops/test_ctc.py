import itertools

import jax
import numpy as np
import pytest

from gluonx import MXNetError, nd
from gluonx.ops.ctc import ctc_loss

from ..parity.harness import normal


def by_enumeration(scores, label):
    """Sums the probability of every path that collapses to ``label``. The blank is 0."""
    probabilities = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    time, classes = scores.shape
    paths = itertools.product(range(classes), repeat=time)
    spelling = [path for path in paths if [c for c, _ in itertools.groupby(path) if c] == list(label)]
    return -np.log(sum(probabilities[range(time), path].prod() for path in spelling))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float32", 1e-5), ("float64", 1e-12)])
def test_equals_the_sum_over_all_alignments(dtype, tolerance):
    random = np.random.RandomState(0)
    scores, labels = normal(5, 8, 3, dtype=dtype), random.randint(1, 3, (8, 2))
    steps, lengths = random.randint(3, 6, 8), random.randint(0, 3, 8)
    got = nd.CTCLoss(nd.array(scores, dtype=dtype), *map(nd.array, (labels, steps, lengths)), True, True)
    want = [by_enumeration(scores[: steps[i], i].astype(float), labels[i, : lengths[i]]) for i in range(8)]
    assert got.dtype == np.dtype(dtype)
    np.testing.assert_allclose(got.asnumpy(), want, rtol=tolerance)


def test_masked_classes_and_padding_do_not_leak():
    scores = normal(4, 1, 4)
    want = by_enumeration(scores[:3, 0, :3], [2])
    scores[..., 3], scores[3] = -np.inf, np.nan
    function = jax.value_and_grad(lambda x: ctc_loss(x, np.array([[2]]), np.array([3]), None, True)[0])
    value, grad = jax.jit(function)(scores)
    np.testing.assert_allclose(value, want, rtol=1e-5)
    assert np.isfinite(grad).all()


def test_second_order_forward_mode_and_vmap():
    scores, direction = normal(4, 2, 3), normal(4, 2, 3, seed=1)
    gradient = jax.jit(jax.grad(lambda x: ctc_loss(x, np.array([[1, 1], [2, 0]])).sum()))
    after, before = jax.vmap(gradient)(np.stack([scores + 0.01 * direction, scores - 0.01 * direction]))
    np.testing.assert_allclose(jax.jvp(gradient, (scores,), (direction,))[1], (after - before) / 0.02, atol=1e-3)


def test_an_impossible_sample_has_no_gradient_and_an_invalid_one_is_nan():
    labels = np.array([[1, 1], [7, 0]])
    values, pullback = jax.vjp(jax.jit(lambda x: ctc_loss(x, labels)), normal(2, 2, 3))
    np.testing.assert_array_equal(values, [0, np.nan])
    assert not pullback(np.ones(2, "float32"))[0].any()


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ([[[1], [3]]], {}, "sample 1"),
        ([[[1], [1]], [9, 1]], {"use_data_lengths": True}, "sample 0"),
        ([[[1], [1]], [1, 1]], {}, "use_data_lengths"),
        ([[[1], [1]]], {"use_label_lengths": True}, "label_lengths"),
        ([[[1]]], {}, "time, batch, classes"),
        ([[[1], [1]]], {"blank_label": "middle"}, "blank_label"),
    ],
)
def test_mistakes_are_explained(arrays, options, message):
    with pytest.raises(MXNetError, match=message):
        nd.ctc_loss(nd.zeros((2, 2, 3)), *map(nd.array, arrays), **options)
