"""``nd.sparse`` and ``sym.sparse``."""

import json
import pickle

import numpy as np
import pytest
import scipy.sparse

import gluonx as mx
from gluonx import autograd, gluon, nd, sym

from . import scenes

MXNET = json.loads(scenes.RECORDED.read_text())
DENSE = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], "float32")


@pytest.mark.parametrize("expression", scenes.EXPRESSIONS)
def test_storage_type_values_and_parts_are_mxnets(expression):
    assert scenes.evaluate(mx, expression) == MXNET[expression]


def test_scipys_matrices_go_both_ways():
    coordinates = np.array([1.0, 2, 3, 4]), ([2, 0, 2, 1], [1, 1, 1, 0])
    want = scipy.sparse.coo_matrix(coordinates).tocsr()
    for got in (nd.sparse.csr_matrix(coordinates), nd.array(want), nd.sparse.array(want)):
        assert (got.stype, got.dtype) == ("csr", np.float64)
        for part in ("data", "indices", "indptr"):
            assert getattr(got.asscipy(), part).tolist() == getattr(want, part).tolist()


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_an_array_keeps_its_type_through_a_write_and_a_pickle(stype):
    array = nd.sparse.csr_matrix(([5], [0], [0, 0, 1, 1]), (3, 3)).tostype(stype)
    array[:] = DENSE
    array *= 2
    loaded = pickle.loads(pickle.dumps(array))
    assert (loaded.stype, loaded.asnumpy().tolist()) == (stype, (2 * DENSE).tolist())
    assert array.indices.asnumpy().tolist() == ([1, 0, 2] if stype == "csr" else [0, 2])


def test_a_hybridized_block_and_its_graph_look_rows_up_with_a_csr_matrix():
    block = gluon.nn.HybridLambda(lambda F, x, w: F.sparse.dot(x, F.sparse.retain(w, F.arange(2))))
    block.hybridize()
    x, w = nd.array(DENSE).tostype("csr"), nd.ones((3, 2))
    w.attach_grad()
    with autograd.record():
        y = block(x, w)
    y.backward()
    assert y.asnumpy().tolist() == [[1, 1], [0, 0], [2, 2]]
    assert w.grad.asnumpy().tolist() == [[2, 2], [1, 1], [0, 0]]
    graph = sym.load_json(block(sym.var("x", stype="csr"), sym.var("w")).tojson())
    assert graph.eval(x=x, w=w)[0].asnumpy().tolist() == y.asnumpy().tolist()


HUGE = (10**6, 10**6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nd.sparse.zeros("csr", HUGE), "limit of 2 GiB"),
        (lambda: nd.sparse.csr_matrix(([1], ([0], [0])), HUGE), "limit of 2 GiB"),
        (lambda: nd.sparse.row_sparse_array((np.ones((1, 10**6)), [3]), HUGE), "limit of 2 GiB"),
        (lambda: nd.sparse.csr_matrix(([1], [3], [0, 1]), (1, 3)), "from 0 to 2"),
        (lambda: nd.sparse.csr_matrix(([1], [0], [0, 1]), (2, 3)), "indptr"),
        (lambda: nd.sparse.csr_matrix(([1, 1], [1, 0], [0, 2])).check_format(), "ascend"),
        (lambda: nd.sparse.row_sparse_array(([[1]], [0, 1])), "data must be"),
        (lambda: nd.ones(3).tostype("csr"), "cannot be csr"),
    ],
)
def test_what_cannot_be_stored_is_refused(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()
