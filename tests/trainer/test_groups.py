"""Many weights are updated a group at a time, by a few small programs."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd
from tests.common import close, compilations, rand


def ready(sizes, optimizer="sgd", ctx=None, **options):
    parameters = [mx.Parameter(f"p{i}_weight", shape=(size,), lr_mult=1 + i % 3) for i, size in enumerate(sizes)]
    for i, each in enumerate(parameters):
        each.initialize(ctx=ctx)
        each.set_data(rand(i, *each.shape))
    return parameters, mx.Trainer(parameters, optimizer, {"learning_rate": 0.1, **options})


def backward(parameters):
    with autograd.record():
        losses = [data * data for each in parameters for data in each.list_data()]
    autograd.backward(losses)


def values(parameters):
    return np.concatenate([each.list_data()[-1].asnumpy() for each in parameters])


@pytest.mark.parametrize("contexts", [1, 2])
def test_each_weight_gets_its_own_gradient_rate_and_state(contexts):
    sizes = [2, 3, 2, 2, 5] * 7 + [4]
    parameters, trainer = ready(sizes, ctx=[mx.cpu(i) for i in range(contexts)], momentum=0.5)
    want, velocity, rates = values(parameters), 0, 0.1 * np.repeat([each.lr_mult for each in parameters], sizes)
    for _ in range(2):
        backward(parameters)
        trainer.step(contexts)
        velocity = 0.5 * velocity - rates * 2 * want
        want = want + velocity
    close(values(parameters), want)


def test_a_random_rule_draws_the_same_in_groups(monkeypatch):
    def run():
        mx.random.seed(0)
        parameters, trainer = ready([2] * 17, "sgld")
        backward(parameters)
        trainer.step(1)
        mx.optimizer._compiled._PROGRAMS.clear()
        return values(parameters)

    grouped = run()
    monkeypatch.setattr("gluonx.optimizer._compiled._FEW_WEIGHTS", 17)
    close(grouped, run())


def test_many_weights_of_one_shape_take_one_small_program(monkeypatch):
    parameters, trainer = ready([6] * 200, momentum=0.9)
    backward(parameters)
    sizes, make = [], mx.optimizer._compiled._update_of_all
    monkeypatch.setattr("gluonx.optimizer._compiled._update_of_all", lambda *a: sizes.append(len(a[1])) or make(*a))
    with compilations() as names:
        trainer.step(1)
    assert (len(names), sizes) == (1, [8])


def test_an_interrupt_between_two_groups_waits_for_the_last(monkeypatch):
    calls, make = [], mx.optimizer._compiled._update_of_all

    def interrupting(*arguments):
        program = make(*arguments)

        def run(*operands):
            calls.append(1)
            if len(calls) == 3:
                raise KeyboardInterrupt
            return program(*operands)

        return run

    monkeypatch.setattr("gluonx.optimizer._compiled._update_of_all", interrupting)
    parameters, trainer = ready([9] * 18)
    before = values(parameters)
    backward(parameters)
    with pytest.raises(KeyboardInterrupt):
        trainer.step(1)
    close(values(parameters), before * (1 - 0.2 * np.repeat([each.lr_mult for each in parameters], 9)))
