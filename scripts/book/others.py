"""Optimizers, recommenders and adversarial networks."""

from __future__ import annotations

import random
from typing import Any

import mxnet as mx
import numpy
from d2l import mxnet as d2l
from mxnet import autograd, gluon, init, np, npx
from mxnet.gluon import nn

from .rig import TWO, Results, downloaded, normal, plotted, stacked, weights


def _airfoil() -> Any:
    numpy.savetxt(downloaded("file"), numpy.random.normal(size=(200, 3)), delimiter="\t")
    return d2l.get_data_ch11(100, 200)


def optimizer_by_hand() -> Results:
    def update(params: list[Any], squares: list[Any], settings: dict[str, float]) -> None:
        for square, param in zip(squares, params, strict=True):
            square[:] += 0.5 * np.sign(np.square(param.grad) - square) * np.square(param.grad)
            param[:] -= settings["lr"] * param.grad / np.sqrt(square + 1e-6)

    batches, width = _airfoil()
    yield d2l.train_ch11(update, [np.zeros((width, 1)), np.zeros(1)], {"lr": 0.1}, batches, width)[1]
    path = d2l.train_2d(lambda x, y, *_: (x - 0.1 * np.random.normal(0, 1, (1,)).item(), y * np.cos(0.5), 0, 0), 3)
    d2l.show_trace_2d(lambda x, y: x**2 + y**2, path)
    yield path


def optimizers_by_name() -> Results:
    batches, _ = _airfoil()
    schedule = mx.lr_scheduler.CosineScheduler(max_update=4, base_lr=0.3, final_lr=0.01)
    for name, settings in [
        ("sgd", {"momentum": 0.9, "lr_scheduler": schedule}),
        ("sgd", {"lr_scheduler": lambda step: 0.1 * (step + 1) ** -0.5}),
        ("adagrad", {"learning_rate": 0.1}),
        ("rmsprop", {"learning_rate": 0.01, "gamma1": 0.9}),
        ("adadelta", {"rho": 0.9}),
        ("adam", {"learning_rate": 0.01}),
    ]:
        d2l.train_concise_ch11(name, settings, batches)
        yield plotted()


class _Factors(nn.Block):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items, self.bias = nn.Embedding(6, 3), nn.Embedding(6, 3), nn.Embedding(6, 1)

    def forward(self, user: Any, item: Any) -> Any:
        return ((self.users(user) * self.items(item)).sum(axis=1) + np.squeeze(self.bias(item))).reshape(-1, 1)


def _ratings() -> Any:
    pairs = [(user, (user + step) % 6) for user in range(6) for step in range(3)]
    lines = (f"{user + 1}\t{item + 1}\t{random.randint(1, 5)}\t{time}\n" for time, (user, item) in enumerate(pairs))
    downloaded("u.data", "".join(lines))
    net = _Factors()
    net.initialize(init.Normal(0.01), ctx=TWO, force_reinit=True)
    return net, gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "wd": 1e-5})


def rating() -> Results:
    def error(net: Any, batches: Any, devices: list[Any]) -> float:
        metric = mx.metric.RMSE()
        for batch in batches:
            users, items, scores = (gluon.utils.split_and_load(each, devices, even_split=False) for each in batch)
            metric.update(labels=scores, preds=[net(*pair).flatten() for pair in zip(users, items, strict=True)])
        return float(np.mean(np.array([metric.get()[1]])))

    net, trainer = _ratings()
    *_, train, test = d2l.split_and_load_ml100k(batch_size=6)
    d2l.train_recsys_rating(net, train, test, gluon.loss.L2Loss(), trainer, 2, TWO, error)
    yield plotted(), weights(net), net(np.array([2], dtype="int"), np.array([3], dtype="int"))
    yield [len(part) for part in d2l.split_data_ml100k(*d2l.read_data_ml100k(), test_ratio=0.4)]


def ranking() -> Results:
    net, trainer = _ratings()
    train, test = d2l.split_data_ml100k(*d2l.read_data_ml100k(), "seq-aware")
    users, items, _, seen = d2l.load_data_ml100k(train, 6, 6, "implicit")
    held_out = d2l.load_data_ml100k(test, 6, 6, "implicit")[3]
    batches = gluon.data.DataLoader(gluon.data.ArrayDataset(users, items, items[::-1]), 6, True, last_batch="rollover")
    for loss in (d2l.BPRLoss(), d2l.HingeLossbRec()):
        d2l.train_ranking(net, batches, held_out, loss, trainer, None, 6, 6, 1, TWO, d2l.evaluate_ranking, seen)
        yield plotted(), weights(net)


def click_rates() -> Results:
    lines = (f"{row % 2}\t{random.choice('ab')}\t{random.choice('cd')}\n" for row in range(20))
    samples = d2l.CTRDataset(downloaded("train.csv", "".join(lines)), num_feat=2)
    x, y = next(iter(gluon.data.DataLoader(samples, 4, last_batch="rollover")))
    embed = nn.Embedding(int(sum(samples.field_dims)), 3)
    embed.initialize()
    with autograd.record():
        pairs = np.sum(embed(x), axis=1) ** 2 - np.sum(embed(x) ** 2, axis=1)
        loss = gluon.loss.SigmoidBinaryCrossEntropyLoss()(npx.sigmoid(pairs.sum(1, keepdims=True)), y)
    loss.backward()
    yield x, y, loss, embed.weight.grad()


def adversaries() -> Results:
    maker = stacked(nn.Conv2DTranspose(2, 2, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"))
    judge = stacked(nn.Conv2D(2, 2, use_bias=False), nn.BatchNorm(), nn.LeakyReLU(0.2), nn.Conv2D(1, 1))
    trainers = []
    for net in (judge, maker):
        net.initialize(init=init.Normal(0.02), force_reinit=True)
        trainers.append(gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "beta1": 0.5}))
    loss = gluon.loss.SigmoidBCELoss()
    for _ in range(2):
        noise = np.random.normal(0, 1, size=(4, 3, 1, 1))
        yield d2l.update_D(normal(4, 2, 2, 2), noise, judge, maker, loss, trainers[0])
        yield d2l.update_G(noise, judge, maker, loss, trainers[1])
    with autograd.train_mode():  # MXNet moves the running statistics in backward, so they differ
        made = maker(noise)
    yield np.concatenate(list(made.transpose(0, 2, 3, 1) / 2 + 0.5), axis=1)
