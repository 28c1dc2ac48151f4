import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import autograd, nd, nn
from tests.common import close, rand

X = rand(0, 6, 4)


def build(*layers, container=nn.HybridSequential, dtype="float32"):
    net = container()
    net.add(*layers)
    net.initialize(mx.init.Xavier())
    net.cast(dtype)
    net(nd.array(X, dtype=dtype))
    return net


@pytest.mark.parametrize("container", [nn.Sequential, nn.HybridSequential])
def test_it_matches_the_tape_and_changes_nothing(container):
    net = build(nn.Dense(3), nn.BatchNorm(), nn.Activation("tanh"), nn.Dense(2), container=container)
    net[0].hybridize()
    apply, params, state = mx.functional(net)
    assert list(state) == ["1.running_mean", "1.running_var"]

    def loss(params):
        y, new_state = apply(params, state, X, training=True)
        return (y**2).sum(), new_state

    grads, new_state = jax.jit(jax.grad(loss, has_aux=True))(params)
    close(net[1].running_mean.data(), np.zeros(3))
    with autograd.record():
        total = net(nd.array(X)).square().sum()
    total.backward()
    for key, parameter in net._collect_params_with_prefix().items():
        close(*((grads[key], parameter.grad()) if key in params else (new_state[key], parameter.data())), 1e-4)


def test_it_works_under_vmap_and_jvp_and_loads_back():
    net = build(nn.Dense(2))
    apply, params, state = mx.functional(net)
    close(jax.vmap(lambda row: apply(params, state, row[None])[0][0])(X), net(nd.array(X)))
    close(jax.jvp(lambda x: apply(params, state, x)[0], (X,), (X,))[1], X @ params["0.weight"].T)
    doubled = jax.jit(lambda p: jax.tree.map(lambda v: 2 * v, p), donate_argnums=0)(params)
    before = net(nd.array(X))
    net.load_dict({**doubled, **state})
    close(net(nd.array(X)), before * 2)


def test_the_key_decides_every_draw():
    apply, params, state = mx.functional(build(nn.Dropout(0.5), nn.Dropout(0.5)))
    ones = jnp.ones((64, 64))
    masks = [apply(params, state, ones, training=True, key=jax.random.PRNGKey(seed))[0] > 0 for seed in (0, 1, 0)]
    assert (masks[0] == masks[2]).all()
    assert abs((masks[0] & masks[1]).mean() - 1 / 16) < 0.02
    close(apply(params, state, ones)[0], ones)
    with pytest.raises(ValueError, match="key="):
        apply(params, state, ones, training=True)


def test_a_tied_weight_has_one_key():
    first = nn.Dense(4, use_bias=False)
    assert list(mx.functional(build(first, nn.Dense(4, use_bias=False, params=first.params)))[1]) == ["1.weight"]


def test_mistakes_are_explained():
    net = nn.Dense(2)
    net.initialize()
    with pytest.raises(mx.gluon.DeferredInitializationError, match="Run a batch"):
        mx.functional(net)
    apply, params, state = mx.functional(build(nn.Dense(2)))
    with pytest.raises(ValueError, match=r"'0\.bias' is missing"):
        apply({"0.weight": params["0.weight"]}, state, X)
    with pytest.raises(TypeError, match="static_argnames"):
        jax.jit(apply)(params, state, X, training=True)
    norm = build(nn.BatchNorm())
    with autograd.train_mode(), pytest.raises(mx.MXNetError, match="functional"):
        jax.jit(norm)(nd.array(X))


def test_float64_is_never_narrowed_silently():
    apply, params, state = mx.functional(build(nn.Dense(2), dtype="float64"))
    with pytest.raises(mx.MXNetError, match="enable_x64"):
        jax.jit(apply)(params, state, X)
    with jax.enable_x64(True):
        assert jax.jit(apply)(params, state, X.astype("float64"))[0].dtype == np.float64
