import contextlib
import copy

import jax
import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import Trainer, autograd, nd, nn
from gluonx.parameter import DeferredInitializationError

from ..parity.harness import normal
from .runs import CPUS, compilations, give_gradient, network, parameter, train, values


class Descent(mx.optimizer.Optimizer):
    def update(self, index, weight, grad, state):
        self._update_count(index)
        weight[:] -= self._get_lr(index) * self.rescale_grad * grad


@pytest.fixture(params=["built-in", "own", "optax"])
def descent(request):
    """Makes a Trainer that subtracts the gradient, by each of the three routes."""

    def build(params, multi_precision=False):
        if request.param == "optax":
            transformation = optax.inject_hyperparams(optax.sgd)(1.0)
            return Trainer(params, transformation, {"multi_precision": multi_precision})
        kind = Descent if request.param == "own" else mx.optimizer.SGD
        return Trainer(params, kind(learning_rate=1, multi_precision=multi_precision))

    return build


def test_step_sums_the_contexts_and_leaves_the_parts(descent):
    param = parameter(ctx=CPUS)
    held = param.data(CPUS[0]), param.data(CPUS[0]).asjax()
    give_gradient(param, 1, 3)
    descent([param, param]).step(2)
    assert values(param) == held[0].asnumpy().tolist() == [-1, 0]
    assert held[1].tolist() == [1, 2]
    assert [grad.asnumpy()[0] for grad in param.list_grad()] == [1, 3]


def test_gradients_can_be_edited_between_allreduce_and_update(descent):
    param = parameter(ctx=CPUS)
    trainer = descent([param])
    give_gradient(param, 1, 3)
    trainer.allreduce_grads()
    assert [grad.asnumpy()[0] for grad in param.list_grad()] == [4, 4]
    param.grad(CPUS[0])[1] = 0
    trainer.update(1)
    assert values(param) == [-3, 2]


@pytest.mark.parametrize("again", [False, True])
def test_a_step_after_allreduce_sums_only_new_gradients(descent, again):
    param = parameter(ctx=CPUS)
    trainer = descent([param])
    give_gradient(param, 1, 3)
    trainer.allreduce_grads()
    if again:
        give_gradient(param, 2, 3)
    trainer.step(1)
    assert values(param)[0] == (-4 if again else -3)


def test_update_after_a_sum_by_hand(descent):
    param = parameter(ctx=CPUS)
    give_gradient(param, 4, 4)
    descent([param]).update(1)
    assert values(param) == [-3, -2]


def test_allreduce_sums_written_gradients_but_not_used_ones():
    param = parameter(ctx=CPUS)
    trainer = Trainer([param], "sgd")
    for grad in param.list_grad():
        grad[:] = 1
    trainer.allreduce_grads()
    assert param.grad(CPUS[1]).asnumpy()[0] == 2
    give_gradient(param, 1, 3)
    for _ in range(2):
        trainer.allreduce_grads()
        trainer.update(1, ignore_stale_grad=True)
    assert param.grad(CPUS[1]).asnumpy()[0] == 4


def test_stale_gradients_raise_before_any_change_or_are_left_out(descent):
    used, half, unused = params = [parameter(ctx=CPUS) for _ in range(3)]
    trainer = descent(params)
    for param in params:
        give_gradient(param, 1, 1)
    trainer.step(2)
    give_gradient(used, 1, 1)
    give_gradient(half, None, 5)
    with pytest.raises(UserWarning, match=r"'w' on context cpu\(0\).*ignore_stale_grad"):
        trainer.step(1)
    assert values(used) == [0, 1]
    trainer.step(1, ignore_stale_grad=True)
    assert [values(param) for param in (used, half, unused)] == [[-2, -1], [-5, -4], [0, 1]]


def test_multipliers_rates_and_grad_req_are_read_at_each_step(descent):
    first, second = parameter(), parameter(grad_req="null")
    trainer = descent([first, second])
    give_gradient(first, 1)
    trainer.step(1)
    first.grad_req, second.grad_req, second.lr_mult = "null", "write", 4
    trainer.set_learning_rate(0.5)
    give_gradient(second, 1)
    trainer.step(1)
    assert (values(first), values(second), trainer.learning_rate) == ([0, 1], [-1, 0], 0.5)


def test_a_layer_that_never_ran(descent):
    layer, param = nn.Dense(2, use_bias=False), parameter()
    layer.initialize()
    trainer = descent([layer.weight, param])
    give_gradient(param, 1)
    with pytest.raises(DeferredInitializationError):
        trainer.step(1)
    trainer.step(1, ignore_stale_grad=True)
    assert values(param) == [0, 1]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_master_copy_gathers_small_steps_and_sees_set_data(descent, dtype):
    param = parameter(value=[2, 2], dtype=dtype, ctx=CPUS)
    trainer = descent([param], multi_precision=True)
    for step in range(64):
        give_gradient(param, 1, 1)
        trainer.step(2**13)
        if step == 31:
            param.set_data(nd.array([values(param)[0], 16]))
    assert values(param) == [2 - 2**-6, 16 - 2**-7 if dtype == "float16" else 16]


def test_float64_keeps_its_precision_beside_float32(descent):
    wide, narrow = parameter(dtype="float64", ctx=CPUS), parameter(ctx=CPUS)
    give_gradient(wide, 1, 1)
    give_gradient(narrow, 1, 1)
    descent([wide, narrow]).step(2e12)
    assert (values(wide), values(narrow)) == ([1 - 1e-12, 2 - 1e-12], [1, 2])
    assert (wide.list_data()[1].dtype, narrow.list_data()[1].dtype) == (np.float64, np.float32)


@pytest.mark.parametrize("kind", ["built-in", "optax"])
def test_state_follows_a_move_and_a_cast(kind):
    param = parameter()
    options = {"multi_precision": True}
    if kind == "optax":
        trainer = Trainer([param], optax.sgd(1.0, 0.5), options)
    else:
        trainer = Trainer([param], "sgd", {"learning_rate": 1, "momentum": 0.5, **options})
    for dtype, ctx in [("float32", CPUS[0]), ("float16", CPUS[1]), ("float64", CPUS[0])]:
        param.cast(dtype)
        param.reset_ctx(ctx)
        give_gradient(param, 1)
        trainer.step(1)
    assert values(param) == [1 - 4.25, 2 - 4.25]


def test_tied_weight_is_updated_once_on_two_devices():
    w, x = 0.5 * normal(3, 3), normal(4, 3)
    first = nn.Dense(3, in_units=3, use_bias=False)
    first.initialize(mx.init.Constant(w), ctx=CPUS)
    net = nn.HybridSequential()
    net.add(first, nn.Dense(3, in_units=3, use_bias=False, params=first.params))
    trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1}, update_on_kvstore=False)
    for _ in range(2):
        with autograd.record():
            losses = [0.5 * net(shard).square().sum() for shard in mx.gluon.utils.split_and_load(nd.array(x), CPUS)]
        autograd.backward(losses)
        trainer.allreduce_grads()
        trainer.update(4)
        hidden = x @ w.T
        out = hidden @ w.T
        w = w - 0.1 * (out.T @ hidden + (out @ w).T @ x) / 4
    for layer in net:
        np.testing.assert_allclose(values(layer.weight), w, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.1)], ids=["built-in", "optax"])
def test_a_deep_copy_trains_alone(optimizer):
    net = network()
    trainer = Trainer(net.collect_params(), optimizer)
    train(net, trainer, 1)
    twin = copy.deepcopy((net, trainer))
    np.testing.assert_array_equal(train(*twin, 2), train(net, trainer, 2))


def test_one_program_serves_all_parameters_and_all_numbers():
    params = [parameter(value=np.ones((7, size))) for size in range(1, 4)]
    trainer = Trainer(params, "rmsprop")
    optimizer = trainer.optimizer
    counts = []
    for step in range(1, 4):
        for param in params:
            give_gradient(param, 1)
        with compilations() as seen, jax.transfer_guard_device_to_host("disallow"):
            trainer.step(step)
        counts.append(len(seen))
        trainer.set_learning_rate(step)
        optimizer.wd = optimizer.gamma1 = optimizer.clip_gradient = optimizer.clip_weights = step / 10
        params[0].lr_mult = params[1].wd_mult = step
    assert counts == [1, 0, 0]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda p: Trainer([p.data()], "sgd"), ValueError, "NDArray"),
        (lambda p: Trainer([p], "adamm"), ValueError, "'adamm'.*adam"),
        (lambda p: Trainer([p], "sgd", {"rate": 1}), TypeError, "'rate'"),
        (lambda p: Trainer([p], "sgd", {"learning_rate": "1"}), TypeError, "learning_rate"),
        (lambda p: Trainer([p], optax.adam), TypeError, "optax.adam"),
        (lambda p: Trainer([p], mx.optimizer.SGD), TypeError, r"SGD\(\)"),
        (lambda p: Trainer([p], mx.optimizer.SGD(), {"wd": 1}), AssertionError, "optimizer_params"),
        (lambda p: Trainer([p], optax.sgd(1), {"wd": 1}), ValueError, "wd"),
        (lambda p: Trainer([p], "sgd", kvstore="dist_async"), NotImplementedError, "dist_sync"),
        (lambda p: Trainer([p], "sgd", kvstore="dist_sync"), ValueError, "distributed.initialize"),
        (lambda p: Trainer([p], "sgd", kvstore="gpu"), ValueError, "kvstore"),
        (lambda p: Trainer([p], "sgd", compression_params={"type": "2bit"}), NotImplementedError, "compress"),
        (lambda p: Trainer([p, parameter("v", ctx=CPUS)], "sgd"), AssertionError, "'v' is on"),
        (lambda p: Trainer([mx.Parameter("v", shape=1)], "sgd").step(1), RuntimeError, "initialize"),
        (lambda p: Trainer([p], "sgd").step(0), ValueError, "batch_size"),
        (lambda p: Trainer([p], "sgd", {"lr_scheduler": float}).set_learning_rate(1), UserWarning, "lr_scheduler"),
    ],
)
def test_mistakes_are_explained(action, error, message):
    with pytest.raises(error, match=message):
        action(parameter())


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("contexts", [1, 2])
def test_a_subclass_that_overrides_the_reduction_and_the_update_is_obeyed(contexts, compiled):
    class Halving(Trainer):
        updates = 0

        def _allreduce_grads(self):
            super()._allreduce_grads()
            for grad in self._params[0].list_grad():
                grad[:] *= 0.5

        def _update(self, ignore_stale_grad=False):
            self.updates += 1
            super()._update(ignore_stale_grad)

    param = parameter(value=[0], ctx=CPUS[:contexts])
    trainer = Halving([param], "sgd", {"learning_rate": 1})
    if compiled:
        trainer.compile(lambda x: x * param.data())(nd.ones(contexts))
    else:
        give_gradient(param, *[1] * contexts)
        trainer.step(contexts)
    assert (values(param), trainer.updates) == ([-0.5], 1)


@pytest.mark.filterwarnings("ignore:.*unregistered")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("cure", [None, "frozen", "another trainer"])
def test_a_layer_in_a_list_is_never_left_untrained_unseen(cure, compiled):
    class Net(mx.Block):
        def __init__(self):
            super().__init__()
            self.head, self.body = mx.nn.Dense(1, in_units=1), [mx.nn.Dense(1, in_units=1)]

        def forward(self, x):
            return self.head(self.body[0](x))

    net = Net()
    net.initialize(), net.body[0].initialize()
    if cure == "frozen":
        net.body[0].collect_params().setattr("grad_req", "null")
    elif cure:
        Trainer(net.body[0].collect_params(), "sgd")
    trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    with contextlib.nullcontext() if cure else pytest.raises(ValueError, match=r"'body\.0\.weight'.*never be trained"):
        if compiled:
            trainer.compile(net)(nd.ones((1, 1)))
        else:
            with autograd.record():
                loss = net(nd.ones((1, 1)))
            loss.backward()
            trainer.step(1)
    assert values(net.head.bias) == [-1 if cure else 0]
