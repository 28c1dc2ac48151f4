import itertools

import numpy as np
import pytest
from matplotlib import figure

import gluonx as mx
from gluonx import autograd, nd, nn


def network(*layers, ctx=None):
    net = nn.HybridSequential()
    net.add(*layers)
    net.initialize(ctx=ctx)
    net.hybridize()
    return net


@pytest.fixture
def profile(monkeypatch):
    """Of a network with a shared layer and a deferred one, by a clock on which each kernel takes a second."""
    monkeypatch.setattr("gluonx.block._profile.perf_counter", itertools.count().__next__)
    tanh = nn.Activation("tanh")
    net = network(nn.Dense(4), tanh, tanh)
    net.register_child(nn.Dense(2, in_units=4), "$<b>")
    net[-1].initialize()
    return net.profile(nd.ones((8, 3)), repeats=1)


def test_each_block_has_its_time_and_memory(capsys, profile):
    whole, first, tanh, last = profile.rows.values()
    assert list(profile.rows)[1:] == ["0", "1", "$<b>"]
    times = [(row.calls, row.forward_seconds, row.backward_seconds) for row in (whole, first, tanh, last)]
    assert times == [(1, 4, 4), (1, 1, 1), (2, 2, 2), (1, 1, 1)]
    assert first.kept_bytes == 0  # only its input and its weight
    assert whole.kept_bytes == tanh.kept_bytes + last.kept_bytes >= 2 * 8 * 4 * 4
    assert (first.gradient_bytes, last.gradient_bytes) == (4 * (12 + 4), 4 * (8 + 2 + 8 * 4))
    assert capsys.readouterr().out == f"{profile}\n"
    assert "<b>" not in profile._repr_html_()


def test_the_plot_has_the_slowest_first_and_counts_nothing_twice(profile):
    ax = profile.plot(figure.Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["1 (Activation)", "0 (Dense)", "$<b> (Dense)"]
    assert sum(bar.get_width() for bar in ax.patches) == 8000
    ax = profile.plot(figure.Figure().subplots(), top=1, by="memory")
    assert ax.patches[0].get_width() * 2**20 == profile.rows["1"].kept_bytes
    with pytest.raises(ValueError, match="'time' or 'memory'"):
        profile.plot(by="speed")


def test_profiling_changes_nothing():
    contexts = [mx.cpu(0), mx.cpu(1)]
    net = network(nn.Dense(4, in_units=3), mx.contrib.nn.SyncBatchNorm(in_channels=4), nn.Dropout(0.5), ctx=contexts)
    parameters, x = net.collect_params().values(), nd.arange(24).reshape(8, 3)
    before = [parameter.data(mx.cpu(0)).asnumpy() for parameter in parameters]
    mx.random.seed(1)
    expected = nd.random.uniform(shape=3).asnumpy()
    mx.random.seed(1)
    assert net.profile(x, repeats=1).rows["2"].kept_bytes > 0  # as in training
    np.testing.assert_array_equal(nd.random.uniform(shape=3).asnumpy(), expected)
    for parameter, value in zip(parameters, before, strict=True):
        assert parameter.list_ctx() == contexts
        np.testing.assert_array_equal(parameter.data(mx.cpu(0)).asnumpy(), value)
        assert parameter.grad_req == "null" or not parameter.grad(mx.cpu(0)).asnumpy().any()


def test_bad_calls_name_the_cure():
    net, x = network(nn.Dense(2)), nd.ones((1, 3))
    with pytest.raises(ValueError, match="at least 1"):
        net.profile(x, repeats=0)
    with autograd.record(), pytest.raises(ValueError, match="Call it outside"):
        net.profile(x)
