import copy
import json
import pickle

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn, sym
from gluonx.contrib.nn import convert_sync_batchnorm
from tests.common import close, rand
from tests.parity import graphs
from tests.parity.graphs import RECORDED

EXPECTED = np.array(json.loads((RECORDED / "graphs.json").read_text())["embeddings"])
TWO = [mx.cpu(0), mx.cpu(1)]


def face_net(graph=RECORDED / "face-symbol.json", **options):
    return gluon.SymbolBlock.imports(graph, "data", RECORDED / "face-0000.params", **options)


@pytest.mark.parametrize("options", [{}, {"active": False}], ids=str)
def test_mxnets_checkpoint_predicts_and_trains_as_there(options):
    net = face_net()
    net.hybridize(**options)
    close(graphs.fine_tune(mx, net), EXPECTED, 1e-4)


@pytest.mark.parametrize("options", [{"active": False}, {"memory_budget": "min"}], ids=str)
def test_converted_nodes_on_two_contexts_train_as_mxnet_on_one(options):
    net = convert_sync_batchnorm(face_net(ctx=TWO))
    net.hybridize(**options)
    close(graphs.fine_tune(mx, net, TWO), EXPECTED, 1e-4)


def test_sync_nodes_with_one_name_and_key_stay_apart(tmp_path):
    data = json.loads((RECORDED / "face-symbol.json").read_text())
    for node in data["nodes"]:
        if node["op"] == "BatchNorm":
            node.update(op="_contrib_SyncBatchNorm", name="same")
            node["attrs"].update(key="same", ndev="2")
    (tmp_path / "sync.json").write_text(json.dumps(data))
    close(graphs.fine_tune(mx, face_net(tmp_path / "sync.json", ctx=TWO), TWO), EXPECTED, 1e-4)


def test_it_is_a_pure_function_and_can_be_copied():
    net, x = face_net(), nd.array(graphs.faces())
    apply, params, state = mx.functional(net)
    close(jax.jit(apply)(params, state, x.asjax())[0], EXPECTED[0], 1e-4)
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        close(twin(x), EXPECTED[0], 1e-4)


def test_a_fine_tuned_model_goes_back_as_a_checkpoint(tmp_path):
    net = face_net()
    graphs.fine_tune(mx, net)
    net.export(tmp_path / "tuned", 3)
    graph, arguments, states = mx.model.load_checkpoint(tmp_path / "tuned", 3)
    assert list(states) == graph.list_auxiliary_states()
    mx.model.save_checkpoint(tmp_path / "again", 0, graph, arguments, states)
    again = gluon.SymbolBlock.imports(tmp_path / "again-symbol.json", ["data"], tmp_path / "again-0000.params")
    close(again(nd.array(graphs.faces())), EXPECTED[1], 1e-4)


def test_inner_nodes_share_the_parameters_of_their_block():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(3), nn.Activation("relu"), nn.Dense(2))
    net.initialize()
    data, x = sym.var("data"), nd.array(rand(0, 4, 5))
    features = gluon.SymbolBlock(net(data).get_internals()["net_relu0_fwd_output"], data, net.collect_params())
    with autograd.record():
        y = features(x)
    y.backward()
    close(y, net[:2](x))
    close(net[0].bias.grad(), (y > 0).sum(0))


def test_all_unsupported_operators_are_reported_at_once(tmp_path):
    text = (RECORDED / "face-symbol.json").read_text()
    (tmp_path / "odd.json").write_text(text.replace('"LeakyReLU"', '"Mish"').replace('"Dropout"', '"DropBlock"'))
    with pytest.raises(mx.MXNetError, match=r"(?s)odd\.json.*Mish, in 'relu0' and 2 more.*DropBlock"):
        face_net(tmp_path / "odd.json")


def test_wrong_inputs_and_files_are_named():
    with pytest.raises(ValueError, match=r"no input \['image'\].*'data'"):
        gluon.SymbolBlock.imports(RECORDED / "face-symbol.json", "image")
    with pytest.raises(mx.MXNetError, match=r"face-0000\.params.*not a graph"):
        face_net(RECORDED / "face-0000.params")
    with pytest.raises(mx.MXNetError, match="At the node 'conv0'"):
        face_net()(nd.ones((1, 2, 16, 16)))
