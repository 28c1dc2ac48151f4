import logging

import numpy as np
import pytest

import gluonx as mx
from gluonx import nd, sym
from tests.common import close, compilations
from tests.module.graphs import SHAPES, TWO, B, W, X, Y, batch, bound, classifier, dense, gradients, softmax, weights


@pytest.mark.parametrize(("contexts", "kvstore"), [(TWO[:1], "local"), (TWO, "device"), (TWO, None)])
def test_fit_takes_the_steps_of_momentum_sgd_on_the_mean_gradient(contexts, kvstore, tmp_path):
    module, seen = mx.mod.Module(classifier(weight=sym.var("fc_weight", lr_mult=2)), context=contexts), []
    module.fit(
        mx.io.NDArrayIter(X, Y, batch_size=8),
        num_epoch=3,
        kvstore=kvstore,
        arg_params=weights() | {"of_another_network": nd.ones(1)},
        optimizer_params={"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1},
        batch_end_callback=lambda p: seen.append((p.epoch, p.nbatch, p.locals["self"] is module)),
        epoch_end_callback=mx.callback.module_checkpoint(module, tmp_path / "net", 2, True),
    )
    resumed = mx.mod.Module.load(tmp_path / "net", 2, load_optimizer_states=True)
    resumed.bind(*SHAPES)
    resumed.init_optimizer(optimizer_params={"learning_rate": 0.1, "momentum": 0.9, "wd": 0.1})
    resumed.forward_backward(batch())
    resumed.update()
    w, b, w_step, b_step = W, B, 0, 0
    for _ in range(3):
        dw, db = gradients(w, b)
        w_step, b_step = 0.9 * w_step - 0.2 * (dw / 8 + 0.1 * w), 0.9 * b_step - 0.1 * db / 8  # a bias has no decay
        w, b = w + w_step, b + b_step
    for each in (module, resumed):
        close(each.get_params()[0]["fc_weight"], w)
        close(each.get_params()[0]["fc_bias"], b)
    assert seen == [(0, 0, True), (1, 0, True), (2, 0, True)]


def test_an_optimizer_object_keeps_its_own_scale_decays_everything_and_follows_its_lr():
    module = bound(classifier(weight=sym.var("fc_weight", lr_mult=2)))
    before, optimizer = module.get_params()[0], mx.optimizer.SGD(learning_rate=1.0, wd=0.1, rescale_grad=0.5)
    with pytest.warns(UserWarning, match="rescale_grad"):
        module.init_optimizer("device", optimizer)
    optimizer.lr *= 0.1
    module.forward_backward(batch())
    module.update()
    for name, start, gradient in zip(weights(), (W, B), gradients(), strict=True):
        close(module.get_params()[0][name], start - 0.1 * (0.5 * gradient + 0.1 * start))
        close(before[name], start)


@pytest.mark.parametrize("is_marked", [False, True])
def test_sync_batchnorm_pools_by_node_and_batchnorm_does_not(is_marked):
    x, marks = sym.var("data"), {"force_mirroring": str(is_marked)}
    pooled = [sym.contrib.SyncBatchNorm(y, key="same", ndev=2, eps=1e-5, attr=marks) for y in (x, x * x)]
    graph = sym.Group([*pooled, sym.BatchNorm(x, eps=1e-5, name="bn")])
    module = mx.mod.Module(graph, label_names=None, context=TWO)
    module.bind([("data", X.shape)], inputs_need_grad=True)
    module.init_params()
    module.forward(mx.io.DataBatch([nd.array(X)]))
    module.backward([nd.array(X[::-1])])

    def normal(x):
        return (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)

    wanted = normal(X), normal(X * X), np.vstack([normal(X[:4]), normal(X[4:])])
    for got, want in zip(module.get_outputs(), wanted, strict=True):
        close(got, want, 1e-4)
    head = X[::-1] - X[::-1].mean(0) - normal(X) * (X[::-1] * normal(X)).mean(0)
    close(module.get_input_grads()[0], head / np.sqrt(X.var(0) + 1e-5), 1e-4)
    close(module.get_params()[1]["bn_moving_mean"], 0.1 * X.mean(0))


def test_a_module_predicts_without_labels_and_keeps_the_programs_of_each_shape():
    module = bound(sym.SoftmaxOutput(dense(), sym.Reshape(sym.var("softmax_label"), shape=(-1,))))

    def run():
        for rows in (8, 4):
            module.forward(mx.io.DataBatch((nd.array(X[:rows]),)), is_train=False)
            close(module.get_outputs()[0], softmax()[:rows])
        module.forward_backward(batch())
        close(sum(each.asnumpy() for each in module._exec_group.grad_arrays[0]), gradients()[0])

    run()
    with compilations() as names:
        run()
    assert not names


def test_labels_count_again_after_a_batch_without_them():
    module = bound(sym.pick(dense(), sym.var("softmax_label")), for_training=False)
    module.forward(mx.io.DataBatch([nd.array(X[:4])]))
    module.forward(batch())
    close(module.get_outputs()[0], (X @ W.T + B)[np.arange(8), Y.astype(int)])


def test_binding_again_or_sharing_keeps_the_parameters_and_the_optimizer():
    first, second = bound(classifier(), for_training=False), mx.mod.Module(classifier(), context=TWO)
    first.bind(*SHAPES, force_rebind=True, grad_req="add")
    first.init_optimizer(optimizer_params={"learning_rate": 8.0})
    second.bind(*SHAPES, shared_module=first)
    first.forward_backward(batch())
    second.forward_backward(batch())
    second.update()
    close(first.get_params()[0]["fc_bias"], B - 2 * gradients()[1])


@pytest.mark.parametrize("on_store", [True, False])
def test_a_module_can_be_made_from_an_executor_group_and_the_store_helpers(on_store):
    class Mine(mx.module.base_module.BaseModule):
        def forward(self, data_batch, is_train=None):
            group.forward(data_batch, is_train)

        def backward(self, out_grads=None):
            group.backward(out_grads=out_grads)

    shapes = mx.module.base_module._parse_data_desc(["data"], ["softmax_label"], *SHAPES)
    names, module, metric = list(weights()), Mine(logger=logging), mx.metric.Accuracy()
    group = mx.module.executor_group.DataParallelExecutorGroup(
        classifier(), TWO, [1, 1], *shapes, names, True, False, None, fixed_param_names=["fc_bias"]
    )
    group.set_params(weights(), {})
    store, optimizer = mx.model._create_kvstore("local", 2, weights())[0], mx.optimizer.SGD(learning_rate=0.1)
    mx.model._initialize_kvstore(store, group.param_arrays, weights(), names, update_on_kvstore=on_store)
    module.forward_backward(batch())
    group.update_metric(metric, batch().label, False)
    if on_store:
        store.set_optimizer(optimizer)
        mx.model._update_params_on_kvstore(group.param_arrays, group.grad_arrays, store, group.param_names)
    else:
        updater = mx.optimizer.get_updater(optimizer)
        mx.model._update_params(group.param_arrays, group.grad_arrays, updater, 2, store, group.param_names)
    assert not module.binded and group.batch_size == 8 and group.grad_arrays[1] == [None, None]
    assert metric.get()[1] == np.mean(softmax().argmax(1) == Y)
    for executor in group.execs:
        close(executor.arg_dict["fc_weight"], W - 0.1 * gradients()[0])
        close(executor.arg_dict["fc_bias"], B)


def test_fit_takes_a_metric_that_keeps_no_global_sums(caplog):
    class Rows(mx.metric.EvalMetric):
        def reset(self):
            self.sum_metric = self.num_inst = 0

        def update(self, labels, preds):
            self.sum_metric, self.num_inst = self.sum_metric + len(preds[0]), self.num_inst + 1

    with caplog.at_level(logging.INFO):
        mx.mod.Module(classifier(), context=TWO).fit(
            mx.io.NDArrayIter(X, Y, 8), eval_metric=[Rows("rows")], num_epoch=1
        )
    assert "Epoch[0] Train-rows=4.000000" in caplog.messages


def test_speedometer_logs_the_metric_of_each_stretch_and_accepts_none(caplog):
    metric, speedometer = mx.metric.Loss(name="cost"), mx.callback.Speedometer(8, 2)
    with caplog.at_level(logging.INFO):
        for n in range(7):
            metric.update(None, [nd.array([n])])
            speedometer(mx.model.BatchEndParam(epoch=0, nbatch=n, eval_metric=metric if n < 5 else None, locals={}))
    assert [line.partition("samples/sec")[2] for line in caplog.messages] == ["\tcost=1.000000", "\tcost=3.500000", ""]
    assert caplog.messages[1].startswith("Epoch[0] Batch [2-4]\tSpeed: ")


def test_mistakes_name_the_cure_and_change_nothing():
    module = bound(classifier())
    for act, message in [
        (lambda: mx.mod.Module(classifier(), ["images"]), "data_names has .* may be \\['data', 'softmax_label'"),
        (lambda: mx.mod.Module(classifier()).forward(batch()), r"Call its bind\(\)"),
        (module.update, r"Call its init_optimizer\(\)"),
        (lambda: module.set_params({"fc_bias": nd.zeros(3)}, {}), "no value for fc_weight"),
        (lambda: module.set_params({"fc_bias": nd.zeros(3), "fc_weight": nd.zeros(3)}, {}), "'fc_weight' is bound"),
        (lambda: module.set_params({"fc_bais": nd.zeros(3)}, {}, allow_missing=True), "no parameter 'fc_bais'"),
        (lambda: module.forward(mx.io.DataBatch([nd.ones((8, 6))])), "parameter 'fc_weight' would be"),
        (lambda: module.forward(mx.io.DataBatch([nd.ones((1, 5))])), "fewer contexts"),
        (lambda: module.forward(mx.io.DataBatch([nd.ones((8, 5))], [nd.ones(6)])), "one batch size"),
        (module.get_input_grads, "inputs_need_grad"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=message):
            act()
    close(module.predict(X), softmax())
