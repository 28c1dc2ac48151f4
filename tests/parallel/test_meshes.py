"""gluonx beside the user's own mesh, and with arrays that are sharded over one."""

import contextlib

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from tests.common import close, leaf, rand
from tests.parallel.setups import LOSS, batches, build, check_parameters, cpus, loop_step, reference

KINDS = ["Auto", "Explicit"]


def mesh_of(kind):
    return jax.make_mesh((4,), ("batch",), axis_types=(AxisType[kind],))


def spread(value, mesh):
    return jax.device_put(value, NamedSharding(mesh, PartitionSpec("batch")))


@pytest.mark.parametrize("kind", KINDS)
def test_arrays_keep_to_their_contexts_under_a_mesh(kind, hot):
    ctx, values, mesh = mx.cpu(1), rand(0, 256, 256), mesh_of(kind)
    with jax.set_mesh(mesh):
        x, total = leaf(values, ctx), nd.ones((256, 256), ctx)
        with autograd.record():
            [slope] = autograd.grad(nn.Lambda(jax.numpy.sin)(x), [x], create_graph=True)
        slope.backward()
        total += x.grad
        total[0] = 7
        weight, optimizer = x.copy(), mx.optimizer.SGD(learning_rate=0.5)
        optimizer.update(0, weight, total, None)
        assert jax.sharding.get_mesh() == mesh
    want = np.concatenate([np.full((1, 256), 7), 1 - np.sin(values[1:])])
    close(weight, values - want / 2)
    assert {each.asjax().device for each in (slope, total, weight)} == {jax.devices()[1]}


@pytest.mark.parametrize(
    ("kind", "route", "shard"),
    [("Explicit", "loop", None), ("Auto", "budget", "states"), ("Explicit", "compiled", "parameters")],
)
def test_training_under_a_mesh_gives_the_run_of_one_device(kind, route, shard, tmp_path):
    data, ctxs = batches(steps=2), cpus(2)
    steps, final = reference(data)
    with jax.set_mesh(mesh_of(kind)):
        net, trainer = build(ctxs, shard=shard)
        if route == "budget":
            net.hybridize(memory_budget="1GB")
        step = trainer.compile(lambda x, y: LOSS(net(x), y))
        for (x, y), (losses, _) in zip(data, steps, strict=True):
            close(step(x, y) if route == "compiled" else loop_step(net, trainer, x, y, ctxs)[0], losses, 1e-4)
            mx.save_run(tmp_path / "run", net, trainer)
            mx.load_run(tmp_path / "run", net, trainer)
        check_parameters(net, ctxs, final)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kvstore_sums_and_updates_under_a_mesh(kind, hot):
    ctxs = cpus(3)[1:]
    with jax.set_mesh(mesh_of(kind)):
        store, parts = mx.kv.create("device"), [nd.ones((2, 3), ctx) * ctx.device_id for ctx in ctxs]
        store.init("w", parts[0])
        store.pushpull("w", parts)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.25))
        store.pushpull("w", parts)
        store.row_sparse_pull("w", parts[1], row_ids=nd.array([1]))
    close(parts[0], np.full((2, 3), 1.5))
    close(parts[1], [[0] * 3, [1.5] * 3])
    assert [part.asjax().device for part in parts] == jax.devices()[1:3]


class Everything(nn.HybridBlock):
    """Layers that gather, reshape, scan, reduce over the batch and draw, and losses that pick by label."""

    def __init__(self):
        super().__init__()
        self.vision = nn.HybridSequential()
        self.vision.add(nn.Conv2D(2, 3), nn.BatchNorm(), nn.PReLU(), nn.MaxPool2D(), nn.Dropout(0.3), nn.Dense(3))
        self.vision[0].remat()
        self.text = nn.HybridSequential()
        self.text.add(nn.Embedding(10, 4), gluon.rnn.GRU(3, layout="NTC"), nn.LayerNorm())
        self.scale = nd.array([1, 2, 3])

    def hybrid_forward(self, F, images, words, labels):
        scores = F.broadcast_mul(
            self.vision(images) + self.text(words).reshape(-3, 0).reshape(8, -1, 3).mean(1), self.scale
        )
        return scores, gluon.loss.SoftmaxCrossEntropyLoss()(scores, labels)


@pytest.fixture(scope="module")
def everything():
    net = Everything()
    net.initialize(mx.init.Normal(0.5))
    batch = rand(0, 8, 2, 6, 6), np.arange(16, dtype="float32").reshape(8, 2) % 10, np.arange(8, dtype="float32") % 3
    net.hybridize()
    net(*map(nd.array, batch))
    apply, params, state = mx.functional(net)

    def objective(params, images, words, labels):
        (scores, losses), new_state = apply(params, state, images, words, labels, training=True, key=jax.random.key(0))
        return losses.mean(), (scores, new_state)

    gradient = jax.jit(jax.grad(objective, has_aux=True))
    return gradient, params, batch, gradient(params, *batch)


@pytest.mark.parametrize(("kind", "is_set"), [("Auto", True), ("Explicit", True), ("Explicit", False)])
def test_functional_gives_the_gradients_of_one_device_for_a_sharded_batch(everything, kind, is_set):
    (gradient, params, batch, want), mesh = everything, mesh_of(kind)
    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        got = gradient(params, *(spread(x, mesh) for x in batch))
    jax.tree.map(lambda a, b: close(a, b, 1e-4), got, want)
    assert got[1][0].sharding.shard_shape((8, 3)) == (2, 3)


@pytest.mark.parametrize(("kind", "is_set"), [("Auto", True), ("Auto", False), ("Explicit", True)])
def test_functional_needs_no_jit_for_a_sharded_batch(kind, is_set):
    net, mesh, words = nn.Embedding(10, 2), mesh_of(kind), np.arange(8, dtype="float32") % 5
    net.initialize()
    with jax.set_mesh(mesh) if is_set else contextlib.nullcontext():
        apply, params, state = mx.functional(net)
        close(apply(params, state, spread(words, mesh))[0], net.weight.data().asnumpy()[words.astype(int)])
        found = jax.grad(lambda params: apply(params, state, spread(words, mesh))[0].sum())(params)
    close(found["weight"][:, 0], np.bincount(words.astype(int), minlength=10))


def test_a_loss_inside_the_users_jit_takes_explicitly_sharded_values():
    scores, labels, mesh = rand(0, 8, 3), np.arange(8, dtype="float32") % 3, mesh_of("Explicit")
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    gradient = jax.jit(jax.grad(lambda *pair: loss(*map(nd.from_jax, pair)).asjax().sum()))
    with jax.set_mesh(mesh):
        got = gradient(spread(scores, mesh), spread(labels, mesh))
    close(got, np.exp(scores) / np.exp(scores).sum(1, keepdims=True) - np.eye(3)[labels.astype(int)])


def test_no_way_in_gathers_a_sharded_array_in_silence():
    sharded, x, net = spread(np.zeros((4, 4), "float32"), mesh_of("Auto")), nd.ones((4, 4)), nn.Dense(4, in_units=4)
    net.initialize()
    step = gluon.Trainer(net.collect_params(), "sgd").compile(net)
    returns = nn.Lambda(lambda _: sharded)
    ways = [nd.array, nd.from_jax, nd.relu, net, net.weight.set_data, step, x.__add__, x.__iadd__, x.__getitem__]
    ways += [lambda y: x.__setitem__(slice(None), y), lambda y: x.__setitem__(y, 0)]
    for take in [*ways, lambda y: gluon.utils.split_and_load(y, cpus(2)), lambda _: returns(x)]:
        with pytest.raises(ValueError, match="sharded over 4 devices"):
            take(sharded)


def test_an_index_from_jax_follows_the_array_to_its_device():
    x, index = nd.arange(4, ctx=mx.cpu(1)), jax.device_put(np.array([3, 1], "uint32"), jax.devices()[2])
    with jax.set_mesh(mesh_of("Explicit")):
        x[index] *= 2
    close(x, [0, 2, 2, 6])
    assert x.asjax().device == jax.devices()[1]


def test_a_sharded_array_is_gathered_where_a_place_is_named():
    values, net = rand(0, 4, 4), nn.Dense(4, in_units=4, use_bias=False)
    sharded = spread(values, mesh_of("Explicit"))
    net.initialize(ctx=mx.cpu(1))
    net.load_dict({"weight": sharded})
    for gathered in (nd.array(sharded, mx.cpu(1)), nd.from_jax(sharded, mx.cpu(1)), net.weight.data()):
        close(gathered * 1, values)
        assert gathered.asjax().devices() == {jax.devices()[1]}
