"""Small programs that store something and go on. They use documented names only, so that every release runs them.

Each is a function of a folder and of ``storing``. When storing, it trains, writes its files and goes on with the live
objects. Otherwise it goes on from the files. Either way it returns the numbers that it ends with.
"""

import functools
import pickle
import random

import numpy as np
import optax

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib import estimator
from gluonx.contrib.nn import SyncBatchNorm

CPUS = [mx.cpu(0), mx.cpu(1)]
X = np.sin(np.arange(48, dtype="float32") ** 2).reshape(12, 4)
Y = X[:, :3].argmax(1).astype("float32")


def network(*middle, ctx=None, prefix="net_", dtype="float32"):
    """Its first two layers have one shape, so that states which change places show."""
    for generator in (mx.random, np.random, random):
        generator.seed(0)
    net = nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(nn.Dense(4, "tanh", in_units=4), nn.Dense(4, in_units=4), *(make() for make in middle))
        net.add(nn.Dense(3, in_units=4))
    net.cast(dtype)
    net.initialize(mx.init.Xavier(), ctx)
    return net


def weights(net):
    return np.concatenate([each.list_data()[-1].asnumpy().ravel() for each in net.collect_params().values()])


def train(net, trainer, steps=3):
    contexts, loss_fn = net.collect_params().list_ctx(), gluon.loss.SoftmaxCrossEntropyLoss()
    xs, ys = (gluon.utils.split_and_load(array, contexts) for array in (X, Y))
    for _ in range(steps):
        with autograd.record():
            losses = [loss_fn(net(x.astype(net[0].weight.dtype)), y) for x, y in zip(xs, ys, strict=True)]
        autograd.backward(losses)
        trainer.step(len(X))
    return weights(net)


def scheduled(kind, **options):
    schedule = getattr(mx.lr_scheduler, kind)(base_lr=0.1, warmup_steps=2, **options)
    return {"learning_rate": 0.1, "lr_scheduler": schedule}


OPTIMIZERS = {
    "sgd": lambda: ("sgd", {"momentum": 0.9, "wd": 0.01} | scheduled("MultiFactorScheduler", step=[4], factor=0.5)),
    "adam": lambda: ("adam", scheduled("CosineScheduler", max_update=8)),
    "nadam": lambda: ("nadam", {"learning_rate": 0.05}),
    "rmsprop": lambda: ("rmsprop", {"learning_rate": 0.01, "centered": True}),
    "lars": lambda: ("lars", {"learning_rate": 0.5, "momentum": 0.9, "eta": 0.1}),
    "float16": lambda: ("sgd", {"learning_rate": 0.1, "momentum": 0.9, "multi_precision": True}),
    "optax": lambda: (optax.chain(optax.clip(1.0), optax.inject_hyperparams(optax.adamw)(learning_rate=0.05)), None),
    "optax-schedule": lambda: (optax.inject_hyperparams(optax.sgd)(optax.linear_schedule(0.3, 0.1, 6), 0.9), None),
}


def states(name, folder, storing):
    net = network(prefix="net_" if storing else "other_", dtype="float16" if name == "float16" else "float32")
    trainer = gluon.Trainer(net.collect_params(), *OPTIMIZERS[name]())
    if storing:
        train(net, trainer)
        net.save_parameters(folder / f"{name}.params")
        trainer.save_states(folder / f"{name}.states")
    else:
        net.load_parameters(folder / f"{name}.params")
        trainer.load_states(folder / f"{name}.states")
    return train(net, trainer)


def run(folder, storing):
    net = network(nn.BatchNorm, lambda: nn.Dropout(0.25), ctx=CPUS)
    net.loose = [net.params.get("loose", shape=(2,), grad_req="null", init="ones")]
    net.loose[0].initialize(ctx=CPUS)
    net[0].bias.grad_req, net[1].weight.lr_mult = "null", 0.5
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})
    extras = {"epoch": 3, "marks": nd.arange(2)}
    if storing:
        net.loose[0].set_data(nd.array([5, 7]))
        train(net, trainer)
        mx.save_run(folder / "train.run", net, trainer, **extras)
    else:
        extras = mx.load_run(folder / "train.run", net, trainer)
    return [*train(net, trainer), extras["epoch"], *extras["marks"].asnumpy(), np.random.rand(), random.random()]


def fitter():
    net = network(nn.BatchNorm)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})
    return estimator.Estimator(net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer)


def loader(shuffle=False):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(X, Y), 4, shuffle=shuffle)


def fit(unit, folder, storing):
    """By the epoch, or by the batch with a checkpoint within an epoch."""

    def fitted(count, name, resume):
        est = fitter()
        loss = est.val_metrics[1]
        periods = {"epoch_period": None, "batch_period": 4} if unit == "batches" else {}
        options = {"save_best": True, "mode": "min", "max_checkpoints": 1, "resume_from_checkpoint": resume}
        handlers = [estimator.EarlyStoppingHandler(loss, patience=9, mode="min")]
        if name:
            handlers.append(estimator.CheckpointHandler(folder / name, monitor=loss, **options, **periods))
        history = est.fit(loader(shuffle=True), loader(), event_handlers=handlers, **{unit: count})
        return [*weights(est.net), *history["training loss"], *history["validation loss"]]

    first, whole = (2, 4) if unit == "epochs" else (4, 9)
    if storing:
        fitted(first, unit, False)
        return fitted(whole, None, False)
    return fitted(whole, unit, True)


def through_pickle(file, storing, make):
    if not storing:
        return pickle.loads(file.read_bytes())
    made = make()
    file.write_bytes(pickle.dumps(made))
    return made


def pickled_network(folder, storing):
    def make():
        net = network(lambda: SyncBatchNorm(in_channels=4), ctx=CPUS)
        net[0].remat()
        net[1].hybridize(memory_budget="1MiB")
        net.hybridize()
        train(net, gluon.Trainer(net.collect_params(), "sgd"), 1)
        return net

    net = through_pickle(folder / "network.pickle", storing, make)
    return train(net, gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1}))


def pickled_trainer(folder, storing):
    def make():
        net = network()
        trainer = gluon.Trainer(net.collect_params(), *OPTIMIZERS["adam"]())
        train(net, trainer)
        return net, trainer

    return train(*through_pickle(folder / "trainer.pickle", storing, make))


def pickled_arrays(folder, storing):
    def make():
        return [nd.array(X[0]), nd.array([2**40 + 1], mx.cpu(1), "int64"), nd.array(X[1], dtype="bfloat16")]

    arrays = through_pickle(folder / "arrays.pickle", storing, make)
    return [number for x in arrays for number in (*(x + x).asnumpy() % 64, x.context.device_id, x.asnumpy().itemsize)]


def pickled_symbol(folder, storing):
    def make():
        hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="fc"), name="norm")
        graph = mx.sym.FullyConnected(mx.sym.tanh(hidden), num_hidden=3, name="head")
        block = gluon.SymbolBlock(graph, mx.sym.var("data"))
        block.initialize(mx.init.Constant(0.25))
        block(nd.array(X))
        return graph, block

    graph, stored = through_pickle(folder / "symbol.pickle", storing, make)
    fresh = gluon.SymbolBlock(graph, mx.sym.var("data"))
    fresh.initialize(mx.init.Constant(0.5))
    for block in (stored, fresh):
        trainer = gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 0.1})
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(block(nd.array(X)), nd.array(Y))
        loss.backward()
        trainer.step(len(X))
    return [*weights(stored), *weights(fresh)]


def pickled_tools(folder, storing):
    """Metrics, a schedule, an initializer and a loader, each in the middle of its work."""
    labels, scores = nd.array(Y > 0), nd.array(X[:, :2]).softmax()

    def make():
        metric = mx.metric.create(["acc", "ce", mx.metric.F1(average="micro"), "pcc"])
        metric.update(labels[:5], scores[:5])
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=1)
        schedule(3)
        return metric, schedule, mx.init.Constant(3), loader()

    metric, schedule, init, batches = through_pickle(folder / "tools.pickle", storing, make)
    metric.update(labels[5:], scores[5:])
    layer = nn.Dense(1, in_units=1, weight_initializer=init)
    layer.initialize()
    return [*metric.get()[1], schedule(5), *weights(layer), *(x.sum().asscalar() for x, _ in batches)]


PROGRAMS = {
    **{f"states-{name}": functools.partial(states, name) for name in OPTIMIZERS},
    **{f"fit-{unit}": functools.partial(fit, unit) for unit in ("epochs", "batches")},
    **{
        each.__name__: each
        for each in (run, pickled_network, pickled_trainer, pickled_arrays, pickled_symbol, pickled_tools)
    },
}
