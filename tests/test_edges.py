"""Every loss and normalization at its edges: finite, right, and the same whether eager or compiled."""

import functools

import numpy as np
import pytest

from gluonx import autograd, gluon, loss, nd, nn
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, leaf, rand

INF, LOG2, FLOOR = np.inf, np.log(2), -np.log(1e-12)
X, ZEROS, ONES = rand(0, 2, 4), np.zeros((2, 4)), np.ones((2, 4))
SURE, BITS = [[0], [1], [0], [1]], [[0], [1], [1], [0]]
EXTREME = [[-INF], [INF], [-6e4], [6e4], [0]]
MASKED, HALVES = [[0, 0, -INF], [-INF, 5, -INF]], [[0.5, 0.5, 0], [0, 1, 0]]
# The mean of 41 equal values is wrong if the division is done as a product.
FLAT = np.multiply.outer([0, 1, 41, 1000], np.ones((1, 41)))


def operator(name, **options):
    return lambda: nn.HybridLambda(lambda F, x: getattr(F, name)(x, **options))


def given(block, **options):
    return functools.partial(block, **options)


# For each name: what makes the block, its inputs, and its value. All the inputs get gradients.
EDGES = {
    "L1": (loss.L1Loss, [X, X], [0, 0]),
    "L2": (loss.L2Loss, [X, X], [0, 0]),
    "Huber": (loss.HuberLoss, [[[0], [1], [6e4]], [[0]] * 3], [0, 0.5, 6e4]),
    "Hinge": (loss.HingeLoss, [[[1], [0], [6e4]], [[1]] * 3], [0, 1, 0]),
    "SquaredHinge": (loss.SquaredHingeLoss, [[[1], [0], [6e4]], [[1]] * 3], [0, 1, 0]),
    "Logistic": (loss.LogisticLoss, [EXTREME, [[-1], [1], [1], [1], [1]]], [0, 0, 6e4, 0, LOG2]),
    "BCE of logits": (loss.SigmoidBCELoss, [EXTREME, [[0], [1], [1], [1], [1]]], [0, 0, 6e4, 0, LOG2]),
    "BCE right": (given(loss.SigmoidBCELoss, from_sigmoid=True), [SURE, SURE], [0] * 4),
    "BCE wrong": (given(loss.SigmoidBCELoss, from_sigmoid=True), [SURE, BITS], [0, 0, FLOOR, FLOOR]),
    "BCE weighted": (loss.SigmoidBCELoss, [[[-INF], [0]], [[0], [1]], [[1], [1]], [[2]]], [0, 2 * LOG2]),
    "CE sparse": (loss.SoftmaxCELoss, [MASKED, [0, 1]], [LOG2, 0]),
    "CE dense": (given(loss.SoftmaxCELoss, sparse_label=False), [MASKED, HALVES], [LOG2, 0]),
    "CE saturated": (loss.SoftmaxCELoss, [[[3e4, -3e4]] * 2, [0, 1]], [0, 6e4]),
    "KL": (given(loss.KLDivLoss, from_logits=False), [MASKED, HALVES], [0, 0]),
    "KL of logarithms": (loss.KLDivLoss, [[[0, -INF]], [[1, 0]]], [0]),
    "Poisson of logits": (given(loss.PoissonNLLLoss, compute_full=True), [[-INF, 0], [0, 1]], [0.5]),
    "Poisson of rates": (given(loss.PoissonNLLLoss, from_logits=False), [[0, 1], [0, 0]], [0.5]),
    "CTC": (loss.CTCLoss, [[[[0, -INF, -INF], [-INF, -INF, 0]], [[0, 0, 0]] * 2], [[0], [-1]]], [0, np.log(9)]),
    "Triplet": (given(loss.TripletLoss, margin=0), [X, X, X], [0, 0]),
    "Cosine of zeros": (loss.CosineEmbeddingLoss, [ZEROS, [[0] * 4, [1] * 4], [1, 1]], [[1], [1]]),
    "Cosine of equals": (loss.CosineEmbeddingLoss, [X, X, [1, -1]], [[0], [1]]),
    "Cosine of long vectors": (loss.CosineEmbeddingLoss, [1e3 * ONES, 1e3 * ONES, [1, -1]], [[0], [1]]),
    "SDML": (given(loss.SDMLLoss, smoothing_parameter=0), [ZEROS, ZEROS], [LOG2, LOG2]),
    "BatchNorm": (nn.BatchNorm, [FLAT.swapaxes(0, 1)], 0),
    "BatchNorm of one sample": (nn.BatchNorm, [X[:1]], 0),
    "BatchNormReLU": (nn.BatchNormReLU, [ZEROS], 0),
    "SyncBatchNorm": (SyncBatchNorm, [FLAT.swapaxes(0, 1)], 0),
    "LayerNorm": (nn.LayerNorm, [FLAT], 0),
    "LayerNorm of one feature": (nn.LayerNorm, [X[:, :1]], 0),
    "RMSNorm": (nn.RMSNorm, [[[0, 0], [3e4, -3e4]]], [[0, 0], [1, -1]]),
    "InstanceNorm": (nn.InstanceNorm, [FLAT], 0),
    "GroupNorm": (nn.GroupNorm, [FLAT], 0),
    "L2Normalization": (operator("L2Normalization"), [[[0, 0], [3e4, 4e4]]], [[0, 0], [0.6, 0.8]]),
    "LRN": (operator("LRN", nsize=3), [np.zeros((1, 3, 2, 2))], 0),
    "norm": (operator("norm", axis=1), [[[0, 0], [3e4, 4e4]]], [0, 5e4]),
    "norm 1": (operator("norm", ord=1), [ZEROS], [0]),
    "softmax": (operator("softmax"), [MASKED], HALVES),
    "cold softmax": (operator("softmax", temperature=1e-11), [X], X.max(1, keepdims=True) == X),
}
# Their gradients, 1e12 and 1e5, are beyond the range of float16.
STEEP = ("BCE wrong", "L2Normalization")


class Table(gluon.HybridBlock):
    """All the blocks, so that a route compiles one program."""

    def __init__(self):
        super().__init__()
        self.blocks = nn.HybridSequential()
        self.blocks.add(*(make() for make, *_ in EDGES.values()))

    def forward(self, inputs):
        return [block(*own) for block, own in zip(self.blocks, inputs, strict=True)]


@functools.cache
def run(route, dtype):
    """For each name, the value and then the inputs' gradients."""
    net, inputs = Table(), [[leaf(x, dtype=dtype) for x in arrays] for _, arrays, _ in EDGES.values()]
    net.initialize()
    net.hybridize(route == "hybridize")
    with autograd.record():
        outputs = net(inputs)
    autograd.backward(outputs, [nd.array(np.linspace(0.5, 1, y.size).reshape(y.shape), dtype=dtype) for y in outputs])
    gradients = [[x.grad for x in own] for own in inputs]
    return {name: [y, *own] for name, y, own in zip(EDGES, outputs, gradients, strict=True)}


def test_the_table_has_every_loss_and_normalization():
    wanted = {getattr(loss, name) for name in loss.__all__} | {getattr(nn, x) for x in nn.__all__ if "Norm" in x}
    assert wanted - {type(block) for block in Table().blocks} == {loss.Loss}


@pytest.mark.parametrize(
    ("route", "dtype"),
    [("eager", "float32"), ("hybridize", "float32"), ("hybridize", "float16")],
)
@pytest.mark.parametrize("name", EDGES)
def test_an_edge(name, route, dtype):
    value, *gradients = run(route, dtype)[name]
    close(value, np.broadcast_to(EDGES[name][2], value.shape), 2e-3 if dtype == "float16" else 1e-5)
    for got, eager in zip(gradients, run("eager", "float32")[name][1:], strict=True):
        if dtype == "float32":
            close(got, eager, 1e-4)
        assert not np.isnan(np.asarray(got)).any()
        assert np.isfinite(np.asarray(got)).all() or (dtype == "float16" and name in STEEP)


@pytest.mark.parametrize(
    ("name", "gradient"),
    [
        ("Cosine of zeros", ZEROS),
        ("norm", [[0, 0], [0.6, 0.8]]),
        ("CE dense", np.zeros((2, 3))),
        ("Huber", [[0], [0.75], [1]]),
        ("BCE of logits", [[0], [0], [-0.75], [0], [-0.5]]),
    ],
)
def test_the_gradient_at_an_edge(name, gradient):
    close(run("eager", "float32")[name][1], gradient)


def test_cosine_embedding_loss_beside_a_zero_vector():
    a = leaf([[0, 0, 0], [1, 2, 3]])
    with autograd.record():
        value = loss.CosineEmbeddingLoss()(a, nd.ones((2, 3)), nd.ones(2))
    value.backward()
    close(a.grad[1], -(1 - np.array([1, 2, 3]) * 6 / 14) / np.sqrt(14 * 3))
