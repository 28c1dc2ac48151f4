"""Small random networks: layers, sharing, branches, views, writes, and Python state that changes."""

import dataclasses
import random
from types import SimpleNamespace

import numpy as np

from gluonx import autograd, gluon, nd
from gluonx.gluon import nn

WIDTH = 4


class Over(gluon.HybridBlock):
    """A layer that sees the features in another shape."""

    def __init__(self, shape, layer):
        super().__init__()
        self.shape, self.layer = shape, layer

    def forward(self, x):
        return self.layer(x.reshape(self.shape)).flatten()


class Stateful(gluon.HybridBlock):
    """`change` is what the user does between steps, and `shown` what they can see of the forward's writes."""

    def change(self, step):
        pass

    def shown(self):
        return []


class Gain(Stateful):
    factor = 1.0

    def forward(self, x):
        return x * self.factor

    def change(self, step):
        self.factor *= 0.5


class Flag(Stateful):
    def __init__(self):
        super().__init__()
        self.options = {"inner": SimpleNamespace(squash=False)}

    def hybrid_forward(self, F, x):
        return F.tanh(x) if self.options["inner"].squash else -x

    def change(self, step):
        self.options["inner"].squash ^= True


class Margin(Stateful):
    def __init__(self):
        super().__init__()
        margin = 0.25

        def widen():
            nonlocal margin
            margin += 0.25

        self.shift, self.widen = lambda x: x + margin, widen

    def forward(self, x):
        return self.shift(x)

    def change(self, step):
        self.widen()


class Mask(Stateful):
    mask = None

    def forward(self, x):
        return x if self.mask is None else x * self.mask.as_in_context(x.context)

    def change(self, step):
        self.mask = nd.array([[1, 0.5, step, 1]])


class HostTable(Stateful):
    def __init__(self):
        super().__init__()
        self.table = np.ones(WIDTH, "float32")

    def forward(self, x):
        return x * nd.array(self.table, x.context)

    def change(self, step):
        self.table[step] = -0.5


class Rate(Stateful):
    def __init__(self):
        super().__init__()
        self.dropout = nn.Dropout(0.1)

    def forward(self, x):
        return self.dropout(x)

    def change(self, step):
        self.dropout._rate += 0.2


class Cached(Stateful):
    table = None

    def forward(self, x):
        if self.table is None:
            self.table = nd.arange(WIDTH).sin()
        return x + self.table.as_in_context(x.context)


class Stash(Stateful):
    def forward(self, x):
        self.features = x.sigmoid()
        return self.features * x

    def shown(self):
        return [self.features]


class Carry(Stateful):
    def __init__(self):
        super().__init__()
        self.history = [nd.zeros(WIDTH), nd.ones(WIDTH)]

    def forward(self, x):
        y = (x + self.history[0].as_in_context(x.context)).tanh()
        self.history = [self.history[1], y.mean(axis=0).detach()]
        return y

    def shown(self):
        return self.history


class WarmUp(Stateful):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x * min(1.0, self.calls / 3)

    def shown(self):
        return [np.array([self.calls])]


class Tally(Stateful):
    def __init__(self):
        super().__init__()
        self.total, self.log = nd.zeros(WIDTH), []

    def forward(self, x):
        with autograd.pause():
            self.total[:] += x.sum(axis=0).as_in_context(self.total.context)
            self.log.append(x.max(axis=0))
        return nd.softsign(x)

    def shown(self):
        return [self.total, *self.log]


LAYERS = {
    "dense": lambda: nn.Dense(WIDTH, activation="tanh"),
    "batchnorm": lambda: nn.BatchNorm(epsilon=0.01),
    "syncnorm": lambda: gluon.contrib.nn.SyncBatchNorm(epsilon=0.01),
    "layernorm": lambda: nn.LayerNorm(epsilon=0.01),
    "prelu": nn.PReLU,
    "dropout": lambda: nn.Dropout(0.3),
    "conv": lambda: Over((0, 1, -1), nn.Conv1D(1, 3, padding=1)),
    "gru": lambda: Over((0, -1, 1), gluon.rnn.GRU(1, layout="NTC")),
} | {cls.__name__: cls for cls in Stateful.__subclasses__()}
DRAWING = {"dropout", "Rate"}
# A pure function refuses these, since each call depends on the one before.
IMPURE = {"Carry", "WarmUp", "Tally"}


@dataclasses.dataclass
class Pair:
    first: object
    rest: dict


def written(x, y, earlier):
    z = y * 1
    z[:, 1:3] = earlier[:, :2]
    z[0] *= 2
    return z


def through_view(x, y, earlier):
    z = y + earlier
    flat = z.reshape(-1)
    flat[1:3] += x[0, :2]
    return z * 0.5


def paused(x, y, earlier):
    z = 2 * y
    row = z[0]
    with autograd.pause():
        row[:] = row.clip(-0.5, 0.5)
    return z


def detached_write(x, y, earlier):
    z = y - earlier
    z.detach()[:, 0] = 0.25
    return z.sin()


def looped(x, y, earlier):
    def step(column, state):
        state = (state + column).tanh()
        return state, state

    return nd.contrib.foreach(step, y.T, earlier[:, 0])[0].T


JOINS = {
    "chain": lambda x, y, earlier: y,
    "residual": lambda x, y, earlier: x + y,
    "gate": lambda x, y, earlier: y * earlier.sigmoid(),
    "detached": lambda x, y, earlier: y + earlier.detach(),
    "halves": lambda x, y, earlier: nd.concat(y[:, :2], earlier[:, 2:], dim=1),
    "gathered": lambda x, y, earlier: y[:, (nd.arange(WIDTH, ctx=y.context) * 3 + 1) % WIDTH] + earlier,
    "logarithm": lambda x, y, earlier: y + 0.1 * (1 - (earlier * 0 + 1) + 1e-12).log() / 27,
    "cond": lambda x, y, earlier: nd.contrib.cond(earlier.sum() > 0.123, lambda: y * x, lambda: y + 1),
    "written": written,
    "through a view": through_view,
    "paused": paused,
    "detached write": detached_write,
    "looped": looped,
}


class RandomNet(gluon.HybridBlock):
    """A stage is (a kind of layer or a stage to reuse, a join, an earlier value)."""

    def __init__(self, stages):
        super().__init__()
        self.stages, self.layers = stages, []
        for kind, _, _ in stages:
            self.layers.append(self.layers[kind] if isinstance(kind, int) else LAYERS[kind]())
            if not isinstance(kind, int):
                self.register_child(self.layers[-1])

    def forward(self, x):
        values = [x]
        for layer, (_, join, earlier) in zip(self.layers, self.stages, strict=True):
            values.append(JOINS[join](values[-1], layer(values[-1]), values[earlier]))
        return Pair(values[-1], {"z": values[1], "a": x})


@dataclasses.dataclass
class Recipe:
    stages: list
    optimizer: str
    options: dict
    contexts: int
    micro_batches: int
    sizes: list

    @classmethod
    def of(cls, seed):
        draw = random.Random(seed)
        stages = [("dense", "chain", 0)]
        for i in range(1, draw.randint(2, 5)):
            kind = draw.randrange(i) if draw.random() < 0.2 else draw.choice(list(LAYERS))
            stages.append((kind, draw.choice(list(JOINS)), draw.randrange(i + 1)))
        options = draw.choice([{}, {"momentum": 0.9}, {"wd": 0.1}, {"clip_gradient": 0.1}])
        contexts, micro_batches = draw.choice([(1, 1), (1, 1), (1, 1), (2, 1), (1, 2), (2, 2)])
        size = 3 * contexts * micro_batches
        sizes = [size, size, size + (draw.random() < 0.15) * micro_batches]
        return cls(stages, draw.choice(["sgd", "nag"]), options, contexts, micro_batches, sizes)

    def has(self, kinds):
        return any(kind in kinds for kind, _, _ in self.stages)
