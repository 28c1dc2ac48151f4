"""The bridge, against Flax running the same modules by itself."""

import copy
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import linen, nnx

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx.contrib.estimator import Estimator
from gluonx.contrib.flax import from_flax, to_flax
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, leaf, python, rand

X, Y = rand(0, 8, 4), rand(1, 8, 2)
CPUS = [mx.cpu(0), mx.cpu(1)]


class NnxNet(nnx.Module):
    def __init__(self, rate=0.0, seed=0):
        rngs = nnx.Rngs(seed)
        self.hidden = nnx.Linear(4, 6, use_bias=False, rngs=rngs)
        self.norm = nnx.BatchNorm(6, momentum=0.5, rngs=rngs)
        self.drop = nnx.Dropout(rate, rngs=rngs)
        self.out = nnx.Linear(6, 2, rngs=rngs)
        self.gain = nnx.Param(jnp.array(1.5))
        self.calls = nnx.Variable(jnp.array(0))

    def __call__(self, x):
        self.calls[...] += 1
        return self.out(self.drop(nnx.relu(self.norm(self.hidden(x))))) * self.gain


class LinenNet(linen.Module):
    rate: float = 0.0

    @linen.compact
    def __call__(self, x, train):
        x = linen.BatchNorm(not train, momentum=0.5)(linen.Dense(6, use_bias=False)(x))
        self.sow("intermediates", "hidden", x)
        return linen.Dense(2)(linen.Dropout(self.rate, deterministic=not train)(linen.relu(x)))


def train(net, how="imperative", steps=3, optimizer=("sgd", {"learning_rate": 0.1}), contexts=None):
    net.hybridize(how != "imperative", memory_budget="min" if how == "budget" else None)
    trainer = mx.Trainer(net.collect_params(), *optimizer)

    def losses(x, y):
        return ((net(x) - y) ** 2).sum(axis=1)

    step = trainer.compile(losses)
    for _ in range(steps):
        if how == "step":
            step(nd.array(X), nd.array(Y))
            continue
        with autograd.record():
            shards = zip(*(mx.utils.split_and_load(nd.array(a), contexts or [mx.cpu()]) for a in (X, Y)), strict=True)
            found = [losses(x, y) for x, y in shards]
        autograd.backward(found)
        trainer.step(len(X))
    return trainer


def train_nnx(model, steps=3):
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: ((model(X) - Y) ** 2).sum(1).mean())(model))

    for _ in range(steps):
        step(model, optimizer)


def same_trees(got, want):
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        close(one, other, 1e-4)


def wrapped(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    return net


@pytest.mark.parametrize("how", ["imperative", "hybridized", "step", "budget"])
def test_an_nnx_module_trains_as_it_does_in_flax(how):
    module = NnxNet()
    block = from_flax(module)
    train(block, how)
    assert module.calls[...] == 0
    train_nnx(module)
    same_trees(*(nnx.state(each, nnx.Not(nnx.RngState)) for each in (block.unwrap(), module)))
    module.eval()
    close(block(nd.array(X)), module(X), 1e-4)


@pytest.mark.parametrize("how", ["imperative", "hybridized", "step"])
def test_a_linen_module_trains_as_it_does_in_flax(how):
    module = LinenNet()
    variables = module.init(jax.random.key(0), X, False)
    block = from_flax(module, variables)
    train(block, how)

    def loss(params):
        y, changed = module.apply({**variables, "params": params}, X, True, mutable="batch_stats")
        return ((y - Y) ** 2).sum(1).mean(), changed

    for _ in range(3):
        grads, changed = jax.grad(loss, has_aux=True)(variables["params"])
        variables = {"params": jax.tree.map(lambda p, g: p - 0.1 * g, variables["params"], grads), **changed}
    same_trees(block.unwrap(), variables)
    close(block(nd.array(X)), module.apply(variables, X, False), 1e-4)


@pytest.mark.parametrize("how", ["imperative", "hybridized", "step"])
@pytest.mark.parametrize("optimizer", [("adam", {"learning_rate": 0.1}), (optax.adam(0.1),)], ids=["adam", "optax"])
def test_a_linen_module_may_wait_for_its_first_batch(how, optimizer):
    def run(settle):
        mx.random.seed(3)
        net = wrapped(nn.Dense(4, in_units=4), from_flax(LinenNet()), nn.Dense(2, in_units=2))
        net.initialize(mx.init.Xavier(), ctx=CPUS)
        if settle:
            net(nd.array(X))
        trainer = train(net, how, 2, optimizer, CPUS)
        assert trainer._params == list(net.collect_params().values())
        return mx.functional(net)[1:]

    same_trees(run(False), run(True))


@pytest.mark.parametrize("suffix", ["params", "safetensors"])
@pytest.mark.parametrize("module", [lambda seed: NnxNet(seed=seed), lambda seed: LinenNet()], ids=["nnx", "linen"])
def test_they_save_and_load_with_the_rest(module, suffix, tmp_path):
    net, fresh = (wrapped(nn.Dense(4), from_flax(module(seed))) for seed in (0, 1))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        net.initialize()
    train(net)
    net.save_parameters(tmp_path / f"net.{suffix}")
    fresh.load_parameters(tmp_path / f"net.{suffix}", ctx=mx.cpu(1))
    close(fresh(nd.array(X, mx.cpu(1))), net(nd.array(X)))
    close(copy.deepcopy(net)(nd.array(X)), net(nd.array(X)))


def test_a_failed_load_leaves_a_linen_module_waiting():
    net = wrapped(nn.Dense(4), from_flax(LinenNet()))
    with pytest.raises(ValueError, match="missing"):
        net.load_dict({"1.params.other": nd.ones(2)})
    with pytest.raises(mx.gluon.DeferredInitializationError, match="first call"):
        mx.functional(net[1])
    net.initialize()
    assert net(nd.array(X)).shape == (8, 2)


@pytest.mark.filterwarnings("ignore:No trainer specified")
def test_the_estimator_places_and_trains_both_kinds():
    net = wrapped(from_flax(NnxNet()), from_flax(linen.Dense(2)))
    net.hybridize()
    estimator = Estimator(net, mx.loss.L2Loss(), context=CPUS)
    losses = estimator.fit(mx.data.DataLoader(mx.data.ArrayDataset(X, Y), 8), epochs=3)["training loss"]
    assert losses[2] < losses[1] < losses[0]
    assert all(parameter.list_ctx() == CPUS for parameter in net.collect_params().values())


def test_a_summary_leaves_a_linen_module_waiting():
    net = wrapped(nn.Dense(4, in_units=4), from_flax(LinenNet()))
    net.initialize()
    trainer, before = mx.Trainer(net.collect_params(), "sgd"), list(net.collect_params().values())
    assert "Total params: 82" in str(net.summary(nd.array(X)))  # 20 + 24 + 4 * 6 + 14
    assert trainer._params == list(net.collect_params().values()) == before
    net(nd.array(X))
    assert trainer._params == list(net.collect_params().values()) != before


DROPOUTS = {
    "nnx": lambda: nnx.Dropout(0.5, rngs=nnx.Rngs(0)),
    "linen": lambda: linen.Dropout(0.5),
    "linen-told": lambda: linen.Dropout(0.5, deterministic=True),
    "linen-nested": lambda: linen.Sequential([linen.Dropout(0.5)]),
}


@pytest.mark.parametrize("name", DROPOUTS)
def test_dropout_follows_the_mode_and_the_seed(name):
    def masks(hybridize):
        block, x = from_flax(DROPOUTS[name]()), leaf(np.ones(400))
        block.hybridize(hybridize)
        close(block(x), x)
        mx.random.seed(5)
        with autograd.record():
            first, second = block(x), block(x)
        first.backward()
        close(x.grad, first)
        return np.stack([first, second])

    first, second = found = masks(False)
    assert set(first) == {0, 2} and 0.8 < first.mean() < 1.2 and (first != second).mean() > 0.3
    close(masks(True), found)


def test_functional_needs_a_key_only_in_training():
    apply, params, state = mx.functional(from_flax(NnxNet(0.5)))
    assert set(state) == {"calls", "norm.mean", "norm.var"}
    assert jax.jit(apply)(params, state, X)[1]["calls"] == 1
    one, other = (apply(params, state, X, training=True, key=jax.random.key(seed))[0] for seed in (0, 1))
    assert not np.allclose(one, other)


def test_arguments_and_results_may_be_nests():
    class Pair(linen.Module):
        @linen.compact
        def __call__(self, ids, *, scale, extra):
            return {"sum": linen.Embed(5, 2)(ids) * scale + extra["y"], "ids": ids}

    block = from_flax(Pair())
    found = block(nd.array([1, 3], dtype="int32"), scale=0, extra={"y": nd.ones((2, 2))})
    close(found["sum"].asnumpy(), np.ones((2, 2)))
    assert found["ids"].dtype == np.int32


def test_casting_leaves_counters_alone():
    block = from_flax(NnxNet())
    block.cast("float16")
    assert block(nd.array(X, dtype="float16")).dtype == np.float16
    assert block.unwrap().calls[...].dtype == np.int32


def test_mistakes():
    with pytest.raises(TypeError, match="instance of an NNX or Linen"):
        from_flax(linen.Dense)
    with pytest.raises(ValueError, match="all of Dense's variables"):
        from_flax(linen.Dense(2), {"kernel": X})
    net = wrapped(from_flax(NnxNet()))
    with pytest.raises(TypeError, match=r"In 0 \(FlaxBlock"):
        net(nd.ones((2, 9)))
    with pytest.raises(mx.MXNetError, match="export_stablehlo"):
        net(mx.sym.var("data"))


def gluon_net(*middle):
    mx.random.seed(0)
    net = wrapped(nn.Dense(6, use_bias=False), *middle, nn.Dense(2))
    net.initialize(mx.init.Xavier())
    net.infer_shape(nd.array(X))
    return net


def test_a_block_trains_under_nnx_as_it_does_with_trainer():
    net = gluon_net(nn.BatchNorm(), nn.Activation("tanh"))
    net[0].weight.grad_req = "null"
    model = to_flax(net)
    assert len(jax.tree.leaves(nnx.state(model, nnx.BatchStat))) == 2
    train_nnx(model)
    train(net)
    _, params, state = mx.functional(net)
    same_trees(model.arrays(), params | state)
    model.eval()
    close(nnx.jit(lambda model: model(X))(model), net(nd.array(X)), 1e-4)
    close(jax.jit(lambda x: model(x))(X), net(nd.array(X)), 1e-4)
    close(from_flax(model)(nd.array(X)), net(nd.array(X)), 1e-4)


def test_a_block_trains_after_a_round_trip():
    net = gluon_net(nn.BatchNorm())
    block = from_flax(to_flax(net))
    train(block)
    train(net)
    close(block(nd.array(X)), net(nd.array(X)), 1e-4)


def test_a_blocks_dropout_draws_from_the_modules_stream():
    net = gluon_net(nn.Dropout(0.5))
    model = nnx.Sequential(to_flax(net, rngs=nnx.Rngs(1)), nnx.relu)
    run = nnx.jit(lambda model: model(X))
    first = run(model)
    assert not np.allclose(first, run(model))
    close(nnx.relu(to_flax(net, rngs=nnx.Rngs(1))(X)), first)
    close(run(nnx.view(model, deterministic=True)), net(nd.array(X)).relu())


def test_sync_batchnorm_pools_over_a_mapped_axis():
    net = gluon_net(SyncBatchNorm())
    axes = nnx.StateAxes({...: None})
    sharded = nnx.vmap(lambda model, x: model(x), in_axes=(axes, 0), axis_name="batch")
    close(sharded(to_flax(net, axis_name="batch"), X.reshape(2, 4, 4)).reshape(8, 2), to_flax(net)(X), 1e-4)


@pytest.mark.parametrize("middle", [[], [nn.BatchNorm]], ids=["no state", "state"])
def test_functionals_trees_save_with_orbax(middle, tmp_path):
    net, fresh = (gluon_net(*(layer() for layer in middle)) for _ in range(2))
    train(net)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "run", mx.functional(net)[1:])
        checkpointer.wait_until_finished()
        params, state = checkpointer.restore(tmp_path / "run", mx.functional(fresh)[1:])
    fresh.load_dict({**params, **state})
    close(fresh(nd.array(X)), net(nd.array(X)))


def test_flax_is_imported_only_when_it_is_used():
    code = "import sys, gluonx; print('flax' in sys.modules); gluonx.contrib.flax.to_flax; print('flax' in sys.modules)"
    assert python("-c", code).stdout.split() == ["False", "True"]


class Jitted(nnx.Module):
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return nnx.jit(lambda layer, x: layer(x))(self.layer, x)


PURE_IN_PREDICTION = {
    "rnn": lambda rngs: nnx.RNN(nnx.GRUCell(4, 3, rngs=rngs)),
    "jitted dropout": lambda rngs: Jitted(nnx.Dropout(0.5, rngs=rngs)),
    "jitted weights": lambda rngs: Jitted(Jitted(nnx.Linear(4, 3, rngs=rngs))),
    "weight norm": lambda rngs: nnx.WeightNorm(nnx.Linear(4, 3, rngs=rngs), rngs=rngs),
    "spectral norm": lambda rngs: nnx.Sequential(nnx.SpectralNorm(nnx.Linear(4, 3, rngs=rngs), rngs=rngs)),
}


@pytest.mark.parametrize("name", PURE_IN_PREDICTION)
def test_prediction_needs_no_key_and_changes_no_weight(name):
    module, x = PURE_IN_PREDICTION[name](nnx.Rngs(0)), X.reshape(2, 4, 4)
    block = from_flax(module)
    block.initialize()
    apply, params, state = mx.functional(block)
    module.eval()
    want = module(jnp.asarray(x))
    close(jax.jit(apply)(params, state, x)[0], want)
    close(block(nd.array(x)), want)
    jax.tree.map(np.testing.assert_array_equal, mx.functional(block)[1], params)


def test_real_draws_and_real_changes_inside_nnx_jit_are_seen():
    class Halving(nnx.Linear):
        def __call__(self, x):
            self.kernel[...] /= 2
            return super().__call__(x)

    for layer, cause in [(nnx.Dropout(0.5, rngs=nnx.Rngs(0)), "key="), (Halving(4, 2, rngs=nnx.Rngs(0)), "kernel. P")]:
        block = from_flax(Jitted(layer))
        block.initialize()
        apply, params, state = mx.functional(block)
        with pytest.raises(ValueError, match=cause):
            apply(params, state, X, training=True)


def test_a_float64_module_is_not_narrowed():
    block = from_flax(nnx.Linear(4, 2, rngs=nnx.Rngs(0)))
    block.initialize()
    block.cast("float64")
    wide = X.astype("float64") / 3
    x, kernel = leaf(wide, dtype="float64"), np.asarray(mx.functional(block)[1]["kernel"])
    close(block(x), wide @ kernel, 1e-13)
    with autograd.record():
        y = block(x)
    y.backward()
    close(x.grad, np.ones((8, 2)) @ kernel.T, 1e-13)


def test_parameters_collected_before_the_first_call_still_reach_a_linen_module():
    block = from_flax(linen.Dense(2))
    early = block.collect_params()
    early.initialize()
    block(nd.array(X))
    early.setattr("grad_req", "add")
    early.setattr("lr_mult", 0.5)
    early.reset_ctx(CPUS[1])
    with autograd.record():
        y = block(nd.array(X, CPUS[1]))
    y.backward()
    early.zero_grad()
    for parameter in block.collect_params().values():
        assert (parameter.grad_req, parameter.lr_mult, parameter.list_ctx()) == ("add", 0.5, CPUS[1:])
        assert not parameter.grad().asnumpy().any()
