"""Recomputing changes nothing but memory, by every route."""

import copy
import functools
import gc
import pickle

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx._compiler import Candidate, Segment, Step
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, leaf, rand
from tests.compiler.programs import compilations
from tests.memory import models
from tests.memory.models import chain, held_after_forward, ready, sequence, step
from tests.parallel import setups


@pytest.fixture(autouse=True)
def fewer_trials(monkeypatch):
    monkeypatch.setattr("gluonx.memory._planner._NEAR_LEAST", (1.0, 1.25))


def same(got, want):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        close(one, other, 2e-4)


@functools.cache
def plain(make):
    """The results of a step without recomputation, and the bytes that it holds."""
    net, x = ready(make)
    net.hybridize()
    return [each.asnumpy() for each in step(net, x)], held_after_forward(net, x)


def check_recomputed(net, x, make):
    """A step gives the results of the plain one, and holds less."""
    got = step(net, x)
    want, held = plain(make)
    same(got, want)
    assert held_after_forward(net, x) < held


def tape_nodes(array):
    """The recorded calls that an array depends on."""
    found, entries = set(), [array._entry]
    while entries:
        node, _ = entries.pop()
        if hasattr(node, "parents") and node not in found:
            found.add(node)
            entries += filter(None, node.parents)
    return found


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("policy", [None, "dots_saveable"])
def test_remat_keeps_gradients_masks_statistics_and_names(policy, hybridize):
    net, x = ready(lambda: chain(wrap=lambda block: block.remat(policy)))
    net.hybridize(hybridize)
    check_recomputed(net, x, chain)
    assert list(net._collect_params_with_prefix()) == list(chain()._collect_params_with_prefix())


@pytest.mark.parametrize("make", [chain, models.Flat, models.Concatenating, models.UNet, models.Transformer])
def test_any_forward_can_be_planned(make):
    net, x = ready(make)
    x.attach_grad()
    plan = mx.memory.plan(net, x, budget="min")
    assert plan.peak_bytes < plan.baseline_bytes
    assert plan.extra_flops <= 0.5
    net.hybridize(memory_budget=plan)
    check_recomputed(net, x, make)


def in_stages(make, monkeypatch):
    """Check a step that is planned as a long program. Gives the numbers of segments, tape nodes and compilations."""
    trials = []

    def least_memory(planner, flops_limit):
        trials.append(planner.trial(len(planner.pareto_front) - 1))
        return trials

    monkeypatch.setattr("gluonx.memory._planner.LONG_PROGRAM", 0)
    monkeypatch.setattr("gluonx.memory._planner.Planner._smallest", least_memory)
    gc.collect()  # a network like it that is still alive would lend it its plan
    plain(make)  # so that its compilations are not counted
    net, x = ready(make)
    net.hybridize(memory_budget="min")
    with compilations() as modules:
        check_recomputed(net, x, make)
    with autograd.record():
        nodes = tape_nodes(net(x))
    [trial] = trials
    forward = f"module @jit_{type(net).__name__}_forward "
    return len(trial.candidate.steps()), len(nodes), sum(forward in module for module in modules)


@pytest.mark.parametrize("make", [chain, models.UNet])
def test_a_long_program_is_recorded_in_stages(make, monkeypatch):
    segments, nodes, compiled = in_stages(make, monkeypatch)
    assert 1 < nodes <= segments  # the output does not depend on a stage that only updates running statistics
    assert 1 < compiled <= segments  # training reuses the planner's compilations, also of stages with Dropout


def test_stages_that_compute_the_same_are_compiled_once(monkeypatch):
    segments = [*(Segment(start, start + 4, "full") for start in range(0, 24, 4)), Segment(24, 25, "keep")]
    evenly = Candidate(0, 0, lambda: [Step(segment, 0, 0, 0) for segment in segments])
    monkeypatch.setattr("gluonx.memory._planner.search", lambda chain: [None, evenly])
    assert in_stages(models.Flat, monkeypatch) == (7, 7, 2)


def test_a_plain_block_takes_a_budget_over_nested_remats():
    def make():
        net = nn.Sequential()
        net.add(chain(wrap=lambda block: block.remat()).remat())
        return net

    net, x = ready(make)
    net.hybridize(memory_budget="1GiB")
    check_recomputed(net, x, chain)


def test_backward_uses_the_mask_of_forward():
    x = leaf(np.ones(1000))
    with autograd.record():
        y = nn.Dropout(0.5).remat()(x)
    y.backward()
    close(x.grad, y)
    assert 400 < (y == 0).sum() < 600


def test_second_order():
    x = leaf([0.3, -1.0])
    with autograd.record():
        [slope] = autograd.grad(nn.HybridLambda("sin").remat()(x), [x], create_graph=True)
    slope.backward()
    close(x.grad, -np.sin([0.3, -1.0]))


CLONES = {"copy": copy.copy, "deepcopy": copy.deepcopy, "pickle": lambda net: pickle.loads(pickle.dumps(net))}
# How to turn recomputation on, and off again.
SETTINGS = {
    "remat": (lambda net: net.remat(), lambda net: net.remat("everything_saveable")),
    "budget": (lambda net: net.hybridize(memory_budget="min"), lambda net: net.hybridize(memory_budget=None)),
}


def deep():
    return sequence(nn.Dense(16, flatten=False), *(nn.Activation("tanh") for _ in range(6)), nn.Dense(1, flatten=False))


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("clone", CLONES)
def test_a_copy_has_the_settings_of_the_original_as_its_own(clone, setting):
    turn_on, turn_off = SETTINGS[setting]
    net, x = ready(deep)
    net.hybridize()
    turn_on(net)
    check_recomputed(net, x, deep)
    twin = CLONES[clone](net)
    check_recomputed(twin, x, deep)
    turn_off(twin)
    assert held_after_forward(twin, x) >= plain(deep)[1]
    check_recomputed(net, x, deep)


@pytest.mark.parametrize("clone", CLONES)
def test_a_copy_keeps_a_childs_remat(clone):
    net, x = ready(lambda: sequence(deep().remat()))
    check_recomputed(CLONES[clone](net), x, deep)


def synced(how, ctxs):
    mx.random.seed(0)
    norm = SyncBatchNorm if how else nn.BatchNorm
    net = sequence(*(models.unit(4, norm, rate=0) for _ in range(2)), nn.Dense(2))
    net.initialize(mx.init.Xavier(), ctxs)
    net(nd.zeros((1, 2, 4, 4)))
    if how in ("remat", "nested"):
        for block in net[:2]:
            block.remat()
    if how == "nested":
        net.remat()
    net.hybridize(how != "remat", memory_budget="min" if how == "budget" else None)
    return net, gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})


@pytest.mark.parametrize("route", ["even", "uneven", "compiled"])
@pytest.mark.parametrize("how", ["remat", "nested", "budget"])
def test_several_devices_with_sync_batchnorm(how, route):
    data, ctxs = setups.batches(16 if route == "even" else 15, steps=2), setups.cpus(2)
    (one, one_trainer), (net, trainer) = synced(None, ctxs[:1]), synced(how, ctxs)
    compiled = trainer.compile(lambda x, y: setups.LOSS(net(x), y))
    for x, y in data:
        x, y = (x[:14], y[:14]) if route == "compiled" else (x, y)
        want = setups.loop_step(one, one_trainer, x, y, ctxs[:1])
        if route == "compiled":
            same(compiled(x, y).asnumpy(), want[0])
        else:
            same(setups.loop_step(net, trainer, x, y, ctxs, "each"), want)
    setups.check_parameters(net, ctxs, setups.values(one, ctxs[0]))


@pytest.mark.parametrize("transform", ["vmap", "pmap", "shard_map"])
@pytest.mark.parametrize("how", ["remat", "budget"])
def test_functional_under_a_mapped_axis(how, transform):
    x = rand(0, 16, 2, 4, 4)

    def gradient(net, axis_name):
        apply, params, state = mx.functional(net)

        def loss(x):
            y, new_state = apply(params, state, x, training=True, axis_name=axis_name)
            return (y**2).sum(), new_state

        return jax.grad(loss, has_aux=True)

    mapped = gradient(synced(how, [mx.cpu()])[0], "batch")
    if transform == "shard_map":
        mesh, split = Mesh(np.array(jax.devices()[:2]), ("batch",)), PartitionSpec("batch")
        got, state = jax.jit(jax.shard_map(mapped, mesh=mesh, in_specs=split, out_specs=(split, PartitionSpec())))(x)
    else:
        got, states = getattr(jax, transform)(mapped, axis_name="batch")(x.reshape(2, 8, 2, 4, 4))
        got, state = np.reshape(got, x.shape), {key: value[0] for key, value in states.items()}
    same((got, state), jax.jit(gradient(synced(None, [mx.cpu()])[0], None))(x))


@pytest.mark.parametrize("inner", [False, True])
def test_a_budget_lasts_until_it_is_taken_off(inner):
    def run():
        with autograd.record():
            net(nd.ones((1024, 64)))

    net, body = nn.HybridSequential(), nn.HybridSequential()
    body.add(nn.Dense(64, activation="relu"), nn.Dense(64, activation="relu"))
    net.add(body)
    net.initialize()
    limited = body if inner else net
    limited.hybridize(memory_budget=1)
    for _ in range(2):
        net.hybridize(static_alloc=True)
        with pytest.raises(mx.memory.BudgetError):
            run()
        net.hybridize(False)
        run()
    limited.hybridize(memory_budget=None)
    run()
