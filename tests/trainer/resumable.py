"""A run that uses every kind of state. ``python -m tests.trainer.resumable FOLDER`` continues a saved one."""

import random
import sys
from pathlib import Path

import numpy as np

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm

CPUS = [mx.cpu(0), mx.cpu(1)]


def build(contexts=CPUS, optimizer=None, portable=False):
    """With ``portable``, a network whose numbers do not depend on the number of devices."""
    net = nn.HybridSequential()
    net.add(nn.Dense(3, use_bias=False), *([SyncBatchNorm()] if portable else [nn.BatchNorm(), nn.Dropout(0.3)]))
    net.initialize(ctx=contexts)
    net.hybridize()
    schedule = mx.lr_scheduler.FactorScheduler(3, 0.5, base_lr=0.1)
    return net, gluon.Trainer(net.collect_params(), optimizer or mx.optimizer.Adam(0.1, lr_scheduler=schedule))


def loss_of(net, x):
    return (net(x) - x).square().sum(axis=1)


def batch():
    """Draws from all four generators."""
    x = nd.zeros((8, 3))
    mx.init.Normal(1)("x_weight", x)
    return x + nd.random.normal(shape=(8, 3)) + nd.array(np.random.randn(8, 3)) + random.gauss(0, 1)


def backward(net):
    with autograd.record():
        losses = [loss_of(net, x) for x in gluon.utils.split_and_load(batch(), net.collect_params().list_ctx())]
    autograd.backward(losses)


def train(net, trainer, steps=3):
    for _ in range(steps):
        backward(net)
        trainer.step(8)
    return every_copy(net)


def every_copy(net):
    """The values as ``(contexts, all parameters' elements)``."""
    return np.hstack([[data.asnumpy().ravel() for data in p.list_data()] for p in net.collect_params().values()])


def across_processes(folder):
    """In each of several processes, with their own seeds: save a run, then finish it twice."""
    mx.distributed.initialize()
    rank = mx.distributed.process_index()
    random.seed(rank), np.random.seed(rank)
    results = []
    for resumes in (False, True):
        net = build()[0]
        trainer = gluon.Trainer(net.collect_params(), "adam", kvstore="dist_sync")
        if resumes:
            mx.load_run(folder / "run", net, trainer)
        else:
            train(net, trainer, 1)
            mx.save_run(folder / "run", net, trainer)
        results.append(train(net, trainer, 1))
    np.save(folder / f"results{rank}", results)


if __name__ == "__main__":
    if sys.argv[2:] == ["distributed"]:
        across_processes(Path(sys.argv[1]))
    else:
        run = build()
        mx.load_run(Path(sys.argv[1], "run"), *run)
        np.save(Path(sys.argv[1], "resumed"), train(*run))
