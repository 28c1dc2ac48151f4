"""The number of executables levels off, and a loop over many shapes still ends up compiling nothing."""

import gc
from collections import defaultdict

import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx._core import _cache
from gluonx._core._cache import Cache, count_executables
from tests.common import close


@pytest.fixture(autouse=True)
def small_caches(monkeypatch, hot):
    monkeypatch.setattr(_cache, "LIMIT", 3)
    monkeypatch.setattr("gluonx._core._kernel._CACHES", defaultdict(Cache))
    monkeypatch.setattr("gluonx.optimizer._compiled._PROGRAMS", Cache())


def misses(cache, keys):
    return [key for key in keys if cache.get(key) is None and cache.add(key, True)]


def test_the_entry_used_longest_ago_goes():
    cache = Cache()
    assert misses(cache, "abcadaeaf") == list("abcdef")
    assert [key for key in "abcdef" if cache.get(key)] == list("aef")


def test_it_grows_to_hold_keys_that_return_and_no_further():
    cache = Cache()
    assert [len(misses(cache, range(10))) for _ in range(3)] == [10, 7, 0]
    misses(cache, range(100, 200))
    assert sum(cache.get(key) is not None for key in range(200)) == 10


def test_every_cache_is_halved_when_the_process_holds_too_much(monkeypatch):
    everything = _cache._AllCaches()
    monkeypatch.setattr(_cache, "_ALL", everything)
    monkeypatch.setattr(_cache, "LIMIT", 1000)
    monkeypatch.setattr(_cache, "MOST_EXECUTABLES", 100)
    monkeypatch.setattr(gc, "collect", lambda: None)
    caches = [Cache(), Cache()]
    monkeypatch.setattr(_cache, "count_executables", lambda: sum(len(cache._entries) for cache in caches))
    for key in range(500):
        caches[key % 2].add(key, True)
        assert _cache.count_executables() <= 100 + 16
    assert caches[1].get(499) and not caches[1].get(1)


def growth(work):
    counts = []
    for sizes in (range(1, 6), range(6, 12)):
        for size in sizes:
            work(size)
        gc.collect()
        counts.append(count_executables())
    return counts[1] - counts[0]


def dense(units, hybridize):
    net = nn.Dense(units, "tanh", in_units=3, weight_initializer="ones")
    net.initialize()
    net.hybridize(hybridize)
    return net


def train(net, rows):
    with autograd.record():
        y = net(nd.zeros((rows, 3)))[::-1]
    y.backward()
    close(net.bias.grad(), np.full(net.bias.shape, rows))


@pytest.mark.filterwarnings("ignore:.*keeps being compiled")
@pytest.mark.parametrize("hybridize", [False, True])
def test_new_shapes_take_the_place_of_old_ones(hybridize):
    net = dense(2, hybridize)
    assert growth(lambda rows: train(net, rows)) <= 0
    train(net, 1)


@pytest.mark.filterwarnings("ignore:.*keeps being compiled")
def test_an_evicted_program_is_freed_at_once():
    net = dense(2, True)
    for rows in range(1, 6):
        train(net, rows)
    gc.collect()
    gc.disable()
    try:
        before = count_executables()
        for rows in range(6, 12):
            train(net, rows)
        assert count_executables() <= before
    finally:
        gc.enable()


@pytest.mark.parametrize("route", ["hybridized", "remat", "compiled"])
def test_a_dropped_network_takes_its_programs_along(route):
    def trial(units):
        net = dense(units, True)
        trainer = mx.Trainer((net.remat() if route == "remat" else net).collect_params(), "adam")
        if route == "compiled":
            trainer.compile(net)(nd.zeros((4, 3)))
        else:
            train(net, 4)
            trainer.step(4)

    assert growth(trial) <= 0


def test_a_recorded_call_outlives_its_program_in_the_cache():
    net, x = dense(2, False), nd.zeros((20, 3))
    with autograd.record():
        y = net(x)
    growth(lambda rows: train(net, rows))
    y.backward()
    close(net.bias.grad(), [20, 20])
