"""Each parity case that is a block compiles with its gradients, and so do the operators that have no such case."""

import inspect

import jax
import numpy as np
import pytest

import gluonx as mx
from benchmarks.h100 import compiled
from gluonx.ops._registry import OPERATORS, Kind
from tests.parity.harness import cases_of, families, normal, op, uniform

from .programs import compiled_block

IMAGE = uniform(4, 4, 3)
SAMPLERS = "uniform normal exponential gamma poisson negative_binomial generalized_negative_binomial".split()
UNRECORDED = [
    *(op(f"random.{name}", shape=(2, 3)) for name in SAMPLERS),
    op("random.randint", low=0, high=9, shape=(2, 3)),
    op("random.multinomial", np.full((2, 4), 0.25, "float32"), get_prob=True),
    op("random.shuffle", normal(4, 3)),
    op("Dropout", normal(4, 3)),
    op("contrib.fft", normal(2, 8)),
    op("contrib.ifft", normal(2, 8)),
    op("image.random_flip_left_right", IMAGE),
    op("image.random_color_jitter", IMAGE, brightness=0.1, contrast=0.1, saturation=0.1, hue=0.1),
    op("image.random_lighting", IMAGE),
]
CASES = {f"{family}/{case.name}": case for family in families() for case in cases_of(family)}
CASES |= {f"unrecorded/{case.name}": case for case in UNRECORDED}
# A case needs 64-bit types if its name or its inputs' types have one of these.
WIDE = "int64", "float64", "index_array", "histogram", "shape_array", "size_array"
UPDATES = {each.name: each for each in OPERATORS.values() if "update" in each.name and not each.variadic}


def shapes(arrays):
    return [(x.shape, np.dtype(x.dtype)) for x in jax.tree.leaves(arrays)]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.prepare and True in case.modes])
def test_an_operator_compiles_with_its_gradients(name):
    case = CASES[name]
    block, arrays = case.prepare(mx, False)
    inputs = [None if x is None else x.asnumpy() for x in arrays]
    with jax.enable_x64(any(word in name + str(shapes(inputs)) for word in WIDE)):
        program = compiled_block(block, inputs, case.train, case.differentiable)
    _, gradients = program.out_info
    floats = [x for x in inputs if x is not None and x.dtype.kind == "f"]
    assert shapes(gradients[1:]) == (shapes(floats) if case.differentiable else [])


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_compiles(name):
    update, weight = UPDATES[name], normal(4, 3)
    needed = [each for each in update.arguments.values() if each.default is inspect.Parameter.empty or each.name == "t"]
    scalars = {"r1": uniform(1), "r2": uniform(1)}
    given = {x.name: scalars.get(x.name, weight) if x.kind is Kind.ARRAY else np.float32(0.5) for x in needed}
    program = compiled(lambda given: update.function(**given), given)
    assert set(shapes(program.out_info)) == set(shapes(weight))
