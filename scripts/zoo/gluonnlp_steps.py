"""Save one of GluonNLP's models with its outputs and gradients, and run what either library saved."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from .steps import attempt, difference, leaves, seed_weights
from .text_models import CASES, Case


def _with_new_lists(nest: Any) -> Any:
    return list(map(_with_new_lists, nest)) if isinstance(nest, list | tuple) else nest


def _outputs(case: Case) -> list[Any]:
    inputs = _with_new_lists(case.inputs)  # ELMo overwrites the states in the lists that it is given
    return leaves(case.call(case.net, *inputs) if case.call else case.net(*inputs))


def _run(case: Case) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The outputs without dropout, and the parameters' gradients for a random combination of them."""
    trained = [p for _, p in sorted(case.net._collect_params_with_prefix().items()) if p.grad_req != "null"]
    if not (case.has_gradients and trained):
        return [y.asnumpy() for y in _outputs(case)], []
    rng = np.random.default_rng(0)
    with mx.autograd.record(train_mode=False):
        outputs = _outputs(case)
        total = sum((y * mx.nd.array(rng.normal(size=y.shape), dtype=y.dtype)).sum() for y in outputs)
    total.backward(train_mode=False)
    return [y.asnumpy() for y in outputs], [p.grad().asnumpy() for p in trained if p._grad is not None]


def names() -> dict[str, Any]:
    """The cases."""
    return {"names": list(CASES)}


def save(name: str, folder: str) -> dict[str, Any]:
    """Save seeded weights, the results that they give, and the exported graph."""
    case = CASES[name]()

    def run() -> None:
        case.net.initialize()
        _outputs(case)
        seed_weights(case.net)
        case.net.save_parameters(str(Path(folder, "weights.params")))
        for kind, arrays in zip(("outputs", "gradients"), _run(case), strict=True):
            np.savez(Path(folder, kind), *arrays)

    def train() -> None:
        case.net.hybridize()
        with mx.autograd.record():
            total = sum(y.sum() for y in _outputs(case))
        total.backward()
        if not np.isfinite(total.asscalar()):
            raise ArithmeticError("With dropout on, the outputs are not finite.")

    def export() -> None:
        case.net.hybridize()
        _outputs(case)
        case.net.export(str(Path(folder, "net")))

    steps = {"run": run}
    if case.has_gradients and case.net.collect_params().keys():
        steps["train"] = train
    if _exports(case):
        steps["save graph"] = export
    return attempt(steps)


def _exports(case: Case) -> bool:
    return case.call is None and isinstance(case.net, mx.gluon.HybridBlock)


def load(name: str, folder: str) -> dict[str, Any]:
    """How far the results of the saved weights, and of the saved graph, are from the saved results."""

    def saved(kind: str) -> list[np.ndarray]:
        return list(np.load(Path(folder, f"{kind}.npz")).values())

    def from_weights(hybridize: bool) -> float:
        case = CASES[name]()
        if case.net.collect_params().keys():
            case.net.load_parameters(str(Path(folder, "weights.params")))
        case.net.hybridize(hybridize)
        outputs, gradients = _run(case)
        return difference(outputs + gradients, saved("outputs") + saved("gradients"))

    def from_graph() -> float:
        inputs = leaves(case.inputs)
        variables = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
        weights = str(Path(folder, "net-0000.params")) if case.net.collect_params().keys() else None
        net = mx.gluon.SymbolBlock.imports(str(Path(folder, "net-symbol.json")), variables, weights)
        return difference([y.asnumpy() for y in leaves(net(*inputs))], saved("outputs"))

    case = CASES[name]()
    steps = {"eager": functools.partial(from_weights, False), "hybridized": functools.partial(from_weights, True)}
    return attempt(steps | ({"load graph": from_graph} if _exports(case) else {}))
