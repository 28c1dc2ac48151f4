"""Arrays, gradients, linear models and the ways to build a block."""

from __future__ import annotations

import math
from typing import Any
from unittest import mock

import numpy
import pandas
from d2l import mxnet as d2l
from mxnet import autograd, gluon, init, np, npx
from mxnet.gluon import nn

from .rig import TWO, Arrays, Results, downloaded, fitted, ids, normal, stacked, weights


def arrays() -> Results:
    x = np.arange(6).reshape(2, 3)
    yield repr(x), str(x), repr(x.sum()), repr(x > 2), repr(x.argmax(1)), f"{x.mean():.2f}", repr(type(x.asnumpy()))
    yield x[-1], x[0:1], x.T == x.T, x**x, np.concatenate([x, x], axis=1), x / x.sum(axis=1, keepdims=True)
    yield x.cumsum(axis=0), x.sum(axis=[0, 1]), np.linalg.norm(x), np.abs(x).sum(), np.dot(x, x[0]), x.sum() / x.size
    before = id(x)
    x += x
    x[1, 2], x[:1, :] = 9, 4
    x[:] = x + np.zeros_like(x)
    yield x, id(x) == before, len(x), x[0, :1].item(), float(x[0, :1]), int(x[0, :1]), math.sqrt(x.sum()), sum(x)
    table = pandas.get_dummies(pandas.DataFrame({"a": [1.0, 2.0], "b": ["u", None]}), dummy_na=True)
    yield np.array(table.to_numpy(dtype=float)), np.array(table.values.astype(float), dtype=np.float32)
    yield x[[0, 1], np.array([0, 2])], x[list(range(2)), np.array([0, 2], dtype="int32")], x[np.array([1, 0])]
    yield (x > 4).astype(np.float32) * x / 0.5, np.eye(2)[[1, 0]], np.array(3.0) * np.array(2.0), np.tile(x, (2, 1, 1))
    yield npx.topk(x[1], k=2, ret_typ="indices"), npx.one_hot(np.array([0, 2]), 4), npx.smooth_l1(x - 5, scalar=0.5)
    yield [str(each) for each in x[0]], [float(np.exp(each)) for each in (0, 1.5)], np.sqrt(2 * np.pi), max(x[1])
    yield np.linspace(0, 1, 3), np.meshgrid(x[0], x[1], indexing="ij"), np.split(x, 3, axis=1), np.sort(-x[1])
    counts = np.random.multinomial(10, [0.5, 0.5], size=4).astype(np.float32).cumsum(axis=0)
    yield counts.sum(axis=1, keepdims=True), np.random.multinomial(1, np.ones(6) / 6).sum(), np.random.rand(2).shape
    d2l.plot(x[0], [x[1], 2 * x[1] - 3], legend=["a", "b"])
    yield [line.get_xydata() for line in d2l.plt.gca().lines]
    d2l.show_heatmaps(np.eye(3).reshape((1, 1, 3, 3)), "k", "q")


def gradients() -> Results:
    x = np.arange(-2.0, 2.0)
    x.attach_grad()
    yield x.grad
    for function in (lambda: 2 * np.dot(x, x), lambda: (x * x).detach() * x, lambda: npx.relu(x) + np.tanh(x)):
        with autograd.record():
            y = function()
        y.backward()
        yield y, x.grad
    with autograd.record():
        y = x
        while np.linalg.norm(y) < 20:
            y = y * 2
        y = y if y.sum() > 0 else 3 * y
    y.backward()
    yield x.grad, x.grad == 2 * x


def linear_regression() -> Results:
    data = d2l.SyntheticRegressionData(np.array([1, -2.0]), 3, num_train=32, num_val=16, batch_size=8)
    yield fitted(d2l.LinearRegressionScratch(2, 0.1), data, 2)
    model = d2l.LinearRegression(0.1)
    yield fitted(model, data, 2), model.get_w_b()
    model.collect_params(".*bias").setattr("wd_mult", 0)
    model.configure_optimizers = lambda: gluon.Trainer(model.collect_params(), "sgd", {"wd": 2, "learning_rate": 0.1})
    yield fitted(model, data)


def softmax_regression() -> Results:
    """Through transforms, in a worker process."""
    samples = gluon.data.ArrayDataset(ids(255, 16, 6, 6, 1, dtype="uint8"), ids(10, 16, dtype="int32"))
    with mock.patch.object(gluon.data.vision, "FashionMNIST", lambda train: samples):
        data = d2l.FashionMNIST(8, resize=(4, 4))
    data.num_workers = 1
    batch = next(iter(data.val_dataloader()))
    yield batch, data.text_labels(batch[1])
    data.visualize(batch, ncols=2)
    data.num_workers = 0
    model = d2l.SoftmaxRegression(10, 0.1)
    yield fitted(model, data)
    chosen = model(batch[0]).argmax(axis=1)
    wrong = chosen.astype(batch[1].dtype) != batch[1]
    yield batch[0][wrong], batch[1][wrong], chosen[wrong]


class _Scratch(d2l.Classifier):
    """Bare arrays as weights, and batch statistics in attributes."""

    def __init__(self) -> None:
        super().__init__()
        self.lr, self.w, self.b, self.seen = 0.1, normal(4, 3), np.zeros(3), {"mean": np.zeros((1, 3))}
        for each in self.get_scratch_params():
            each.attach_grad()

    def forward(self, x: Any) -> Any:
        y = np.maximum(np.dot(x, self.w) + self.b, 0)
        if autograd.is_training():
            self.seen["mean"] = 0.9 * self.seen["mean"] + 0.1 * y.mean(axis=0, keepdims=True)
            y = y * (np.random.uniform(0, 1, y.shape) > 0.2).astype(np.float32)
        return np.exp(y - self.seen["mean"])

    def loss(self, y_hat: Any, y: Any) -> Any:
        return -np.log((y_hat / y_hat.sum(1, keepdims=True))[list(range(len(y))), y]).mean()


def perceptron_from_scratch() -> Results:
    yield fitted(_Scratch(), Arrays(4, normal(8, 4), ids(3, 8, dtype="int32")), 2)


class _Sparse(init.Initializer):
    def _init_weight(self, name: str, data: Any) -> None:
        data[:] = np.random.uniform(-1, 1, data.shape)
        data *= np.abs(data) >= 0.5


class _Own(nn.Block):
    def __init__(self) -> None:
        super().__init__()
        self.weight = self.params.get("weight", shape=(3, 3))
        self.fixed = self.params.get_constant("fixed", normal(3, 3))

    def forward(self, x: Any) -> Any:
        x = npx.relu(np.dot(x, self.weight.data(ctx=x.ctx))) + np.dot(x, self.fixed.data())
        while np.abs(x).sum() > 1:
            x /= 2
        return x - x.mean()


def parameters() -> Results:
    shared, x = nn.Dense(3, activation="relu"), normal(2, 4)
    net = stacked(nn.Dense(3), shared, nn.Dense(3, activation="relu", params=shared.params), _Own())
    yield repr(net[0]), repr(net[0].collect_params()), net[0].weight.shape
    net.initialize(_Sparse())
    yield net(x), repr(net[0]), repr(net[0].params), net[0].bias.data(), net[0].weight.grad()
    net[1].weight.data()[0, 0] = 7
    net[1].weight.data()[:] += 1
    yield net[1].weight.data()[0] == net[2].weight.data()[0], net[2].weight.data()
    net[0].weight.initialize(init=init.Xavier(), force_reinit=True)
    net[1].initialize(init=init.Constant(2), force_reinit=True)
    yield net.collect_params()[net[0].weight.name].data(), weights(net)
    file = str(downloaded("saved"))
    for saved in (x, [x, x.sum()]):
        npx.save(file, saved)
        yield npx.load(file)
    npx.save(file, {"x": x})
    yield npx.load(file)["x"]
    net.save_parameters(file)
    twin = stacked(nn.Dense(3), nn.Dense(3, activation="relu"), nn.Dense(3, activation="relu"), _Own())
    twin.load_parameters(file, ctx=TWO[0])
    yield twin(x), x.copyto(TWO[1]), str(x.as_in_ctx(TWO[1]).ctx), x.as_in_ctx(TWO[0]) is x


class _Hybrid(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.dense = nn.Dense(3)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.npx.relu(self.dense(x)) * 2


def hybridizing() -> Results:
    net, x = stacked(_Hybrid(), nn.Dense(2), hybrid=True), normal(1, 4)
    net.initialize()
    yield net(x)
    net.hybridize()
    with d2l.Benchmark():
        yield net(x)
        npx.waitall()
    net(x).wait_to_read()


def exporting() -> Results:
    net, x = stacked(nn.Dense(3, activation="relu"), nn.Dense(2), hybrid=True), normal(1, 4)
    net.initialize()
    net.hybridize()
    net(x)
    net.export(path := str(downloaded("net")))
    yield gluon.SymbolBlock.imports(f"{path}-symbol.json", ["data"], f"{path}-0000.params")(x)
    yield numpy.array(sorted(each.size for each in npx.load(f"{path}-0000.params").values()))
