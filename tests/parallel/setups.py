"""One network and one run on a single device, against which every parallel route is compared."""

import numpy as np

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, rand

LOSS = gluon.loss.L2Loss()


def cpus(count):
    return [mx.cpu(i) for i in range(count)]


def build(ctxs, norm=SyncBatchNorm, hybridize=False, optimizer="sgd", seed=0, **trainer_options):
    mx.random.seed(seed)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, padding=1), norm(prefix="bn_"), nn.Activation("tanh"), nn.GlobalAvgPool2D())
    net.add(nn.Dense(5), norm(prefix="bn_"), nn.Dense(2))
    net.initialize(mx.init.Xavier(), ctxs)
    net.hybridize(hybridize)
    options = {
        "learning_rate": 0.1,
        "momentum": 0.9,
        "lr_scheduler": mx.lr_scheduler.FactorScheduler(1, 0.7, base_lr=0.1),
    }
    return net, gluon.Trainer(net.collect_params(), optimizer, options if optimizer == "sgd" else {}, **trainer_options)


def batches(size=8, steps=3):
    return [(2 * rand(step, size, 2, 4, 4) + 1, rand(10 + step, size, 2)) for step in range(steps)]


def values(net, ctx):
    return {key: p.data(ctx).asnumpy() for key, p in net._collect_params_with_prefix().items()}


def loop_step(net, trainer, x, y, ctxs, style="together", batch_size=None):
    """One step of Gluon's loop. Gives the losses and the input's gradient."""
    xs, ys = (gluon.utils.split_and_load(nd.array(array), ctxs, even_split=False) for array in (x, y))
    losses = []
    for shard, label in zip(xs, ys, strict=True):
        shard.attach_grad()
        with autograd.record():
            losses.append(LOSS(net(shard), label))
        if style == "shard by shard":
            losses[-1].backward()
    if style == "each":
        for loss in losses:
            loss.backward()
    elif style == "together":
        autograd.backward(losses)
    trainer.step(batch_size or len(x))
    return np.concatenate(losses), np.concatenate([shard.grad for shard in xs])


def reference(data, optimizer="sgd"):
    """Each step's losses and input gradient, and the final parameters, with plain BatchNorm on one device."""
    net, trainer = build([mx.cpu()], nn.BatchNorm, optimizer=optimizer)
    steps = [loop_step(net, trainer, x, y, [mx.cpu()]) for x, y in data]
    mx.random.seed(0)  # so that a network whose shapes are still deferred starts from the same weights
    return steps, values(net, mx.cpu())


def check_parameters(net, ctxs, want):
    for ctx in ctxs:
        for key, value in values(net, ctx).items():
            close(value, want[key], 1e-4)
