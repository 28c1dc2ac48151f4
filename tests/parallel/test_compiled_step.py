import logging
import re

import jax
import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from tests.common import close, leaf, rand
from tests.parallel.setups import LOSS, batches, build, check_parameters, cpus, loop_step, reference, values

pytestmark = pytest.mark.filterwarnings("error")


def compile_step(net, trainer, **options):
    return trainer.compile(lambda x, y: LOSS(net(x), y), **options)


@pytest.mark.parametrize("contexts", [1, 4, 8])
def test_it_gives_the_run_of_one_device_whatever_the_batch_size(contexts):
    data = [*batches(8, 2), *batches(7, 1), *batches(3, 1), *batches(8, 1)]
    net, trainer = build(cpus(contexts), hybridize=True)
    step = compile_step(net, trainer)
    steps, final = reference(data)
    for (x, y), (losses, _) in zip(data, steps, strict=True):
        close(step(nd.array(x), y), losses, 1e-4)
    check_parameters(net, cpus(contexts), final)


@pytest.mark.parametrize("optimizer", ["sgd", optax.chain(optax.clip_by_global_norm(1), optax.sgd(0.1, 0.9))])
def test_it_alternates_with_the_loop_and_with_saved_states(optimizer, tmp_path):
    ctxs, data = cpus(4), batches(steps=5)
    net, trainer = build(ctxs, optimizer=optimizer)
    step = compile_step(net, trainer)
    for number, (x, y) in enumerate(data):
        if number == 2:
            loop_step(net, trainer, x, y, ctxs)
        else:
            step(x, y)
        if number == 3:
            trainer.save_states(tmp_path / "states")
            trainer.load_states(tmp_path / "states")
    check_parameters(net, ctxs, reference(data, optimizer)[1])


def test_inputs_and_parameters_get_their_gradients():
    ctxs, [(x, y)] = cpus(4), batches(steps=1)
    one, trainer = build(cpus(1), nn.BatchNorm)
    _, slope = loop_step(one, trainer, x, y, cpus(1))
    for given in (nd.array(x), leaf(x)):
        net, trainer = build(ctxs)
        compile_step(net, trainer)(given, y)
        close(np.sum(net[0].weight.list_grad(), 0), one[0].weight.grad(), 1e-4)
    close(given.grad, slope, 1e-4)


@pytest.mark.parametrize(("contexts", "size"), [(1, 8), (2, 8), (2, 7)])
def test_micro_batches_accumulate_with_the_masks_of_the_loop(contexts, size):
    def run(compiled):
        ctxs = cpus(contexts)
        net, trainer = build(ctxs)
        net.add(nn.Dropout(0.3))
        step = compile_step(net, trainer, micro_batches=2)
        found = []
        for x, y in batches(size, 2):
            if compiled:
                found.append(step(x, y))
                continue
            net.collect_params(".*(weight|bias|gamma|beta)").setattr("grad_req", "add")
            net.collect_params().zero_grad()
            for half in zip(np.array_split(x, 2), np.array_split(y, 2), strict=True):
                shards = zip(*(gluon.utils.split_and_load(a, ctxs, even_split=False) for a in half), strict=True)
                with autograd.record():
                    losses = [LOSS(net(shard), label) for shard, label in shards]
                autograd.backward(losses)
                found += losses
            trainer.step(size)
        return np.concatenate(found), net

    (losses, net), (want, by_hand) = run(True), run(False)
    close(losses, want, 1e-4)
    check_parameters(net, cpus(contexts), values(by_hand, mx.cpu()))


def test_plain_batchnorm_stays_per_device_and_added_gradients_are_kept():
    def run(compiled):
        net, trainer = build(cpus(2), nn.BatchNorm)
        net[0].weight.grad_req = "add"
        step = compile_step(net, trainer)
        for x, y in batches(steps=2):
            step(x, y) if compiled else loop_step(net, trainer, x, y, cpus(2))
        return net

    got, want = run(True), run(False)
    for ctx in cpus(2):
        check_parameters(got, [ctx], values(want, ctx))


def test_extra_outputs_closures_a_time_major_batch_and_float64():
    net = nn.Dense(1, flatten=False, weight_initializer="ones", use_bias=False, dtype="float64")
    net.initialize(ctx=cpus(2))
    trainer, scale = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0}), nd.ones(1, dtype="float64")
    step = trainer.compile(lambda x: ((net(x) * scale).sum((0, 2)), {"first": x[0]}), batch_axis=1)
    x = nd.array(rand(0, 3, 4, 2), dtype="float64")
    for factor in (1, 1 + 1e-10):
        scale[:] = factor
        losses, extras = step(x)
        close(losses, factor * x.asnumpy().sum((0, 2)), 1e-13)
    close(extras["first"], x[0])


def test_the_program_has_one_gradient_all_reduce_and_is_compiled_once(caplog):
    net, trainer = build(cpus(4))
    step = compile_step(net, trainer)
    first, *others = batches()
    step(*first)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for x, y in others:
            step(x, y)
    assert not caplog.records
    text = step.compiled().as_text()
    sizes = [p.data(mx.cpu()).size for p in net.collect_params().values() if p.grad_req != "null"]
    reduced = re.findall(r"= (.*?) all-reduce(?:-start)?\(", text)
    assert sum(f"f32[{sum(sizes)}]" in result for result in reduced) == 1
    assert 1 < len(reduced) <= 1 + 2 * (2 + 2)
    assert not re.search(r"\b(all-gather|all-to-all|collective-permute|infeed|outfeed|send|recv)\(|callback", text)


def test_a_users_own_optimizer_runs_too():
    class Halve(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            weight *= 0.5

    net = nn.Dense(1, in_units=1, weight_initializer="ones")
    net.initialize(ctx=cpus(2))
    gluon.Trainer(net.collect_params(), Halve()).compile(net)(nd.ones((2, 1)))
    close(net.weight.data(mx.cpu(1)), [[0.5]])


def test_mistakes_are_explained():
    net, trainer = build(cpus(2))
    [(x, y)] = batches(steps=1)
    with pytest.raises(ValueError, match="one size"):
        compile_step(net, trainer)(x, y[:4])
    with pytest.raises(ValueError, match="empty"):
        compile_step(net, trainer)(x[:0], y[:0])
    with pytest.raises(TypeError, match="must return the losses"):
        trainer.compile(lambda x: None)(x)
    with pytest.raises(UserWarning, match="ignore_stale_grad"):
        trainer.compile(net[0])(x)
    with pytest.raises(ValueError, match="outside autograd"), autograd.record():
        trainer.compile(net[0])(x)
    before = net[0].weight.data(mx.cpu()).asnumpy()
    trainer.compile(net[0], ignore_stale_grad=True)(x)
    assert (net[0].weight.data(mx.cpu()).asnumpy() != before).all()
