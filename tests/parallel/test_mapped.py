"""The user's own pmap, shard_map and vmap over ``functional``."""

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import gluonx as mx
from gluonx import nd
from tests.common import close
from tests.parallel.setups import batches, build, reference


@pytest.mark.parametrize("mapping", ["pmap", "vmap", "shard_map"])
def test_four_shards_give_the_step_of_one_device(mapping):
    [(x, y)] = data = batches(steps=1)
    net, _ = build([mx.cpu()], hybridize=True)
    net.infer_shape(nd.array(x))
    apply, params, state = mx.functional(net)

    def step(params, x, y):
        def total(params, x):
            out, new_state = apply(params, state, x, training=True, axis_name="replica")
            losses = ((out - y) ** 2).mean(1) / 2
            return losses.sum(), (losses, new_state)

        (grads, slope), (losses, new_state) = jax.grad(total, (0, 1), has_aux=True)(params, x)
        # shard_map has already summed the gradients of what is replicated.
        grads = grads if mapping == "shard_map" else jax.lax.psum(grads, "replica")
        return (losses, slope), jax.tree.map(lambda p, g: p - 0.1 * g / 8, params, grads) | new_state

    if mapping == "shard_map":
        mesh, split = Mesh(np.array(jax.devices()[:4]), ("replica",)), P("replica")
        mapped = jax.shard_map(step, mesh=mesh, in_specs=(P(), split, split), out_specs=(split, P()))
        per_sample, new = jax.jit(mapped)(params, x, y)
    else:
        mapped = getattr(jax, mapping)(step, axis_name="replica", in_axes=(None, 0, 0))
        per_sample, new = mapped(params, x.reshape(4, 2, *x.shape[1:]), y.reshape(4, 2, 2))
        new = {key: np.asarray(value)[-1] for key, value in new.items()}
    [wanted], final = reference(data)
    for got, want in zip(per_sample, wanted, strict=True):
        close(np.reshape(np.asarray(got), want.shape), want, 1e-4)
    for key, want in final.items():
        close(new[key], want, 1e-4)
