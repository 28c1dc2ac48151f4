import pytest

import gluonx as mx
from gluonx import gluon, nd, nn
from tests.common import close, rand


def exported(net, folder, *inputs):
    net.initialize()
    net.hybridize()
    net(*inputs)
    graph, values = net.export(folder / "net")
    names = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
    return gluon.SymbolBlock.imports(graph, names, values)


class Gate(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dense(3, prefix="same_"), nn.Dense(3, prefix="same_")
        self.offset = nd.arange(3)

    def forward(self, x, y):
        return nd.sigmoid(self.first(x)) * self.second(y)[:, :1] + self.offset


def test_a_plain_forward_with_constants_and_repeated_names_exports_for_any_batch(tmp_path):
    net = Gate()
    loaded = exported(net, tmp_path, nd.ones((2, 4)), nd.ones((2, 5)))
    x, y = nd.array(rand(0, 7, 4)), nd.array(rand(1, 7, 5))
    close(loaded(x, y), net(x, y))


def test_a_forward_that_reads_shapes_gets_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"only for inputs of shape \(2, 3\)"):
        loaded = exported(nn.HybridLambda(lambda F, x: x / x.shape[1]), tmp_path, nd.ones((2, 3)))
    close(loaded(nd.full((2, 3), 6)), nd.full((2, 3), 2))


def test_what_a_graph_cannot_express_is_named_and_nothing_is_written(tmp_path):
    with pytest.raises(mx.MXNetError, match=r"Cannot export.*indexing with lists"):
        exported(nn.HybridLambda(lambda F, x: x[[0, 1], [1, 0]]), tmp_path, nd.ones((2, 3)))
    with pytest.raises(RuntimeError, match=r"hybridize\(\), and run it once"):
        nn.Dense(1).export(tmp_path / "net")
    assert not list(tmp_path.iterdir())
