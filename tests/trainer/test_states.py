import collections
import io
import pickle
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import MXNetError, Trainer, nd

from .runs import CPUS, give_gradient, network, parameter, train, values


class Averaging(mx.optimizer.Optimizer):
    def __init__(self):
        super().__init__()
        self.calls = collections.defaultdict(int)
        self.shrink = lambda x: x / 2

    def create_state(self, index, weight):
        return {"mean": nd.zeros_like(weight), "seen": [0, np.zeros(1)]}

    def update(self, index, weight, grad, state):
        self.calls[index] += 1
        state["seen"][0] += 1
        state["mean"][:] = self.shrink(state["mean"] + grad)
        weight[:] -= self.lr * state["mean"] / (state["seen"][0] + self.calls[index])


class Decaying(mx.lr_scheduler.LRScheduler):
    def __call__(self, num_update):
        self.base_lr *= 0.9
        return self.base_lr


def adam_with(scheduler):
    return mx.optimizer.Adam(learning_rate=scheduler.base_lr, lr_scheduler=scheduler)


OPTIMIZERS = {
    "sgd": lambda: mx.optimizer.SGD(momentum=0.9),
    "centered": lambda: mx.optimizer.RMSProp(centered=True),
    "own": Averaging,
    "own-schedule": lambda: adam_with(Decaying()),
    "optax": lambda: optax.inject_hyperparams(optax.adamw)(optax.linear_schedule(0.1, 0.01, 5)),
}


def saved(trainer):
    stream = io.BytesIO()
    trainer.save_states(stream)
    return stream.getvalue()


def started(optimizer, steps=2):
    net = network()
    trainer = Trainer(net.collect_params(), optimizer)
    train(net, trainer, steps)
    return net, trainer


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_resume_with_other_prefixes_and_devices_before_shapes_are_known(name, tmp_path):
    net, trainer = started(OPTIMIZERS[name]())
    net.save_parameters(str(tmp_path / "net"))
    resumed = network(("z_", "y_"), CPUS[::-1])  # these sort the other way round
    resumed_trainer = Trainer(resumed.collect_params(), OPTIMIZERS[name]())
    resumed_trainer.load_states(io.BytesIO(saved(trainer)))
    resumed.load_parameters(str(tmp_path / "net"), ctx=CPUS[::-1])
    np.testing.assert_allclose(train(resumed, resumed_trainer, 3), train(net, trainer, 3), atol=1e-6)


def test_resume_on_another_device_continues_the_run(tmp_path):
    def build(ctx):
        net = network(ctx=ctx)
        schedule = mx.lr_scheduler.MultiFactorScheduler([4], factor=0.1, base_lr=0.1)
        return net, Trainer(net.collect_params(), "adam", {"learning_rate": 0.1, "lr_scheduler": schedule})

    net, trainer = build(CPUS[0])
    train(net, trainer, 3)
    net.save_parameters(str(tmp_path / "net.params"))
    trainer.save_states(str(tmp_path / "trainer.states"))
    resumed, resumed_trainer = build(CPUS[1])
    resumed.load_parameters(str(tmp_path / "net.params"), ctx=CPUS[1])
    resumed_trainer.load_states(str(tmp_path / "trainer.states"))
    np.testing.assert_array_equal(train(resumed, resumed_trainer, 3), train(net, trainer, 3))
    assert resumed_trainer.learning_rate == pytest.approx(0.01)


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("optimizer", ["sgd", optax.inject_hyperparams(optax.sgd)(1.0)], ids=["built-in", "optax"])
def test_a_set_rate_is_kept(optimizer, steps):
    net = network()
    trainer, other = (Trainer(net.collect_params(), optimizer) for _ in range(2))
    if steps:
        train(net, trainer, steps)
    trainer.set_learning_rate(0.125)
    other.load_states(io.BytesIO(saved(trainer)))
    assert other.learning_rate == 0.125
    train(net, other, 1)
    assert other.learning_rate == 0.125


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize(
    "optimizer",
    ["adam", optax.chain(optax.add_noise(0.1, 0.5, jax.random.key(0)), optax.adam(0.003))],
    ids=["built-in", "noisy-optax"],
)
def test_master_copies_wide_types_and_keys_resume_exactly(optimizer, dtype):
    def run(param, trainer):
        for _ in range(3):
            give_gradient(param, 0.1 * param.data())
            trainer.step(1)
        return values(param)

    param = parameter(dtype=dtype)
    trainer = Trainer([param], optimizer, {"multi_precision": True})
    twin = parameter(value=run(param, trainer), dtype=dtype)
    twin_trainer = Trainer([twin], optimizer)
    twin_trainer.load_states(io.BytesIO(saved(trainer)))
    assert run(twin, twin_trainer) == run(param, trainer)
    assert saved(twin_trainer) == saved(trainer)


def test_the_saved_schedule_replaces_another_with_a_warning():
    _, trainer = started(adam_with(mx.lr_scheduler.FactorScheduler(1, 0.5, base_lr=1)))
    _, other = started(adam_with(Decaying()))
    with pytest.warns(UserWarning, match="Decaying with FactorScheduler"):
        other.load_states(io.BytesIO(saved(trainer)))
    assert other.optimizer.lr_scheduler(3) == 0.25


def of_other_shapes():
    net = network(width=3)
    return saved(Trainer(net.collect_params(), "adam"))


@pytest.mark.parametrize(
    ("optimizer", "content", "message"),
    [
        ("adam", lambda: saved(started("sgd")[1]), "SGD.*Adam"),
        ("adam", lambda: saved(started(optax.adam(0.1))[1]), "optax.*Adam"),
        ("adam", lambda: saved(started(adam_with(Decaying()))[1]), "Decaying"),
        ("adam", of_other_shapes, r"'a_bias' has shape \(2,\), not the saved \(3,\)"),
        ("adam", lambda: saved(Trainer([parameter()], "adam")), "1 parameters"),
        ("adam", lambda: b"GLUONXTS\3\0\0\0", "version 3.*Upgrade"),
        ("adam", lambda: pickle.dumps(({}, None)), "pickle, but not of an optimizer"),
        ("adam", lambda: saved(started("adam")[1])[:-20], "truncated"),
        ("adam", lambda: saved(started("adam")[1]).replace(b'"counts"', b'"mounts"'), "damaged"),
        ("adam", lambda: saved(started("adam")[1]).replace(b"[", b"(", 1), "damaged"),
        (optax.adam(0.1), lambda: saved(started("adam")[1]), "Adam"),
        (optax.adam(0.1), lambda: saved(started(optax.sgd(0.1, 0.9))[1]), "another Optax"),
    ],
)
def test_a_failed_load_says_why_and_changes_nothing(optimizer, content, message, tmp_path):
    _, trainer = started(optimizer, steps=1)
    before = saved(trainer)
    (tmp_path / "bad").write_bytes(content())
    with pytest.raises(MXNetError, match=f"bad.*{message}"):
        trainer.load_states(tmp_path / "bad")
    assert saved(trainer) == before


@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.1)], ids=["built-in", "optax"])
def test_a_shape_that_was_deferred_is_checked_at_the_first_step(optimizer):
    net = network()
    trainer = Trainer(net.collect_params(), optimizer)
    trainer.load_states(io.BytesIO(saved(started(optimizer)[1])))
    with pytest.raises(ValueError, match=r"'a_weight' has shape \(2, 2\)"):
        train(net, trainer, 1, features=3)


def test_state_that_is_not_plain_data_is_refused(tmp_path):
    _, trainer = started(Averaging())
    trainer._updaters[0].states[0] = object()
    with pytest.raises(TypeError, match="object"):
        trainer.save_states(tmp_path / "states")
    assert not list(tmp_path.iterdir())


def test_version_1_always_opens():
    """The file is from two steps with gradient 1 of SGD with momentum 0.5 and FactorScheduler(2, 0.5, base_lr=1)."""
    param = parameter(value=[0, 0])
    trainer = Trainer([param], "sgd")
    trainer.load_states(Path(__file__).with_name("version1_sgd.bin"))
    give_gradient(param, 1)
    trainer.step(1)
    assert (values(param), trainer.optimizer.num_update) == ([-1.25, -1.25], 3)


def test_version_1_of_an_optax_state_always_opens():
    """The file is from two steps with gradient 1 of the same transformation."""
    param = parameter(value=[0, 0])
    trainer = Trainer([param], optax.trace(0.5))
    trainer.load_states(Path(__file__).with_name("version1_optax.bin"))
    give_gradient(param, 1)
    trainer.step(1)
    assert values(param) == [1.75, 1.75]


class Pair(mx.Block):
    def __init__(self, order, prefix=None):
        super().__init__(prefix)
        with self.name_scope():
            for name in order:
                setattr(self, name, mx.nn.Dense(1, in_units=1, use_bias=False, weight_initializer="zeros"))
        self.initialize()


def by_name(order, prefix=""):
    made = {name: parameter(prefix + name, [0]) for name in order}
    return made, list(made.values())


def by_path(order, prefix=None):
    net = Pair(order, prefix)
    return {name: getattr(net, name).weight for name in order}, net.collect_params(), net


def wrapped(order):
    made, _, inner = by_path(order)
    net = mx.nn.Sequential()
    net.add(inner)
    return made, net.collect_params(), net


def listed(order):
    made, params, net = by_path(order, "same_")
    net.p.collect_params()  # as in freezing a layer
    return made, list(params.values()), net


def numbered(first, order):
    made = {name: parameter(f"dense{first + 'pq'.index(name)}_weight", [0]) for name in order}
    return made, list(made.values())


REORDERED = {
    "names": (lambda: by_name("pq"), lambda: by_name("qp")),
    "keys": (lambda: 2 * (by_name("pq", "a")[0],), lambda: 2 * (by_name("qp", "b")[0],)),
    "prefixes": (lambda: by_name("pq", "one_"), lambda: by_name("qp", "other_")),
    "numbers": (lambda: numbered(8, "pq"), lambda: numbered(9, "qp")),
    "paths": (lambda: by_path("pq", "same_"), lambda: by_path("qp", "same_")),  # the layers' names change places
    "listed": (lambda: listed("pq"), lambda: listed("qp")),
    "wrapped": (lambda: by_path("pq"), lambda: wrapped("qp")),
}


@pytest.mark.parametrize("optimizer", ["sgd", "own", "optax"])
@pytest.mark.parametrize("kind", REORDERED)
def test_states_follow_their_parameters(kind, optimizer):
    def step(made, trainer, **gradients):
        for name, gradient in gradients.items():
            give_gradient(made[name], gradient)
        trainer.step(1, ignore_stale_grad=True)
        return {name: np.ravel(values(param)) for name, param in made.items()}

    (old, given, *_net), (new, regiven, *_other_net) = (make() for make in REORDERED[kind])
    trainer, resumed = (Trainer(params, OPTIMIZERS[optimizer]()) for params in (given, regiven))
    step(old, trainer, p=1, q=-3)
    step(old, trainer, p=2)
    for name, param in old.items():
        new[name].set_data(param.data())
    resumed.load_states(io.BytesIO(saved(trainer)))
    np.testing.assert_equal(step(new, resumed, p=1, q=1), step(old, trainer, p=1, q=1))


def test_the_states_of_other_parameters_are_refused():
    with pytest.raises(MXNetError, match=r"has \['q'\], and this Trainer has \['r'\]"):
        Trainer(by_name("pr")[1], "sgd").load_states(io.BytesIO(saved(Trainer(by_name("pq")[1], "sgd"))))
    net = Pair("pq")
    first, second = (Trainer(net.collect_params(f".*dense{number}"), "sgd") for number in range(2))
    with pytest.raises(MXNetError, match=r"p\.weight.*q\.weight"):
        second.load_states(io.BytesIO(saved(first)))


def test_networks_whose_automatic_names_have_changed_places_are_refused():
    nets = [Pair("p"), Pair("p")]
    first, second = (
        Trainer([p for net in each for p in net.collect_params().values()], "sgd") for each in (nets, nets[::-1])
    )
    with pytest.raises(MXNetError, match="changed places or numbers"):
        second.load_states(io.BytesIO(saved(first)))


def test_a_run_follows_the_parameters_that_only_its_trainer_has(tmp_path):
    (old, given), (new, regiven) = by_name("pq"), by_name("qp")
    old["p"].set_data(nd.ones(1))
    mx.save_run(tmp_path / "run", [], Trainer(given, "sgd"))
    mx.load_run(tmp_path / "run", [], Trainer(regiven, "sgd"))
    assert (values(new["p"]), values(new["q"])) == ([1], [0])


def test_loading_says_which_settings_of_a_schedule_it_replaces(recwarn):
    def trainer(length):
        return started(adam_with(mx.lr_scheduler.CosineScheduler(length, base_lr=0.1)), steps=length // 4)[1]

    states = saved(trainer(4))
    Trainer(network().collect_params(), adam_with(mx.lr_scheduler.CosineScheduler(4, base_lr=0.1))).load_states(
        io.BytesIO(states)
    )
    assert not recwarn
    with pytest.warns(UserWarning, match="CosineScheduler: max_update=10 by 4"):
        trainer(10).load_states(io.BytesIO(states))
