"""The key-value store, against NumPy."""

import jax
import numpy as np
import pytest

import gluonx as mx
from gluonx import nd
from tests.common import close, compilations, rand
from tests.parallel.setups import cpus


def spread(seed, ctxs, *shape):
    return [nd.array(rand(seed + i, *shape), ctx) for i, ctx in enumerate(ctxs)]


def pulled(store, key, *shape):
    out = nd.zeros(shape, mx.cpu(3))
    store.pull(key, out)
    return out


@pytest.mark.parametrize("ctxs", [cpus(1), cpus(3), [mx.cpu(2), mx.cpu(0)], [mx.cpu(1)] * 2])
def test_a_push_replaces_the_value_by_the_sum(ctxs):
    store, first, parts = mx.kv.create("device"), nd.ones((2, 3)), spread(0, ctxs, 2, 3)
    want = np.sum([part.asnumpy() for part in parts], 0)
    store.init("w", first)
    first[:] = 5
    close(pulled(store, "w", 2, 3), np.ones((2, 3)))
    store.pushpull("w", parts)
    for part in parts:
        close(part, want)
        part[:] = 0
    close(pulled(store, "w", 2, 3), want)


def test_all_keys_are_summed_by_one_program_and_nothing_is_copied():
    store, keys = mx.kv.create(), list(range(5))
    store.init(keys, [nd.zeros(key + 11) for key in keys])
    parts = [spread(key, cpus(4), key + 11) for key in keys]
    want = [np.sum([part.asnumpy() for part in each], 0) for each in parts]
    with compilations() as names, jax.transfer_guard_device_to_device("disallow_explicit"):
        store.pushpull(keys, parts)
    assert len(names) == 1
    for each, total in zip(parts, want, strict=True):
        close(np.stack(each), np.stack([total] * 4))


def test_an_optimizer_steps_by_key_and_its_states_are_saved(tmp_path):
    def new_store(value):
        store = mx.kv.create()
        store.broadcast("w", value, nd.zeros(2))
        optimizer = mx.optimizer.SGD(learning_rate=0.1, momentum=0.5)
        optimizer.set_lr_mult({"w": 2})
        store.set_optimizer(optimizer)
        return store

    store = new_store(nd.ones(2))
    store.push(["w", "w"], [nd.ones(2), nd.ones(2, mx.cpu(1))])
    close(pulled(store, "w", 2), [0.6, 0.6])
    store.save_optimizer_states(tmp_path / "states")
    store = new_store(pulled(store, "w", 2))
    store.load_optimizer_states(tmp_path / "states")
    store.push("w", nd.zeros(2))
    close(pulled(store, "w", 2), [0.4, 0.4])


def test_only_the_rows_that_are_asked_for_are_pulled():
    store, outs = mx.kv.create(), [nd.ones((3, 2), ctx) for ctx in cpus(2)]
    store.init(1, nd.arange(6).reshape(3, 2))
    store.row_sparse_pull(1, outs, row_ids=[nd.array([2, 2]), nd.array([1], dtype="int64")])
    close(np.stack(outs), [[[0, 0], [0, 0], [4, 5]], [[0, 0], [2, 3], [0, 0]]])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda store: store.init(1, nd.ones(2)), "twice"),
        (lambda store: store.push([1, 2], [nd.zeros(2), nd.zeros(2)]), r"key 2.*init\(\)"),
        (lambda store: store.pushpull(1, nd.zeros(2), nd.zeros(3)), r"shape \(2,\)"),
        (lambda store: store.push([1], nd.zeros(2)), "1 keys"),
        (lambda store: store.pull(1), "needs an NDArray"),
        (lambda store: store.save_optimizer_states("nowhere"), "set_optimizer"),
        (lambda store: store.set_gradient_compression({"type": "2bit"}), "does not compress"),
    ],
)
def test_a_bad_call_is_explained_and_changes_nothing(call, words):
    store = mx.kv.create()
    store.init(1, nd.ones(2))
    with pytest.raises(Exception, match=words):
        call(store)
    close(pulled(store, 1, 2), [1, 1])
