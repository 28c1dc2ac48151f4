"""A small problem to fit, and handlers that watch or interrupt it."""

import random

import numpy as np

import gluonx as mx
from gluonx import gluon, nn
from gluonx.contrib import estimator as e
from tests.common import rand


def loader(size=20, seed=0, batch_size=8, **options):
    data = rand(seed, size, 4)
    return gluon.data.DataLoader(
        gluon.data.ArrayDataset(data, data[:, :3].argmax(1).astype("float32")), batch_size, **options
    )


def build(*layers, contexts=1, optimizer="sgd", options=None, seed=0, hybridize=False, **arguments):
    for generator in (mx.random, np.random, random):
        generator.seed(seed)
    net = nn.HybridSequential() if all(isinstance(each, gluon.HybridBlock) for each in layers) else nn.Sequential()
    net.add(*layers, nn.Dense(3))
    net.initialize(mx.init.Xavier(), [mx.cpu(i) for i in range(contexts)])
    net.hybridize(hybridize)
    options = {"learning_rate": 0.1, "momentum": 0.9} if optimizer == "sgd" and options is None else options
    trainer = gluon.Trainer(net.collect_params(), optimizer, options)
    return e.Estimator(net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer, **arguments)


def values(est):
    return np.concatenate([x.asnumpy().ravel() for p in est.net.collect_params().values() for x in p.list_data()])


def figures(history):
    """What does not depend on the clock."""
    return {name: column for name, column in history.items() if name not in ("seconds", "samples/s")}


def on(event, function, priority=0):
    """A handler that calls ``function(estimator, **kwargs)`` at one event."""
    base = getattr(e, event.title().replace("_", ""))
    return type("On", (base,), {event: lambda self, est, **kwargs: function(est, **kwargs), "priority": priority})()


def interrupt(batch):
    def maybe(est, **kwargs):
        if est.current_batch == batch:
            raise KeyboardInterrupt

    return on("batch_begin", maybe)
