import os
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import graphviz
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import Block, SymbolBlock, nd, nn, rnn, sym, viz

MXNET = os.environ.get("GLUONX_MXNET_PYTHON")
NETWORK = """
x = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), stride=(2, 2), num_filter=8, num_group=2, name="conv")
y = mx.sym.Activation(mx.sym.BatchNorm(x, name="bn"), act_type="relu", name="relu")
x = mx.sym.Pooling(mx.sym.elemwise_add(x, y, name="add"), kernel=(2, 2), pool_type="max", name="pool")
x = mx.sym.FullyConnected(mx.sym.Flatten(x, name="flat"), num_hidden=10, name="fc")
net, shape = mx.sym.SoftmaxOutput(x, name="out"), {"data": (2, 4, 9, 9)}
mx.viz.print_summary(net, shape)
print(mx.viz.plot_network(net, shape=shape, dtype={"data": "float32"}).source)
"""


def arrows(source):
    """Each edge of DOT source as its input, its user and its label."""
    found = re.findall(r'^\t"?(.+?)"? -> "?(.+?)"? \[label="(.*?)"', source, re.MULTILINE)
    return sorted((head, tail, label.strip()) for tail, head, label in found)


def links(graph):
    return {arrow[:2] for arrow in arrows(graph.source)}


def table(text):
    return [line.split() for line in text.splitlines() if re.match(r"\S+\(\w+\) |Total", line)]


def test_the_table_and_the_picture_of_a_symbol(capsys):
    exec(NETWORK, {"mx": mx})
    text = capsys.readouterr().out
    assert table(text)[1:3] == [["conv(Convolution)", "8x4x4", "152", "data"], ["bn(BatchNorm)", "8x4x4", "16", "conv"]]
    assert table(text)[-1] == ["Total", "params:", str(8 * 2 * 9 + 8 + 16 + 72 * 10 + 10)]
    assert {("conv", "add", "8x4x4(float32)"), ("out_label", "out", "(float32)")} < set(arrows(text))
    assert "_weight" not in text and "Convolution 3x3/2x2, 8" in text


@pytest.mark.skipif(not MXNET, reason="needs GLUONX_MXNET_PYTHON")
def test_both_agree_with_mxnet(capsys):
    theirs = subprocess.run([MXNET, "-c", f"import mxnet as mx{NETWORK}"], capture_output=True, text=True, check=True)
    exec(NETWORK, {"mx": mx})
    ours = capsys.readouterr().out
    assert ours.partition("digraph")[0] == theirs.stdout.partition("digraph")[0]
    assert arrows(ours) == arrows(re.sub(r"label=(\w+) ", r'label="\1" ', theirs.stdout))


def test_counts_come_from_the_weights(capsys):
    weight = sym.var("w")
    x = sym.Embedding(sym.var("data"), input_dim=9, output_dim=2, name="embed")
    x = sym.LayerNorm(sym.FullyConnected(x, num_hidden=4, no_bias=True, name="flattens"), name="norm")
    for name in ("first", "second"):
        x = sym.FullyConnected(x, weight, num_hidden=4, no_bias=True, name=name)
    viz.print_summary(x, {"data": (5, 3)})
    assert [row[2] for row in table(capsys.readouterr().out)] == ["0", "18", "24", "8", "16", "16", "66"]
    viz.print_summary(x)
    assert [row[1] for row in table(capsys.readouterr().out)][:3] == ["0", "18", "?"]


def test_a_loaded_recurrent_graph_and_its_block_have_one_total(capsys, tmp_path):
    net = nn.HybridSequential()
    net.add(rnn.GRU(3), nn.Dense(2, flatten=False))
    net.initialize()
    net.hybridize()
    net(nd.ones((5, 1, 4)))
    files = net.export(tmp_path / "net")
    for each in (net, SymbolBlock.imports(files[0], "data", files[1]), sym.load(files[0])):
        viz.print_summary(each, {"data": (5, 1, 4)})
        assert f"Total params: {3 * 3 * (4 + 3 + 2) + 8}\n" in capsys.readouterr().out
    viz.print_summary(net)
    assert "(RNN)" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot")
def test_odd_and_equal_names_are_drawn_as_they_are():
    names = ["<b>x</b>", 'a"b', "a:b", "a_b", "end\\", "\\N", "&lt;", "node", "same", "same", "é"]
    x = sym.var("<data>")
    for name in names:
        x = sym.relu(x, name=name)
    graph = viz.plot_network(x, title='<"t">\\')
    texts = [each.text for each in ElementTree.fromstring(graph.pipe("svg")).findall(".//{*}text")]
    assert sorted(text for text in texts if text != "relu") == sorted(["<data>", *names])
    assert len(links(graph)) == len(names)


def test_options_and_repeated_variables():
    x = sym.FullyConnected(sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc"), num_hidden=3, name="fc")
    with pytest.warns(RuntimeWarning, match="same name.*fc_weight"):
        graph = viz.plot_network(x, "title", "png", {"data": (1, 4)}, None, {"shape": "oval"}, False)
    assert isinstance(graph, graphviz.Digraph) and (graph.name, graph.format) == ("title", "png")
    assert {("fc", "fc#2", "2"), ("fc_weight#2", "fc#2", "3x2")} < set(arrows(graph.source))
    assert graph.source.count("shape=oval") == 7


class Wired(Block):
    """Layer i takes the sum of some earlier results."""

    def __init__(self, sources, between):
        super().__init__(prefix="net_")
        self.sources, self.between = sources, between
        for i in range(len(sources)):
            self.register_child(nn.Dense(3, activation="relu"), f"layer{i}")

    def forward(self, x):
        results = [x]
        for layer, (first, *others) in zip(self._children.values(), self.sources, strict=True):
            results.append(layer(self.between(sum((results[i] for i in others), results[first]))))
        return results[-1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "between", [nd.tanh, lambda x: nd.from_jax(jnp.sin(x.asjax())), lambda x: x * float(x.sum().asscalar())]
)
def test_arrows_follow_the_data(seed, between):
    chance = random.Random(seed)
    sources = [chance.sample(range(i + 1), min(i + 1, chance.randint(1, 3))) for i in range(5)]
    net = Wired(sources, between)
    found = links(viz.plot_network(net, shape=(2, 3)))
    through = {(a, d) for a, b in found for c, d in found if b == c and b.startswith("net")}
    names = ["data", *(f"layer{i}" for i in range(5))]
    assert through == {(names[source], names[i + 1]) for i in range(5) for source in sources[i]}
    assert ("layer4", "output") in found and net._children["layer0"].weight.shape == (3, 0)


def test_a_forward_that_reads_values_and_cannot_be_recorded_is_still_drawn():
    def between(x):
        if mx.autograd.is_recording() or x.sum().asscalar() > 1e9:
            raise mx.MXNetError("Not while recording.")
        return x

    graph = viz.plot_network(Wired([[0], [1], [1, 2]], between), inputs=nd.ones((2, 3)))
    assert {("data", "layer0"), ("layer0", "layer1"), ("net", "layer2")} < links(graph)


def test_depth_several_inputs_and_loops():
    class Loop(Block):
        def __init__(self):
            super().__init__(prefix="net_")
            self.cell, self.head = rnn.GRUCell(4), nn.HybridSequential()
            self.head.add(nn.Dense(2), nn.Dense(1))

        def forward(self, x, state):
            return self.head(nd.contrib.foreach(self.cell, x, [state])[1][0])

    graph = viz.plot_network(Loop(), shape={"x": (5, 2, 3), "h": (2, 4)}, depth=1)
    assert links(graph) == {("x", "net"), ("h", "net"), ("net", "head"), ("head", "output")}
    assert "of GRUCell" in graph.source


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        ("net", {}, "Symbol or a Block"),
        (sym.var("a") + sym.var("b").sum(), {"shape": {"a": (1,)}}, "shape of b"),
        (sym.var("a"), {"shape": {"b": (1,)}}, "no variable b"),
        (sym.var("a"), {"shape": (1, 2)}, "dicts by variable"),
        (sym.var("a"), {"depth": 1}, "not a graph"),
        (Wired([[0]], nd.NDArray.asnumpy), {}, "Say what it takes"),
        (nn.Dense(1), {"shape": (1, None)}, "whole numbers"),
        (nn.Dense(1), {"inputs": np.ones((1, 1))}, "nd.array"),
        (nn.Dense(1), {"shape": (1, 1), "inputs": [1]}, "not both"),
    ],
)
def test_bad_arguments(network, options, message):
    for function in (viz.plot_network, viz.print_summary):
        with pytest.raises((TypeError, ValueError), match=message):
            function(network, **options)
