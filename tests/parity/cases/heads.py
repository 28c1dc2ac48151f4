import numpy as np

from ..harness import integers, normal, op, uniform

LABELS = np.array([[0, 2], [1, 1]], "float32")


def head(name, data, target, **options):
    return op(name, data, target, grad=[0], **options)


CASES = [
    head("SoftmaxOutput", normal(2, 4), integers(2, high=4), grad_scale=2),
    head("SoftmaxOutput", normal(4, 3), LABELS.ravel(), use_ignore=True, ignore_label=1, normalization="valid"),
    head("SoftmaxOutput", normal(2, 2, 3), LABELS, preserve_shape=True, normalization="batch", smooth_alpha=0.1),
    head("SoftmaxOutput", normal(2, 3, 2), LABELS, multi_output=True, normalization="batch"),
    head(
        "SoftmaxOutput",
        normal(2, 3, 2),
        LABELS,
        multi_output=True,
        use_ignore=True,
        ignore_label=2,
        normalization="valid",
    ),
    head("SoftmaxOutput", normal(2, 3), uniform(2, 3), label="probabilities", normalization="batch"),
    head("LinearRegressionOutput", normal(2, 3), uniform(2, 3), grad_scale=2),
    head("MAERegressionOutput", normal(3, 1), uniform(3)),
    head("LogisticRegressionOutput", normal(2, 3), uniform(2, 3)),
    head("SVMOutput", normal(4, 3), LABELS.ravel(), margin=0.5, regularization_coefficient=2),
    head("SVMOutput", normal(4, 3), LABELS.ravel(), use_linear=True, regularization_coefficient=2),
    op("contrib.gradientmultiplier", normal(3), scalar=-0.5),
    op("contrib.round_ste", np.array([-1.5, 0.5, 0.2, 2.5], "float32")),
    op("contrib.sign_ste", normal(3)),
]
