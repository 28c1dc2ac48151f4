"""Python state in compiled code: what a forward reads is checked, and what it writes is replayed or refused."""

import collections
import dataclasses
import functools
import gc
import random
import threading
import time
import types
import warnings
import weakref

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn
from tests.common import close, compilations, rand

ROUTES = ["hybridize", "remat", "inner remat", "budget", "compile"]
SCALE = 1.0
CALLS = 0


class Net(HybridBlock):
    """One dense layer, and then body(self, its output). Keywords become attributes."""

    def __init__(self, body, ctx=None, **attributes):
        super().__init__()
        self.dense, self.body = nn.Dense(3, in_units=3, use_bias=False), body
        self.dense.initialize(ctx=ctx)
        self.dense.weight.set_data(0.5 * rand(0, 3, 3))
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, x):
        return self.body(self, self.dense(x))


def stepper(net, route):
    trainer, whole = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1}), net
    if route == "compile":
        return trainer.compile(lambda x: net(x).square().sum(axis=1))
    if route.endswith("remat"):
        net.remat()
    if route == "inner remat":
        whole = nn.HybridSequential()
        whole.add(net)
    if route in ("hybridize", "inner remat", "budget"):
        whole.hybridize(memory_budget="min" if route == "budget" else None)

    def step(x):
        with autograd.record():
            losses = whole(x).square().sum(axis=1)
        losses.backward()
        trainer.step(len(x))
        return losses

    return step


def agree(make, route, between=lambda net, step: None, shown=lambda net: []):
    """Three steps of make() by a route give the losses, weights and `shown` state of the imperative run."""

    def train(route):
        net, seen = make(), []
        step = stepper(net, route)
        for i in range(3):
            seen += [np.array(each).ravel() for each in (step(nd.array(rand(i + 1, 4, 3))), *shown(net))]
            between(net, i)
        return np.concatenate([*seen, net.dense.weight.data().asnumpy().ravel()])

    want = train("imperative")
    close(train(route), want, 1e-4)


def compiled(function):
    block = nn.HybridLambda(function)
    block.hybridize()
    return block


@pytest.mark.parametrize("route", ROUTES)
def test_a_state_that_the_forward_rebinds_is_carried(route):
    def body(self, h):
        output = (h + self.carried).tanh()
        self.carried = output.detach()
        return output

    agree(lambda: Net(body, carried=nd.zeros((4, 3))), route, shown=lambda net: [net.carried])


@pytest.mark.parametrize("route", ROUTES)
def test_a_counter_goes_on_counting(route):
    def body(self, h):
        self.calls += 1
        return h * min(1.0, self.calls / 4)

    agree(lambda: Net(body, calls=0), route, shown=lambda net: [net.calls])


@pytest.mark.parametrize("route", ROUTES)
def test_none_becomes_an_array_and_a_number_changes(route):
    def body(self, h):
        return (h if self.mask is None else h * self.mask) / self.temperature

    def change(net, step):
        net.mask, net.temperature = nd.array([[1, step, 1]]), net.temperature / 2

    agree(lambda: Net(body, mask=None, temperature=2.0), route, change)


@pytest.mark.parametrize("route", ROUTES)
def test_a_cached_constant_is_usable_outside(route):
    def body(self, h):
        if not hasattr(self, "table"):
            self.table = nd.arange(3).sin()
        return h + self.table

    agree(lambda: Net(body), route, shown=lambda net: [net.table])


@pytest.mark.parametrize("route", ROUTES)
def test_a_write_to_a_view_under_pause_keeps_the_gradient(route):
    def body(self, h):
        y = 2 * h
        row = y[0]
        with autograd.pause():
            row[:] = row.clip(-0.5, 0.5)
        return y

    agree(lambda: Net(body), route)


@dataclasses.dataclass
class Config:
    factor: float = 1.0
    unread: int = 0


class Slotted:
    __slots__ = ("factor",)

    def __init__(self):
        self.factor = 1.0


class Helper:
    base = 1.0

    @property
    def factor(self):
        return self.base

    def __call__(self, x):
        return x * self.factor


def scaled(x):
    return x * SCALE


def places(monkeypatch):
    """Forwards that multiply by a number, each with the function that sets the number."""
    config, slotted, helper, other, table = Config(), Slotted(), Helper(), Helper(), np.ones(2)
    nested, items, chosen, cell = {"a": [types.SimpleNamespace(factor=1.0)]}, [1.0], set(), 1.0
    module, late = types.ModuleType("settings"), Helper()
    module.FACTOR = 1.0
    trainer = mx.Trainer(nn.Dense(1).collect_params(), "sgd", {"learning_rate": 1.0})

    def set_cell(value):
        nonlocal cell
        cell = value

    return {
        "global": (lambda F, x: scaled(x), lambda v: monkeypatch.setitem(globals(), "SCALE", v)),
        "closure": (lambda F, x: x * cell, set_cell),
        "dataclass": (lambda F, x: x * config.factor, lambda v: setattr(config, "factor", v)),
        "slots": (lambda F, x: x * slotted.factor, lambda v: setattr(slotted, "factor", v)),
        "property": (lambda F, x: helper(x), lambda v: setattr(helper, "base", v)),
        "class": (lambda F, x: other(x), lambda v: monkeypatch.setattr(Helper, "base", v)),
        "nested": (lambda F, x: x * nested["a"][0].factor, lambda v: setattr(nested["a"][0], "factor", v)),
        "list": (lambda F, x: x * items[-1], items.append),
        "default": (lambda F, x, given=items: x * given[0], lambda v: items.__setitem__(0, v)),
        "partial": (functools.partial(lambda c, F, x: x * c.factor, config), lambda v: setattr(config, "factor", v)),
        "set": (lambda F, x: x * max(chosen, default=1), chosen.add),
        "numpy": (lambda F, x: x * nd.array(table), table.fill),
        "module": (lambda F, x: x * module.FACTOR, lambda v: setattr(module, "FACTOR", v)),
        "absent": (lambda F, x: x * getattr(late, "extra", 1), lambda v: setattr(late, "extra", v)),
        "trainer": (lambda F, x: x * trainer.learning_rate, trainer.set_learning_rate),
    }


@pytest.mark.parametrize("place", places(None))
def test_a_number_is_seen_wherever_it_is_kept(place, monkeypatch):
    forward, change = places(monkeypatch)[place]
    net = compiled(forward)
    for _ in range(2):
        close(net(nd.ones(2)), [1, 1])
    change(3.0)
    close(net(nd.ones(2)), [3, 3])


def test_settings_of_built_in_layers_and_computed_names_are_seen():
    net = Net(lambda self, h: self.drop(h) * getattr(self, "gain" + str(len(h))), drop=nn.Dropout(0), gain4=1)
    net.hybridize()
    x = nd.ones((4, 3))
    with autograd.train_mode():
        plain = net(x)
        net.gain4 = 2
        close(net(x), 2 * plain)
        net.drop._rate = 1
        close(net(x), np.zeros((4, 3)))
    del net.dense._reg_params["weight"]
    with pytest.raises(TypeError, match="weight"):
        net(x)


def test_what_the_forward_does_not_read_causes_no_trace():
    traces, config, counts = [], Config(), collections.Counter()

    def body(self, h):
        global CALLS
        CALLS += 1
        counts["traces"] += 1
        traces.append(h.shape)
        self.features = h * config.factor * self.gain
        return self.features + 1

    net = Net(body, gain=nd.ones(1), epoch=0)
    net.hybridize()
    for step in range(4):
        net.epoch, config.unread, net.gain, config.factor = step, step, nd.array([step]), float("1")
        y = net(nd.ones((1, 3)))
        close(net.features, step * net.dense(nd.ones((1, 3))))
        close(y, net.features + 1)
    assert len(traces) == counts["traces"] == 1


def test_what_runs_around_the_compiled_part_causes_no_trace():
    traces, step = [], 0

    class Counting(HybridBlock):
        calls = 0

        def __call__(self, x):
            return super().__call__(x + step)

        def forward(self, x):
            self.calls += 1
            return super().forward(x) * self.calls

        def hybrid_forward(self, F, x):
            traces.append(1)
            return x + 1

    net, log = Counting(), []
    net.register_forward_hook(lambda *_: log.append(step))
    net.hybridize()
    for step in range(3):
        close(net(nd.zeros(1)), [(step + 1) ** 2])
    assert (traces, log) == ([1], [0, 1, 2])
    parent = compiled(lambda F, x: net(x))
    assert [parent(nd.zeros(1)).asscalar() for _ in range(2)] == [12, 15]


def test_what_the_forward_makes_for_itself_is_not_state():
    class Twice(autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return 2 * x

        def backward(self, head):
            return head * self.saved_tensors[0]

    def body(self, h):
        h = nn.HybridLambda(lambda F, y: y + h)(h)
        h = nd.contrib.cond(h.sum() > 0, lambda: h, lambda: -h)
        h = Twice()(h)
        return h + 1

    net = Net(body, [mx.cpu(0), mx.cpu(1)])
    step = stepper(net, "compile")
    step(nd.ones((4, 3)))
    assert "all-reduce" in step.compiled().as_text()
    close(pure(net, rand(1, 2, 3)), net(nd.array(rand(1, 2, 3))))


def test_a_flag_that_is_switched_to_and_fro_has_two_programs():
    traces = []
    net = Net(lambda self, h: traces.append(1) or (h if self.up else -h), up=True)
    net.hybridize()
    first = net(nd.ones((1, 3)))
    with warnings.catch_warnings(action="error"):
        for _ in range(6):
            net.up = not net.up
            close(net(nd.ones((1, 3))), first if net.up else -first)
    assert len(traces) == 2


def test_a_number_that_changes_on_every_step_is_named_once():
    net = Net(lambda self, h: h * self.options["margin"], options={"margin": 0.0})
    net.hybridize()
    with pytest.warns(UserWarning, match=r"compiled again.*options\['margin'\]` of Net") as caught:
        for step in range(6):
            net.options["margin"] = step + 0.125
            net(nd.ones((1, 3)))
    assert len(caught) == 1


def test_tracing_again_compiles_only_what_differs():
    net = Net(lambda self, h: h * min(self.step, 2), step=2)
    step, x = stepper(net, "hybridize"), nd.ones((4, 3))
    step(x)
    with compilations() as names:
        net.step = 3
        step(x)
        net.hybridize()
        step(x)
    assert not names
    with compilations() as names:
        net.step = 1
        step(x)
    assert len(names) == 2


def test_pythons_and_numpys_random_numbers_are_drawn_on_each_call():
    def run(net):
        random.seed(0)
        np.random.seed(0)
        return [net(nd.zeros(1)).asscalar() for _ in range(3)]

    for forward in (lambda F, x: x + random.randrange(1000), lambda F, x: x + np.random.randint(1000)):
        assert run(compiled(forward)) == run(nn.HybridLambda(forward))


def test_a_generator_that_only_the_caller_uses_causes_no_trace():
    traces, rng = [], np.random.default_rng(0)
    net = compiled(lambda F, x: traces.append(1) or (x + rng.random() if autograd.is_training() else x))
    for _ in range(3):
        net(nd.array([rng.random()]))
    assert len(traces) == 1


def test_hooks_under_a_compiled_parent_collect_arrays_on_every_call():
    net, listed, named = Net(lambda self, h: h.tanh()), [], {}
    net.dense.register_forward_hook(lambda block, inputs, output: listed.append(output))
    handle = net.dense.register_forward_hook(lambda block, inputs, output: named.__setitem__("dense", output))
    net.hybridize()
    weight = net.dense.weight.data().asnumpy()
    for seed in range(2):
        net(nd.array(rand(seed, 2, 3)))
        close(listed[seed], rand(seed, 2, 3) @ weight.T)
        assert named["dense"] is listed[seed]
    handle.detach()
    net(nd.ones((2, 3)))
    assert named["dense"] is listed[1] and len(listed) == 3


def test_a_stored_array_has_its_gradient():
    def body(self, h):
        self.penalty = h.square().sum()
        return h

    def gradient(active):
        net = Net(body)
        net.hybridize(active)
        for _ in range(2):
            with autograd.record():
                loss = net(nd.array(rand(1, 2, 3))).sum() + net.penalty
            loss.backward()
        return net.dense.weight.grad()

    close(gradient(True), gradient(False))


def test_queues_swaps_and_running_totals():
    def body(self, h):
        self.recent.append(h.mean().detach())
        self.a, self.b = self.b, self.a
        self.totals["h"] += h.sum().detach()
        return h * self.a + self.recent[0]

    def make():
        return Net(body, recent=collections.deque(maxlen=2), a=nd.ones(1), b=nd.ones(1) * 2, totals={"h": 0})

    agree(make, "hybridize", shown=lambda net: [*net.recent, net.a, net.totals["h"]])


def test_arrays_that_were_one_may_part():
    one = nd.ones(1)
    net = Net(lambda self, h: self.a + 10 * self.b, a=one, b=one)
    net.hybridize()
    close(net(nd.ones((1, 3))), [11])
    net.a = nd.array([2])
    close(net(nd.ones((1, 3))), [12])


def test_a_program_does_not_keep_an_array_that_was_replaced():
    net = Net(lambda self, h: h * self.gain, gain=nd.ones(1))
    net.hybridize()
    for _ in range(2):
        net(nd.ones((1, 3)))
    old, net.gain = weakref.ref(net.gain), nd.zeros(1)
    gc.collect()
    assert old() is None


@pytest.mark.parametrize("route", ["hybridize", "compile"])
def test_a_parameters_array_that_is_cached_still_trains(route):
    def body(self, h):
        if self.tied is None:
            self.tied = self.dense.weight.data()
        return nd.dot(h, self.tied)

    agree(lambda: Net(body, tied=None), route)


def test_a_layer_that_the_forward_builds_is_built_once():
    def body(self, h):
        if self.head is None:
            self.head = nn.Dense(h.shape[1])
            self.head.initialize()
        return self.head(h)

    net = Net(body, head=None)
    net.hybridize()
    first = net(nd.ones((1, 3)))
    close(net(nd.ones((1, 3))), first)
    close(net.head(net.dense(nd.ones((1, 3)))), first)
    assert len(net.collect_params()) == 3


@pytest.mark.parametrize("route", ["hybridize", "remat", "inner remat"])
def test_changes_to_an_arguments_containers_reach_the_caller(route):
    @dataclasses.dataclass
    class Cache:
        last: object = None

    class Decoder(HybridBlock):
        def forward(self, x, keys, cache):
            keys.append(2 * x)
            cache.last = x + 1
            return nd.add_n(*keys)

    net, keys, cache = Decoder(), [], Cache()
    getattr(net, route.split()[-1])()
    call = compiled(lambda F, *args: net(*args)) if route == "inner remat" else net
    with autograd.record():
        sums = [call(nd.array([value]), keys, cache).asscalar() for value in (1, 2, 3)]
    assert sums == [2, 6, 12]
    close(cache.last, [4])


def test_a_trace_that_fails_or_only_plans_leaves_the_state():
    def body(self, h):
        self.calls += 1
        self.features = h
        return h if self.calls < 2 or h.sum() > 0 else -h

    net = Net(body, calls=0, features=None)
    mx.memory.plan(net, nd.ones((2, 3)), budget=None)
    assert (net.calls, net.features) == (0, None)
    net.calls = 1
    net.hybridize()
    with pytest.raises(mx.MXNetError, match="no value"):
        net(nd.ones((2, 3)))
    assert (net.calls, net.features) == (1, None)


def test_a_trace_that_starts_again_for_wide_types_counts_once():
    def body(self, h):
        self.calls += 1
        return h.astype("float64") * self.calls

    agree(lambda: Net(body, calls=0), "hybridize", shown=lambda net: [net.calls])


@pytest.mark.parametrize("route", ["hybridize", "remat"])
def test_the_context_is_that_of_each_call(route):
    ctxs = [mx.cpu(0), mx.cpu(1)]
    net = Net(lambda self, h: h * 0 + self.offsets[h.context], ctxs, offsets={ctxs[0]: 10.0, ctxs[1]: 20.0})
    getattr(net, route)()
    for ctx in ctxs * 2:
        with autograd.record():
            close(net(nd.ones((1, 3), ctx)), np.full((1, 3), net.offsets[ctx]))


def test_an_array_on_another_context_is_written_there():
    total = nd.zeros(3)

    def forward(F, x):
        with autograd.pause():
            total[:] += x.as_in_context(total.context)
        return x

    net = compiled(forward)
    for ctx in (mx.cpu(1), mx.cpu(0)):
        net(nd.ones(3, ctx))
    close(total, [2, 2, 2])


def test_two_threads_make_the_first_call():
    def body(self, h):
        self.features = h * 0 + 2
        time.sleep(0.2)
        return self.features + 1

    net, found = Net(body), []
    net.hybridize()
    threads = [threading.Thread(target=lambda n=n: found.append(net(nd.ones((n, 3))))) for n in (1, 1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(60)
    assert sorted(y.asnumpy().sum() for y in found) == [9, 9, 18]


def test_f_is_nd_only_where_values_can_be_read():
    def forward(F, x):
        if F is nd and x.min().asscalar() < 0:
            raise ValueError("negative")
        return F.contrib.div_sqrt_dim(F.sqrt(x))

    close(compiled(forward)(nd.array([4])), [2])
    with pytest.raises(ValueError, match="negative"):
        nn.HybridLambda(forward)(nd.array([-4]))


def test_a_loops_body_refuses_state_and_takes_constants():
    def body(self, h):
        def step(row, states):
            self.last = row
            if self.table is None:
                self.table = nd.arange(3)
            if self.counts:
                self.calls += 1
            return row + self.table, states

        return nd.contrib.foreach(step, h, [])[0]

    net, x = Net(body, table=None, counts=False, calls=0), nd.ones((2, 3))
    net.hybridize()
    close(net(x), net.dense(x) + nd.arange(3))
    net.counts = True
    with pytest.raises(mx.MXNetError, match="foreach changes `calls`"):
        net(x)


def pure(net, x):
    apply, params, state = mx.functional(net)
    return jax.jit(apply)(params, state, x)[0]


def test_a_pure_function_leaves_the_block_as_it_was():
    def body(self, h):
        self.features = h
        if self.table is None:
            self.table = nd.arange(3)
        return self.features + self.table

    net, x = Net(body, table=None), rand(1, 2, 3)
    close(pure(net, x), net.dense(nd.array(x)) + nd.arange(3))
    assert net.table is None and not hasattr(net, "features")


def carries(self, h):
    self.kept = h if self.kept is None else h + self.kept
    return self.kept


def tallies(self, h):
    self.kept[:] += h.sum()
    return h


@pytest.mark.parametrize(
    ("body", "kept"), [(carries, lambda: None), (carries, lambda: 1), (tallies, lambda: nd.ones(1))]
)
def test_a_pure_function_refuses_state_by_name(body, kept):
    with pytest.raises(mx.MXNetError if body is carries else ValueError, match="`kept` of Net"):
        pure(Net(body, kept=kept()), rand(1, 2, 3))


@pytest.mark.parametrize("route", ["compile", "functional"])
def test_a_parameters_array_in_a_closure_gets_its_gradient(route):
    layer, x = nn.Dense(3, in_units=3, use_bias=False), rand(1, 4, 3)
    layer.initialize()
    held, before = layer.weight.data(), layer.weight.data().asnumpy()
    net = nn.HybridLambda(lambda F, x: F.dot(x, held))
    net.layer = layer
    if route == "compile":
        mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 4}).compile(lambda x: net(x).sum(axis=1))(x)
        gradient = before - held.asnumpy()
    else:
        apply, params, state = mx.functional(net)
        gradient = jax.grad(lambda params: apply(params, state, x)[0].sum())(params)["layer.weight"]
    close(gradient, x.T @ np.ones((4, 3)))


def test_a_compiled_step_on_several_devices_counts_every_shard_and_sees_each_context():
    ctxs, tally, x = [mx.cpu(i) for i in range(4)], nd.zeros(3), rand(1, 8, 3)
    net = Net(lambda self, h: h, ctxs)
    trainer = mx.Trainer(net.collect_params(), "sgd")

    def counting(x):
        with autograd.pause():
            tally[:] += x.sum(axis=0).as_in_context(tally.context)
        return net(x).sum(axis=1)

    trainer.compile(counting)(x)
    close(tally, x.sum(0))
    close(trainer.compile(lambda x: net(x).sum(axis=1) * 0 + x.context.device_id)(x), np.repeat(range(4), 2))
    same = trainer.compile(lambda x: net(x).sum(axis=1) + nd.ones(2, x.context))
    same(x)
    assert "all-reduce" in same.compiled().as_text()
