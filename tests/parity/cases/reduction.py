import numpy as np

from ..harness import integers, normal, op

BOX = normal(2, 3, 2)
TIES = np.array([[1, 3, 3], [2, 2, 2]], "float32")
HOLES = np.array([[np.nan, 2, 3], [4, np.nan, np.nan]], "float32")
SIGNED = np.array([[1, 2], [-1, -2], [4, -7], [3, 3]], "int32")
BASIC = ["sum", "mean", "prod", "max", "min"]

CASES = [
    *(op(name, normal(2, 2)) for name in [*BASIC, "norm"]),
    *(op(name, BOX, axis=(0, -1), keepdims=True) for name in BASIC),
    *(op(name, BOX, axis=0, exclude=True) for name in BASIC),
    *(op(name, SIGNED, label="int32", axis=1) for name in BASIC),
    *(op(name, normal(3, dtype="float64"), label="float64", tolerance=1e-13) for name in [*BASIC, "norm"]),
    *(op(name, TIES, label="ties", axis=1) for name in ["max", "min", "argmax", "argmin"]),
    *(op(name, HOLES, axis=1) for name in ["nansum", "nanprod"]),
    *(op(name, HOLES, label="nan", axis=1, grad=False) for name in ["max", "argmax", "argmin"]),
    op("sum", TIES, axis=()),
    op("sum", TIES, exclude=True),
    op("sum", TIES, keepdims=True),
    op("sum", TIES, axis=(0, 1), exclude=True),
    op("sum_axis", TIES, axis="0"),
    op("sum", np.array([200, 100], "uint8"), label="uint8"),
    op("sum", np.array([2**40, 1], "int64"), label="int64"),
    op("norm", TIES - 2, ord=1, axis=1),
    op("norm", BOX, axis=(1, 2), keepdims=True),
    op("norm", np.zeros(2, "float32"), label="zero", grad=False),
    op("norm", np.array([3e30, 4e30], "float32"), label="huge"),
    op("norm", SIGNED[:2], label="int32", axis=1),
    op("argmax", BOX),
    op("argmax", BOX, axis=-2, keepdims=True),
    op("argmin", SIGNED, label="int32", axis=0),
    op("argmax_channel", BOX, grad=False),
    op("cumsum", TIES),
    op("cumsum", TIES, axis=1),
    op("cumsum", integers(3, high=9, dtype="int32"), dtype="float64"),
    op("moments", BOX, axes=(0, 2)),
    op("moments", BOX, axes=(1,), keepdims=True),
]
