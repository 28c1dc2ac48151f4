"""``onnx.export_model``, with MXNet's arguments."""

import numpy as np
import onnx
import pytest

import gluonx as mx
from gluonx import nd, nn, sym

from .checking import agrees, rand, run, same, stack

WEIGHTS = {"fc_weight": rand(4, 3), "fc_bias": rand(4)}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense():
    return sym.FullyConnected(sym.var("data"), num_hidden=4, name="fc")


def inputs_of(path):
    return mx.contrib.onnx.get_model_metadata(path)["input_tensor_data"]


def test_onnx_export_gives_the_nets_outputs():
    x = rand(2, 3, 8, 8)
    net = stack(nn.Conv2D(4, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(5))
    net.hybridize()
    net(nd.array(x))
    net.export("net")
    files = "net-symbol.json", "net-0000.params"
    path = mx.onnx.export_model(*files, [x.shape], [np.float32], "net.onnx")
    assert inputs_of(path) == [("data", x.shape)]
    assert {tensor.name for tensor in onnx.load(path).graph.initializer} >= set(net.collect_params())
    agrees(path, net, x)
    path = mx.onnx.export_model(*files, [x.shape], dynamic=True, dynamic_input_shapes=[(None, 3, 8, 8)])
    agrees(path, net, rand(5, 3, 8, 8))


def test_a_symbol_with_a_loss_and_the_older_names(capsys):
    graph = sym.SoftmaxOutput(dense(), name="softmax")
    params = [{f"arg:{key}": nd.array(value) for key, value in WEIGHTS.items()}, {}]
    path = mx.contrib.onnx.export_model(graph, params, input_shape=[(2, 3)], verbose=True, run_shape_inference=True)
    assert path == "model.onnx" and "= MatMul(data, " in capsys.readouterr().out
    assert onnx.load(path).graph.value_info
    assert mx.onnx.get_model_metadata(path)["output_tensor_data"] == [("softmax", (2, 4))]
    scores = np.exp(rand(2, 3) @ WEIGHTS["fc_weight"].T + WEIGHTS["fc_bias"])
    same(run(path, rand(2, 3)), [scores / scores.sum(1, keepdims=True)])


def test_each_input_has_its_type():
    graph = sym.take(sym.var("table"), sym.var("rows"))
    path = mx.onnx.export_model(graph, {}, [(4, 3), (2,)], [np.float32, np.int64])
    same(run(path, rand(4, 3), np.array([3, 0])), [rand(4, 3)[[3, 0]]])


def test_dynamic_frees_what_the_graph_does_not_fix_and_ties_what_must_be_equal():
    path = mx.onnx.export_model(dense() + sym.var("other"), WEIGHTS, [(1, 3), (1, 4)], dynamic=True)
    assert inputs_of(path) == [("data", (0, 3)), ("other", (0, 4))]
    same(run(path, rand(5, 3), rand(5, 4)), [rand(5, 3) @ WEIGHTS["fc_weight"].T + WEIGHTS["fc_bias"] + rand(5, 4)])


def test_free_sizes_that_are_equal_by_chance_stay_apart():
    graph = sym.dot(sym.var("a"), sym.var("b"), transpose_b=True)
    path = mx.onnx.export_model(graph, {}, [(2, 3), (2, 3)], dynamic=True, dynamic_input_shapes=[(None, 3)] * 2)
    same(run(path, rand(4, 3), rand(5, 3)), [rand(4, 3) @ rand(5, 3).T])


def test_an_operator_that_cannot_be_exported_is_named_with_its_node():
    with pytest.raises(mx.MXNetError, match="layer 'odd' uses the operator erfinv"):
        mx.onnx.export_model(sym.erfinv(dense(), name="odd"), WEIGHTS, [(2, 3)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"in_shapes": None}, "a whole shape for each input"),
        ({"in_shapes": (2, 3)}, "a whole shape for each input"),
        ({"in_types": ["float32"] * 2}, "in_types has 2 entries"),
        ({"params": {}}, r"lacks are \['data', 'fc_weight', 'fc_bias'\]"),
        ({"dynamic_input_shapes": [(None, 3)]}, "only with dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 5)]}, r"must be \[\(2, 3\)\] with None"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, None)]}, "a fixed size for axis 1 of 'data'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        mx.onnx.export_model(dense(), **{"params": WEIGHTS, "in_shapes": [(2, 3)], **options})
