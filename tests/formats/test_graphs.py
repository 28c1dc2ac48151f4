import io
import json
import random

import pytest

import gluonx as mx
from gluonx import gluon, nd, sym
from tests.common import ROOT, close
from tests.parity.graphs import FACES, RECORDED

TEXT = (RECORDED / "face-symbol.json").read_text()
OLD = ROOT.parent / "shared" / "cases" / "save_000800.json"


def graph_of(*nodes, head=None):
    records = [
        {"op": op, "name": f"n{i}", "inputs": [[j, 0] for j in inputs]} for i, (op, inputs, *_) in enumerate(nodes)
    ]
    for record, (_, _, *attrs) in zip(records, nodes, strict=True):
        record["attrs"] = dict(*attrs)
    return json.dumps({"nodes": records, "heads": [head or [len(nodes) - 1, 0]]})


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        ("\n\n" + TEXT.replace("\n", "\n\n")).encode(),
        json.dumps(json.loads(TEXT), separators=(",", ":"), sort_keys=True).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "blank-lines", "reformatted"],
)
def test_the_layout_of_the_text_does_not_matter(content):
    assert sym.load(io.BytesIO(content)).tojson() == sym.load_json(TEXT).tojson()


BAD = {
    "empty": "",
    "truncated": TEXT[:900],
    "web page": "<!DOCTYPE html><html>404</html>",
    "Git LFS": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n",
    "not a graph": '{"layers": []}',
    "not JSON": '{"nodes":' + "[" * 100_000,
    "cycle": graph_of(("relu", [1]), ("relu", [0])),
    "no output of its 1 nodes": graph_of(("relu", [7])),
    "output 3 of node": graph_of(("null", []), ("relu", [0]), head=[1, 3]),
    "over 2": graph_of(("_zeros", [], {"shape": "(1000000, 1000000)"})),
    "number of outputs": graph_of(("null", []), ("SliceChannel", [0], {"num_outputs": "9" * 12})),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_with_the_cause(cause, tmp_path):
    (tmp_path / "bad.json").write_text(BAD[cause])
    with pytest.raises(mx.MXNetError, match=rf"bad\.json.*{cause}"):
        sym.load(tmp_path / "bad.json")


def test_attributes_are_not_evaluated(tmp_path):
    shape = f"open({str(tmp_path / 'touched')!r}, 'w')"
    graph = sym.load_json(graph_of(("null", []), ("Reshape", [0], {"shape": shape})))
    with pytest.raises(mx.MXNetError, match="malformed shape"):
        gluon.SymbolBlock(graph, sym.var("n0"))
    assert not list(tmp_path.iterdir())


def test_a_graph_of_ten_thousand_nodes_needs_no_recursion():
    graph = sym.load_json(graph_of(("null", []), *(("_plus_scalar", [i], {"scalar": "1"}) for i in range(10_000))))
    assert len(sym.load_json(graph.tojson()).get_internals()) == 10_001
    net = gluon.SymbolBlock(graph, sym.var("n0"))
    net.hybridize(False)
    close(net(nd.zeros(2)), [10_000] * 2)


def mutated(rng):
    """The face network with one value swapped for something odd, or one key gone."""
    odd = [None, -1, 0, 3, 2**70, 1.5, True, "", "x", "-1", "0", "()", "(0,)", "1e999", "nan", "None", [], [[]], {}]
    odd += ["(99999999999, 3)", "9" * 30, "RNN", "Custom", "_foreach", "Concat", "null", "SliceChannel", "_split_v2"]
    data = json.loads(TEXT)
    holder = data if rng.random() < 0.2 else rng.choice([node for node in data["nodes"] if node["op"] != "null"])
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not holder[key] or not isinstance(holder[key], (dict, list)) or rng.random() < 0.2:
            break
        holder = holder[key]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(odd)
    return json.dumps(data)


def is_refused(text, infer):
    try:
        graph = sym.load(io.BytesIO(text.encode()))
        gluon.SymbolBlock(graph, sym.var("data"))
        if infer and "data" in graph.list_inputs():
            graph.infer_shape_partial(data=FACES)
    except mx.MXNetError:
        return True
    return False


def test_mutated_graphs_load_or_are_refused():
    rng = random.Random(0)
    assert 100 < sum(is_refused(mutated(rng), infer=turn % 10 == 0) for turn in range(400)) < 400


@pytest.mark.skipif(not OLD.exists(), reason="needs ../shared/cases")
def test_a_graph_of_version_0_8_runs():
    graph = sym.load(OLD)
    assert graph.list_outputs() == ["softmax_output"]
    assert graph.list_auxiliary_states() == ["batchnorm0_moving_mean", "batchnorm0_moving_var"]
    net = gluon.SymbolBlock(graph, sym.var("data"))
    net.initialize()
    close(net(nd.ones((2, 200))).sum(1), [1, 1])


def run_node(op, options, version=10901):
    data = json.loads(graph_of(("null", []), (op, [0], options)))
    graph = sym.load_json(json.dumps(data | ({"attrs": {"mxnet_version": ["int", version]}} if version else {})))
    return sym.load_json(graph.tojson()).eval(n0=nd.arange(6).reshape(2, 3))[0].asnumpy().tolist()


@pytest.mark.parametrize(("text", "want"), [("FALSE", [3, 12]), ("tRuE", [[3], [12]]), ("0", [3, 12])])
def test_truth_values_are_read_in_any_letter_case(text, want):
    assert run_node("sum", {"axis": "1", "keepdims": text}) == want
    assert nd.arange(6).reshape(2, 3).sum(axis=1, keepdims=text).asnumpy().tolist() == want


def test_a_truth_value_decides_a_nodes_inputs_and_other_words_are_refused():
    graph = sym.load_json(graph_of(("null", []), ("FullyConnected", [0], {"num_hidden": "1", "no_bias": "TRUE"})))
    assert graph.list_arguments() == ["n0", "n1_weight"]
    with pytest.raises(mx.MXNetError, match="'no' is not a truth value"):
        run_node("sum", {"axis": "1", "keepdims": "no"})


@pytest.mark.parametrize(
    ("op", "version", "want"),  # as MXNet 1.9.1 answers
    [("argmax", None, [5]), ("argmax", 904, [5]), ("argmin", 900, [0]), ("argmax", 905, [2, 2]), ("max", 904, [2, 5])],
)
def test_an_axis_of_minus_one_means_what_it_did_in_the_graphs_version(op, version, want):
    assert run_node(op, {"axis": "-1"}, version) == want


def test_an_upsampling_weight_that_a_graph_leaves_out_starts_bilinear():
    options = {"sample_type": "bilinear", "scale": "2", "num_filter": "1", "num_args": "2"}
    net = gluon.SymbolBlock(sym.load_json(graph_of(("null", []), ("UpSampling", [0], options))), sym.var("n0"))
    net.initialize()
    close(net(nd.ones((1, 1, 3, 3)))[0, 0, 1:-1, 1:-1], nd.ones((4, 4)))


@pytest.mark.parametrize("name", [b"caf\xe9", b"\xed\xa0\x80"], ids=["latin-1", "surrogate"])
def test_text_that_is_not_unicode_is_refused(name, tmp_path):
    (tmp_path / "bad.json").write_bytes(graph_of(("null", [])).encode().replace(b"n0", name))
    with pytest.raises(mx.MXNetError, match=r"bad\.json.*UTF-8"):
        sym.load(tmp_path / "bad.json")
