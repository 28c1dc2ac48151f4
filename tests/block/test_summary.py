import re

from gluonx import Block, nd, nn


def cells(text):
    return [re.split(r"\s{2,}", line) for line in text.splitlines()]


def test_it_counts_without_running_and_escapes_html(capsys):
    net, shared = nn.HybridSequential(prefix="<b>"), nn.Dense(4, use_bias=False)
    net.add(shared.remat(), shared, nn.BatchNorm())
    net.initialize()
    net.hybridize()
    summary = net.summary(nd.ones((2, 4)))
    text = capsys.readouterr().out
    assert cells(text)[3] == cells(text)[4] == ["0", "Dense", "(2, 4)", "16", "64", "32 B"]
    assert "Total params: 32\nTrainable params: 24" in text
    assert "&lt;b&gt;" in summary._repr_html_()
    assert not net._forward_hooks


def test_a_forward_that_reads_values_is_run():
    class Reads(Block):
        def forward(self, x):
            return x[: int(x.sum().asscalar())]

    assert cells(str(Reads().summary(nd.array([1, 1, 0]))))[2][2:5] == ["(2,)", "0", "-"]
