import json

import numpy as np
import pytest

import gluonx as mx
from gluonx import gluon, nd, sym
from tests.common import close, compilations, rand
from tests.module.graphs import B, W, X, Y, classifier, dense, gradients, softmax, weights
from tests.parity.graphs import GRAPHS


def test_an_executor_reads_and_fills_the_arrays_that_it_was_bound_to():
    args = {"data": nd.zeros(X.shape), **weights()}
    grads = {"fc_weight": nd.ones(W.shape), "fc_bias": nd.ones(B.shape)}
    executor = dense().bind(mx.cpu(), args, grads, grad_req={"fc_weight": "add", "fc_bias": "write"})
    output, head = executor.outputs[0], rand(3, 8, 3)
    args["data"][:] = X
    executor.forward(is_train=True)
    for _ in range(2):
        executor.backward([nd.array(head)])
    close(output, X @ W.T + B)
    close(grads["fc_weight"], 1 + 2 * head.T @ X)
    close(grads["fc_bias"], head.sum(0))
    assert executor.arg_dict["data"] is args["data"] and executor.grad_dict["data"] is None
    assert args["fc_weight"].grad is None


def test_loss_nodes_need_no_gradient_and_other_outputs_add_none():
    logits, unused = dense(), sym.var("unused", shape=(2,))
    scores = sym.SoftmaxOutput(logits, name="softmax").reshape(-1)
    heads = [sym.BlockGrad(logits), scores, sym.MakeLoss(logits, grad_scale=0.5), logits, sym.BlockGrad(unused)]
    executor = sym.Group(heads).simple_bind(mx.cpu(), data=X.shape)
    executor.copy_params_from(weights())
    executor.grad_dict["unused"][:] = 7
    executor.forward(is_train=True, data=X, softmax_label=nd.array(Y))
    executor.backward()
    close(executor.grad_dict["fc_bias"], gradients()[1] + 0.5 * len(X))
    close(executor.grad_dict["unused"], [0, 0])


def test_statistics_move_once_in_training_and_never_in_inference():
    executor = sym.BatchNorm(sym.var("data"), momentum=0.9, name="bn").simple_bind(mx.cpu(), data=X.shape)
    executor.aux_dict["bn_moving_var"][:] = 4
    executor.forward(is_train=False, data=X)
    executor.backward({"bn_output": nd.ones(X.shape)}, is_train=False)
    close(executor.grad_dict["data"], np.full(X.shape, 4.001**-0.5))
    close(executor.aux_dict["bn_moving_mean"], np.zeros(5))
    executor.forward(is_train=True)
    executor.backward(nd.ones(X.shape))
    close(executor.aux_dict["bn_moving_mean"], 0.1 * X.mean(0))


def test_binding_compiles_and_allocates_nothing():
    with compilations() as names:
        executor = dense().simple_bind(mx.cpu(1), type_dict={"data": "float16"}, data=(2**30, 5))
        executor.debug_str()
    arrays = [*executor.arg_arrays, *executor.grad_arrays, *executor.outputs]
    assert not names and all(x._is_unallocated() and (x.dtype, x.context) == (np.float16, mx.cpu(1)) for x in arrays)
    assert executor.outputs[0].shape == (2**30, 3)


def test_reshaped_and_shared_executors_have_the_same_weights():
    first = dense().simple_bind(mx.cpu(), data=X.shape)
    smaller = first.reshape(data=(2, 5))
    other = dense().simple_bind(mx.cpu(), shared_arg_names=list(weights()), shared_exec=first, data=(2, 5))
    first.copy_params_from({"data": X, **weights()})
    close(smaller.forward()[0], X[:2] @ W.T + B)
    close(first.outputs[0][:2], X[:2] @ W.T + B)
    close(other.forward(data=X[2:4])[0], X[2:4] @ W.T + B)
    assert other.grad_dict["fc_bias"] is first.grad_dict["fc_bias"]
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        first.reshape(data=(9, 5))
    with pytest.raises(mx.MXNetError, match=r"'fc_weight' would change .* partial_shaping"):
        first.reshape(data=(8, 4))


def test_bad_bindings_name_the_cure():
    ready, args = dense().simple_bind(mx.cpu(), data=X.shape), {"data": nd.array(X), **weights()}
    for act, message in [
        (lambda: dense().simple_bind(mx.cpu()), "shapes of data, fc_weight"),
        (lambda: dense().simple_bind([mx.cpu()], data=X.shape), "use a Module"),
        (lambda: dense().simple_bind(mx.cpu(), "writes", data=X.shape), "grad_req must be"),
        (lambda: dense().simple_bind(mx.cpu(), group2ctx={"a": mx.cpu(1)}, data=X.shape), "does not split"),
        (lambda: dense().bind(mx.cpu(), weights()), "no array for data"),
        (lambda: dense().bind(mx.cpu(1), args), r"'data' is on cpu\(0\)"),
        (lambda: dense().bind(mx.cpu(), args, {"data": nd.ones(1)}), "gradient of 'data'"),
        (lambda: ready.forward(data=X[:2]), r"'data' is bound with the shape \(8, 5\)"),
        (lambda: ready.copy_params_from({"fc_wieght": W}), "no argument 'fc_wieght'"),
        (lambda: ready.backward(nd.ones((8, 3))), "Call forward"),
        (lambda: (ready.forward(True), ready.backward()), "needs out_grads"),
    ]:
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            act()


def rebuilt(graph):
    """As simpledet does it."""
    content, made = json.loads(graph.tojson()), []
    for node in content["nodes"]:
        op = node["op"]
        home = sym.contrib if op.startswith("_contrib_") else sym._internal if op[0] == "_" else sym
        make = sym.var if op == "null" else getattr(home, op.removeprefix("_contrib_"))
        made.append(make(*[made[at][i] for at, i, _ in node["inputs"]], name=node["name"], **node.get("attrs", {})))
    return sym.Group([made[at][index] for at, index, _ in content["heads"]])


def with_sources(mx):
    x = sym.var("data", lr_mult=2, dtype="float32", init=mx.init.One())
    made = sym.arange(0, 5) * sym.full((5,), 3) + sym.zeros((5,)) + sym.random.uniform(shape=(5,))
    boxes = sym.contrib.box_iou(*sym.split(x, 2, axis=0), format="center")
    scaled = sym.UpSampling(sym.add_n(x, x).slice((0, None), (1, 2)), scale=2, sample_type="nearest")
    return sym.Group([2 / (x * x + 1) + made + (x > 0), boxes, sym.stack(scaled, scaled), sym.Cast(x, "float16")])


@pytest.mark.parametrize("build", [*GRAPHS, with_sources], ids=lambda build: build.__name__)
def test_a_graph_is_rebuilt_from_its_json_through_the_operators_names(build):
    graph = build(mx)
    assert json.loads(rebuilt(graph).tojson()) == json.loads(graph.tojson())


def test_a_graph_predicts_without_a_label_that_passes_through_other_operators():
    label = sym.split(sym.var("label"), 2)[0].reshape(-1) * sym.var("factor")
    block = gluon.SymbolBlock(sym.SoftmaxOutput(dense(), label), sym.var("data"))
    block.load_dict(weights())
    close(block(nd.array(X)), softmax())
    assert "factor" in gluon.SymbolBlock(block._graph, [sym.var("data"), sym.var("label")]).params


def test_a_monitor_sees_only_the_batches_and_names_that_it_asks_for():
    executor, monitor = classifier().simple_bind(mx.cpu(), data=X.shape), mx.mon.Monitor(2, nd.max, "fc")
    executor.copy_params_from({"data": X, "softmax_label": Y, **weights()})
    monitor.install(executor)
    seen = []
    for _ in range(2):
        monitor.tic()
        executor.forward(is_train=True)
        executor.backward()
        close(executor.grad_dict["fc_weight"], gradients()[0])
        seen.append({name: float(text) for _, name, text in monitor.toc()})
    assert seen == [pytest.approx({"fc_output": (X @ W.T + B).max(), "fc_weight": W.max(), "fc_bias": B.max()}), {}]
