"""Small training runs for the Trainer's tests."""

import contextlib

import jax
import numpy as np

import gluonx as mx
from gluonx import autograd, nd, nn

from ..parity.harness import normal

CPUS = [mx.cpu(0), mx.cpu(1)]


def parameter(name="w", value=(1, 2), ctx=None, dtype="float32", **options):
    param = mx.Parameter(name, shape=np.shape(value), dtype=dtype, init=mx.init.Constant(value), **options)
    param.initialize(ctx=ctx)
    return param


def give_gradient(param, *gradients):
    """Run a backward pass that gives these gradients, one for each context. None leaves a context out."""
    for data, gradient in zip(param.list_data(), gradients, strict=True):
        if gradient is not None:
            with autograd.record():
                product = data * gradient
            product.backward()


def values(param):
    """The parameter's values, which must be the same on every context, and on that context's device."""
    first, *others = (data.asnumpy().tolist() for data in param.list_data())
    assert all(other == first for other in others)
    assert all(data.asjax().devices() == {data.context._device} for data in param.list_data())
    return first


def network(prefixes=("a_", "b_"), ctx=None, width=2):
    """Two layers with deferred shapes."""
    net = nn.HybridSequential()
    net.add(nn.Dense(width, prefix=prefixes[0]), nn.Dense(2, prefix=prefixes[1]))
    net.initialize(mx.init.Constant(0.25), ctx=ctx)
    return net


def train(net, trainer, steps, features=2):
    """Take some steps on a fixed batch, and give all the weights."""
    contexts = net.collect_params().list_ctx()
    for _ in range(steps):
        for ctx, shard in zip(contexts, np.split(normal(4, features), len(contexts)), strict=True):
            with autograd.record():
                loss = (net(nd.array(shard, ctx=ctx)) - 1).square()
            loss.backward()
        trainer.step(4)
    return np.concatenate([param.list_data()[-1].asnumpy().ravel() for param in net.collect_params().values()])


@contextlib.contextmanager
def compilations():
    """A list that gains an entry for each program compiled in the block."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
