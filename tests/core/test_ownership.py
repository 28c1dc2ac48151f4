"""Writes reuse an array's memory when nothing else holds it, and nothing that a user holds changes or dies."""

import copy
import pickle
import threading

import jax
import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx._core import Buffer, overwrite
from tests.common import close, leaf, rand

pytestmark = pytest.mark.usefixtures("hot")
SIDE = 256  # a square of this side is written in place


def address(array):
    return array._value.unsafe_buffer_pointer()


def square(seed=0):
    return nd.array(rand(seed, SIDE, SIDE)) * 1


def set_row(x, row):
    x[3] = row


def set_row_of_view(x, row):
    x[3][:] = row


def set_column(x, row):
    x[:, 3] = row


def set_rows(x, row):
    x[[3, 5]] = row


def add_to_row(x, row):
    x[3] += row


def set_in_flat_view(x, row):
    x.reshape(-1)[SIDE : 2 * SIDE] = row


def add(x, row):
    x += row


def scale(x, row):
    x *= 2


WRITES = [set_row, set_row_of_view, set_column, set_rows, add_to_row, set_in_flat_view, add, scale]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_reuses_the_arrays_memory(write):
    x, want, row = square(), rand(0, SIDE, SIDE), rand(1, SIDE)
    before = address(x)
    for _ in range(3):
        write(x, nd.array(row))
        write(want, row)
        assert address(x) == before
        close(x, want)


def test_a_shared_value_is_copied_once_and_then_owned():
    x = square()
    held = x.asjax()
    x[0] = 1
    first = address(x)
    x[1] = 2
    assert held.unsafe_buffer_pointer() != first == address(x)
    close(held, rand(0, SIDE, SIDE))


def test_a_write_that_fails_changes_nothing():
    x = square()
    with pytest.raises(mx.MXNetError, match="cannot be assigned"):
        x[0] = nd.ones(3)
    with pytest.raises(mx.MXNetError):
        x += nd.ones((2, SIDE, SIDE))
    close(x, rand(0, SIDE, SIDE))


class World:
    """Arrays beside NumPy's, and all that has been taken from them beside what it must still be."""

    def __init__(self, rng):
        self.rng = rng
        self.pairs = [(nd.array(values) * 1, values) for values in (rand(0, 4, 3), rand(1, 4, 3))]
        self.taken = []

    def act(self):
        x, model = self.pairs[self.rng.integers(len(self.pairs))]
        actions = [name for name in vars(World) if name.startswith(("write_", "derive_", "take_", "drop"))]
        getattr(self, self.rng.choice(actions))(x, model)

    def check(self):
        for x, model in self.pairs:
            close(x.asnumpy(), model)
        for read, want in self.taken:
            close(read(), want)

    def write_row(self, x, model):
        row, value = self.rng.integers(len(model)), float(self.rng.integers(9))
        x[row] = model[row] = value

    def write_sum(self, x, model):
        x += 1
        model += 1

    def write_other(self, x, model):
        other, values = self.pairs[self.rng.integers(len(self.pairs))]
        if values.shape == model.shape:
            x[:] = other
            model[:] = values.copy()

    def write_update(self, x, model):
        mx.optimizer.SGD(learning_rate=0.5).update(0, x, x, None)
        model *= 0.5

    def derive_view(self, x, model):
        self.pairs.append((x[1:3], model[1:3]) if len(model) == 4 else (x.reshape(model.shape), model))

    def derive_detached(self, x, model):
        self.pairs.append((x.detach(), model))

    def derive_copy(self, x, model):
        self.pairs.append(([x.copy, lambda: copy.deepcopy(x)][self.rng.integers(2)](), model.copy()))

    def derive_from_jax(self, x, model):
        source = jax.numpy.asarray(model) + 0
        alias = jax.device_put(source, x.context._device)
        self.pairs.append((nd.from_jax(jax.device_put(source, x.context._device)), model.copy()))
        self.taken.append((lambda: alias, model.copy()))

    def take_jax(self, x, model):
        held = x.asjax()
        self.taken.append((lambda: held, model.copy()))

    def take_alias(self, x, model):
        held = jax.device_put(x.asjax(), x.context._device)
        self.taken.append((lambda: held, model.copy()))

    def take_leaf(self, x, model):
        held = jax.device_put(jax.tree.leaves(x)[0], x.context._device)
        self.taken.append((lambda: held, model.copy()))

    def take_numpy(self, x, model):
        held = np.asarray(x)
        self.taken.append((lambda: held, model.copy()))

    def take_dlpack(self, x, model):
        held = np.from_dlpack(x)
        self.taken.append((lambda: held, model.copy()))

    def take_graph(self, x, model):
        weight = leaf(np.ones(model.shape))
        with autograd.record():
            y = weight * x

        def gradient():
            y.backward(retain_graph=True)
            return weight.grad

        self.taken.append((gradient, model.copy()))

    def drop(self, x, model):
        for held in (self.pairs, self.taken):
            if len(held) > 2:
                held.pop(self.rng.integers(len(held)))


@pytest.mark.parametrize("seed", range(12))
def test_nothing_that_a_user_holds_changes_or_dies(seed, monkeypatch):
    monkeypatch.setattr("gluonx._core._ownership.IN_PLACE_FROM", 1)
    world = World(np.random.default_rng(seed))
    for step in range(120):
        world.act()
        if step % 10 == 9:
            world.check()


def training(ctxs, route, optimizer="adam"):
    net = nn.HybridSequential()
    net.add(nn.Dense(8, in_units=4), mx.contrib.nn.SyncBatchNorm(in_channels=8), nn.Dense(2, in_units=8))
    net.initialize(ctx=ctxs)
    net.hybridize(route != "imperative")
    trainer = mx.Trainer(net.collect_params(), optax.adam(0.01) if optimizer == "optax" else optimizer)
    x, compiled = nd.array(rand(0, 4, 4)), trainer.compile(lambda x: net(x).square().sum(1))

    def step():
        if route == "compiled":
            return compiled(x)
        with autograd.record():
            losses = [net(shard).square() for shard in mx.utils.split_and_load(x, ctxs)]
        autograd.backward(losses)
        trainer.step(4)

    return net, trainer, step


ROUTES = pytest.mark.parametrize("route", ["imperative", "hybridized", "compiled"])
CONTEXTS = pytest.mark.parametrize(
    "ctxs", [[mx.cpu()], [mx.cpu(0), mx.cpu(1)], [mx.cpu(0), mx.cpu(4)]], ids=["one", "two", "sharing a device"]
)


@ROUTES
@CONTEXTS
@pytest.mark.parametrize("optimizer", ["adam", "optax"])
def test_a_step_copies_no_weight_and_no_state(ctxs, route, optimizer, monkeypatch):
    net, _, step = training(ctxs, route, optimizer)
    step(), step()
    before, put, copies = [address(x) for x in net[0].weight.list_data()], jax.device_put, []
    monkeypatch.setattr(jax, "device_put", lambda x, *a, **k: (copies.extend(k), put(x, *a, **k))[1])
    step(), step()
    assert "may_alias" not in copies
    assert [address(x) for x in net[0].weight.list_data()] == before


@ROUTES
@CONTEXTS
def test_what_was_taken_of_weights_and_state_outlives_a_step(ctxs, route):
    net, trainer, step = training(ctxs, route)
    step()
    for take in (nd.NDArray.copy, nd.NDArray.asjax, np.asarray, np.from_dlpack):
        arrays = [*net[0].weight.list_data(), *net[0].weight.list_grad(), *trainer._updaters[0].states[0]]
        held, want = list(map(take, arrays)), [array.asnumpy() for array in arrays]
        row = net[0].weight.data(ctxs[-1])[1]
        step(), step()
        for each, values in zip(held, want, strict=True):
            close(each, values, 0)
        close(row, net[0].weight.data(ctxs[0]).asnumpy()[1], 0)
        assert not np.array_equal(arrays[0], want[0])


@CONTEXTS
@pytest.mark.parametrize("route", ["imperative", "hybridized"])
def test_a_retained_graph_keeps_the_weights_that_it_saw(ctxs, route):
    net, trainer, _ = training(ctxs, route)
    shards = [leaf(rand(i, 3, 4), ctx) for i, ctx in enumerate(ctxs)]
    with autograd.record():
        losses = [net(shard).square() for shard in shards]
    autograd.backward(losses, retain_graph=True)
    first = shards[-1].grad.asnumpy()
    trainer.step(1)
    autograd.backward(losses)
    close(shards[-1].grad, first, 0)


def test_a_copy_of_a_shard_can_be_written_to_while_a_step_uses_the_original():
    ctxs, net = [mx.cpu(0), mx.cpu(1)], nn.Dense(SIDE, in_units=SIDE)
    net.initialize(ctx=ctxs)
    net.weight.grad_req = "null"
    net.weight.set_data(square())
    held = net.weight.data(ctxs[0]).copy()
    mx.Trainer(net.collect_params(), "sgd").compile(lambda x: net(x).sum(1))(nd.ones((2, SIDE)))
    held += 5
    close(net.weight.data(ctxs[0]), rand(0, SIDE, SIDE))
    close(held, rand(0, SIDE, SIDE) + 5)


def test_a_thread_can_read_weights_while_they_are_updated():
    net, _, step = training([mx.cpu(0), mx.cpu(1)], "compiled")
    step()
    done, seen = threading.Event(), []

    def read():
        while not done.is_set():
            try:
                seen.append(np.isfinite(net[0].weight.data(mx.cpu(1)).asnumpy()).all())
            except RuntimeError as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for _ in range(60):
            step()
    finally:
        done.set()
        reader.join()
    assert set(seen) == {True}


def test_an_interrupt_after_the_update_leaves_every_new_value():
    class Interrupted(Buffer):
        def __setattr__(self, name, value):
            if isinstance(value, jax.Array) and hasattr(self, "version") and not interrupts:
                interrupts.append(True)
                raise KeyboardInterrupt
            super().__setattr__(name, value)

    interrupts, buffers = [], [Interrupted(jax.numpy.full(2, value) + 0) for value in (1.0, 2.0)]
    with pytest.raises(KeyboardInterrupt):
        overwrite(buffers, mx.cpu(), jax.jit(lambda values: [x + 10 for x in values], donate_argnums=0))
    close([buffer.read(mx.cpu()) for buffer in buffers], [[11, 11], [12, 12]])


def live_like(shape):
    return sum(array.shape == shape for array in jax.live_arrays())


def test_gradients_take_no_memory_until_they_are_written():
    net = nn.Dense(37, in_units=41)
    net.initialize()
    net.cast("float16")
    nets = [net, copy.deepcopy(net), pickle.loads(pickle.dumps(net))]
    for each in nets:
        each(nd.ones((1, 41), dtype="float16"))
    assert live_like((37, 41)) <= len(nets)
    assert all(each.weight.grad()._is_unallocated() for each in nets)
    close(nets[2].weight.grad(), np.zeros((37, 41)))


def test_the_old_gradient_goes_before_the_new_one_is_made():
    counts = []

    class Counting(autograd.Function):
        def forward(self, x):
            return x.sum()

        def backward(self, head):
            counts.append(live_like((43, 47)))
            return nd.ones((43, 47))

    x = leaf(np.ones((43, 47)))
    for _ in range(2):
        with autograd.record():
            y = Counting()(x)
        y.backward()
    assert counts == [1, 1]


def test_a_large_gradient_is_added_to_in_place():
    x, addresses = leaf(rand(0, SIDE, SIDE), grad_req="add"), set()
    for _ in range(3):
        with autograd.record():
            y = 2 * x
        y.backward()
        addresses.add(address(x.grad))
    close(x.grad, np.full((SIDE, SIDE), 6))
    assert len(addresses) == 1
