"""An exact operator runs in NumPy until its shapes are hot, and gives the bits of the compiled code."""

from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd
from gluonx._compiler import Inexact, evaluate
from gluonx._core import _warming
from gluonx._core._cache import Cache
from gluonx._dtypes import FLOATS, SUPPORTED
from tests.common import compilations

DTYPES = sorted(SUPPORTED, key=str)
NUMBERS = [dtype for dtype in DTYPES if dtype.name not in ("bool", "int8", "int16")]
SOME = [np.dtype("float32"), np.dtype("uint8")]
SHAPE = (5, 7, 3)


@pytest.fixture(autouse=True)
def all_cold(monkeypatch):
    monkeypatch.setattr("gluonx._core._kernel._CACHES", defaultdict(Cache))


@pytest.fixture
def compare(monkeypatch):
    """Checks that ``work(*inputs)`` gives the same cold and hot, and returns what was compiled while it was cold."""

    def run(work, cases, calls):
        monkeypatch.setattr("gluonx._core._kernel._CACHES", defaultdict(Cache))
        monkeypatch.setattr(_warming, "HOT_CALLS", calls)
        mx.random.seed(7)
        with compilations() as compiled:
            found = [work(*(nd.array(x, dtype=x.dtype) for x in inputs)) for inputs in cases]
        return [y.asnumpy() for each in found for y in (each if isinstance(each, list) else [each])], compiled

    def compare(work, *cases):
        (cold, compiled), (hot, needed) = run(work, cases, 1000), run(work, cases, 0)
        assert needed
        for got, expected in zip(cold, hot, strict=True):
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_array_equal(bits(got), bits(expected), f"{got.dtype} from {cases[0][:1]}")
        return compiled

    return compare


def bits(x):
    """With one pattern for every NaN."""
    return np.where(x == x, x.view(f"u{x.itemsize}"), ~np.zeros((), f"u{x.itemsize}"))


def values(dtype, seed, edges=True):
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        x = (rng.normal(size=SHAPE) * 10.0 ** rng.integers(0, 3, SHAPE)).astype("float64" if dtype in FLOATS else int)
        if dtype in FLOATS:
            special = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, -2.5, 41, 255.5, 2.0**31, -(2.0**63), 65520]
        else:
            special = [0, 1] if dtype == np.bool_ else [0, 1, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
        return np.where(edges & (rng.random(SHAPE) < 0.4), rng.choice(special, SHAPE), x).astype(dtype)


def written(x, key, value):
    x[key] = value
    return x


def through_a_view(x, y):
    view = x[1:3]
    view += y[2:4]
    return [x, x.reshape(-1)[4:9]]


def rows():
    return nd.array([4, 0, 0, 2, -1])


ARITHMETIC = {
    "add": lambda x, y: [x + y, x + 0.1, x + 0],
    "subtract": lambda x, y: [x - y[0], 3 - x],
    "multiply": lambda x, y: [x * y, x * 1.7, x * -0.0],
    "divide": lambda x, y: [x / y, x / 41, 3 / x],
    "compare": lambda x, y: [x > y, x == 0.1],
    "choose": lambda x, y: [nd.maximum(x, y), x.clip(-1, 2.5)],
}
OTHERS = {
    "fills": lambda x, y: [nd.zeros(3, dtype=x.dtype), nd.full((2, 3), 2.7, dtype=x.dtype), x.ones_like(), nd.eye(3)],
    "ranges": lambda x, y: [nd.arange(2, 9, repeat=2, dtype=x.dtype), nd.arange(0, 1, 0.1), nd.linspace(0, 1, 4)],
    "slices": lambda x, y: [x[1:4, ::-2], x[-1], x[:, 9:], x.flip(1), *x.split(3, axis=2, squeeze_axis=True)],
    "shapes": lambda x, y: [x.transpose((1, 2, 0)), x[:1].broadcast_to(SHAPE), x.tile((2, 1, 2)), x.repeat(2, 1)],
    "joins": lambda x, y: [nd.concat(x, y, dim=1), nd.stack(x, y, axis=2), nd.where(x, x, y)],
    "pads": lambda x, y: [nd.pad(x, mode, (0, 1, 2, 3, 1, 0), 4) for mode in ("constant", "edge", "reflect")],
    "writes": lambda x, y: [written(x, np.s_[1:4, ::3], 2.5), written(y, np.s_[:2, 1:3], x[3:, 5:])],
    "views": through_a_view,
    "gathers": lambda x, y: [x.take(y[0], 1), x.take(y[0], 1, "wrap"), nd.pick(x, y[..., 0]), x[rows(), :, rows() > 1]],
    "scatters": lambda x, y: [written(x, rows(), y), written(y, np.s_[:, rows(), 1], 3)],
    "positions": lambda x, y: [x.one_hot(4), x.argmax(1), x.argmin(0), x.argsort(1)],
    "unary": lambda x, y: [-x, abs(x), x.sign(), x.floor(), x.ceil(), x.round(), x.square(), x % y],
}


@pytest.mark.parametrize("name", [*ARITHMETIC, *OTHERS])
def test_exact_operators_compile_nothing_and_give_the_same_bits(name, compare):
    dtypes = NUMBERS if name in ARITHMETIC else SOME
    cases = [(values(dtype, seed), values(dtype, seed + 10)) for dtype in dtypes for seed in range(3)]
    assert not compare((ARITHMETIC | OTHERS)[name], *cases)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_give_the_same_bits(source, compare):
    for target in SUPPORTED - {source}:
        compiled = compare(lambda x, target=target: x.astype(target), [values(source, 0)])
        assert not compiled or (target in FLOATS and target.itemsize == 2 and source.itemsize >= 4)


def test_extremes_give_the_same_bits(compare):
    def work(x):
        return [x.max(1), x.min(), x.relu()]

    assert not compare(work, *([values(dtype, 0, edges=False)] for dtype in SOME))
    compare(work, [values(SOME[0], 0)])
    compare(work, [np.array([[0.0, -0.0], [-0.0, 0.0]], "float32")])


@pytest.mark.parametrize("x", [1e-40, 1.5e-38, 2.0**-126 * 2 * (1 - 2.0**-24)])
def test_subnormal_numbers_are_flushed_as_in_compiled_code(x, compare):
    compare(lambda x: [x * 0.5, x - 1.4e-38, x > 0, x.astype("float64")], [np.full(9, x, "float32")])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x + x,
        lambda x: x + 0.1 + 0.2,
        lambda x: x * 0.1 * 0.3,
        lambda x: x / 41,
        lambda x: x + 0,
        lambda x: x * (x > 0).astype(x.dtype),
        jnp.sum,
    ],
)
def test_what_the_compiler_may_rearrange_is_left_to_it(function):
    x = np.array([-0.0, 0.1, 0.7], "float32")
    with pytest.raises(Inexact):
        evaluate(jax.make_jaxpr(function)(x), [x])


DRAWS = {
    "uniform": (0, lambda shape: [nd.random.uniform(*bounds, shape) for bounds in [(0, 1), (-1, 1), (0, 37)]]),
    "randint": (0, lambda shape: [nd.random.randint(-3, 1000, shape, dtype) for dtype in ("int32", "int64")]),
    "shuffle": (0, lambda shape: nd.random.shuffle(nd.arange(shape[0]))),
    "any uniform": (1, lambda shape: nd.random.uniform(0.3, 1.9, shape)),
    "normal": (1, lambda shape: nd.random.normal(0.3, 1.9, shape)),
    "randn": (1, lambda shape: nd.random.randn(*shape, dtype="float16")),
    "like": (1, lambda shape: nd.random.exponential_like(nd.zeros(shape), 1.7)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_of_new_sizes_share_a_program_and_keep_their_numbers(name, compare):
    most, draw = DRAWS[name]
    shapes = [[np.array(shape)] for shape in [(3,), (37, 1, 5)]]
    assert len(compare(lambda shape: draw(tuple(shape.asnumpy().tolist())), *shapes)) <= most


def test_recorded_moves_and_sums_compile_nothing(compare):
    def work(x, y):
        x.attach_grad()
        with autograd.record():
            parts = (x * y + x).transpose((1, 0, 2))[1:6:2].reshape((3, -1)).split(5, axis=1)
            z = nd.concat(*parts[::-1], dim=0) - 2
        z.backward()
        return [z, x.grad]

    assert not compare(work, (values(SOME[0], 0), values(SOME[0], 1)))


@pytest.mark.parametrize(("size", "calls"), [(5, _warming.HOT_CALLS), (_warming.HOT_ELEMENTS // 8, 8)])
def test_a_shape_is_compiled_once_when_it_is_hot(size, calls):
    x, counts = nd.zeros(size, dtype="uint8"), []
    for _ in range(calls + 2):
        with compilations() as compiled:
            x += 1
        counts.append(len(compiled))
    assert counts == [0] * calls + [1, 0]
    address = x._value.unsafe_buffer_pointer()
    x += 1
    assert size == 5 or x._value.unsafe_buffer_pointer() == address
    assert (x.asnumpy() == calls + 3).all()


def test_results_are_on_their_context_and_have_memory_of_their_own():
    ctx = mx.cpu(1)
    x = nd.ones((256, 256), ctx)
    for y in (x, nd.transpose(x.T), x.tile(1), nd.BlockGrad(x), nd.random.normal(shape=5, ctx=ctx)):
        assert y._value.committed and y._value.devices() == {ctx._device}
        assert y is x or y._value.unsafe_buffer_pointer() != x._value.unsafe_buffer_pointer()


def test_a_recorded_call_keeps_its_gradient_as_it_turns_hot(monkeypatch):
    monkeypatch.setattr(_warming, "HOT_CALLS", 2)
    x = nd.ones(3)
    x.attach_grad()
    with compilations() as compiled:
        for factor in range(6):
            with autograd.record():
                y = x * factor
            y.backward()
            assert (x.grad.asnumpy() == factor).all()
    assert compiled.count("jit(multiply_forward)") == compiled.count("jit(multiply_backward)") == 1
