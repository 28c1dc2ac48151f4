import numpy as np
import pytest

import gluonx as mx
from gluonx import nd
from gluonx.test_utils import almost_equal, assert_almost_equal, assert_exception, rand_ndarray, same_array


def test_tolerances_follow_the_less_precise_dtype():
    assert_almost_equal(nd.ones(2), 1.0005)
    assert not almost_equal(np.ones(2), 1.0005)
    assert_exception(assert_almost_equal, AssertionError, nd.ones(2), 1.01)
    with pytest.raises(AssertionError, match="did not raise"):
        assert_exception(int, ValueError)


def test_views_are_the_same_array_and_copies_are_not():
    x = rand_ndarray((2, 3))
    assert same_array(x, x.reshape(2, 3))
    assert not same_array(x, x.copy())


def test_the_default_context_can_be_set():
    with mx.cpu(0):
        mx.test_utils.set_default_context(mx.cpu(1))
        assert nd.ones(1).context == mx.Context.default_ctx == mx.cpu(1)
    assert mx.current_context() == mx.cpu(0)


def test_a_trainer_takes_a_store():
    store, weight = mx.kv.create("device"), mx.Parameter("w", shape=1)
    assert mx.Trainer([weight], "sgd", {"learning_rate": 2}, kvstore=store).learning_rate == 2
    assert (store.rank, store.num_workers) == (0, 1)
