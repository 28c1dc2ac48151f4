import numpy as np
import optax
import pytest

from gluonx import Trainer

from .runs import compilations, give_gradient, parameter, values


@pytest.mark.parametrize(
    "transformation",
    [
        optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(0.1, momentum=0.9)),
        optax.adamw(optax.linear_schedule(0.1, 0.01, 3), weight_decay=0.5, mask={"a_weight": True, "a_bias": False}),
        optax.multi_transform({"x": optax.adam(0.1), "y": optax.set_to_zero()}, {"a_weight": "x", "a_bias": "y"}),
        optax.MultiSteps(optax.adam(0.1), 2),
        optax.apply_if_finite(optax.adafactor(0.1), 2),
    ],
    ids=["global-norm", "masked", "labelled", "accumulating", "adafactor"],
)
def test_equals_optax_used_directly(transformation):
    weights = {"a_weight": np.array([[1, 2]], "float32"), "a_bias": np.array([3], "float32")}
    params = [parameter(name, value) for name, value in weights.items()]
    trainer, state = Trainer(params, transformation, {"rescale_grad": 2}), transformation.init(weights)
    for _ in range(4):
        for param in params:
            give_gradient(param, param.data() + 1)
        trainer.step(4)
        changes, state = transformation.update({name: (w + 1) / 2 for name, w in weights.items()}, state, weights)
        weights = optax.apply_updates(weights, changes)
    for param in params:
        np.testing.assert_allclose(values(param), weights[param.name], rtol=1e-5)


@pytest.mark.parametrize("frozen", [False, True], ids=["stale", "frozen"])
def test_a_parameter_that_sits_out_keeps_its_weight_and_state(frozen):
    busy, resting = parameter(), parameter()
    trainer = Trainer([busy, resting], optax.sgd(1.0, momentum=0.5))
    for rest in (False, True, False):
        resting.grad_req = "null" if rest and frozen else "write"
        give_gradient(busy, 1)
        give_gradient(resting, None if rest else 1)
        trainer.step(1, ignore_stale_grad=True)
    assert (values(busy)[0], values(resting)[0]) == (1 - 4.25, 1 - 2.5)


def test_an_injected_rate_is_set_without_compiling():
    param = parameter()
    trainer = Trainer([param], optax.chain(optax.clip(9), optax.inject_hyperparams(optax.sgd)(0.5, momentum=0.0)))
    assert trainer.learning_rate == 0.5
    counts = []
    for rate in (1, 2, 4):
        give_gradient(param, 1)
        with compilations() as seen:
            trainer.set_learning_rate(rate)
            trainer.step(1)
        counts.append(len(seen))
    assert (values(param)[0], counts[1:]) == (-6, [0, 0])


def test_a_rate_that_is_hidden_or_scheduled_cannot_be_set():
    with pytest.raises(ValueError, match="inject_hyperparams"):
        Trainer([parameter()], optax.sgd(1.0)).set_learning_rate(1)
    scheduled = Trainer([parameter()], optax.inject_hyperparams(optax.sgd)(optax.linear_schedule(2.0, 0, 4)))
    assert scheduled.learning_rate == 2
    with pytest.raises(UserWarning, match="schedule"):
        scheduled.set_learning_rate(1)


def test_wd_mult_is_not_dropped_silently():
    param = parameter(wd_mult=0)
    give_gradient(param, 1)
    with pytest.warns(UserWarning, match="wd_mult"):
        Trainer([param], optax.adamw(0.1)).step(1)
