import copy
import logging

import numpy as np
import pytest

import gluonx as mx
from gluonx import init, nd, nn


def filled(initializer, name="a_weight", shape=(4, 6), dtype="float32", own=None):
    array = nd.array(np.full(shape, 9), dtype=dtype)
    initializer(init.InitDesc(name, {"__init__": own} if own else None), array)
    return array.asnumpy()


@pytest.mark.parametrize("own", ["ones", "One", init.One(), init.One().dumps()])
def test_own_initializer_wins_whatever_the_suffix(own):
    assert (filled(init.Constant(5), "a_bias", own=own) == 1).all()


@pytest.mark.parametrize(
    "initializer",
    [
        init.Uniform(0.5),
        init.Normal(2),
        init.Xavier("gaussian", "in", np.float32(2)),
        init.MSRAPrelu(slope=0.1),
        init.Orthogonal(rand_type="normal"),
        init.LSTMBias(2),
        init.Constant(np.arange(6)),
    ],
    ids=repr,
)
def test_dumps_gives_an_equal_initializer_and_the_seed_decides_the_draw(initializer):
    twin = init.create(initializer.dumps())
    assert twin == initializer != init.Zero()
    mx.random.seed(3)
    first = filled(initializer)
    mx.random.seed(3)
    np.testing.assert_array_equal(filled(twin), first)


def test_draws_differ_from_one_array_to_the_next():
    assert (filled(init.Uniform()) != filled(init.Uniform())).all()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 3), (4, 4)])
def test_orthogonal_rows_or_columns(shape):
    matrix = filled(init.Orthogonal(2.0), shape=shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "value"), [("float64", 0.1), ("int64", 2**40 + 1), ("bfloat16", 1.5), ("uint8", 7)])
def test_constant_is_exact_in_every_dtype(dtype, value):
    values = filled(init.Constant(value), dtype=dtype)
    assert (values.dtype, values.tolist()[0][0]) == (dtype, value)


def test_subclass_hooks_and_registering_twice():
    for value in (2, 3):

        @init.register
        class Counting(init.Initializer):
            def __init__(self, value=value):
                self.value = value

            def _init_weight(self, name, arr):
                arr[:] = self.value

            def _init_bias(self, name, arr):
                arr[:] = -self.value

    assert (filled(init.create("counting")) == 3).all()
    assert (filled(copy.deepcopy(Counting(4)), "a_bias") == -4).all()


def test_mixed_and_load_initialize_a_network(tmp_path):
    nd.save(str(tmp_path / "saved"), {"arg:a_weight": nd.full((2, 2), 7)})
    net = nn.Sequential()
    net.add(*(nn.Dense(2, in_units=2, prefix=prefix) for prefix in ("a_", "b_", "c_")))
    net.initialize(init.Load(tmp_path / "saved", init.Mixed(["b_", ".*"], [init.One(), init.Constant(2)])))
    assert [layer.weight.data().asnumpy().mean() for layer in net] == [7, 1, 2]
    assert not any(layer.bias.data().asnumpy().any() for layer in net)


def test_load_also_fills_parameters_that_have_their_own_initializer():
    layer = nn.Dense(2, prefix="a_")
    layer.initialize(init.Load({"a_weight": nd.ones((2, 3)), "a_bias": nd.array([4, 5])}))
    assert layer(nd.ones((1, 3))).asnumpy().tolist() == [[7, 8]]


def test_a_chooser_that_is_the_own_initializer_hands_over():
    mixed = init.Mixed([".*"], [init.Constant(2)])
    assert (filled(mixed, "a_bias", own=mixed) == 2).all()
    assert (filled(init.Zero(), own=mixed) == 2).all()


def test_verbosity_logs_each_array(caplog):
    with caplog.at_level(logging.INFO):
        filled(init.Constant(-3).set_verbosity(True))
        filled(init.One().set_verbosity(True, lambda array: str(array.shape)))
    assert caplog.messages == ["Initialized a_weight as weight: 3.0", "Initialized a_weight as weight: (4, 6)"]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: init.create("xaver"), "'xaver'.*xavier"),
        (lambda: init.create(init.Xavier), r"Xavier\(\)"),
        (lambda: init.create(0.5), "0.5"),
        (lambda: init.register(dict), "subclasses of Initializer"),
        (lambda: filled(init.Xavier(), shape=(3,)), "'a_weight' has shape"),
        (lambda: filled(init.Xavier(factor_type="sum")), "factor_type"),
        (lambda: filled(init.Bilinear()), "4 axes"),
        (lambda: filled(init.Uniform(), "table"), "'table'"),
        (lambda: filled(init.Constant([1, 2])), "'a_weight' of shape"),
        (lambda: filled(init.Mixed(["b"], [init.One()])), "No pattern"),
        (lambda: filled(init.Load({})), "default_init"),
        (lambda: filled(init.Load({"a_weight": nd.ones(6)})), r"saved shape is \(6,\)"),
    ],
)
def test_mistakes_are_explained(action, message):
    with pytest.raises(ValueError, match=message):
        action()
