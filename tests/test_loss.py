import numpy as np
import pytest

from gluonx import autograd, gluon, loss, nd

from .parity.harness import normal


def test_cosine_embedding_loss_hybridized():
    a, b = normal(6, 4), normal(6, 4, seed=1)
    b[1] = a[1] + 0.3 * b[1]
    label = np.array([1, -1, 1, -1, -1, 1], "float32")
    cos = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
    want = np.where(label == 1, 1 - cos, np.maximum(0, cos - 0.2))
    block = gluon.loss.CosineEmbeddingLoss(margin=0.2)
    for active in (False, True):
        block.hybridize(active)
        np.testing.assert_allclose(block(*map(nd.array, (a, b, label))).asnumpy(), want[:, None], atol=1e-6)


@pytest.mark.parametrize("block", [loss.SigmoidBCELoss(), loss.LogisticLoss(label_format="binary")], ids=repr)
def test_binary_cross_entropy_has_the_true_gradient_at_zero(block):
    logits, label = nd.array([0, 0, 200, -200]), nd.array([0, 1, 0, 0])
    logits.attach_grad()
    with autograd.record():
        value = block(logits, label)
    value.backward()
    np.testing.assert_allclose(value.asnumpy(), [np.log(2), np.log(2), 200, 0], atol=1e-6)
    np.testing.assert_allclose(logits.grad.asnumpy(), [0.5, -0.5, 1, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("block", "inputs"),
    [
        (loss.SoftmaxCELoss(), (normal(3, 4), [0, 1, 2])),
        (loss.CosineEmbeddingLoss(), (normal(3, 4), normal(3, 4, seed=1), [1, 1, 1])),
    ],
)
def test_a_flat_sample_weight_weights_each_sample(block, inputs):
    arrays = list(map(nd.array, inputs))
    plain, weighted = block(*arrays).asnumpy(), block(*arrays, nd.array([0, 1, 5])).asnumpy()
    np.testing.assert_allclose(weighted.ravel(), plain.ravel() * [0, 1, 5], rtol=1e-6)


def test_full_poisson_takes_counts_of_zero():
    value = loss.PoissonNLLLoss(compute_full=True)(nd.zeros((1, 2)), nd.array([[0, 1]]))
    assert value.asscalar() == 1


def test_kl_divergence_takes_zeros_in_float16():
    pred, label = (nd.array(x, dtype="float16") for x in ([[-1, -2]], [[0, 1]]))
    assert loss.KLDivLoss()(pred, label).asscalar() == 2


def test_sdml_honours_weight_and_batch_axis():
    a, b = nd.array(normal(3, 4)), nd.array(normal(3, 4, seed=1))
    turned = loss.SDMLLoss(weight=2, batch_axis=1)(a.T, b.T)
    np.testing.assert_allclose(turned.asnumpy(), 2 * loss.SDMLLoss()(a, b).asnumpy(), rtol=1e-5)


def test_a_custom_loss_uses_the_helpers():
    class Cubic(loss.Loss):
        def hybrid_forward(self, F, pred, label, sample_weight=None):
            error = (pred - loss._reshape_like(F, label, pred)) ** 3
            return loss._apply_weighting(F, error, self._weight, sample_weight)

    block = Cubic(2, 0)
    assert repr(block) == "Cubic(batch_axis=0, w=2)"
    assert block(nd.array([[2], [3]]), nd.ones(2), nd.array([[1], [0.5]])).asnumpy().tolist() == [[2], [8]]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: loss.L1Loss(weight=nd.ones(2))(nd.ones(2), nd.ones(2)), "sample_weight"),
        (lambda: loss.L2Loss()(nd.ones((2, 3)), nd.ones(2)), r"\(2, 3\)"),
        (lambda: loss.CTCLoss(layout="NCT"), "layout"),
        (lambda: loss.LogisticLoss(label_format="bits"), "label_format"),
        (lambda: loss.HuberLoss(0), "rho"),
        (lambda: loss.SDMLLoss()(nd.ones((1, 2)), nd.ones((1, 2))), "2 or more"),
    ],
)
def test_mistakes_are_explained(action, message):
    with pytest.raises(ValueError, match=message):
        action()
