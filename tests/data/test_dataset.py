"""Data sets, samplers and stacking."""

import numpy as np
import pytest
from gluonx.gluon.contrib.data import IntervalSampler
from gluonx.gluon.data.dataloader import _as_in_context, default_batchify_fn, default_mp_batchify_fn

import gluonx as mx
from gluonx import autograd, nd
from gluonx.gluon import data

TEN = data.SimpleDataset(list(range(10)))


def test_subsets():
    assert [list(TEN.shard(3, i)) for i in range(3)] == [[0, 1, 2, 3], [4, 5, 6], [7, 8, 9]]
    assert list(TEN.filter(lambda x: x % 3 == 0)) == [0, 3, 6, 9]
    assert [len(TEN.take(count)) for count in (0, 4, 20, None)] == [0, 4, 10, 10]
    assert list(TEN.sample(data.SequentialSampler(3, start=5))) == [5, 6, 7]
    with pytest.raises(AssertionError, match="index 3 of 3"):
        TEN.shard(3, 3)
    with pytest.raises(TypeError, match="Sampler"):
        TEN.sample([1])


def test_transforms_are_lazy_unless_told_otherwise():
    seen = []
    pairs = data.ArrayDataset([1, 2], [3, 4])
    lazy = pairs.transform_first(lambda x: seen.append(x) or -x)
    assert not seen and lazy[1] == (-2, 4)
    eager = pairs.transform(lambda x, y: seen.append(x) or x + y, lazy=False)
    assert seen == [2, 1, 2] and list(eager) == [4, 6] and len(seen) == 3
    assert TEN.transform_first(str)[3] == "3"


def test_rows_of_an_ndarray_are_views_that_follow_writes():
    x = nd.arange(6).reshape(3, 2)
    dataset = data.ArrayDataset(x, nd.array([7, 8, 9]))
    row, label = dataset[-1]
    assert row.asnumpy().tolist() == [4, 5] and label == 9 and isinstance(label, np.float32)
    row[:] = 0
    x[0] = 9
    assert next(iter(data.DataLoader(dataset, 3)))[0].asnumpy().tolist() == [[9, 9], [2, 3], [0, 0]]
    assert len(list(dataset)) == 3
    with pytest.raises(AssertionError, match=r"\[3, 1\]"):
        data.ArrayDataset(x, [1])


def test_gradients_pass_through_a_batch():
    x = nd.ones((3, 2))
    x.attach_grad()
    with autograd.record():
        [batch] = data.DataLoader(data.ArrayDataset(x), batch_sampler=[[0, 0, 2]])
    batch.backward()
    assert x.grad.asnumpy().tolist() == [[2, 2], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    ("last", "epochs"),
    [
        ("keep", [[[0, 1, 2], [3, 4]]] * 2),
        ("discard", [[[0, 1, 2]]] * 2),
        ("rollover", [[[0, 1, 2]], [[3, 4, 0], [1, 2, 3]]]),
    ],
)
def test_last_batch(last, epochs):
    sampler = data.BatchSampler(data.SequentialSampler(5), 3, last)
    for epoch in epochs:
        assert len(sampler) == len(epoch) and list(sampler) == epoch


def test_orders_are_mxnets():
    np.random.seed(0)
    assert list(data.RandomSampler(6)) == [5, 2, 1, 3, 0, 4]
    assert list(IntervalSampler(13, 3)) == [0, 3, 6, 9, 12, 1, 4, 7, 10, 2, 5, 8, 11]
    once = IntervalSampler(13, 3, rollover=False)
    assert list(once) == [0, 3, 6, 9, 12] and len(once) == 5


def test_stacking_keeps_dtypes_and_nesting():
    samples = [(2**40 + i, 0.1, (np.full(2, i, "uint8"), nd.array([i]))) for i in range(3)]
    wide, real, (small, single) = default_batchify_fn(samples)
    assert wide.asnumpy().tolist() == [2**40, 2**40 + 1, 2**40 + 2] and real.dtype == np.float64
    assert (small.dtype, small.shape, single.dtype, single.shape) == (np.uint8, (3, 2), np.float32, (3, 1))
    shared = default_mp_batchify_fn(samples)
    assert shared[2][1].context == mx.Context("cpu_shared")
    assert _as_in_context(shared, mx.cpu(1))[2][0].context == mx.cpu(1)


@pytest.mark.parametrize(
    ("samples", "message"),
    [([np.ones(2), np.ones(3)], r"\(2,\), \(3,\)"), (["a"], "type str"), ([(1, 2), (1,)], "tuple of 2")],
)
def test_what_cannot_be_stacked(samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        default_batchify_fn(samples)
