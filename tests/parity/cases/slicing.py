import numpy as np

from ..harness import integers, normal, op

GRID = integers(3, 4, high=99)
IMAGE = integers(1, 1, 2, 3, high=99)
BORDER = (0, 0, 0, 0, 1, 0, 2, 1)

CASES = [
    op("concat", normal(2, 1), normal(2, 2)),
    op("concat", normal(1, 2), normal(2, 2), dim=0),
    op("Concat", np.array([2**40 + 1], "int64"), integers(1, high=9, dtype="int64"), dim=-1),
    op("stack", normal(3), normal(3, seed=1)),
    op("stack", normal(3), normal(3, seed=1), axis=-1),
    op("split", GRID, num_outputs=2),
    op("split", GRID, num_outputs=1),
    op("SliceChannel", GRID, num_outputs=3, axis=0, squeeze_axis=True),
    op("split_v2", GRID, indices_or_sections=3),
    op("split_v2", GRID, indices_or_sections=(1, 3), axis=1),
    op("slice", GRID, begin=(1, None), end=(None, -1)),
    op("slice", GRID, begin=(None, 3), end=(None, 0), step=(2, -2)),
    op("crop", GRID, begin=1, end=100),
    op("slice_axis", GRID, axis=1, begin=1, end=3),
    op("slice_axis", GRID, axis=-2, begin=-2, end=None),
    op("slice_like", GRID, normal(2, 3)),
    op("slice_like", GRID, normal(1, 2, 3), axes=(-1,)),
    op("flip", GRID, axis=1),
    op("reverse", GRID, axis=(0, 1)),
    op("tile", normal(2), reps=(2, 2)),
    op("tile", normal(2, 1), reps=3),
    op("repeat", normal(2, 2), repeats=2),
    op("repeat", normal(2, 2), repeats=2, axis=-2),
    *(op("pad", IMAGE, mode=mode, pad_width=BORDER) for mode in ["constant", "edge", "reflect"]),
    op("Pad", IMAGE[None], mode="constant", pad_width=(0, 0, 0, 0, 1, 0, 0, 0, 0, 1), constant_value=2.5),
    op("diag", normal(2), k=-1),
    op("diag", GRID, k=1),
    op("diag", integers(3, 2, 2, high=99), k=1, axis1=2, axis2=0),
]
