from ..harness import integers, normal, op

BOX = integers(2, 3, 4, high=99)
TARGETS = [(4, 6), (0, -1), (-1, 0), (-2, 1), (-3, 0), (2, -3), (-4, 1, -1, -2), (0, 0, -4, -1, 2), -1]

CASES = [
    *(op("reshape", BOX, shape=shape) for shape in TARGETS),
    *(op("reshape", BOX, shape=shape, reverse=True) for shape in [(-1, 0), (0, -3), (0, 0, 4, 1, -4)]),
    op("Reshape", BOX, target_shape=(0, 4)),
    op("Reshape", BOX, target_shape=(9, 0, 2), keep_highest=True),
    op("reshape_like", normal(6), normal(2, 3)),
    op("reshape_like", normal(6, 2), normal(3, 2, 1), lhs_begin=0, lhs_end=1, rhs_begin=0, rhs_end=2),
    op("reshape_like", normal(2, 6), normal(1, 2, 3), lhs_begin=-1, lhs_end=None, rhs_begin=1, rhs_end=None),
    op("flatten", BOX),
    op("Flatten", normal(3)),
    *(op("expand_dims", normal(2, 3), axis=axis) for axis in [0, 2, -1, -3]),
    op("squeeze", normal(1, 3, 1)),
    op("squeeze", normal(1, 1), label="all"),
    op("squeeze", normal(1, 3, 1), axis=-1),
    op("squeeze", normal(1, 3, 1), axis=(0, 2)),
    op("transpose", BOX),
    op("transpose", BOX, axes=(1, 2, 0)),
    op("swapaxes", BOX, dim1=0, dim2=2),
    op("SwapAxis", normal(2, 3), dim2=1),
    op("moveaxis", BOX, source=0, destination=-1),
    op("moveaxis", BOX, source=[0, 1], destination=[-1, 0]),
    op("broadcast_to", normal(2, 1), shape=(0, 3)),
    op("broadcast_axis", normal(1, 2, 1), axis=(0, 2), size=(2, 3)),
    op("broadcast_axes", normal(2, 1), axis=1, size=3),
    op("broadcast_like", normal(1, 2), normal(3, 2)),
    op("broadcast_like", normal(1, 2), normal(2, 1, 3), lhs_axes=(0,), rhs_axes=(-1,)),
    op("depth_to_space", integers(1, 8, 1, 2, high=99), block_size=2),
    op("space_to_depth", integers(1, 2, 2, 4, high=99), block_size=2),
    op("shape_array", BOX, grad=False),
    op("size_array", BOX, grad=False),
]
