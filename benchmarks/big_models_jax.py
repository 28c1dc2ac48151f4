"""The models of ``big_models`` as one would write them in JAX: one program for each step, which donates all state."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from benchmarks.h100 import h100s


def compiled_step(loss, params, optimizer, batch, spec_of):
    """``loss(params, *batch)`` sees the whole batch, and XLA divides the work among the devices."""
    mesh = Mesh(np.array(h100s(8)), ("data",))

    def step(params, state, *batch):
        value, grads = jax.value_and_grad(functools.partial(loss, mesh))(params, *batch)
        changes, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, changes), state), value

    def placed(like, spec):
        return jax.ShapeDtypeStruct(like.shape, like.dtype, sharding=NamedSharding(mesh, spec))

    kept = jax.tree.map(lambda x: placed(x, spec_of(x)), (params, jax.eval_shape(optimizer.init, params)))
    shardings = jax.tree.map(lambda x: x.sharding, kept), None
    jitted = jax.jit(step, donate_argnums=(0, 1), out_shardings=shardings)
    return jitted.lower(*kept, *(placed(x, P("data")) for x in batch)).compile()


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def resnet100(images, classes):
    """Channels last. Over a sharded batch, a plain mean is SyncBatchNorm's. It keeps no running statistics."""

    def conv(x, kernel, stride=1):
        padding = [(len(kernel) // 2,) * 2] * 2
        return lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    @functools.partial(jax.checkpoint, prevent_cse=False, policy=lambda primitive, *_, **__: "sum" in primitive.name)
    def norm(x, scales):
        axes = tuple(range(x.ndim - 1))
        return (x - x.mean(axes)) * lax.rsqrt(x.var(axes) + 1e-5) * scales[0] + scales[1]

    def prelu(x, slopes):
        return jnp.where(x > 0, x, slopes * x)

    def unit(before, after, is_first):
        shortcut = [floats(1, 1, before, after), floats(2, after)] if is_first else []
        body = [floats(2, before), floats(3, 3, before, after), floats(2, after), floats(after)]
        return [*body, floats(3, 3, after, after), floats(2, after), *shortcut]

    def loss(mesh, params, x, y):
        stem, units, head = params
        x = prelu(norm(conv(x, stem[0]), stem[1]), stem[2])
        for p in units:
            stride = 2 if p[6:] else 1
            body = norm(conv(prelu(norm(conv(norm(x, p[0]), p[1]), p[2]), p[3]), p[4], stride), p[5])
            x = body + (norm(conv(x, p[6], 2), p[7]) if p[6:] else x)
        x = norm(x, head[0]).reshape(len(x), -1)
        x = jnp.where(jax.random.bernoulli(jax.random.key(0), 0.6, x.shape), x / 0.6, 0)
        return optax.softmax_cross_entropy_with_integer_labels(norm(x @ head[1], head[2]) @ head[3], y).mean()

    stages = zip((3, 13, 30, 3), (64, 64, 128, 256), (64, 128, 256, 512), strict=True)
    units = [unit(after if i else before, after, not i) for count, before, after in stages for i in range(count)]
    stem = [floats(3, 3, 3, 64), floats(2, 64), floats(64)]
    head = [floats(2, 512), floats(512 * 49, 512), floats(2, 512), floats(512, classes)]
    batch = floats(8 * images, 112, 112, 3), jax.ShapeDtypeStruct((8 * images,), np.int32)
    return compiled_step(loss, (stem, units, head), optax.sgd(0.1, 0.9), batch, lambda _: P())


def transformer(layers, width, heads, words, batch, length):
    """Weights and Adam's moments are sharded. Each layer is a checkpoint, with bfloat16 products and cuDNN."""

    def loss(mesh, params, x, y):
        def sharded(value, *spec):
            return lax.with_sharding_constraint(value, NamedSharding(mesh, P(*spec)))

        def dense(x, weight):
            return sharded(x.astype(jnp.bfloat16) @ sharded(weight.astype(jnp.bfloat16)), "data")

        def norm(x, scale, shift):
            return jax.nn.standardize(x, epsilon=1e-5) * scale + shift

        @functools.partial(jax.shard_map, mesh=mesh, in_specs=P("data"), out_specs=P("data"), check_vma=False)
        def attend(*parts):
            return jax.nn.dot_product_attention(*parts, is_causal=True, implementation="cudnn")

        @jax.checkpoint
        def layer(x, p):
            seen = norm(x, *p["first"])
            mixed = attend(*(dense(seen, w).reshape(*x.shape[:2], heads, -1) for w in p["qkv"]))
            x += dense(mixed.reshape(x.shape), p["join"])
            return x + dense(jax.nn.gelu(dense(norm(x, *p["second"]), p["widen"]), approximate=False), p["narrow"])

        x = sharded(sharded(params["embedding"])[x], "data")
        for each in params["layers"]:
            x = layer(x, each)
        logits = dense(norm(x, *params["last"]), params["head"]).astype(np.float32)
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    scales, square = [floats(width)] * 2, floats(width, width)
    layer = {"first": scales, "qkv": [square] * 3, "join": square, "second": scales}
    layer |= {"widen": floats(width, 4 * width), "narrow": floats(4 * width, width)}
    params = {
        "embedding": floats(words, width),
        "layers": [layer] * layers,
        "last": scales,
        "head": floats(width, words),
    }
    tokens = jax.ShapeDtypeStruct((8 * batch, length), np.int32)
    return compiled_step(loss, params, optax.adam(1e-4), (tokens, tokens), lambda x: P("data") if x.ndim else P())
