import copy
import queue
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser
from types import SimpleNamespace

import jax
import pytest

import gluonx as mx
from gluonx import Block, HybridBlock, SymbolBlock, nd, nn, rnn, sym
from gluonx._streams import STREAMS
from tests.common import close


def cells(text):
    return [re.split(r"\s{2,}", line) for line in str(text).splitlines()]


def flops(summary):
    return {row[0]: int(row[4].replace(",", "")) for row in cells(summary)[2:] if len(row) == 6}


def stack(*layers):
    net = nn.HybridSequential(prefix="net_")
    net.add(*layers)
    return net


def streams():
    return dict(STREAMS._next), STREAMS.host.bit_generator.state


def test_it_counts_without_running_and_escapes_html(capsys):
    net, shared = nn.HybridSequential(prefix="<script>\n"), nn.Dense(4, use_bias=False)
    net.add(shared.remat(), shared, nn.BatchNorm())
    net.initialize()
    net.hybridize()
    summary = net.summary(nd.ones((2, 4)))
    text = capsys.readouterr().out
    assert cells(text)[3] == cells(text)[4] == ["0", "Dense", "(2, 4)", "16", "64", "32 B"]
    assert "Total params: 32\nTrainable params: 24" in text and "Activations: 96 B" in text
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(summary._repr_html_())
    assert "script" not in tags and "&lt;script&gt;\\n" in summary._repr_html_()
    assert not net._forward_hooks and net._active and shared._remat_setting


def test_flops_are_those_counted_by_hand():
    net = stack(nn.Conv2D(6, 3, strides=2, groups=2, use_bias=False), nn.Activation("relu"), nn.Dense(5))
    counts = {"0": 2 * (3 * 6 * 4 * 4) * (2 * 3 * 3), "1": 3 * 6 * 4 * 4, "2": 2 * 3 * 96 * 5 + 3 * 5}
    assert flops(net.summary(nd.ones((3, 4, 9, 9)))) == {"net": sum(counts.values()), **counts}


def test_a_block_in_a_loop_counts_every_step():
    class Loop(HybridBlock):
        def __init__(self):
            super().__init__(prefix="loop_")
            self.cell = nn.Dense(4, use_bias=False)

        def forward(self, x):
            return nd.contrib.foreach(lambda row, state: (self.cell(row), state), x, [])[0]

    counts = flops(Loop().summary(nd.ones((7, 2, 3))))
    assert counts["cell"] == 7 * 2 * 2 * 3 * 4
    assert 0 <= counts["loop"] - counts["cell"] <= 2 * 7  # the loop's own counting


def test_a_recurrent_layer_with_states():
    layer = rnn.LSTM(64, prefix="lstm_")
    summary = layer.summary(nd.ones((10, 2, 32)), layer.begin_state(2))
    assert cells(summary)[2][2:4] == ["(10, 2, 64), (1, 2, 64), (1, 2, 64)", f"{4 * 64 * (32 + 64 + 2):,}"]
    products, units = 2 * 10 * 2 * 4 * 64 * (32 + 64), 10 * 2 * 64
    assert 13 * units <= flops(summary)["lstm"] - products < 2 * 4 * 4 * units  # a few operations for each gate


def test_an_uninitialized_net_of_any_size_stays_as_it_was():
    class Scale(Block):
        def __init__(self):
            super().__init__()
            self.factor, self.dense, self.unused = self.params.get("factor", shape=(1,)), nn.Dense(2**20), nn.Dense(1)
            self.seen = []

        def forward(self, x):
            self.last = self.dense(x) * self.factor.data()
            self.seen.append(self.last)
            return self.last

    net, before = Scale(), streams()
    text = str(net.summary(jax.ShapeDtypeStruct((8, 2**20), "float32")))
    assert f"Total params: {2**40 + 2**20 + 2:,}" in text and text.endswith(net.unused.weight.name)
    assert net.dense.weight.shape == (2**20, 0) and not net.seen and not hasattr(net, "last") and streams() == before
    with pytest.raises(RuntimeError, match="has not been initialized"):
        net.factor.data()


def test_deferred_parameters_get_the_values_of_a_first_call():
    def run(summarized):
        mx.random.seed(1)
        net = stack(nn.Dense(3), nn.Dropout(0.5), nn.BatchNorm(), nn.Dense(2))
        net.initialize()
        if summarized:
            net.summary(nd.ones((4, 5)))
            assert net[0].weight.data().shape == (3, 5)
        with mx.autograd.record():
            return net(nd.arange(20).reshape(4, 5))

    close(run(True), run(False), 0)


def test_a_failed_summary_changes_nothing_and_gives_the_cause():
    net = stack(nn.Dense(3), nn.Dense(2, in_units=4))
    net.initialize()
    with pytest.raises(mx.MXNetError, match=r"\(2, 3\)"):
        net.summary(nd.ones((2, 5)))
    assert net[0].weight.shape == (3, 0) and not net[0]._forward_pre_hooks
    copy.deepcopy(net)


def test_a_forward_that_reads_values_is_run_and_leaves_no_trace():
    class Reads(Block):
        def __init__(self):
            super().__init__()
            self.count, self.inner = self.params.get("count", shape=(1,), init="zeros"), stack(nn.Dense(2, in_units=1))

        def forward(self, x):
            self.count.set_data(nd.random.uniform(shape=1))
            x += 1
            return self.inner(x[: int(x.sum().asscalar()) - 3])

    net, x = Reads(), nd.array([1, 1, 0])
    net.initialize()
    net.hybridize()
    before = streams()
    rows = cells(net.summary(x))
    assert rows[2][2:5] == ["(2, 2)", "5", "-"] and rows[4][0] == "inner.0"
    assert streams() == before and net.count.data().asscalar() == 0 and x.sum().asscalar() == 2


@pytest.mark.parametrize("steps_before", [0, 1])
@pytest.mark.parametrize("look", [Block.summary, lambda net, x: mx.viz.print_summary(net, shape=x.shape)])
def test_another_thread_trains_meanwhile(look, steps_before, capsys):
    def run(is_during):
        mx.random.seed(1)
        net, x = stack(nn.Dense(4, in_units=3), nn.Dropout(0.5), nn.Dense(2, in_units=4)), nd.ones((8, 3))
        net.initialize()
        net.hybridize()
        trainer, waiting, traced = mx.Trainer(net.collect_params(), "sgd"), queue.SimpleQueue(), []

        def step():
            with mx.autograd.record():
                loss = net(x).square()
            loss.backward()
            trainer.step(8)

        def interrupt(block, args):
            traced.append(mx.autograd.is_training())
            if not waiting.empty():
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(waiting.get()).result()

        net[2].register_forward_pre_hook(interrupt)
        for _ in range(steps_before):
            step()
        if is_during:
            waiting.put(step)
        look(net, x)
        assert waiting.empty()
        for _ in range(1 if is_during else 2):
            step()
        assert traced.count(True) == 1  # every step ran the one compiled program
        return net[0].weight.data(), capsys.readouterr().out

    (weights, text), (wanted, wanted_text) = run(True), run(False)
    close(weights, wanted, 0)
    assert text == wanted_text


def test_a_graph_has_a_row_for_each_node():
    a, b = sym.var("a"), sym.var("b")
    net = SymbolBlock(sym.relu(sym.FullyConnected(a, num_hidden=4, no_bias=True, name="fc") + b, name="act"), [a, b])
    rows = cells(net.summary(nd.ones((2, 3)), nd.ones((2, 4))))
    assert rows[2][3:] == ["12", "64", "96 B"]
    assert rows[3] == ["fc", "FullyConnected", "(2, 4)", "12", "48", "32 B"]


def test_a_notebook_shows_it_once_in_its_cell_and_again_in_a_later_one(monkeypatch, capsys):
    shown, shell = [], SimpleNamespace(kernel=None, execution_count=1)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=lambda data, raw: shown.append(data)))
    nn.Dense(1).summary(nd.ones((1, 1)))._ipython_display_()
    assert len(shown) == 1 and "<table>" in shown[0]["text/html"] and not capsys.readouterr().out
    kept = nn.Dense(1).summary(nd.ones((1, 1)))
    shell.execution_count += 1
    kept._ipython_display_()
    assert len(shown) == 3
