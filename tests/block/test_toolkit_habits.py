"""What GluonTS and GluonNLP ask of blocks."""

import pickle

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn, sym
from gluonx.contrib import amp
from tests.common import python

X = np.arange(1, 7, dtype="float32").reshape(2, 3)


def close(got, want):
    np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-5, atol=1e-6)


class Pair(gluon.HybridBlock):
    def hybrid_forward(self, F, x, absent, both):
        return x + both[0], [x * both[1], None, x - 1]


def test_a_hybridized_block_tells_how_its_inputs_and_outputs_nest(tmp_path):
    net, x = Pair(), nd.array(X)
    net.hybridize()
    assert net._in_format is None and net._out_format is None
    net(x, None, [x, x])
    assert (net._in_format, net._out_format) == ([0, -1, [0, 0]], [0, [0, -1, 0]])
    loaded = gluon.SymbolBlock.imports(net.export(tmp_path / "pair")[0], ["data0", "data1", "data2"])
    assert (loaded._in_format, loaded._out_format) == ([0, 0, 0], [0, 0, 0])
    assert len(loaded(x, x, x)) == 3
    loaded._in_format, loaded._out_format = net._in_format, net._out_format
    assert (loaded._in_format, loaded._out_format) == (net._in_format, net._out_format)
    _, (product, nothing, _) = loaded(x, None, [x, 2 * x])
    close(product, 2 * X * X)
    assert nothing is None
    with pytest.raises(ValueError, match="room for 2 arrays, but the graph has 3"):
        loaded._out_format = [0, 0]


def test_nests_are_flattened_and_regrouped():
    x, group = nd.array(X), sym.Group([sym.var("a"), sym.var("b")])
    flat, layout = gluon.block._flatten([x, (x, None)], "input")
    assert layout == [0, [0, -1]] and flat[2] is None and gluon.block._regroup(flat, layout)[1][0] is x
    assert gluon.block._flatten(group, "output")[1] == 2 and gluon.block._regroup([1, 2, 3], [2, 0]) == [[1, 2], 3]
    assert gluon.tensor_types == (sym.Symbol, nd.NDArray) and mx.metric.ndarray is nd
    with pytest.raises(ValueError, match="The input must be arrays"):
        gluon.block._flatten([x, 3], "input")
    with pytest.raises(ValueError, match="do not fill"):
        gluon.block._regroup([x], [0, 0])


class Checked(gluon.HybridBlock):
    """Reads a value if it has arrays, as GluonTS's Gaussian process does."""

    def __init__(self, norm):
        super().__init__()
        self.norm, self.scale = norm, 2

    def hybrid_forward(self, F, x):
        y = self.norm(x)
        if isinstance(x, nd.NDArray) and x.min() < 0:
            raise ValueError("negative")
        return self.scale * y


def test_a_forward_that_reads_values_only_of_arrays_is_compiled_through_its_graph():
    eager, net = Checked(nn.BatchNorm()), Checked(nn.BatchNorm())
    net.hybridize()
    for each in (eager, net):
        each.initialize()
        with autograd.record():
            loss = (each(nd.array(X)) * nd.array(X)).sum()
        loss.backward()
    close(net.norm.gamma.grad(), eager.norm.gamma.grad().asnumpy())
    close(net.norm.running_mean.data(), 0.1 * X.mean(0))  # moved once, though the first trace got past it
    for eager.scale in (2, 3):
        net.scale = eager.scale
        close(net(nd.array(X)), eager(nd.array(X)).asnumpy())


def test_a_graph_never_stands_in_for_a_layer_whose_settings_it_would_drop():
    marked = nn.Dense(2)
    marked.remat()
    for net in (Checked(marked), Checked(gluon.contrib.nn.SyncBatchNorm())):
        net.initialize()
        net.hybridize()
        with pytest.raises(mx.MXNetError, match="only shapes and dtypes"):
            net(nd.array(X))


def test_a_graph_does_not_evade_a_check_of_shapes():
    loss = gluon.loss.L2Loss()
    loss.hybridize()
    with pytest.raises(mx.MXNetError, match="does not fit"):
        loss(nd.ones((3, 1)), nd.ones((3, 1)), nd.ones((1, 3)))


class Recurrent(gluon.HybridBlock):
    def __init__(self, has_arrays):
        super().__init__()
        self.cell, self.has_arrays = gluon.rnn.RNNCell(4), has_arrays

    def hybrid_forward(self, F, x):
        states = self.cell.begin_state(func=F.zeros, batch_size=x.shape[0] if self.has_arrays(F, x) else 0)
        return self.cell(x, states)[0]


@pytest.mark.parametrize("has_arrays", [lambda F, x: F is nd, lambda F, x: isinstance(x, nd.NDArray)])
def test_a_forward_may_leave_the_batch_size_of_symbols_unknown(has_arrays, tmp_path):
    net, x = Recurrent(has_arrays), nd.array(X)
    net.initialize()
    want = net(x).asnumpy()
    net.hybridize()
    close(net(x), want)
    graph, weights = net.export(tmp_path / "net")
    close(gluon.SymbolBlock.imports(graph, "data", weights)(x[:1]), want[:1])


def test_amp_tells_whether_it_is_on():
    assert amp._amp_initialized is False
    amp.init()
    try:
        assert amp.amp._amp_initialized is True
    finally:
        amp.turn_off()
    assert amp._amp_initialized is False


def test_under_the_alias_a_context_has_mxnets_path_and_its_pickle_needs_no_alias():
    script = """
import gluonx, pickle
gluonx.compat.install()
print(gluonx.Context.__module__, pickle.dumps(gluonx.cpu(1)).hex())
"""
    module, pickled = python("-c", script).stdout.split()
    assert module == "mxnet.context" and b"mxnet" not in bytes.fromhex(pickled)
    assert pickle.loads(bytes.fromhex(pickled)) == mx.cpu(1)
