"""Models written for Gluon 2, with no switch."""

import copy
import importlib
import inspect
import pickle

import numpy
import pytest

import gluonx as mx
from gluonx import autograd, gluon, nd, nn, np, rnn
from tests.common import close, rand

X = rand(0, 2, 3)


def scaler(base):
    class Scale(base):
        def __init__(self):
            super().__init__()
            self.scale = gluon.Parameter(shape=(-1,), allow_deferred_init=True)
            self.shift = gluon.Constant(np.array([1, 2, 3]))
            self.seen = []

        def infer_shape(self, x):
            self.seen.append(self.scale.shape)
            self.scale.shape = (x.shape[1],)

        def forward(self, x):
            return x * self.scale.data(x.device) + self.shift.data(device=x.device)

    return Scale()


@pytest.mark.parametrize("route", ["plain", "hybrid", "compiled"])
def test_infer_shape_settles_an_assigned_parameter(route):
    layer = scaler(nn.Block if route == "plain" else nn.HybridBlock)
    net = nn.Sequential() if route == "plain" else nn.HybridSequential()
    net.add(layer)
    net.initialize(mx.init.Constant(2), device=mx.cpu(1))
    net.hybridize(route == "compiled")
    for _ in range(2):
        with autograd.record():
            y = net(np.array(X, device=mx.cpu(1)))
        y.backward()
    assert (type(y), y.device, layer.seen) == (np.ndarray, mx.cpu(1), [(-1,)])
    close(y.asnumpy(), 2 * X + [1, 2, 3])
    close(layer.scale.grad().asnumpy(), X.sum(0))
    net.zero_grad()
    close(layer.scale.grad().asnumpy(), [0, 0, 0])
    net.setattr("lr_mult", 0.5)
    net.reset_device(mx.cpu(2))
    assert (layer.scale.lr_mult, layer.scale.list_device()) == (0.5, [mx.cpu(2)])


def test_names_are_optional():
    layer = scaler(nn.Block)
    assert (layer.scale.name, layer.shift.name) == (layer.prefix + "scale", layer.prefix + "shift")
    assert list(layer.params.values()) == [layer.params["scale"], layer.params["shift"]] == [layer.scale, layer.shift]
    constants = [
        gluon.Constant([1]),
        gluon.Constant(value=[1]),
        gluon.Constant("c", [1]),
        gluon.Constant("c", value=[1]),
    ]
    assert [each.name for each in constants] == ["const", "const", "c", "c"]
    with pytest.raises(TypeError, match=r"Constant\(value\)"):
        gluon.Constant("c")


def test_an_outer_infer_shape_needs_no_values():
    net = nn.HybridSequential()
    net.add(scaler(nn.HybridBlock), nn.Dense(2))
    net.infer_shape(np.array(X))
    assert (net[0].scale.shape, net[1].weight.shape) == ((3,), (2, 3))


def test_everything_that_takes_ctx_takes_device():
    checked = []
    for home in (gluon, nn, rnn, mx.amp, mx.utils, mx.random, mx.model_zoo.vision, mx.contrib.estimator):
        for thing in (getattr(home, name) for name in home.__all__):
            members = inspect.getmembers_static(thing) if inspect.isclass(thing) else [("", thing)]
            for name, member in members:
                function = getattr(member, "__func__", member)
                if not inspect.isfunction(function) or (name.startswith("_") and name != "__init__"):
                    continue
                is_operator = hasattr(function, "__signature__")
                if {"ctx", "context"} & inspect.signature(function).parameters.keys() and not is_operator:
                    with pytest.raises(TypeError, match="got both"):
                        function(ctx=None, context=None, device=None)
                    checked.append(function.__qualname__)
    assert {"Block.initialize", "SymbolBlock.imports", "Estimator.__init__", "get_resnet"} <= set(checked)


def test_device_and_its_names():
    with mx.Device("cpu", 1):
        assert mx.current_device() == mx.device.current_device() == mx.cpu(1)
    assert nd.zeros(1, device=mx.cpu(1)).to_device(device=mx.cpu(2)).device == mx.cpu(2)
    assert rnn.GRUCell(2).begin_state(1, device=mx.cpu(1))[0].device == mx.cpu(1)
    for call in (
        lambda: nn.Dense(1).initialize("ones", mx.cpu(), device=mx.cpu()),
        lambda: nd.zeros(1, ctx=mx.cpu(), device=mx.cpu()),
    ):
        with pytest.raises(TypeError, match="both ctx and device"):
            call()


@pytest.mark.parametrize(("kind", "shape"), [(rnn.GRU, (1, 3, 2)), (rnn.GRUCell, (3, 2))])
def test_np_makes_first_states(kind, shape):
    [state] = kind(2).begin_state(3, func=np.ones, device=mx.cpu(1))
    assert (type(state), state.device) == (np.ndarray, mx.cpu(1))
    close(state.asnumpy(), numpy.ones(shape))


def test_moved_names_are_the_same_objects():
    assert importlib.import_module("gluonx.gluon.metric") is gluon.metric is mx.metric
    assert importlib.import_module("gluonx.gluon.data.batchify") is mx.data.batchify
    assert importlib.import_module("gluonx.amp") is mx.contrib.amp
    assert (nn.SyncBatchNorm, rnn.Conv2DLSTMCell) == (mx.contrib.nn.SyncBatchNorm, mx.contrib.rnn.Conv2DLSTMCell)


@pytest.mark.parametrize("kind", [nn.Concatenate, nn.HybridConcatenate])
def test_concatenate_and_silu(kind):
    net = kind(axis=0)
    net.add(nn.Identity(), nn.SiLU())
    close(net(np.array(X)).asnumpy(), numpy.concatenate([X, X / (1 + numpy.exp(-X))]))


def stack(*layers):
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def test_sharing_ties_by_path_even_after_compiling():
    first, second = stack(nn.Dense(2), nn.Dense(1)), stack(nn.Dense(2, in_units=3))
    second.initialize(mx.init.Zero())
    second.hybridize()
    second(np.array(X))
    with pytest.warns(UserWarning, match="1.weight, 1.bias"):
        assert second.share_parameters(first.collect_params()) is second
    first[0].initialize(mx.init.One())
    close(second(np.array(X)).asnumpy(), X @ numpy.ones((3, 2)))
    both = stack(first, second)
    for net in (both, copy.deepcopy(both), pickle.loads(pickle.dumps(both))):
        assert len(net.collect_params()) == 4
        assert net[1][0].params["weight"] is net[0][0].weight


def test_an_embedding_can_be_tied_to_a_decoder():
    embedding, assigned = nn.Embedding(5, 3), nn.Dense(5)
    assigned.weight = embedding.weight
    for decoder in (assigned, nn.Dense(5).share_parameters(embedding.params)):
        assert list(decoder.collect_params().values()) == [embedding.weight, decoder.bias]
    with pytest.raises(ValueError, match="Cannot share 'weight': it has shape"):
        nn.Dense(4).share_parameters(embedding.params)
    with pytest.raises(ValueError, match="load_dict"):
        nn.Dense(5).share_parameters({"weight": nd.ones((5, 3))})
    with pytest.raises(ValueError, match="set_data"):
        assigned.weight = gluon.Parameter(shape=(5, 3))


@pytest.mark.parametrize("packed", [False, True])
def test_an_npz_file_loads(packed, tmp_path):
    shapes = {"l0_i2h_weight": (2, 3), "l0_h2h_weight": (2, 2), "l0_i2h_bias": (2,), "l0_h2h_bias": (2,)}
    parts = {f"0.{name}": rand(seed, *shape) for seed, (name, shape) in enumerate(shapes.items())}
    stored = {"0.rnn_param": numpy.concatenate([x.ravel() for x in parts.values()])} if packed else parts
    with (tmp_path / "net.params").open("wb") as file:
        numpy.savez(file, **stored, **{"1.weight": X.T, "1.bias": X[0]})
    net = stack(rnn.RNN(2), nn.Dense(3))
    net.load_parameters(tmp_path / "net.params", device=mx.cpu(1))
    for key, want in parts.items():
        close(getattr(net[0], key[2:]).data(mx.cpu(1)), want)
    close(net[1].weight.data(mx.cpu(1)), X.T)
