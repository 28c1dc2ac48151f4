"""What the values recorded from MXNet cannot show: where it refuses or errs, higher orders, and random inputs."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

import gluonx as mx
from gluonx import autograd, nd
from gluonx.base import MXNetError
from gluonx.ops import arithmetic, elementwise, ordering, reduction
from gluonx.ops.shape import resolve_shape


def ones(*shape, dtype="float32"):
    return nd.array(np.ones(shape), dtype=dtype)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3])
def test_every_derivative_of_a_whole_power_is_right_at_zero_and_below(exponent):
    points = np.array([-2.0, 0.0, 1.5])
    x = nd.array(points)
    x.attach_grad()
    with autograd.record():
        y = x**exponent
        for order in (1, 2, 3):
            (y,) = autograd.grad(y, [x], create_graph=True)
            np.testing.assert_allclose(y.asnumpy(), np.polynomial.Polynomial.basis(exponent).deriv(order)(points))


@pytest.mark.parametrize(
    "function",
    [
        arithmetic.divide,
        arithmetic.modulo,
        arithmetic.power,
        lambda x, y: elementwise.abs_(x - y) * elementwise.log2(x),
        lambda x, y: reduction.max_(x * y, (1,)) * reduction.mean(x) * reduction.norm(y),
        lambda x, y: ordering.topk(x * y, k=2, ret_typ="value"),
    ],
)
def test_custom_rules_match_finite_differences_and_batch(function):
    with jax.enable_x64(True):
        x, y = jnp.array([[0.7, 2.3, 1.4], [3.1, 0.4, 1.9]]), jnp.array([1.2, 0.5, 0.8])
        function = jax.jit(function)
        check_grads(function, (x, y), order=2)
        batched = jax.vmap(function, (0, None))(jnp.stack([x, 2 * x]), y)
        np.testing.assert_allclose(batched[1], function(2 * x, y))


def test_division_by_a_number_is_correctly_rounded():
    values = np.random.default_rng(0).normal(size=500).astype("float32")
    block = mx.nn.HybridLambda(lambda F, x: x / 41)
    block.hybridize()
    for result in (nd.array(values) / 41, block(nd.array(values))):
        np.testing.assert_array_equal(result.asnumpy(), values / np.float32(41))
    assert ones(41).mean().asscalar() == 1


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64"])
def test_an_integer_mean_is_exact_where_the_sum_overflows(dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (20, 7), dtype)
    totals = [sum(row) for row in values.tolist()]
    expected = [abs(total) // 7 * (-1 if total < 0 else 1) for total in totals]
    assert nd.array(values, dtype=dtype).mean(axis=1).asnumpy().tolist() == expected


def test_half_precision_accumulates_in_single():
    x = ones(100_000, dtype="float16")
    assert (x.mean().asscalar(), x.mean().dtype) == (1, np.float16)
    assert x.norm().asscalar() == pytest.approx(100_000**0.5, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-30, 1e-12, 1e12, 1e37])
def test_norm_neither_overflows_nor_underflows(scale):
    assert nd.array([3 * scale, 4 * scale]).norm().asscalar() == pytest.approx(5 * scale, rel=1e-6, abs=0)


@pytest.mark.parametrize(("dtype", "widened"), [("float16", np.float32), ("uint8", np.int32)])
def test_argmax_widens_a_dtype_that_would_lose_the_position(dtype, widened):
    position = nd.array(np.arange(4000) == 3001, dtype=dtype).argmax(axis=0)
    assert (position.asscalar(), position.dtype) == (3001, widened)


def test_booleans_meet_numbers_as_numbers():
    mask = nd.array([1, 0], dtype="bool")
    assert (mask * 2.5).asnumpy().tolist() == [2.5, 0]
    assert (1 - mask).asnumpy().tolist() == [0, 1]
    assert nd.cumsum(nd.array([1, 0, 1], dtype="bool")).asnumpy().tolist() == [1, 1, 2]


def test_long_ties_keep_their_order():
    values = np.random.default_rng(0).integers(0, 4, (3, 60)).astype("float32")
    for is_ascend in (True, False):
        expected = np.argsort(values if is_ascend else -values, kind="stable")
        np.testing.assert_array_equal(nd.argsort(nd.array(values), is_ascend=is_ascend).asnumpy(), expected)
        np.testing.assert_array_equal(nd.topk(nd.array(values), k=25, is_ascend=is_ascend).asnumpy(), expected[:, :25])


def test_merging_and_splitting_axes_undo_each_other():
    random = np.random.default_rng(0)
    for _ in range(200):
        shape = tuple(random.integers(1, 6, random.integers(2, 6)).tolist())
        axis = int(random.integers(len(shape) - 1))
        merged = resolve_shape(shape, (0,) * axis + (-3, -2))
        assert merged == (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
        assert resolve_shape(merged, (0,) * axis + (-4, shape[axis], -1, -2)) == shape
        assert resolve_shape(shape, (-1, 0), reverse=True) == (math.prod(shape[:-1]), shape[-1])


@pytest.mark.parametrize("axis", [0, 1])
def test_sequences_of_random_lengths(axis):
    random = np.random.default_rng(axis)
    rows, lengths = random.normal(size=(6, 5, 2)).astype("float32"), random.integers(1, 6, 6)
    arguments = nd.array(np.moveaxis(rows, 1, axis)), nd.array(lengths), True
    reversed_rows = np.moveaxis(nd.SequenceReverse(*arguments, axis=axis).asnumpy(), axis, 1)
    for row, length, result in zip(rows, lengths, reversed_rows, strict=True):
        np.testing.assert_array_equal(result, np.concatenate([row[:length][::-1], row[length:]]))
    np.testing.assert_array_equal(nd.SequenceLast(*arguments, axis=axis).asnumpy(), reversed_rows[:, 0])


@pytest.mark.parametrize(
    ("use", "declared", "settled"),
    [
        (lambda F, x, w: F.dot(x, w), (0, 4), (3, 4)),
        (lambda F, x, w: F.dot(x, w, transpose_b=True), (4, 0), (4, 3)),
        (lambda F, x, w: F.dot(w, x), (4, 0), (4, 2)),
        (lambda F, x, w: F.Embedding(x, w, 5, 4), (0, 0), (5, 4)),
        (lambda F, x, w: F.relu(w) * x, (0, 3), (2, 3)),
        (lambda F, x, w: F.where(x, x, w), (0, 0), (2, 3)),
    ],
)
def test_operators_settle_deferred_shapes(use, declared, settled):
    class Custom(mx.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=declared, allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            return use(F, x, weight)

    block = Custom()
    block.initialize()
    block(ones(2, 3))
    assert block.weight.shape == settled


def test_arrays_may_be_empty():
    empty = nd.zeros((0, 3))
    assert nd.concat(empty, ones(2, 3), dim=0).shape == (2, 3)
    assert empty.sum(axis=0).asnumpy().tolist() == [0, 0, 0]
    assert nd.reshape(empty, (-1, 3)).shape == empty.flatten().shape == (0, 3)
    assert nd.take(ones(2, 3), nd.arange(0)).shape == (0, 3)


@pytest.mark.parametrize("index", [2, -3, np.nan])
def test_coordinates_out_of_range(index):
    with pytest.raises(IndexError, match="axis 0, of size 2"):
        nd.gather_nd(ones(2, 3), nd.array([[index], [0]]))
    with pytest.raises(IndexError, match="axis 0, of size 2"):
        nd.scatter_nd(ones(1), nd.array([[index], [0]]), (2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ones(2) + ones(3), "do not broadcast"),
        (lambda: ones(2) * ones(2, dtype="int32"), "mix float32 and int32"),
        (lambda: nd.elemwise_add(ones(2, 1), ones(2, 2)), "one shape"),
        (lambda: nd.add_n(), "at least one"),
        (lambda: nd.MakeLoss(ones(2), normalization="mean"), "normalization must be one of"),
        (lambda: nd.reshape(ones(2, 3), (4,)), "6 elements"),
        (lambda: nd.reshape(ones(2, 3), (-1, -1)), "only one"),
        (lambda: nd.reshape(ones(2, 3), (0, 0, 0)), "no axis left"),
        (lambda: nd.reshape(ones(2, 3), (0, -4, 2, -1)), "product is 3"),
        (lambda: nd.reshape_like(ones(2, 3), ones(5)), "do not fill"),
        (lambda: nd.transpose(ones(2, 3), (0, 0)), "twice"),
        (lambda: nd.squeeze(ones(2, 3), 0), "squeeze"),
        (lambda: nd.broadcast_to(ones(2, 3), (4, 3)), "only axes of size 1"),
        (lambda: nd.broadcast_to(ones(2, 1), (2,)), "cannot broadcast"),
        (lambda: nd.broadcast_like(ones(1), ones(2), lhs_axes=0), "rhs_axes"),
        (lambda: nd.depth_to_space(ones(1, 3, 1, 1), 2), "3 channels"),
        (lambda: nd.concat(ones(2), ones(2)), "axis 1 is out of range"),
        (lambda: nd.concat(ones(2, 3), ones(3, 3)), "only along dim=1"),
        (lambda: nd.split(ones(2, 3), 2), "2 equal parts"),
        (lambda: nd.split(ones(2, 4), 2, squeeze_axis=True), "size 1"),
        (lambda: nd.split_v2(ones(4), (3, 1)), "must rise"),
        (lambda: nd.slice(ones(4), (0, 0), (1, 1)), "at most 1"),
        (lambda: nd.slice_axis(ones(4), 0, 2, 9), "size 4"),
        (lambda: nd.slice_like(ones(2), ones(3)), "larger than data"),
        (lambda: nd.pad(ones(2, 3), "constant", (1, 1)), "two widths"),
        (lambda: nd.sum(ones(2), axis=1), "out of range"),
        (lambda: nd.norm(ones(2), ord=3), "ord must be"),
        (lambda: nd.zeros((2, -1)), "at least 0"),
        (lambda: nd.zeros(2, stype="csr"), "cannot be csr"),
        (lambda: nd.arange(0, 3, 0), "step"),
        (lambda: nd.arange(0, infer_range=True), "arange_like"),
        (lambda: nd.take(ones(2), nd.array([2]), mode="raise"), "index 2"),
        (lambda: nd.pick(ones(2, 3), ones(3)), r"which is \(2,\)"),
        (lambda: nd.Embedding(ones(1), ones(3, 2), 2, 2), "input_dim"),
        (lambda: nd.where(ones(3), ones(2, 3), ones(2, 3)), "each row"),
        (lambda: nd.SequenceMask(ones(2, 3), ones(3)), "use_sequence_length"),
        (lambda: nd.SequenceLast(ones(2, 3), ones(2), True), "each sequence"),
        (lambda: nd.topk(ones(2), k=3), "k=3"),
        (lambda: nd.argsort(ones(300), dtype="uint8"), "cannot hold"),
        (lambda: nd.dot(ones(2, 3), ones(2, 3)), "of size 3, must match"),
        (lambda: nd.batch_dot(ones(1, 2, 2), ones(2, 2, 2)), "batch axes"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(MXNetError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        ("SequenceLast", [0, 1, 2, 3]),
        ("SequenceLast", [1, 2, 3, 4]),
        ("SequenceReverse", [1, 2, 3, 4]),
        ("SequenceReverse", [-1, 0, 1, 2]),
        ("SequenceMask", [[1, 2], [1, 2]]),
        ("SequenceMask", [1]),
    ],
)
def test_lengths_that_do_not_fit_the_sequences_are_refused(name, lengths):
    with pytest.raises(ValueError, match="sequence_length must"):
        getattr(nd, name)(nd.ones((3, 4, 2)), nd.array(lengths), use_sequence_length=True)
