"""Every operator's results and gradients are on the device that their context names.

Running all takes minutes, so the suite takes a sample. ``make parity`` sets GLUONX_ALL_OPERATORS and takes them all.
"""

import contextlib
import functools
import os
import random

import jax
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx.ops import OPERATORS, Kind
from tests.common import leaf

from .harness import cases_of, families, uniform

CTX = mx.cpu(2)
CASES = [case for family in families() for case in cases_of(family) if case.operator]
# No parity case names these, most of them because they draw.
OTHERS = sorted({op.name for op in OPERATORS.values() if {case.operator for case in CASES}.isdisjoint(op.names)})
# JAX drops an operand whose values are not used, and its device with it. These use none, forward or backward.
FROM_SHAPES = """
    arange contrib.MultiBoxPrior contrib.arange_like contrib.index_array ones_like random.normal random.uniform_like
    shape_array sign size_array zeros_like
""".split()


def chosen(items, name_of, count):
    if os.environ.get("GLUONX_ALL_OPERATORS"):
        return items
    by_name = {name_of(item): item for item in items}
    names = {*FROM_SHAPES, *random.Random(0).sample(sorted(by_name), count)}
    return [item for name, item in by_name.items() if name in names]


def takes_arrays(op):
    kinds = [argument.kind for argument in op.arguments.values()]
    return Kind.ARRAY in kinds or bool(op.variadic and op.signature.parameters[op.variadic].annotation == "Array")


def check(array):
    with jax.enable_x64(True):
        value = array.asjax()
    assert (array.context, value.devices(), value.committed) == (CTX, {jax.devices("cpu")[2]}, True)


@pytest.fixture(params=["cold", "hot", "hybridized"])
def hybridize(request, monkeypatch):
    monkeypatch.setattr("gluonx._core._warming.HOT_CALLS", 0 if request.param == "hot" else 32)
    return request.param == "hybridized"


@pytest.mark.parametrize("case", chosen(CASES, lambda case: case.operator, 10), ids=lambda case: case.name)
def test_a_parity_case_stays_on_its_device(case, hybridize, monkeypatch):
    read, asnumpy = [], nd.NDArray.asnumpy
    monkeypatch.setattr(nd.NDArray, "asnumpy", lambda array: read.append(array) or asnumpy(array))
    # With inputs to follow, the default context is another one.
    follows = case.prepare and case.operator in OPERATORS and takes_arrays(OPERATORS[case.operator])
    if follows:
        monkeypatch.setattr(nd, "array", functools.partial(nd.array, ctx=CTX))
    with contextlib.nullcontext() if follows else CTX:
        case.run(mx, hybridize and True in case.modes)
    assert read
    for array in read:
        check(array)


def call_with_any_values(F, op, x):
    """Call ``op`` with ``x``, of shape (4, 4, 3), or with a part of it, wherever it needs an array."""
    function = functools.reduce(getattr, op.name.split("."), F)
    if op.name == "_internal._normalize_shard":
        return function(x, F._internal._summarize_shard(x), *(x[:, 0, 0] * 1 for _ in range(4)), 1e-5, 0.9, False)
    if op.name == "_internal._softmax_loss":
        return function(x, x[:, :, 0] * 0, -1, 0)
    if op.name == "contrib.rotary_embedding":
        return function(x[:, :, :2])
    if op.name == "contrib.write_cache":
        return function(x.expand_dims(1), x, x[0, 0, :1] * 0)
    if op.name == "contrib.cached_attention":
        return function(x, x, x, x.expand_dims(1), x.expand_dims(1), x[0, 0, :1] * 0)
    if op.name.endswith("randint"):
        return function(0, 5, shape=3)
    needed = [argument for argument in op.arguments.values() if argument.default is op.signature.empty]
    data = x.reshape(4, 12) if op.name == "contrib.ifft" else x
    return function(**{each.name: data if each.kind in (Kind.ARRAY, Kind.OPERAND) else 0.5 for each in needed})


@pytest.mark.parametrize("name", chosen(OTHERS, str, 3))
def test_an_operator_without_a_parity_case_stays_on_its_device(name, hybridize):
    op, x = OPERATORS[name], leaf(uniform(4, 4, 3), CTX)
    block = nn.HybridLambda(lambda F, x: call_with_any_values(F, op, x))
    block.hybridize(hybridize)
    with contextlib.nullcontext() if takes_arrays(op) else CTX, autograd.record():
        y = block(x)
        total = y.astype("float32").sum() + x.sum()
    total.backward()
    check(y)
    check(x.grad)


def test_results_made_from_shapes_can_meet_in_one_program():
    ctxs, net = [mx.cpu(1), CTX], mx.contrib.nn.SyncBatchNorm(in_channels=3)
    net.initialize(ctx=ctxs)
    net.hybridize()
    with autograd.record():
        outputs = [net(nd.ones_like(nd.zeros((2, 3), ctx))) for ctx in ctxs]
    check(outputs[1])
    assert not outputs[1].asnumpy().any()
