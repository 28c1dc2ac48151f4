"""Graphs and files of NumPy mode, against what MXNet recorded. Many cases share a program, as compiling is slow."""

import json
import os
import subprocess

import numpy
import pytest

import gluonx as mx
from gluonx import autograd, gluon, np, npx, sym
from gluonx.base import MXNetError
from tests.common import ROOT

from .numpy_graphs import (
    ARRAYS,
    INPUTS,
    ONLY_WRITTEN,
    RANDOM,
    READ,
    RECORDED,
    WRITTEN,
    evaluated,
    names_in,
    network,
    weights,
)

RECORDS = {each["case"]: each for each in map(json.loads, (RECORDED / "numpy-graphs.jsonl").read_text().splitlines())}
MXNET = os.environ.get("GLUONX_MXNET_PYTHON")
# MXNet makes float64 or int64 of an integer and a number, and `np` keeps to 32 bits.
NARROWER = ("1 - i", "i * 0.5", "i + 1.5", "(x > 0) * 2.5", "(x > 0) * 2", "np.maximum(i, 1.5)")


def check(case, found, record):
    expected = numpy.array(record["values"] or [], "float64")
    dtype = record["dtype"].replace("64", "32") if case in NARROWER else record["dtype"]
    assert (found.shape, found.dtype.name) == (tuple(record["shape"]), dtype), case
    if record["values"] is not None:
        numpy.testing.assert_allclose(found.asnumpy().ravel(), expected, rtol=1e-5, atol=2e-6, err_msg=case)


def compare_with_mxnet(cases):
    graphs, given = [], {}
    for case in cases:
        graph = sym.load_json(json.dumps(RECORDS[case]["graph"]))
        graphs.append(graph(**{name: sym.var(f"{case}:{name}") for name in graph.list_inputs()}))
        given |= {f"{case}:{name}": np.array(INPUTS[name]) for name in graph.list_inputs()}
    gradients = {f"{case}:{name}": each for case in cases for name, each in RECORDS[case]["gradients"].items()}
    for key in gradients:
        given[key].attach_grad()
    block = gluon.SymbolBlock(sym.Group([*graphs, sym.var("s")]), list(map(sym.var, [*given, "s"])))
    with autograd.record(train_mode=False):
        outputs = block(*given.values(), np.array(INPUTS["s"]))[:-1]
    records = [(case, record) for case in cases for record in RECORDS[case]["outputs"]]
    for (case, record), output in zip(records, outputs, strict=True):
        check(case, output, record)
    if heads := [y for (case, _), y in zip(records, outputs, strict=True) if RECORDS[case]["gradients"]]:
        autograd.backward(heads, [np.array(weights(y.shape)) for y in heads], train_mode=False)
    for key, record in gradients.items():
        check(key, given[key].grad, record)


class Expressions(gluon.HybridBlock):
    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def hybrid_forward(self, F, *arrays):
        given = dict(zip(INPUTS, arrays, strict=True))
        return [y for case in self.cases for y in evaluated(case, F.np, F.npx, given)]


def exported(cases, prefix):
    """The outputs of a block of these expressions, and the files and the inputs of its graph."""
    block, arrays = Expressions(cases), [np.array(x) for x in INPUTS.values()]
    block.hybridize()
    outputs = block(*arrays)
    files = block.export(prefix)
    used = sym.load(files[0]).list_inputs()
    return outputs, files, {f"data{n}": x for n, x in enumerate(arrays) if f"data{n}" in used}


def assert_same(found, expected, label=""):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), label
    numpy.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-5, atol=2e-6, err_msg=label)


def compare_export(cases, prefix):
    expected, (graph, parameters), inputs = exported(cases, prefix)
    found = gluon.SymbolBlock.imports(graph, list(inputs), parameters)(*inputs.values())
    for position, pair in enumerate(zip(found if isinstance(found, list) else [found], expected, strict=True)):
        assert_same(*pair, f"output {position}")


def some(cases):
    """All cases under ``make parity``, and otherwise one in several."""
    return cases if os.environ.get("GLUONX_ALL_OPERATORS") else cases[::4]


def test_every_recorded_graph_loads():
    assert list(RECORDS) == [*WRITTEN, *READ, *RANDOM]
    for case in (*WRITTEN, *READ):
        graph = sym.load_json(json.dumps(RECORDS[case]["graph"]))
        gluon.SymbolBlock(graph, list(map(sym.var, names_in(case))))  # which refuses unknown operators and options
        assert len(graph) == len(RECORDS[case]["outputs"]), case


@pytest.mark.parametrize("cases", [WRITTEN, READ, RANDOM], ids=["written", "read", "random"])
def test_mxnets_graphs_give_its_outputs_and_gradients(cases):
    compare_with_mxnet(some(cases))


def test_an_export_computes_what_the_block_did(tmp_path):
    compare_export(some(WRITTEN[1:] + ONLY_WRITTEN), tmp_path / "model")


@pytest.mark.parametrize(
    ("case", "named"),
    [
        ("np.median(x)", "np.median"),
        ("x // 2", "np.floor_divide"),
        ("np.linalg.svd(x)", "np.linalg.svd"),
        ("np.random.gumbel(size=2)", "np.random.gumbel"),
        ("np.clip(x, y, 3)", "np.clip with an array as a_min"),
        ("np.sum(x, where=x > 0)", "np.sum with the argument where"),
        ("np.add(x, y, out=x + 1)", "np.add in place"),
        ("x + np.ones(x.shape)", "reads shapes"),
    ],
)
def test_export_refuses_by_name(case, named, tmp_path):
    with pytest.raises(MXNetError, match=named):
        exported([case], tmp_path / "model")


def loaded_network():
    net = network(mx)
    net.load_parameters(RECORDED / "numpy-net.params")
    net.hybridize()
    return net


def test_a_network_goes_through_both_kinds_of_file(tmp_path):
    x, expected = np.array(INPUTS["t"]), npx.load(RECORDED / "numpy-net-outputs.params")
    net = loaded_network()
    theirs = gluon.SymbolBlock.imports(RECORDED / "numpy-net-symbol.json", "data", RECORDED / "numpy-net-0000.params")
    results = [*net(x), *theirs(x)]
    graph, parameters = net.export(tmp_path / "net")
    results += gluon.SymbolBlock.imports(graph, "data", parameters)(x)
    for found, wanted in zip(results, expected * 3, strict=True):
        assert type(found) is np.ndarray
        assert_same(found, wanted)
    assert json.loads((tmp_path / "net-symbol.json").read_text())["attrs"]["is_np_shape"] == ["int", 1]
    assert sym.load(graph).infer_shape(data=(2, 3, 2))[1] == [(2, 3), ()]


def test_arrays_are_written_as_mxnet_writes_them(tmp_path):
    loaded = npx.load(RECORDED / "numpy-arrays.params")
    for name, array in ARRAYS.items():
        assert_same(loaded[name], np.array(array))
    npx.save(tmp_path / "arrays", loaded)
    assert (tmp_path / "arrays").read_bytes() == (RECORDED / "numpy-arrays.params").read_bytes()


def test_parameters_that_forward_reads_stay_parameters_and_the_batch_stays_free(tmp_path):
    class Linear(gluon.HybridBlock):
        def __init__(self):
            super().__init__(prefix="")
            self.weight = self.params.get("weight", shape=(6, 2))

        def forward(self, x):
            return np.dot(x.reshape(x.shape[0], -1), self.weight.data()) + self.weight.data().T.sum()

    net, x = Linear(), np.ones((5, 3, 2))
    net.initialize()
    net.hybridize()
    net(np.array(INPUTS["t"]))
    graph, parameters = net.export(tmp_path / "net")
    assert list(npx.load(parameters)) == ["arg:weight"]
    assert_same(gluon.SymbolBlock.imports(graph, "data", parameters)(x), net(x))


def test_a_loss_exports_by_itself(tmp_path):
    loss, arrays = gluon.loss.SoftmaxCrossEntropyLoss(), (np.array(INPUTS["x"]), np.array([2, 0]))
    loss.hybridize()
    expected = loss(*arrays)
    graph, parameters = loss.export(tmp_path / "loss")
    assert_same(gluon.SymbolBlock.imports(graph, ["data0", "data1"], parameters)(*arrays), expected)


def test_a_block_takes_np_symbols():
    net = gluon.nn.Dense(2, prefix="dense_")
    graph = net(sym.var("x").as_np_ndarray())
    graph = sym.np.tanh(sym.npx.relu(graph))[0].flatten().sum()
    text = graph.tojson()
    assert '"__shape__": "(2, -1)"' in text
    block = gluon.SymbolBlock(sym.load_json(text), sym.var("x"))
    block.initialize(mx.init.One())
    assert_same(block(np.ones((4, 3))), np.array(2 * numpy.tanh(3), "float32"))


def test_unknown_options_and_operators_that_read_values_are_refused():
    nodes = [{"op": "null", "name": "x"}, {"op": "_np_sum", "name": "a", "attrs": {"how": "1"}, "inputs": [[0, 0]]}]
    nodes.append({"op": "_npi_unique", "name": "b", "inputs": [[1, 0]]})
    with pytest.raises(MXNetError, match=r"(?s)_np_sum with the option how.*_npi_unique"):
        gluon.SymbolBlock(sym.load_json(json.dumps({"nodes": nodes, "heads": [[2, 0]]})), sym.var("x"))


@pytest.mark.skipif(not MXNET, reason="set GLUONX_MXNET_PYTHON to a Python that has MXNet 1.9.1")
def test_mxnet_loads_what_gluonx_writes(tmp_path):
    arrays, net, x = {name: np.array(array) for name, array in ARRAYS.items()}, loaded_network(), np.array(INPUTS["t"])
    expected = {"net": net(x)}
    npx.save(tmp_path / "arrays.params", arrays)
    with mx.np_shape():
        net.save_parameters(tmp_path / "net.params")
    net.export(tmp_path / "net")
    npx.save(tmp_path / "net-inputs.params", {"data": x})
    expected["cases"], _, inputs = exported(WRITTEN + ONLY_WRITTEN, tmp_path / "cases")
    npx.save(tmp_path / "cases-inputs.params", inputs)
    code = "import sys; from tests.parity.numpy_graphs import run_exports; run_exports(sys.argv[1])"
    subprocess.run([MXNET, "-c", code, tmp_path], cwd=ROOT, check=True)
    assert (tmp_path / "arrays-again.params").read_bytes() == (tmp_path / "arrays.params").read_bytes()
    for name, file in (("net", "net-direct"), ("net", "net-outputs"), ("cases", "cases-outputs")):
        for position, pair in enumerate(zip(npx.load(tmp_path / f"{file}.params"), expected[name], strict=True)):
            assert_same(*pair, f"{file} {position}")
