import numpy as np

from ..harness import normal, op

TIES = np.array([[1, 2, 1, 2, 1], [0.0, -0.0, 3, 0.0, -1]], "float32")
GRID = normal(3, 2)
SIGNED = np.array([3, -(2**31), 0, 3], "int32")

CASES = [
    op("sort", GRID, axis=-1),
    op("sort", GRID, axis=0, is_ascend=False),
    op("sort", GRID, axis=None, grad=False),
    op("argsort", TIES),
    op("argsort", TIES, is_ascend=False),
    op("argsort", GRID, axis=0, dtype="int32", grad=False),
    op("argsort", GRID, axis=None),
    op("topk", GRID, grad=False),
    op("topk", TIES, k=3, grad=False),
    op("topk", TIES, k=3, is_ascend=True, grad=False),
    op("topk", TIES, k=2, ret_typ="value"),
    op("topk", TIES, k=2, ret_typ="mask", grad=False),
    op("topk", GRID, axis=0, k=2, ret_typ="both"),
    op("topk", GRID, axis=0, k=0, dtype="int64", grad=False),
    op("topk", GRID, axis=None, k=2, ret_typ="both", grad=False),
    op("topk", GRID, axis=None, k=2, ret_typ="mask", grad=False),
    op("topk", SIGNED, k=3, ret_typ="both", is_ascend=True),
    op("topk", normal(4, dtype="float64"), label="float64", k=2, ret_typ="value", tolerance=1e-15),
]
