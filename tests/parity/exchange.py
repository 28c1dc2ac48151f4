"""Exchanging graphs: ``python -m tests.parity.exchange LIBRARY export|check FOLDER [family ...]``.

``export`` writes each case's block, inputs and outputs. ``check`` imports and runs them. Both print what failed.
"""

import importlib
import json
import sys
import warnings
from pathlib import Path

import numpy as np

from .harness import cases_of, families


def flat(nest):
    return [x for item in nest for x in flat(item)] if isinstance(nest, (list, tuple)) else [nest]


def export(mx, case, prefix):
    block, arrays = case.prepare(mx, True)
    if not isinstance(block, mx.gluon.HybridBlock):
        return
    outputs = flat(block(*arrays))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* reads shapes")
        block.export(prefix, remove_amp_cast=False)
    inputs = [x.asnumpy() for x in arrays if x is not None]
    np.savez(f"{prefix}.npz", *inputs, **{f"out{i}": y.asnumpy() for i, y in enumerate(outputs)})


def check(mx, case, prefix):
    with np.load(f"{prefix}.npz") as saved:
        inputs, expected = ([saved[key] for key in saved if key.startswith(kind)] for kind in ("arr", "out"))
    graph = mx.sym.load(f"{prefix}-symbol.json")
    names = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
    given = {name: mx.nd.array(x, dtype=x.dtype) for name, x in zip(names, inputs, strict=True)}
    values = {key.partition(":")[2]: x for key, x in dict(mx.nd.load(f"{prefix}-0000.params")).items()} | given
    names = graph.list_inputs()
    if names:
        block = mx.gluon.SymbolBlock(graph, [mx.sym.var(name) for name in names])
        outputs = flat(block(*(values[name] for name in names)))
    else:
        outputs = graph.eval()
    for got, want in zip(outputs, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.asnumpy(), want, rtol=case.tolerance, atol=case.tolerance)


def main():
    library, action, folder, *chosen = sys.argv[1:]
    mx, done, failed = importlib.import_module(library), 0, {}
    for family in chosen or families():
        for number, case in enumerate(cases_of(family)):
            prefix = f"{folder}/{family}{number}"
            if case.prepare is None or True not in case.modes:
                continue
            if action == "check" and not Path(f"{prefix}.npz").exists():
                continue
            try:
                globals()[action](mx, case, prefix)
                done += 1
            except Exception as error:
                failed[f"{family}/{case.name}"] = f"{type(error).__name__}: {error}"
    print(json.dumps({"done": done, "failed": failed}))


if __name__ == "__main__":
    main()
