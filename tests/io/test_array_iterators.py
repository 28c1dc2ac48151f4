"""What the recorded cases in tests/parity/cases/iterators.py leave out."""

import pickle
import random

import h5py
import numpy as np
import pytest

import gluonx as mx
from gluonx.io import DataBatch, DataDesc, DataIter, NDArrayIter, PrefetchingIter, ResizeIter
from tests.common import python


def values(iterator):
    return [batch.data[0].asnumpy().tolist() for batch in iterator]


def test_descriptions_and_batches():
    description = pickle.loads(pickle.dumps(DataDesc("x", (5, 2), np.int32, "TN")))
    assert (tuple(description), description.dtype, description.layout) == (("x", (5, 2)), np.int32, "TN")
    assert [DataDesc.get_batch_axis(layout) for layout in ("TN", "HW", None)] == [1, -1, 0]
    assert repr(DataDesc.get_list([("x", (2,))], [("x", "int8")])) == "[DataDesc[x,(2,),int8,NCHW]]"
    assert str(DataBatch([mx.nd.ones((2, 3))])) == "DataBatch: data shapes: [(2, 3)] label shapes: None"
    with pytest.raises(AssertionError, match="list of arrays"):
        DataBatch(mx.nd.ones(2))


def test_rolling_over_loses_and_repeats_nothing():
    generator = random.Random(0)
    for _ in range(30):
        count, size = generator.randint(1, 9), generator.randint(1, 12)
        iterator = NDArrayIter(np.arange(count), -np.arange(count), size, generator.random() < 0.5, "roll_over")
        seen = []
        for _ in range(size):
            for batch in iterator:
                seen += batch.data[0].asnumpy().tolist()
                assert (-batch.label[0].asnumpy()).tolist() == seen[-size:]
            iterator.reset()
        assert sorted(seen) == sorted([*range(count)] * size)


def test_hard_reset_and_stepping_by_hand():
    iterator = NDArrayIter(np.arange(5), batch_size=3, last_batch_handle="roll_over")
    with pytest.raises(ValueError, match="iter_next"):
        iterator.getdata()
    assert values(iterator) == [[0, 1, 2]]
    iterator.reset()
    assert iterator.iter_next() and (iterator.getdata()[0].asnumpy().tolist(), iterator.getpad()) == ([3, 4, 0], 2)
    iterator.hard_reset()
    assert values(iterator) == [[0, 1, 2]]


def test_time_major_data_keeps_its_context_and_dtype():
    data = np.arange(6).reshape(2, 3) + 2**40
    iterator = NDArrayIter(mx.nd.array(data, mx.cpu(1), "int64"), np.arange(3), 2, layout="TN")
    assert [each.shape for each in iterator.provide_data + iterator.provide_label] == [(2, 2), (2,)]
    _, last = iterator
    np.testing.assert_array_equal(last.data[0].asnumpy(), data[:, [2, 0]], strict=True)
    assert (last.data[0].context, last.label[0].asnumpy().tolist()) == (mx.cpu(1), [2, 0])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_integers_that_float32_would_round_are_kept(dtype):
    ids = np.arange(3, dtype=dtype) + 2**24
    for given in (ids, mx.nd.array(ids, dtype="int32")):
        [batch] = NDArrayIter(given, np.arange(3), 3, shuffle=True)
        assert (batch.data[0].asnumpy() - 2**24).tolist() == batch.label[0].asnumpy().tolist()


def test_an_hdf5_dataset(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for batch in NDArrayIter(file.create_dataset("x", data=np.arange(5)), np.arange(5), 7, shuffle=True):
            np.testing.assert_array_equal(batch.data[0].asnumpy(), batch.label[0].asnumpy(), strict=True)
        with pytest.raises(ValueError, match="/ids float32"):
            NDArrayIter(file.create_dataset("ids", data=[2**24 + 1])).next()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(3), np.ones(4)), "same number of samples"),
        (([],), "at least one"),
        (([1, 2, 3],), "np.array"),
        (("text",), "not a str"),
        ((np.ones(3), None, 0), "batch_size"),
        ((np.ones(3), None, 1, False, "keep"), "last_batch_handle"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NDArrayIter(*arguments)


class Faulty(DataIter):
    provide_data, provide_label, count = (("data", (1,)),), None, 0

    def iter_next(self):
        self.count += 1
        return self.count < 4

    def getdata(self):
        return [mx.nd.array([6 // (2 - self.count)])]


def test_prefetching_passes_an_error_on_and_continues():
    iterator = PrefetchingIter(Faulty(1))
    assert iterator.next().data[0].asscalar() == 6
    with pytest.raises(ZeroDivisionError):
        iterator.next()
    assert values(iterator) == [[-6]] and values(iterator) == []


def test_wrappers_refuse_iterators_that_do_not_fit():
    with pytest.raises(AssertionError, match="same number"):
        list(PrefetchingIter([NDArrayIter(np.ones(2)), NDArrayIter(np.ones(3))]))
    with pytest.raises(ValueError, match="no batch"):
        ResizeIter(NDArrayIter(np.ones(2), batch_size=3, last_batch_handle="discard"), 1).next()


def test_a_script_imports_mxnet_io_and_ends_while_prefetching(tmp_path):
    (tmp_path / "script.py").write_text(
        "import mxnet.io\nfrom mxnet.io.io import NDArrayIter\n"
        "batches = mxnet.io.PrefetchingIter(NDArrayIter(mxnet.nd.arange(4), batch_size=2))\n"
        "print(batches.next().data[0].asnumpy())"
    )
    assert python("-m", "gluonx", tmp_path / "script.py").stdout.strip() == "[0. 1.]"


def test_a_loaders_last_batch_is_filled_with_zeros():
    pairs = mx.data.ArrayDataset(np.ones((3, 1)), np.arange(1, 4))
    _, last = mx.contrib.io.DataLoaderIter(mx.data.DataLoader(pairs, 2), dtype="int32")
    assert (last.pad, last.data[0].dtype, last.label[0].asnumpy().tolist()) == (1, np.int32, [3, 0])
    with pytest.raises(ValueError, match=r"batches of \(data, label\)"):
        mx.contrib.io.DataLoaderIter(mx.data.DataLoader(np.ones((4, 2)), 2))
