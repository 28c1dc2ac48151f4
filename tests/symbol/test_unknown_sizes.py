"""A 0 in the shape of a fill or a variable stands for a size that the graph settles."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, sym
from tests.common import close, rand

X = rand(0, 4, 2)
ONES = np.ones_like(X)
GRAPHS = {
    "used twice": (lambda x, s: sym.Group([s * 2, x + s, s]), [ONES * 2, X + 1, ONES]),
    "joined": (lambda x, s: sym.concat(s, x, dim=1), [np.hstack([ONES, X])]),
    "stacked": (lambda x, s: sym.stack(s * 3, x), [np.stack([ONES * 3, X])]),
    "summed": (lambda x, s: sym.Group([s.sum(), x * s]), [[8], X]),
    "transposed": (lambda x, s: s.T + x.T, [X.T + 1]),
    "flattened": (lambda x, s: s.reshape(-1) + x.reshape(-1), [X.ravel() + 1]),
    "reshaped": (lambda x, s: s.reshape((8,)) + x.reshape((8,)), [X.ravel() + 1]),
    "regrouped": (lambda x, s: sym.Group([s.reshape((-1, 4)), s + x]), [np.ones((2, 4)), X + 1]),
    "chosen": (lambda x, s: sym.where(x > 0, s, sym.zeros((0, 2))), [X > 0]),
    "two fills": (lambda x, s: (s + sym.full((0, 0), 2)) * x, [3 * X]),
    "broadcast": (lambda x, s: sym.broadcast_add(s, x.sum(0, keepdims=True)), [X.sum(0, keepdims=True) + 1]),
    "stretched": (lambda x, s: sym.Group([sym.broadcast_add(x, s), s]), [X + 1, ONES]),
    "one row": (lambda x, s: sym.Group([sym.broadcast_add(x, s), s + x[:1, :]]), [X + 1, X[:1] + 1]),
    "sampled": (lambda x, s: x + sym.random.uniform(1, 1, shape=(0, 2)), [X + 1]),
    "looped": (
        lambda x, s: sym.contrib.foreach(lambda row, total: (row, [total[0] + row]), sym.stack(x, x), [s])[1][0],
        [2 * X + 1],
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_fill_takes_the_size_that_the_graph_needs(name):
    build, wanted = GRAPHS[name]
    data = sym.var("data")
    graph = build(data, sym.ones((0, 2)))
    assert graph.infer_shape(data=X.shape)[1] == list(map(np.shape, wanted))
    compiled = gluon.SymbolBlock(graph, data)(nd.array(X))
    for outputs in (graph.eval(data=nd.array(X)), compiled if len(graph) > 1 else [compiled]):
        for got, want in zip(outputs, wanted, strict=True):
            close(got, want)


@pytest.mark.parametrize("kind", [gluon.rnn.GRUCell, gluon.rnn.LSTMCell])
def test_an_unrolled_cell_takes_any_batch(kind):
    cell, data = kind(3, input_size=2), sym.var("data")
    cell.initialize(mx.init.Normal(1))
    outputs, states = cell.unroll(3, data, cell.begin_state(func=sym.zeros), merge_outputs=True)
    block = gluon.SymbolBlock([outputs, *states], data, cell.collect_params())
    for batch in (1, 4):
        x = nd.array(rand(1, batch, 3, 2))
        want, last = cell.unroll(3, x, merge_outputs=True)
        for got, expected in zip(block(x), [want, *last], strict=True):
            close(got, expected)
    assert block.summary(x) is not None


def test_a_size_that_jax_leaves_free_is_passed_on(tmp_path):
    data = sym.var("data")
    block = gluon.SymbolBlock(data + sym.ones((0, 2)) * 2, data)
    close(mx.export_stablehlo(block, tmp_path / "net.hlo", nd.ones((3, 2))).call(X), X + 2)


def test_a_variable_takes_its_size_from_a_later_node():
    data, state = sym.var("data"), sym.var("state", shape=(0, 3), init="ones")
    graph = sym.Group([state * 2, sym.FullyConnected(state, num_hidden=2, name="fc") + data])
    assert graph.infer_shape(data=(4, 2)) == ([(4, 3), (2, 3), (2,), (4, 2)], [(4, 3), (4, 2)], [])
    block = gluon.SymbolBlock(graph, data)
    block.initialize(mx.init.One())
    doubled, total = block(nd.array(X))
    close(doubled, np.full((4, 3), 2))
    close(total, X + 3)


def test_a_size_that_does_not_follow_is_reported():
    data = sym.var("data")
    graph = sym.concat(sym.zeros((0, 2), name="cache"), data, dim=0)
    assert graph.infer_shape_partial(data=(4, 2))[1] == [()]
    with pytest.raises(ValueError, match=r"'cache' has the shape \(0, 2\)"):
        graph.eval(data=nd.array(X))
    with pytest.raises(ValueError, match=r"'misfit'.*No size fits"):
        sym.elemwise_add(sym.zeros((0, 3)), data, name="misfit").infer_shape(data=(4, 2))
