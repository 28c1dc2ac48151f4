import numpy as np

from ..harness import Case, integers, layer, normal, op, uniform


def loss(name, *inputs, label="", grad=(0,), **options):
    title = "-".join(filter(None, [name, label, *(f"{key}={value}" for key, value in options.items())]))
    return layer(title, lambda mx: getattr(mx.gluon.loss, name)(**options), *inputs, grad=grad)


def full_poisson(mx, hybridize):
    """MXNet cannot run this option while recording."""
    block = mx.gluon.loss.PoissonNLLLoss(compute_full=True)
    block.hybridize(hybridize)
    return {"out": block(mx.nd.array(X), mx.nd.array(COUNTS)).asnumpy()}


def array(rows, dtype="float32"):
    return np.array(rows, dtype)


X, Y, Z = normal(3, 4), normal(3, 4, seed=1), normal(3, 4, seed=2)
CUBE = normal(2, 3, 4)
BITS = integers(3, 4, high=2)
ROW_WEIGHTS = uniform(3, 1)
PROBABILITIES = uniform(3, 4) / uniform(3, 4).sum(1, keepdims=True)
COUNTS = integers(3, 4, low=1, high=5)
SCORES = normal(5, 2, 4)
LABELS = array([[0, 0, 2], [1, -1, -1]])
FROM_ONE = array([[1, 1, 3], [2, 0, 0]])
STEPS, LENGTHS = array([5, 3]), array([2, 1])

ELEMENTWISE = {
    "L2Loss": Y,
    "L1Loss": Y,
    "HuberLoss": Y,
    "HingeLoss": 2 * BITS - 1,
    "SquaredHingeLoss": 2 * BITS - 1,
    "LogisticLoss": 2 * BITS - 1,
    "SigmoidBinaryCrossEntropyLoss": BITS,
    "KLDivLoss": PROBABILITIES,
    "PoissonNLLLoss": COUNTS,
}

CASES = [
    *(loss(name, X, label, grad=(0, 1)) for name, label in ELEMENTWISE.items()),
    *(loss(name, X, label, ROW_WEIGHTS, grad=(0, 2), weight=0.7, batch_axis=1) for name, label in ELEMENTWISE.items()),
    loss("L2Loss", X[:, :1], Y[:, 0], label="flat-labels"),
    loss("L2Loss", X[0], Y[0], label="one-axis"),
    loss("L1Loss", CUBE, CUBE[::-1].reshape(2, 12), label="three-axes"),
    loss("L2Loss", X.astype("float64"), Y.astype("float64"), label="float64"),
    loss("HuberLoss", X, Y, rho=0.4),
    loss("HingeLoss", X, 2 * BITS - 1, margin=0.3),
    loss("SquaredHingeLoss", X, 2 * BITS - 1, margin=2),
    loss("LogisticLoss", X, BITS, label_format="binary"),
    loss("SigmoidBCELoss", 60 * X, BITS, label="saturated"),
    loss("SigmoidBCELoss", X, uniform(3, 4), None, 3 * uniform(1, 4), label="pos_weight"),
    loss("SigmoidBCELoss", uniform(3, 4), BITS, from_sigmoid=True),
    loss("SigmoidBCELoss", uniform(3, 4), BITS, ROW_WEIGHTS, 3 * uniform(1, 4), label="pos_weight", from_sigmoid=True),
    loss("SoftmaxCrossEntropyLoss", X, array([0, 3, 1])),
    loss("SoftmaxCELoss", X, array([-1, 9, 2], "int32"), label="clipped"),
    loss("SoftmaxCELoss", X, array([[0], [3], [1]]), ROW_WEIGHTS, weight=2),
    loss("SoftmaxCELoss", CUBE, integers(2, 4, high=3), axis=1),
    loss("SoftmaxCELoss", CUBE, integers(2, 3, high=4), uniform(2, 3, 1), batch_axis=1),
    loss("SoftmaxCELoss", X, PROBABILITIES, grad=(0, 1), sparse_label=False),
    loss("SoftmaxCELoss", X, array([0, 3, 1]), from_logits=True),
    loss("KLDivLoss", X, PROBABILITIES, from_logits=False, axis=0),
    loss("KLDivLoss", X, BITS, label="zeros"),
    loss("PoissonNLLLoss", uniform(3, 4), COUNTS, from_logits=False),
    Case("PoissonNLLLoss-compute_full=True", full_poisson),
    loss("TripletLoss", X, Y, Z, grad=True),
    loss("TripletLoss", X, Y, Z, grad=True, margin=3, weight=0.5, batch_axis=1),
    loss("CosineEmbeddingLoss", X, Y, array([1, -1, 0]), grad=(0, 1)),
    loss("CosineEmbeddingLoss", X, X + Y, array([-1, -1, 1]), ROW_WEIGHTS, grad=(0, 1), margin=0.2, weight=2),
    loss("SDMLLoss", X, Y, grad=True),
    loss("SDMLLoss", X, Y, grad=True, smoothing_parameter=0.1),
    loss("CTCLoss", SCORES.swapaxes(0, 1), LABELS),
    loss("CTCLoss", SCORES, LABELS.T, layout="TNC", label_layout="TN"),
    loss("CTCLoss", SCORES, LABELS, STEPS, label="steps", layout="TNC"),
    loss("CTCLoss", SCORES, LABELS, None, LENGTHS, label="lengths", layout="TNC"),
    loss("CTCLoss", SCORES, LABELS, STEPS, LENGTHS, uniform(2), layout="TNC", weight=0.5),
    op("CTCLoss", SCORES, FROM_ONE, label="operator", grad=(0,)),
    op("ctc_loss", SCORES, LABELS.astype("int32"), grad=(0,), blank_label="last"),
    op("ctc_loss", SCORES, array([[0, 0, 0], [2, 0, 1]]), label="empty", grad=(0,)),
    op("ctc_loss", SCORES[:3], array([[1, 1, 1], [1, 2, 3]]), label="too-few-steps", grad=False),
    op("contrib.CTCLoss", SCORES, FROM_ONE, LENGTHS, grad=(0,), use_label_lengths=True),
    op("contrib.ctc_loss", SCORES, FROM_ONE, STEPS, LENGTHS, grad=(0,), use_data_lengths=True, use_label_lengths=True),
]
