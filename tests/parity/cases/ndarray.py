"""NDArray's own methods, Python operators and indexing, and a few steps of training a small network."""

import numpy as np

from ..harness import Case, expression, integers, normal

X, Y = normal(2, 3, 4), normal(3, 4, seed=1)
INTEGERS = np.array([7, -7, 3], "int32")

EXPRESSIONS = {
    "arithmetic": lambda F, x, y: (2 - x) * y / (3 + y**2) - (-x) % 2 + 2**y,
    "comparisons": lambda F, x, y: (x > y) + (x <= 0) * 2 + (x != y) * 4 + x * y,
    "reshape": lambda F, x, y: x.reshape(0, -1) * y.reshape((-3,)) + x.reshape(shape=(-1, 0), reverse=True).sum(),
    "transposes": lambda F, x, y: x.T.sum(2) + y.transpose((1, 0)) + x.transpose().swapaxes(0, 2).mean(0).T,
    "reductions": lambda F, x, y: x.max() + x.norm() + y.clip(-1, 1).abs().sum(axis=(0, 1)),
    "axes": lambda F, x, y: x.flatten().expand_dims(0).squeeze() + y.reshape(1, -1).broadcast_to((2, 12)),
    "row": lambda F, x, y: x[1] * y[2],
    "element": lambda F, x, y: x[1, 2, 3] * y[0][1],
    "slices": lambda F, x, y: x[:, 1:, ::2] * y[::-1][:2, 1:3],
    "new-axes": lambda F, x, y: x[..., None] * y[None, :, :, None],
}


def train(mx, hybridize):
    nn = mx.gluon.nn
    net = nn.HybridSequential()
    net.add(nn.Conv2D(3, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(4))
    net.initialize()
    net.hybridize(hybridize)
    net(mx.nd.ones((1, 1, 6, 6)))
    parameters = net._collect_params_with_prefix()
    for key in ("0.weight", "4.weight"):
        parameters[key].set_data(mx.nd.array(0.3 * normal(*parameters[key].shape)))
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01})
    losses = []
    for step in range(10):
        x, y = mx.nd.array(normal(8, 1, 6, 6, seed=step)), mx.nd.array(integers(8, high=4, seed=step))
        with mx.autograd.record():
            loss = mx.gluon.loss.SoftmaxCELoss()(net(x), y)
        loss.backward()
        trainer.step(8)
        losses.append(loss.mean().asscalar())
    return {"losses": np.array(losses)} | {key: parameter.data().asnumpy() for key, parameter in parameters.items()}


CASES = [
    *(expression(name, function, X, Y) for name, function in EXPRESSIONS.items()),
    expression("array-keys", lambda F, x, i: [x[i], x[:, i], x[i, :, i]], X, integers(3, high=2), grad=[0]),
    expression("integers", lambda F, x: [x / 2, x * 1.5, x % 3, 10 / x, x > 2.5], INTEGERS, grad=False),
    Case("ten-steps", train),
]
