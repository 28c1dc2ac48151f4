from ..harness import normal, op

FLAGS = [(False, False), (False, True), (True, False), (True, True)]


def transposing(name, batch, transpose_a, transpose_b, **arguments):
    lhs = normal(*batch, *((3, 2) if transpose_a else (2, 3)))
    rhs = normal(*batch, *((1, 3) if transpose_b else (3, 1)))
    return op(name, lhs, rhs, transpose_a=transpose_a, transpose_b=transpose_b, **arguments)


CASES = [
    *(transposing("dot", (), *flags) for flags in FLAGS),
    *(transposing("batch_dot", (2,), *flags) for flags in FLAGS),
    *(transposing("linalg.gemm2", (2,), *flags, alpha=0.5) for flags in FLAGS),
    op("dot", normal(3), normal(3, seed=1), label="vectors"),
    op("dot", normal(2, 3), normal(3), label="matrix-vector"),
    op("dot", normal(2), normal(2, 3), label="vector-matrix"),
    op("dot", normal(2, 1, 3), normal(3, 2, 2), label="3d"),
    op("dot", normal(2, 1, 3), normal(3, 2, 2), label="3d", transpose_a=True, transpose_b=True),
    op("dot", normal(2, 2, dtype="float64"), normal(2, 1, dtype="float64"), label="float64", tolerance=1e-13),
    op("batch_dot", normal(2, 1, 2, 3), normal(2, 1, 3, 1), label="4d"),
    op("linalg_gemm2", normal(2, 3), normal(3, 2)),
    op("linalg.gemm2", normal(2, 3, 2), normal(2, 3, 1), axis=0),
    op("linalg.gemm", normal(2, 3), normal(3, 1), normal(2, 1)),
    op("linalg.gemm", normal(2, 3, 2), normal(2, 3, 1), normal(2, 2, 1), transpose_a=True, alpha=2, beta=-0.5),
]
