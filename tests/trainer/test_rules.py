"""What the recorded cases cannot show: optimizers that MXNet lacks or gets wrong, resuming, and the compiled step."""

import io

import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import Trainer, nd, optimizer
from tests.common import close, rand

from ..parity.harness import normal
from .runs import CPUS, compilations, give_gradient, network, parameter, train, values

# Those with state on the host, randomness, or a state that is not plain arrays of the weight's shape.
UNUSUAL = {
    "nadam": {},
    "lars": {"momentum": 0.9, "eta": 0.5},
    "lbsgd": {"momentum": 0.9, "batch_scale": 2},
    "dcasgd": {"lamda": 2.0},
    "sgld": {},
}


def test_adamw_is_that_of_optax():
    ours, theirs = network(), network()
    options = {"learning_rate": 0.1, "wd": 0.3, "clip_gradient": 0.5, "epsilon": 0.01}
    reference = optax.chain(optax.clip(0.5), optax.adamw(0.1, eps=0.01, weight_decay=0.3))
    want = train(theirs, Trainer(theirs.collect_params(), reference), 4)
    close(train(ours, Trainer(ours.collect_params(), "adamw", options), 4), want)


@pytest.mark.parametrize("name", UNUSUAL)
def test_a_resumed_compiled_step_on_two_contexts_continues_the_loop(name):
    def start(ctx):
        net = network(ctx=ctx)
        return net, Trainer(net.collect_params(), name, UNUSUAL[name])

    first, trainer = start(None)
    train(first, trainer, 3)
    saved = io.BytesIO()
    trainer.save_states(saved)
    second, resumed = start(CPUS)
    for source, target in zip(first.collect_params().values(), second.collect_params().values(), strict=True):
        target.set_data(source.data())
    resumed.load_states(io.BytesIO(saved.getvalue()))
    for each in (trainer, resumed):
        each.set_learning_rate(0.02)
    mx.random.seed(1)
    want = train(first, trainer, 3)
    mx.random.seed(1)
    step = resumed.compile(lambda x: (second(x) - 1).square())
    for _ in range(3):
        step(normal(4, 2))
    close(np.concatenate([np.ravel(values(param)) for param in second.collect_params().values()]), want)
    assert step.compiled()


def test_sgld_adds_fresh_noise_of_variance_lr_without_compiling_again():
    sgld = optimizer.SGLD(learning_rate=0.25, wd=2, clip_gradient=1)
    grads, changes = [nd.full(10_000, 3)] * 2, []
    for step in range(2):
        weights = [nd.ones(10_000), nd.ones(10_000)]
        with compilations() as seen:
            sgld.update([0, 1], weights, grads, [None, None])
        assert not (step and seen)
        changes += [weight.asnumpy() - 1 for weight in weights]
    np.testing.assert_allclose(np.mean(changes, 1), -0.25 / 2 * (1 + 2), atol=0.02)
    np.testing.assert_allclose(np.cov(changes), 0.25 * np.eye(4), atol=0.02)


@pytest.mark.parametrize(("name", "rate", "gradient"), [("ftrl", 0, 1), ("ftml", 0, 1), ("adamax", 1, 0)])
def test_a_zero_that_mxnet_divides_by_changes_nothing(name, rate, gradient):
    param = parameter()
    give_gradient(param, gradient)
    Trainer([param], name, {"learning_rate": rate}).step(1)
    assert values(param) == [1, 2]


def test_lbsgd_uses_the_mean_of_the_gradients_that_it_gathered():
    param = parameter()
    trainer = Trainer([param], "lbsgd", {"learning_rate": 1, "batch_scale": 2, "warmup_epochs": 0})
    for gradient, expected in ((1, [1, 2]), (3, [-3, -2])):
        give_gradient(param, gradient)
        trainer.step(1)
        assert values(param) == expected


def test_dcasgd_has_momentum():
    weight, want, previous, momentum = nd.array(rand(0, 3)), rand(0, 3), rand(0, 3), 0
    updater = optimizer.get_updater(optimizer.DCASGD(0.9, 2.0, learning_rate=0.1, wd=0.2))
    for grad in rand(1, 3, 3):
        updater(0, nd.array(grad), weight)
        momentum = 0.9 * momentum - 0.1 * (grad + 0.2 * want + 2 * grad**2 * (want - previous))
        previous, want = want, want + momentum
    close(weight, want)


def test_group_adagrad_refuses_vectors_and_decay():
    with pytest.raises(ValueError, match="only matrices"):
        optimizer.contrib.GroupAdaGrad().create_state(0, nd.ones(2))
    with pytest.raises(ValueError, match="no weight decay"):
        optimizer.get_updater(optimizer.create("groupadagrad", wd=1))(0, nd.ones((2, 2)), nd.array(rand(0, 2, 2)))


def test_an_optimizer_that_aggregates_gets_lists_of_one_dtype():
    calls = []

    class Batched(optimizer.Optimizer):
        def update(self, indices, weights, grads, states):
            calls.append(indices)
            self._update_count(indices)
            for weight, grad, lr in zip(weights, grads, self._get_lrs(indices), strict=True):
                weight[:] -= lr * grad

    batched = Batched(learning_rate=1)
    batched.aggregate_num = 2
    params = [parameter(dtype=dtype) for dtype in ("float32", "float16", "float32", "float32")]
    for param in params:
        give_gradient(param, 1)
    Trainer(params, batched).step(1)
    assert (calls, list(map(values, params))) == ([[0, 2], [3], [1]], [[0, 1]] * 4)
