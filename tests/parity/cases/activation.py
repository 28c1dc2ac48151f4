import numpy as np

from ..harness import expression, normal, op, uniform
from ..layers import nn

POINTS = np.array([[-30, -2, -0.5, 0], [0.25, 1, 3, 100]], "float32")
SCORES = normal(2, 3, 4)
LENGTHS = np.array([[0, 1, 2, 3], [3, 2, 1, 2]], "int32")


def randomized_relu(F, x):
    result = F.LeakyReLU(x, act_type="rrelu", lower_bound=0.1, upper_bound=0.5)
    return result[0] if isinstance(result, list) else result  # MXNet also hands out its scratch array


CASES = [
    *(op("Activation", POINTS, act_type=name) for name in ("relu", "sigmoid", "tanh", "softrelu", "softsign")),
    op("LeakyReLU", POINTS),
    op("LeakyReLU", POINTS, act_type="elu"),
    op("LeakyReLU", SCORES, uniform(3), act_type="prelu"),
    op("LeakyReLU", SCORES, uniform(2, 3), act_type="prelu", label="per-sample"),
    op("LeakyReLU", POINTS[0], uniform(4), act_type="prelu", label="vector"),
    expression("rrelu-predict", randomized_relu, POINTS, train=False, grad=False),
    op("softmax", POINTS),
    op("softmax", SCORES, axis=1, temperature=2.5),
    op("softmax", SCORES, LENGTHS, axis=1, use_length=True),
    op("softmax", SCORES[0].astype("float16"), dtype="float32", tolerance=1e-3),
    op("softmax", SCORES[0], dtype="float64"),
    op("log_softmax", POINTS),
    op("log_softmax", SCORES, axis=0, temperature=0.5),
    op("softmin", SCORES, axis=-2, temperature=3),
    op("SoftmaxActivation", POINTS),
    # Beyond two axes, MXNet's gradient is not that of its own forward pass.
    op("SoftmaxActivation", SCORES, label="3d", grad=False),
    op("SoftmaxActivation", SCORES, mode="channel"),
    op("softmax_cross_entropy", POINTS, np.array([2, 0], "float32"), grad=[0]),
    op("Dropout", POINTS, p=0),
    op("Dropout", POINTS, label="predict", train=False),
    nn("Activation", "softrelu", x=POINTS),
    nn("LeakyReLU", 0.1, x=POINTS),
    nn("PReLU", x=POINTS),
    nn("PReLU", in_channels=3, x=SCORES, train=False),
    nn("ELU", x=POINTS),
    nn("ELU", 0.5, x=POINTS),
    nn("SELU", x=np.abs(POINTS)),
    # Below zero, MXNet's gradient is wrong: it is negative at -30.
    nn("SELU", x=POINTS, train=False, grad=False),
    nn("GELU", x=POINTS),
    nn("Swish", x=POINTS),
    nn("Swish", 1.5, x=POINTS),
]
