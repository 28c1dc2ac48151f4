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


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    ("shape", "given", "meant"),
    [
        ((3,), (3, 1), (3,)),
        ((3, 1), (3,), (3, 1)),
        ((3, 2), (3,), (3, 1)),
        ((3, 2), (2,), (1, 2)),
        ((3, 2, 4), (3, 1), (3, 1, 1)),
        ((3, 3), (3, 1), (3, 1)),
        ((3, 3), (1,), (1, 1)),
        ((3, 2, 1), (3, 1, 1, 2), (3, 2, 1)),
    ],
)
def test_a_sample_weight_is_lined_up_with_the_loss(shape, given, meant, hybrid):
    pred, weight, block = normal(*shape), normal(*given, seed=1), loss.L1Loss()
    block.hybridize(hybrid)
    want = (np.abs(pred) * weight.reshape(meant)).reshape(3, -1).mean(1)
    np.testing.assert_allclose(block(nd.array(pred), nd.zeros(shape), nd.array(weight)).asnumpy(), want, atol=1e-6)


@pytest.mark.parametrize(
    ("block", "shapes", "message"),
    [
        (loss.L2Loss(), [(3, 3), (3, 3), (3,)], r"\(3, 1\) for the samples, or else to \(1, 3\)"),
        (loss.L2Loss(), [(3, 1), (3, 1), (1, 3)], "does not fit"),
        (loss.L2Loss(), [(1, 2), (1, 2), (3, 1)], "does not fit"),
        (loss.SoftmaxCELoss(), [(3, 4), (3,), (4,)], "class weights"),
        (loss.SigmoidBCELoss(), [(3, 1), (3, 1), (3, 1), (3,)], "pos_weight"),
        (loss.KLDivLoss(), [(3, 1), (3,)], "label"),
    ],
)
def test_an_array_that_would_broadcast_wrongly_is_refused(block, shapes, message):
    with pytest.raises(ValueError, match=message):
        block(*map(nd.ones, shapes))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch", [1, 2])
def test_an_exported_loss_weights_each_sample_at_any_batch_size(batch, tmp_path):
    block = loss.L1Loss()
    block.hybridize()
    block(nd.ones((batch, 1)), nd.ones((batch, 1)), nd.ones(batch))
    block.export(str(tmp_path / "loss"))
    imported = gluon.SymbolBlock.imports(str(tmp_path / "loss-symbol.json"), ["data0", "data1", "data2"])
    assert imported(nd.ones((3, 1)), nd.zeros((3, 1)), nd.array([0, 1, 5])).asnumpy().tolist() == [0, 1, 5]


def test_transposed_labels_are_refused_and_flat_ones_are_not():
    pred = nd.arange(6).reshape(2, 3)
    with pytest.raises(ValueError, match="Transpose"):
        loss.L2Loss()(pred, pred.T)
    assert loss.L2Loss()(pred, pred.reshape(-1)).sum().asscalar() == 0
