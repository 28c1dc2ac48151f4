import pickle
import traceback

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn


class Unit(HybridBlock):
    def __init__(self, action):
        super().__init__()
        self.conv = nn.Conv2D(4, 3, in_channels=8)
        self.action = action

    def forward(self, x):
        return self.action(self, x)


class Net(HybridBlock):
    def __init__(self, action):
        super().__init__()
        self.features = nn.HybridSequential()
        self.features.add(*(nn.Activation("relu") for _ in range(3)), Unit(action))
        self.initialize()

    def forward(self, x):
        for layer in self.features:  # the container itself is never called
            x = layer(x)
        return x


def imperative(net, x):
    with autograd.record():
        net(x)


def hybridized(net, x):
    net.hybridize()
    net(x)


def budgeted(net, x):
    net.hybridize(memory_budget="min")
    imperative(net, x)


def pure(net, x):
    apply, params, state = mx.functional(net)
    jax.jit(apply)(params, state, x.asjax())


def stepped(net, x):
    mx.Trainer(net.collect_params(), "sgd").compile(net)(x)


COMPILED = [hybridized, budgeted, pure, stepped]
MISTAKES = [
    (lambda s, x: s.conv(x), mx.MXNetError, r"3\.conv \(Conv2D.*expected .* 8 channels.* got 3.*\(2, 3, 5, 5\)"),
    (lambda s, x: s.conv(x.astype("float16")), mx.MXNetError, r"3\.conv .*float16 and float32"),
    (lambda s, x: s.conv(np.ones(3)), TypeError, r"3\.conv .*must be an NDArray"),
    (lambda s, x: x[5], IndexError, r"3 \(Unit.*Index 5"),
    (lambda s, x: jnp.dot(x.asjax(), jnp.ones(3)), TypeError, r"3 \(Unit.*\(5,\) and \(3,\)"),
]


@pytest.mark.parametrize("run", [imperative, *COMPILED])
@pytest.mark.parametrize(("action", "kind", "message"), MISTAKES)
def test_a_mistake_gives_its_path_and_the_users_line(run, action, kind, message):
    with pytest.raises(kind, match=rf"^In features\.{message}") as caught:
        run(Net(action), nd.ones((2, 3, 5, 5)))
    frames = traceback.extract_tb(caught.value.__traceback__)
    assert (__file__, action.__code__.co_firstlineno) in [(frame.filename, frame.lineno) for frame in frames]
    assert len(frames) < 20
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("run", COMPILED)
@pytest.mark.parametrize(
    "action", [lambda s, x: x if x.sum() > 0 else -x, lambda s, x: np.tanh(x), lambda s, x: float(x.asjax().max())]
)
def test_reading_a_value_in_compiled_code_is_explained(run, action):
    with pytest.raises((mx.MXNetError, TypeError), match=r"^In features\.3 .*only shapes and dtypes.*F\.where"):
        run(Net(action), nd.ones((2, 3, 5, 5)))


def test_a_users_own_error_keeps_its_words_and_gets_one_note():
    def refuse(block, x):
        raise ValueError("mine")

    with pytest.raises(ValueError) as caught:
        Net(refuse)(nd.ones(2))
    assert str(caught.value) == "mine"
    [note] = caught.value.__notes__
    assert note.startswith("In features.3 (Unit")


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (lambda: nn.Dense(3, in_units=4), "4 features.* got 30"),
        (lambda: nn.BatchNorm(in_channels=4), "4 channels.* got 6"),
        (lambda: nn.Conv1D(2, 1, groups=2, in_channels=4), "4 channels.* got 6"),
        (lambda: nn.Conv1DTranspose(2, 1, in_channels=4), "4 channels.* got 6"),
    ],
)
def test_layers_say_what_they_expected_and_what_came(layer, words):
    net = layer()
    net.initialize()
    with pytest.raises(mx.MXNetError, match=f"expected an input with {words}"):
        net(nd.ones((2, 6, 5)))
