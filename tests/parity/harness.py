"""Cases that run on MXNet and on gluonx alike. Nothing here imports either: ``mx`` is always passed in.

Each module in ``cases/`` has a list ``CASES``. ``record.py`` stores what MXNet gives for them in ``recorded/``.
"""

import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"


def normal(*shape, seed=0, dtype="float32"):
    return np.random.RandomState(seed + sum(shape)).standard_normal(shape).astype(dtype)


def uniform(*shape, low=0.1, high=0.9, seed=0, dtype="float32"):
    return np.random.RandomState(seed + sum(shape)).uniform(low, high, shape).astype(dtype)


def integers(*shape, high, low=0, seed=0, dtype="float32"):
    return np.random.RandomState(seed + sum(shape)).randint(low, high, shape).astype(dtype)


@dataclass
class Case:
    """``run(mx, hybridize)`` gives named NumPy arrays. MXNet is recorded with ``hybridize=False``."""

    name: str
    run: Callable
    tolerance: float = 1e-5
    modes: tuple = (False, True)
    operator: str | None = None
    prepare: Callable | None = None  # gives a block with its parameters set, and its inputs
    train: bool = True
    differentiable: bool = True


def _noise(label, shape):
    return np.random.RandomState(zlib.crc32(label.encode())).uniform(0.5, 1.5, shape)


def layer(name, build, *inputs, grad=True, train=True, **case_options):
    """A case for the block ``build(mx)``: outputs, gradients of inputs and parameters, and running statistics.

    ``grad`` is True for every float input, False for no backward pass, or the positions of the inputs to compare.
    """

    def prepare(mx, hybridize):
        block = build(mx)
        block.initialize()
        block.hybridize(hybridize)
        arrays = [None if x is None else mx.nd.array(x, dtype=x.dtype) for x in inputs]
        parameters = block._collect_params_with_prefix()
        if parameters:
            block(*arrays)
        for key, parameter in parameters.items():
            signs = 1 if key.endswith(("var", "gamma")) else np.sign(_noise(key + "sign", parameter.shape) - 1)
            parameter.set_data(mx.nd.array(signs * _noise(key, parameter.shape), dtype=parameter.dtype))
        return block, arrays

    def run(mx, hybridize):
        block, arrays = prepare(mx, hybridize)
        parameters = block._collect_params_with_prefix()
        floats = [i for i, x in enumerate(inputs) if x is not None and x.dtype.kind == "f"]
        wanted = floats if grad is True else grad or []
        for i in wanted:
            arrays[i].attach_grad()
        with mx.autograd.record(train_mode=train):
            outputs = block(*arrays)
        outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
        results = {f"out{i}": y.asnumpy() for i, y in enumerate(outputs)}
        if grad is not False and (wanted or parameters):
            heads = [mx.nd.array(_noise(f"head{i}", y.shape), dtype=y.dtype) for i, y in enumerate(outputs)]
            mx.autograd.backward(outputs, heads, train_mode=train)
            results |= {f"grad{i}": arrays[i].grad.asnumpy() for i in wanted}
            for key, parameter in parameters.items():
                results[key] = (parameter.data() if parameter.grad_req == "null" else parameter.grad()).asnumpy()
        return results

    return Case(name, run, prepare=prepare, train=train, differentiable=grad is not False, **case_options)


def expression(name, function, *inputs, **options):
    """A case for ``function(F, *arrays)``. It takes the options of ``layer``."""

    def build(mx):
        class Expression(mx.gluon.HybridBlock):
            def hybrid_forward(self, F, *arrays):
                return function(F, *arrays[: len(inputs)])

        return Expression()

    return layer(name, build, *(inputs or [np.zeros(1, "int32")]), **options)


def op(path, *inputs, label="", grad=True, train=True, tolerance=1e-5, **arguments):
    """A case for ``F.<path>(*inputs, **arguments)``, named by its arguments and ``label``."""

    def call(F, *arrays):
        return reduce(getattr, path.split("."), F)(*arrays, **arguments)

    name = "-".join(filter(None, [path, label, *(f"{key}={value}" for key, value in arguments.items())]))
    return expression(name.replace(" ", ""), call, *inputs, grad=grad, train=train, tolerance=tolerance, operator=path)


def families():
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "cases")])]


def cases_of(family):
    cases = importlib.import_module(f"{__package__}.cases.{family}").CASES
    names = [case.name for case in cases]
    repeated = {name for name in names if names.count(name) > 1}
    if repeated:
        raise ValueError(f"{family} has several cases named {sorted(repeated)}; give each a label")
    return cases
