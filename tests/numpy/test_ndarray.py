import copy
import pickle
import threading

import jax
import numpy
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn, np, npx
from tests.common import close, compilations, rand

M = rand(0, 3, 4)


def compiled(function, *arrays):
    block = nn.HybridLambda(lambda F, *args: function(*args))
    block.hybridize()
    return block(*arrays)


def test_dtypes_are_mxnets_unless_that_loses_values_and_are_the_same_when_compiled():
    def results(x, ints):
        made = [x.argmax(), (x > 0).sum(), ints.sum(), ints / 2, ints.mean(), ints * 0.5, np.exp(ints), ints + x]
        return [*made, x + x.astype("float64"), ints == x, x.argmax() / 2, ints // 2, ints**2, np.zeros(2)]

    x, ints = np.array([1, -2]), np.array([1, 4], "int32")
    dtypes = "int64 int64 int32 float32 float32 float32 float32 float32 float64 bool float32 int32 int32 float32"
    for got, eager, dtype in zip(compiled(results, x, ints), results(x, ints), dtypes.split(), strict=True):
        assert got.dtype == eager.dtype == dtype and type(got) is np.ndarray
        close(got, eager)
    assert (ints * 0.5).tolist() == [0.5, 2] and np.array(M.astype(float)).dtype == "float64"
    assert np.array([True]).dtype == "float32" and isinstance(np.exp(1), float)
    with pytest.raises(TypeError, match="cannot hold"):
        ints *= 0.5


def test_printing():
    shown = [np.array([1, 2]), np.array(15), np.array([1, 2], "int64"), np.array([1], "float64"), np.ones(1) > 0]
    texts = [
        "array([1., 2.])",
        "array(15.)",
        "array([1, 2], dtype=int64)",
        "array([1.], dtype=float64)",
        "array([ True])",
    ]
    assert list(map(repr, shown)) == texts
    assert (str(shown[0]), str(shown[1]), f"{shown[1]:.2f}", f"{shown[1]}") == ("[1. 2.]", "15.0", "15.00", "15.0")


@pytest.mark.parametrize(
    "key",
    [(0, 1), 1, (slice(None), slice(5, 9)), (..., None, -1), M > 0, M[:, 0] > 1, ([0, 2], [1, 1]), (), numpy.array(1)],
)
def test_indexing_reads_and_writes_as_numpy_does(key):
    x, want = np.array(M), M.copy()
    own = np.array(key) if isinstance(key, numpy.ndarray) else key
    close(x[own], M[key])
    for value in (7, M[key] * 2):
        x[own], want[key] = value if numpy.isscalar(value) else np.array(value), value
        close(x, want)


def test_views_writes_in_place_and_out():
    x = same = np.zeros((2, 2))
    row, element, copied = x[0], x[1, 1], x.reshape(-1)
    row += 1
    element[...] = 5
    copied[:] = 9
    x **= 2
    assert np.add(x, 1, out=x) is same and x.tolist() == [[2, 2], [1, 26]]
    assert np.shares_memory(x, row) and not np.shares_memory(row, element)
    with pytest.raises(IndexError):
        np.take(x, np.array([4]))


def test_a_mask_has_a_gradient_and_says_why_it_cannot_be_read_when_compiled():
    x = np.array(M)
    x.attach_grad()
    with autograd.record():
        total = (x[x > 0] ** 2).sum()
    total.backward()
    close(x.grad, 2 * numpy.maximum(M, 0))
    for function in (lambda x: x[x > 0], np.nonzero, np.unique):
        with pytest.raises(mx.MXNetError, match=r"shape of its result may depend.*np\.where"):
            compiled(function, x)

    def rectified(x):
        y = x.copy()
        y[y < 0] = 0
        return y

    close(compiled(rectified, x), numpy.maximum(M, 0))


def test_the_two_kinds_share_memory_and_the_tape():
    x = nd.array(M)
    x.attach_grad()
    with autograd.record():
        y = (x.as_np_ndarray() ** 2).sum().as_nd_ndarray()
    y.backward()
    close(x.grad, 2 * M)
    x.as_np_ndarray()[0] = 0
    assert type(y) is nd.NDArray and not x[0].asnumpy().any() and not hasattr(np.ones(1), "asscalar")


def test_other_libraries_and_python_take_them():
    x = np.array(M, ctx=mx.cpu(1))
    for same in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), jax.tree.map(lambda value: value, x), M * 0 + x):
        assert type(same) is np.ndarray and same.ctx == mx.cpu(1)
        close(same, M)
    close(numpy.sin(x), numpy.sin(M))
    close(np.array([x[0], x[1]]), M[:2])
    assert float(numpy.sum(x)) == pytest.approx(float(sum(sum(x)))) == pytest.approx(M.sum())
    assert "abcd"[x[0].argmax()] == "abcd"[M[0].argmax()] and M[0, 0] in x


def test_a_new_number_compiles_nothing(hot):
    x = np.array(M)
    for number in (1.5, 2.5):
        with compilations() as names:
            close(np.clip(x * number, 0, number) > number / 2, M > 0.5)
    assert not names


def test_the_switch_is_each_threads_own_and_can_decorate():
    @mx.use_np
    class Inside:
        def ask(self):
            seen = []
            thread = threading.Thread(target=lambda: seen.append(npx.is_np_array()))
            thread.start()
            thread.join()
            return npx.is_np_array(), npx.is_np_shape(), seen, nn.Dense(2).weight.shape

    assert Inside().ask() == (True, True, [False], (2, -1)) and not npx.is_np_array()
    with pytest.raises(ValueError, match="needs shape"):
        npx.set_np(shape=False)
