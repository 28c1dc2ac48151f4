import tempfile
from pathlib import Path

import numpy as np

from ..harness import Case, normal

DTYPES = ("float16", "float32", "float64", "uint8", "int8", "int32", "int64", "bool")


def saved(name, build):
    def run(mx, hybridize):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "arrays")
            mx.nd.save(str(path), build(mx.nd))
            return {"bytes": np.frombuffer(path.read_bytes(), "uint8")}

    return Case(name, run, modes=(False,))


CASES = [
    saved("dict", lambda nd: {dtype: nd.array([[0, 3]], dtype=dtype) for dtype in DTYPES}),
    saved("list", lambda nd: [nd.array(normal(2, 1, 2)), nd.array(np.zeros((0, 2)))]),
    saved("non-ascii", lambda nd: {"größe": nd.ones(1)}),
    saved("nothing", lambda nd: []),
]
