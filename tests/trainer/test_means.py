"""A compiled step that is split gives one device's update, or refuses the loss."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import nn
from tests.common import close, rand


def update(loss, devices, micro_batches, size=8):
    net = nn.Dense(2, in_units=3, use_bias=False)
    net.initialize(mx.init.One(), [mx.cpu(i) for i in range(devices)])
    trainer = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
    trainer.compile(lambda x: loss(net(x).square(), x), micro_batches=micro_batches)(rand(1, size, 3))
    return net.weight.list_data()[0]


MEANS = {
    "mean": lambda y, x: y.mean(),
    "mean of each column": lambda y, x: y.mean(axis=0),
    "sum over the size": lambda y, x: y.sum() / len(x),
    "each over the size": lambda y, x: y.sum(axis=1) * (1 / len(x)),
    "each over a count": lambda y, x: y.sum(axis=1) / (x > 0).sum(),
    "largest": lambda y, x: y.max(),
}
SUMS = {
    "each": lambda y, x: y.mean(axis=1) / 2,
    "time first": lambda y, x: y.T,
    "flat": lambda y, x: y.reshape(-1),
    "sums": lambda y, x: y.sum() + y.sqrt().sum(),
}


@pytest.mark.parametrize("name", MEANS)
@pytest.mark.parametrize(("devices", "micro_batches", "size"), [(2, 2, 16), (4, 1, 4), (1, 2, 7)])
def test_a_mean_over_a_shard_is_refused(name, devices, micro_batches, size):
    with pytest.raises(ValueError, match="mean over its batch"):
        update(MEANS[name], devices, micro_batches, size)


def test_a_mean_is_fine_where_nothing_is_split():
    x = rand(1, 8, 3)
    close(update(MEANS["mean"], 1, 1), 1 - 0.1 / 8 * np.tile(x.sum(1) @ x / 8, (2, 1)))


@pytest.mark.parametrize("name", SUMS)
def test_losses_that_add_up_are_split(name):
    close(update(SUMS[name], 2, 2), update(SUMS[name], 1, 1))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32"])
def test_numpy_ids_stay_integers(dtype):
    net = nn.Embedding(4, 1)
    net.initialize()
    net.weight.set_data(np.arange(4).reshape((4, 1)))
    step = mx.Trainer(net.collect_params(), "sgd").compile(lambda ids: net(ids % 4).sum(axis=1))
    close(step(2**24 + np.arange(4, dtype=dtype)), [0, 1, 2, 3])
