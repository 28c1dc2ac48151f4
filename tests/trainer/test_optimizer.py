import numpy as np
import pytest

from gluonx import Trainer, nd, optimizer

from .runs import give_gradient, network, parameter, train, values


@pytest.mark.parametrize("name", ["SGD", "NAG", "Adam", "RMSProp", "AdaGrad"])
def test_an_overridden_update_runs_and_can_call_the_original(name):
    calls = []

    class Watched(getattr(optimizer, name)):
        def update(self, index, weight, grad, state):
            calls.append(index)
            super().update(index, weight, grad, state)

    options = {"wd": 0.1} | ({"momentum": 0.9} if name in ("SGD", "NAG") else {})
    nets = network(), network()
    watched = train(nets[0], Trainer(nets[0].collect_params(), Watched(**options)), 2)
    np.testing.assert_allclose(watched, train(nets[1], Trainer(nets[1].collect_params(), name, options), 2), rtol=1e-6)
    assert calls == [0, 1, 2, 3] * 2


def test_an_overridden_rate_is_used():
    class Layerwise(optimizer.SGD):
        def _get_lr(self, index):
            return super()._get_lr(index) * (index + 1)

    params = [parameter(), parameter()]
    for param in params:
        give_gradient(param, 1)
    Trainer(params, Layerwise(learning_rate=1)).step(1)
    assert list(map(values, params)) == [[0, 1], [-1, 0]]


def test_registering_twice_takes_the_later_class(monkeypatch):
    monkeypatch.setattr(optimizer.Optimizer, "opt_registry", {})
    for _ in range(2):
        latest = optimizer.register(type("Mine", (optimizer.Optimizer,), {}))
    assert type(Trainer([], "MINE", {"wd": 2}).optimizer) is latest


def test_momentum_can_be_switched_on_and_off():
    param = parameter()
    trainer = Trainer([param], "sgd", {"learning_rate": 1})
    for momentum in (0, 0.5, 0.5, 0):
        trainer.optimizer.momentum = momentum
        give_gradient(param, 1)
        trainer.step(1)
    assert values(param)[0] == 1 - (1 + 1 + 1.5 + 1)


def test_float16_adam_survives_gradients_whose_squares_underflow():
    param = parameter(dtype="float16")
    give_gradient(param, 1e-4)
    Trainer([param], "adam", {"learning_rate": 0.5}).step(1)
    np.testing.assert_allclose(values(param), [0.5, 1.5], atol=5e-3)


def test_multipliers_by_index_name_and_parameter():
    sgd = optimizer.SGD(learning_rate=1, wd=1, param_idx2name={0: "a_weight", 1: "a_bias", 2: "a_gamma"})
    sgd.set_lr_mult({0: 2, "a_weight": 9, "a_bias": 3})
    assert (sgd._get_lrs([0, 1, 2, 3]), sgd._get_wds([0, 1, 2, 3])) == ([2, 3, 1, 1], [1, 0, 1, 1])
    Trainer([parameter(lr_mult=5), parameter("b"), parameter("c")], sgd)
    sgd.set_lr_mult({0: 2, "b": 7})
    assert sgd._get_lrs([0, 1, 2]) == [5, 7, 1]


def test_an_updater_continues_from_its_bytes():
    first, second = (optimizer.get_updater(optimizer.Adam(learning_rate=rate)) for rate in (0.1, 9))
    weight = nd.ones(2)
    first(0, nd.ones(2), weight)
    second.set_states(first.get_states(dump_optimizer=True))
    twin = weight.copy()
    first(0, weight * 3, weight)
    second([0], [twin * 3], [twin])
    np.testing.assert_array_equal(twin.asnumpy(), weight.asnumpy())


def test_update_refuses_what_does_not_fit():
    with pytest.raises(ValueError, match="one shape"):
        optimizer.SGD().update(0, nd.ones(2), nd.ones(1), None)
    with pytest.raises(ValueError, match="create_state"):
        optimizer.Adam().update(0, nd.ones(2), nd.ones(2), None)
