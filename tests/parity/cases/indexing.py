import numpy as np

from ..harness import integers, normal, op

TABLE = integers(4, 2, high=99)
GRID = integers(2, 3, high=99)
WILD = np.array([[-1, 5], [1.7, 1]], "float32")
STEPS = integers(3, 2, 2, high=99)
LENGTHS = np.array([1, 3], "float32")
BATCH_LENGTHS = np.array([2, 1, 2], "float32")


def floats(*values):
    return np.array(values, "float32")


CASES = [
    op("take", TABLE, WILD, grad=[0]),
    op("take", TABLE, WILD, mode="wrap", grad=False),
    op("take", GRID, np.array([2, 0, 2], "int32"), axis=-1, mode="raise"),
    op("take", TABLE.astype("float64"), np.array([3, 2**40], "int64"), label="wide", grad=False),
    op("Embedding", WILD, TABLE, input_dim=4, output_dim=2, grad=[1]),
    op("Embedding", np.array([3, 0], "int32"), TABLE.astype("float64"), input_dim=4, output_dim=2, dtype="float64"),
    op("batch_take", GRID, np.array([-1, 7], "int32"), grad=False),
    op("pick", GRID, floats(-1, 7)),
    op("pick", GRID, floats(1, 0, 1), axis=0, keepdims=True),
    op("pick", GRID, floats([-1], [4]), mode="wrap"),
    op("pick", normal(3), floats(1), label="vector"),
    op("pick", STEPS, integers(3, 2, high=2, dtype="int32"), axis=1),
    op("one_hot", WILD, depth=3),
    op("one_hot", np.array([1, 0], "int64"), depth=2, on_value=2.5, off_value=-1, dtype="int32"),
    op("gather_nd", GRID, floats([1, -1, 1], [2, -3, 2]), grad=False, label="negative"),
    op("gather_nd", STEPS, floats([2, 0, 2], [1, 1, 1])),
    op("gather_nd", GRID, np.array([[[1], [0]]], "int32"), label="rows"),
    op("scatter_nd", normal(2), floats([1, 0], [2, 1]), shape=(2, 3)),
    op("scatter_nd", normal(1, 2), floats([1]), shape=(3, 2)),
    op("where", floats([0, 2, -1], [np.nan, 0, 0.5]), GRID, normal(2, 3)),
    op("where", np.array([1, 0], "int32"), normal(2, 2), normal(2, 2, seed=1), label="rows"),
    *(
        case
        for name in ["SequenceMask", "SequenceLast", "SequenceReverse"]
        for case in [op(name, STEPS, grad=False), op(name, STEPS, LENGTHS, use_sequence_length=True, grad=[0])]
    ),
    op("SequenceMask", STEPS, BATCH_LENGTHS, use_sequence_length=True, value=-1, axis=1, grad=[0]),
    op("SequenceMask", GRID, np.array([0, 1, 2], "int32"), use_sequence_length=True, label="matrix"),
    op("SequenceLast", STEPS, BATCH_LENGTHS, use_sequence_length=True, axis=1, grad=[0]),
]
