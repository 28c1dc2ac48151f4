"""Recomputing changes nothing but memory, by every route."""

import copy
import functools
import pickle

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, leaf, rand
from tests.memory import models
from tests.memory.models import chain, ready, sequence, step
from tests.parallel import setups


@pytest.fixture(autouse=True)
def fewer_trials(monkeypatch):
    monkeypatch.setattr("gluonx.memory._planner._NEAR_LEAST", (1.0, 1.25))


def same(got, want):
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        close(one, other, 2e-4)


@functools.cache
def plain_step(make):
    net, x = ready(make)
    net.hybridize()
    return step(net, x)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("policy", [None, "dots_saveable"])
def test_remat_keeps_gradients_masks_statistics_and_names(policy, hybridize):
    net, x = ready(lambda: chain(wrap=lambda block: block.remat(policy)))
    net.hybridize(hybridize)
    same(step(net, x), plain_step(chain))
    assert list(net._collect_params_with_prefix()) == list(chain()._collect_params_with_prefix())


@pytest.mark.parametrize("make", [chain, models.Flat, models.Concatenating, models.UNet, models.Transformer])
def test_any_forward_can_be_planned(make):
    net, x = ready(make)
    x.attach_grad()
    plan = mx.memory.plan(net, x, budget="min")
    assert plan.peak_bytes < plan.baseline_bytes
    assert plan.extra_flops <= 0.5
    net.hybridize(memory_budget=plan)
    same(step(net, x), plain_step(make))


@pytest.mark.parametrize("make", [chain, models.Flat, models.UNet])
def test_a_long_program_is_recorded_in_stages(make, monkeypatch):
    def least_memory(planner, flops_limit):
        return [planner.trial(len(planner.pareto_front) - 1)]

    monkeypatch.setattr("gluonx.memory._planner.LONG_PROGRAM", 0)
    monkeypatch.setattr("gluonx.memory._planner.Planner._smallest", least_memory)
    net, x = ready(make)
    net.hybridize(memory_budget="min")
    same(step(net, x), plain_step(make))


def test_a_plain_block_takes_a_budget_over_nested_remats():
    def make():
        net = nn.Sequential()
        net.add(chain(wrap=lambda block: block.remat()).remat())
        return net

    net, x = ready(make)
    net.hybridize(memory_budget="1GiB")
    same(step(net, x), plain_step(chain))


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


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copies_keep_their_settings(clone):
    net, x = ready(lambda: sequence(nn.Dense(3).remat(), nn.Dense(2)))
    net.hybridize(memory_budget="1MiB")
    same(step(clone(net), x.copy()), step(net, x))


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
