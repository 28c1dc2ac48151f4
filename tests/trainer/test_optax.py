import numpy as np
import optax
import pytest

from gluonx import Trainer, autograd, nd
from gluonx.utils import split_and_load

from .runs import CPUS, compilations, give_gradient, parameter, values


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


def descend(trainer, *used):
    for param in used:
        give_gradient(param, 1)
    trainer.step(1, ignore_stale_grad=True)


def trained(transformation, **multipliers):
    param = parameter(**multipliers)
    trainer = Trainer([param], transformation)
    for _ in range(3):
        descend(trainer, param)
    return values(param)


@pytest.mark.parametrize(
    "make",
    [
        lambda rate, decay: optax.adamw(rate, weight_decay=decay),
        lambda rate, decay: optax.MultiSteps(optax.lion(rate, weight_decay=decay), 2),
        lambda rate, decay: optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, 0.9)),
        lambda rate, decay: optax.apply_if_finite(optax.inject_hyperparams(optax.adamw)(rate, weight_decay=decay), 1),
        lambda rate, decay: optax.lamb(rate),
        lambda rate, decay: optax.adafactor(rate),
    ],
)
@pytest.mark.parametrize("wd_mult", [0, 3])
def test_multipliers_act_as_another_rate_and_decay(make, wd_mult):
    want = trained(make(0.2, 0.5 * wd_mult))
    np.testing.assert_allclose(trained(make(0.1, 0.5), lr_mult=2, wd_mult=wd_mult), want, rtol=1e-5)


@pytest.mark.parametrize(
    ("transformation", "multiplier"),
    [
        (optax.contrib.schedule_free_sgd(0.1), "lr_mult"),
        (optax.MultiSteps(optax.chain(optax.sgd(0.1), optax.keep_params_nonnegative()), 2), "lr_mult"),
        (optax.contrib.prodigy(), "lr_mult"),
        (optax.lamb(0.1, weight_decay=0.1), "wd_mult"),
    ],
)
def test_a_multiplier_that_would_mean_something_else_is_refused_at_any_step(transformation, multiplier):
    param = parameter()
    trainer = Trainer([param], transformation)
    descend(trainer, param)
    before = values(param)
    setattr(param, multiplier, 2)
    with pytest.raises(ValueError, match=f"'w' has {multiplier}=2"):
        descend(trainer, param)
    assert values(param) == before


@pytest.mark.parametrize("first", [0, 1])
def test_a_rate_injected_as_an_integer_can_be_set_to_a_fraction(first):
    param = parameter()
    trainer = Trainer([param], optax.inject_hyperparams(optax.sgd)(learning_rate=first))
    trainer.set_learning_rate(0.25)
    descend(trainer, param)
    assert (trainer.learning_rate, values(param)[0]) == (0.25, 0.75)


def test_a_scheduled_rate_is_that_of_the_next_update():
    param, reported = parameter(), []
    trainer = Trainer([param], optax.inject_hyperparams(optax.sgd)(optax.linear_schedule(1.0, 0.0, 4)))
    for _ in range(3):
        reported.append(trainer.learning_rate)
        descend(trainer, param)
    assert (reported, values(param)[0]) == ([1, 0.75, 0.5], 1 - 2.25)


@pytest.mark.parametrize("compiled", [False, True])
def test_gathered_gradients_reach_a_parameter_that_sits_out_the_last_step(compiled):
    always, sometimes = parameter("always", [1]), parameter("sometimes", [1])
    trainer = Trainer([always, sometimes], optax.MultiSteps(optax.sgd(1.0), 2))
    step = trainer.compile(lambda x: x * always.data(), ignore_stale_grad=True)
    descend(trainer, always, sometimes)
    for _ in range(3):
        step(nd.ones(1)) if compiled else descend(trainer, always)
    assert (values(always), values(sometimes)) == ([-1], [0.5])


@pytest.mark.parametrize("route", ["loop", "compiled", "micro-batches", "uneven"])
def test_a_transformation_that_needs_the_loss_gets_the_mean(route):
    x = np.arange(1, 6 if route == "uneven" else 5, dtype="float32")
    param, polyak = parameter(value=[1], ctx=CPUS), optax.polyak_sgd(max_learning_rate=9)
    trainer = Trainer([param], polyak)

    def loss_of(shard):
        return (shard * param.data(shard.context)) ** 2 + 1

    if route == "loop":
        with autograd.record():
            losses = [loss_of(shard) for shard in split_and_load(x, CPUS)]
        autograd.backward(losses)
        with pytest.raises(ValueError, match="needs the loss"):
            trainer.step(len(x))
        trainer.step(len(x), loss=losses)
    else:
        trainer.compile(loss_of, micro_batches=1 + (route == "micro-batches"))(x)
    np.testing.assert_allclose(values(param), [1 - np.mean(x**2 + 1) / np.mean(2 * x**2)], rtol=1e-5)


def test_a_transformation_that_needs_more_is_refused():
    with pytest.raises(ValueError, match=r"cannot run.*value_fn"):
        trained(optax.lbfgs())
    with pytest.raises(ValueError, match="another shape"):
        trained(optax.contrib.dpsgd(0.1, 1.0, 0.0, 0))
    with pytest.raises(ValueError, match=r"does not fit.*\['w'\]"):
        trained(optax.adamw(0.1, mask={"weight": True}))


@pytest.mark.parametrize("named", [("a", "b"), ("a", "b", "frozen")])
def test_a_mask_may_name_frozen_parameters_or_leave_them_out(named):
    a, b, frozen = parameter("a"), parameter("b"), parameter("frozen", grad_req="null")
    trainer = Trainer([a, b, frozen], optax.add_decayed_weights(-2.0, mask=dict.fromkeys(named, True)))
    descend(trainer, a, b)
    b.grad_req = "null"
    descend(trainer, a)
    assert [values(each) for each in (a, b, frozen)] == [[1, 2], [0, -1], [1, 2]]
