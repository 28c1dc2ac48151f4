import io
import os
import random
import socket
import subprocess
import sys

import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

import gluonx as mx
from gluonx import MXNetError, Trainer, autograd, nd, nn
from gluonx.contrib import amp
from tests.common import ROOT, close, python

from .resumable import CPUS, backward, batch, build, every_copy, loss_of, train
from .runs import give_gradient, parameter, values


@pytest.fixture(autouse=True)
def seeded():
    random.seed(1), np.random.seed(2), mx.random.seed(3)


def saved(*run, **extras):
    stream = io.BytesIO()
    mx.save_run(stream, *run, **extras)
    return stream.getvalue()


def test_a_fresh_process_continues_bit_for_bit(tmp_path):
    run = build()
    copies = train(*run, 5)
    assert (copies[0] != copies[1]).any()  # each context has its own running statistics
    mx.save_run(tmp_path / "run", *run)
    python("-m", "tests.trainer.resumable", tmp_path)
    assert_array_equal(np.load(tmp_path / "resumed.npy"), train(*run))


def test_each_of_two_processes_continues_bit_for_bit(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = os.environ | {"GLUONX_COORDINATOR": f"127.0.0.1:{probe.getsockname()[1]}", "GLUONX_NUM_PROCESSES": "2"}
    command = [sys.executable, "-m", "tests.trainer.resumable", tmp_path, "distributed"]
    processes = [subprocess.Popen(command, cwd=ROOT, env=shared | {"GLUONX_PROCESS_ID": rank}) for rank in "01"]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    (first, first_again), (second, second_again) = (np.load(tmp_path / f"results{rank}.npy") for rank in "01")
    assert_array_equal([first_again, second_again], [first, second])
    assert (first != second).any()
    alone = build(CPUS[:1], "adam")
    mx.load_run(tmp_path / "run", *alone)
    assert alone[1].optimizer.num_update == 1


@pytest.mark.parametrize("optimizer", ["sgld", optax.adam(0.1)], ids=["random", "optax"])
def test_a_compiled_step_can_be_wound_back(optimizer):
    net, trainer = build(optimizer=optimizer)
    step = trainer.compile(lambda x: loss_of(net, x))
    step(batch())
    content = saved(net, trainer)
    want = [step(batch()).asnumpy() for _ in range(2)], every_copy(net)
    mx.load_run(io.BytesIO(content), net, trainer)
    np.testing.assert_equal(([step(batch()).asnumpy() for _ in range(2)], every_copy(net)), want)


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2), (2, 2)])
def test_gathered_gradients_continue_on_any_number_of_devices(before, after):
    def finish(net, trainer):
        trainer.step(8)
        net.collect_params().zero_grad()
        return train(net, trainer, 1)[0]

    net, trainer = build(CPUS[:before], portable=True)
    train(net, trainer, 2)
    net[0].weight.grad_req, net[0].weight.lr_mult, net[1].gamma.grad_req, net[1].beta.grad_req = "add", 2, "add", "null"
    backward(net)
    content, want = saved(net, trainer), finish(net, trainer)
    resumed = build(CPUS[:1], portable=True)
    mx.load_run(io.BytesIO(content), *resumed, ctx=CPUS[:after])
    assert resumed[0].collect_params().list_ctx() == CPUS[:after]
    close(finish(*resumed), want, 0 if before == after else 1e-5)


def test_running_statistics_are_averaged_for_other_devices():
    run, resumed = build(), build(CPUS[1])
    copies = train(*run, 1)
    mx.load_run(io.BytesIO(saved(*run)), *resumed)
    close(every_copy(resumed[0]), copies.mean(axis=0, keepdims=True), 1e-6)


def test_extras_come_back_as_they_were():
    extras = {"epoch": 3, "best": float("inf"), "seen": {7: ("a", [None, True])}, "order": np.arange(3), "big": 2**70}
    loaded = mx.load_run(io.BytesIO(saved([], None, **extras, memory=nd.ones(2, dtype="float64"))), [], None)
    memory = loaded.pop("memory")
    assert (type(memory), memory.dtype, memory.asnumpy().tolist()) == (nd.NDArray, np.float64, [1, 1])
    np.testing.assert_equal(loaded, extras)
    with pytest.raises(TypeError, match=r"extra 'metric'.*Accuracy"):
        saved([], None, metric=mx.metric.Accuracy())


def test_several_networks_and_parameters_outside_them():
    def make(value):
        nets = [nn.Dense(1, in_units=1), nn.Dense(1), nn.Block()]
        own = nets[2].params.get("no_attribute", shape=(1,))
        for net in nets:
            net.initialize(mx.init.Constant(value))
        outside = parameter(value=[value])
        return (
            nets,
            [Trainer(nets[0].collect_params(), "adam"), Trainer([outside], "sgd")],
            [nets[0].weight, own, outside],
        )

    content = saved(*make(5)[:2])
    nets, trainers, params = make(0)
    mx.load_run(io.BytesIO(content), nets, None)
    assert [values(param) for param in params] == [[[5]], [5], [0]]
    mx.load_run(io.BytesIO(content), nets, trainers)
    assert values(params[2]) == [5]
    assert nets[1](nd.ones((1, 2))).asscalar() == 0  # it had no shape, and still waits for one


@pytest.mark.parametrize("loads_first", [False, True])
def test_the_loss_scale_and_its_count_are_kept(loads_first):
    amp.init("float16")
    try:
        param = parameter()
        trainer, other = Trainer([param], "sgd"), Trainer([parameter()], "sgd")
        amp.init_trainer(trainer)
        for gradient in (float("inf"), 1):
            give_gradient(param, gradient)
            trainer.step(1)
        steps = [lambda: amp.init_trainer(other), lambda: mx.load_run(io.BytesIO(saved([], trainer)), [], other)]
        for step in steps[:: -1 if loads_first else 1]:
            step()
        with autograd.record(), amp.scale_loss(nd.ones(1), other) as scaled:
            assert (scaled.asscalar(), other._amp_loss_scaler._calm_steps) == (2**15, 1)
    finally:
        amp.turn_off()


def dense(units=2, optimizer="adam", dtype="float32", **options):
    net = nn.Dense(units, in_units=2, dtype=dtype, **options)
    net.initialize()
    return net, Trainer(net.collect_params(), optimizer)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: saved(*dense(3)), r"'weight' has shape \(2, 2\), not the saved \(3, 2\)"),
        (lambda: saved(*dense(dtype="float16")), "float32, not the saved float16"),
        (lambda: saved(*dense(use_bias=False)), r"lacks \['bias'\]"),
        (lambda: saved(*dense(optimizer="sgd")), "SGD.*Adam"),
        (lambda: saved(dense()[0], None), "0 trainers"),
        (lambda: saved(*dense())[:-9], "truncated"),
        (lambda: saved(*dense()).replace(b"MT19937", b"MT19938"), "damaged"),
        (lambda: b"GLUONXTS\1\0\0\0", "not a run.*trainer states"),
    ],
)
def test_a_failed_load_says_why_and_changes_nothing(content, message, tmp_path):
    (tmp_path / "bad").write_bytes(content())
    run = dense()
    batch()
    before = saved(*run)
    with pytest.raises(MXNetError, match=f"bad.*{message}"):
        mx.load_run(tmp_path / "bad", *run)
    assert saved(*run) == before


def test_swapped_arguments_are_explained(tmp_path):
    with pytest.raises(TypeError, match=r"\(filename, net, trainer\)"):
        mx.save_run(tmp_path / "run", *dense()[::-1])
