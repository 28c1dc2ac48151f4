import copy
import json
import pickle

import numpy as np
import pytest

import gluonx as mx
from gluonx import nd, sym
from tests.common import close, rand
from tests.parity import graphs

RECORDED = json.loads((graphs.RECORDED / "graphs.json").read_text())


@pytest.mark.parametrize("build", graphs.GRAPHS)
def test_names_shapes_and_dtypes_are_mxnets(build):
    assert graphs.facts(mx, build) == RECORDED[build.__name__]


@pytest.mark.parametrize("build", graphs.GRAPHS)
@pytest.mark.parametrize("through", [lambda g: sym.load_json(g.tojson()), lambda g: pickle.loads(pickle.dumps(g))])
def test_a_graph_survives_json_and_pickle(build, through):
    assert graphs.facts(mx, lambda mx: copy.deepcopy(through(build(mx)))) == RECORDED[build.__name__]


@pytest.mark.parametrize("seed", range(5))
def test_random_expressions_agree_with_numpy(seed):
    rng = np.random.RandomState(seed)
    steps = [
        lambda xp, a, b: a + b,
        lambda xp, a, b: 2 - a * b,
        lambda xp, a, b: xp.tanh(a) / 3,
        lambda xp, a, b: xp.maximum(a, b),
        lambda xp, a, b: 1 / (1 + (-a) ** 2),
    ]
    given = {name: rand(seed + i, 2, 3) for i, name in enumerate("ab")}
    symbols, values = list(map(sym.var, given)), list(given.values())
    for _ in range(8):
        step, (i, j) = steps[rng.randint(len(steps))], rng.randint(len(values), size=2)
        symbols.append(step(sym, symbols[i], symbols[j]))
        values.append(step(np, values[i], values[j]))
    found = sym.load_json(sym.Group(symbols).tojson()).eval(**{name: nd.array(x) for name, x in given.items()})
    close(nd.stack(*found), np.stack(values))


def test_shapes_that_do_not_follow_are_reported():
    graph = sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc")
    with pytest.warns(UserWarning, match="data, fc_weight"):
        assert graph.infer_shape() == (None, None, None)
    with pytest.raises(mx.MXNetError, match="'fc'"):
        graph.infer_shape(data=(1, 3), fc_weight=(2, 4))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: sym.Convolution(x, num_filter=1), "kernel"),
        (lambda x: sym.relu(x, slope=1), "no argument 'slope'"),
        (lambda x: x + nd.ones(1), "do not mix"),
        (lambda x: sym.relu(sym.Group([x, x])), "group of 2"),
        (lambda x: sym.relu(x).get_internals()["relu"], "end in '_output'"),
        (lambda x: x.gradient([]), "SymbolBlock"),
        (lambda x: x.infer_shape(y=(1,)), "no variable y"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(Exception, match=message):
        mistake(sym.var("x"))


def test_a_cells_first_state_has_the_dtype_that_it_declares():
    class Counter(mx.gluon.rnn.HybridRecurrentCell):
        def state_info(self, batch_size=0):
            return [{"shape": (batch_size, 2), "dtype": "int32", "__layout__": "NC"}]

        def hybrid_forward(self, F, x, states):
            return x, [states[0] + 1]

    _, [count] = Counter().unroll(3, sym.var("data"))
    [found] = count.eval(data=nd.ones((4, 3, 5)))
    assert found.dtype == np.int32
    close(found, np.full((4, 2), 3))
