"""``onnx.export`` on blocks. Each file runs on other sizes than its example had."""

import jax
import numpy as np
import onnx
import pytest

import gluonx as mx
from gluonx import nd, nn, rnn
from gluonx.contrib.nn import TransformerBlock
from tests.common import python

from .checking import agrees, operators, rand, run, same, stack


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


class Calling(nn.Block):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def test_a_convolutional_network_has_onnxs_own_operators_and_named_weights(path):
    net = stack(
        nn.Conv2D(4, 3, padding=1, groups=2),
        nn.BatchNorm(),
        nn.Activation("relu"),
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.Conv2DTranspose(4, 3, 2, output_padding=1, groups=2),
        nn.AvgPool2D(3, 2, 1, count_include_pad=False),
        nn.Dropout(0.5),
        nn.GlobalAvgPool2D(),
        nn.Dense(5),
    )
    net.hybridize()
    assert mx.onnx.export(net, path, rand(2, 2, 8, 8), free_axes={2: "height", 3: "width"}) == str(path)
    agrees(path, net, rand(3, 2, 10, 7))
    assert {"Conv", "Relu", "MaxPool", "ConvTranspose", "AveragePool"} <= set(operators(path))
    graph = onnx.load(path).graph
    assert {tensor.name for tensor in graph.initializer} >= net._collect_params_with_prefix().keys()
    assert [size.dim_param for size in graph.input[0].type.tensor_type.shape.dim] == ["batch", "", "height", "width"]
    assert [x.name for x in (*graph.input, *graph.output)] == ["data", "output"]


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_global_pooling_over_fixed_and_free_sizes(path, kind):
    net = Calling(lambda x: nd.Pooling(x[:, 2:], pool_type=kind, global_pool=True, layout="NHWC"))
    mx.onnx.export(net, path, rand(2, 5, 4, 3))
    assert {"max": "GlobalMaxPool", "avg": "GlobalAveragePool"}[kind] in operators(path)
    agrees(path, net, rand(3, 5, 4, 3))
    mx.onnx.export(net, path, rand(2, 5, 4, 3), free_axes={1: "height"})
    agrees(path, net, rand(3, 7, 4, 3))


def test_an_rnn_with_its_states_and_a_free_length(path):
    net = rnn.LSTM(4, bidirectional=True)
    net.initialize(mx.init.Normal(0.5))
    states = [rand(2, 2, 4), rand(2, 2, 4)]
    mx.onnx.export(net, path, rand(5, 2, 3), states, batch_axis=1, free_axes=[{0: "length"}, None])
    x, h, c = rand(7, 3, 3), rand(2, 3, 4), -rand(2, 3, 4)
    y, states = net(nd.array(x), [nd.array(h), nd.array(c)])
    same(run(path, x, h, c), [y, *states])


def test_a_transformer_with_a_free_length(path):
    net = stack(nn.Embedding(11, 8), TransformerBlock(8, 2, causal=True), nn.Dense(11, flatten=False))
    net.hybridize()
    mx.onnx.export(net, path, np.zeros((2, 5), "int32"), free_axes={1: "length"})
    agrees(path, net, np.arange(21, dtype="int32").reshape(3, 7) % 11)


def test_an_operator_may_need_64_bits_when_no_input_has_them(path):
    mx.onnx.export(Calling(nd.shape_array), path, rand(2, 3))
    same(run(path, rand(5, 3)), [np.array([5, 3], "int64")])


def test_numpy_mode(path):
    net = Calling(lambda x: mx.np.concatenate([x, mx.np.tanh(x)]).mean(axis=0))
    mx.onnx.export(net, path, mx.np.ones((2, 3)))
    same(run(path, rand(5, 3)), [net(mx.np.array(rand(5, 3))).asnumpy()])


def test_dicts_give_their_keys_as_names_unless_others_are_given(path):
    net = Calling(lambda batch: {"sum": batch["b"] + batch["a"], "first": batch["a"]})
    example = {"b": rand(2, 3), "a": rand(2, 1)}
    mx.onnx.export(net, path, example)
    assert mx.onnx.get_model_metadata(path) == {
        "input_tensor_data": [("a", (0, 1)), ("b", (0, 3))],
        "output_tensor_data": [("first", (0, 1)), ("sum", (0, 3))],
    }
    mx.onnx.export(net, path, example, input_names=["x", "y"], output_names=["u", "v"], batch_axis=None)
    assert mx.onnx.get_model_metadata(path)["output_tensor_data"] == [("u", (2, 1)), ("v", (2, 3))]
    same(run(path, example["a"], example["b"]), [example["a"], example["a"] + example["b"]])


def test_an_operator_that_cannot_be_exported_is_named_with_its_layer(path):
    net = stack(nn.Dense(2), stack(nn.Activation("relu"), nn.HybridLambda("gammaln")))
    with pytest.raises(mx.MXNetError, match=r"layer '1\.1' uses the operator gammaln, .*'lgamma'"):
        mx.onnx.export(net, path, rand(2, 3))
    with pytest.raises(mx.MXNetError, match="own forward uses JAX's primitive 'cumprod'"):
        mx.onnx.export(Calling(lambda x: jax.lax.cumprod(x.asjax())), path, rand(3), batch_axis=None)
    assert not list(path.parent.iterdir())


def test_an_operator_that_no_output_needs_is_left_out(path):
    net = Calling(lambda x: (nd.gammaln(x), 2 * x)[1])
    mx.onnx.export(net, path, rand(2, 3))
    same(run(path, rand(4, 3)), [2 * rand(4, 3)])


def test_a_model_over_the_limit_has_its_weights_beside_it(path, monkeypatch):
    monkeypatch.setattr("gluonx.onnx._files.LARGEST_FILE", 10_000)
    net = stack(nn.Dense(50), nn.Dense(30))
    mx.onnx.export(net, path, rand(2, 41))
    assert sorted(file.name for file in path.parent.iterdir()) == ["net.onnx", "net.onnx.data"]
    assert path.stat().st_size < 10_000
    agrees(path, net, rand(3, 41))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_axis": 2}, "has no batch axis 2"),
        ({"batch_axis": [0, 0]}, "batch_axis has 2 entries"),
        ({"free_axes": [1]}, "must give each axis a name"),
        ({"free_axes": {1: "2 * n"}}, "must be a word"),
        ({"input_names": ["a", "b"]}, "a string for each of the 1 inputs"),
        ({"input_names": "a", "output_names": "a"}, "name of its own"),
    ],
)
def test_bad_options(path, options, message):
    with pytest.raises(ValueError, match=message):
        mx.onnx.export(nn.Activation("relu"), path, rand(2, 3), **options)


def test_reading_a_free_size_names_the_cure(path):
    with pytest.raises(Exception, match="batch_axis=None"):
        mx.onnx.export(Calling(lambda x: x * len(x)), path, rand(2, 3))


def test_gluonx_imports_without_onnx_and_names_the_extra():
    script = """
import sys
sys.modules["onnx"] = None
import gluonx as mx
try:
    mx.onnx.export(mx.nn.Flatten(), "net.onnx")
except ImportError as error:
    print(error)
"""
    assert 'pip install "gluonx[onnx]"' in python("-c", script).stdout
