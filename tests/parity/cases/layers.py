"""Containers, the simplest layers, and how every layer presents itself."""

import inspect

import numpy as np

from ..harness import Case, layer, normal
from ..layers import nn

INDICES = np.array([[0, 3, 3], [-1, 9, 2]], "float32")


def filled(container, *blocks):
    container.add(*blocks)
    return container


def convolutional(mx, container="HybridSequential"):
    nn = mx.gluon.nn
    features = filled(nn.HybridSequential(), nn.Conv2D(2, 2, use_bias=False), nn.BatchNorm(), nn.PReLU())
    return filled(getattr(nn, container)(), features, nn.MaxPool2D(), nn.Flatten(), nn.Dense(2))


def branches(mx, container):
    contrib = mx.gluon.contrib.nn
    return filled(getattr(contrib, container)(axis=1), mx.gluon.nn.Dense(2), contrib.Identity())


def with_lambda(block, mx):
    return filled(block, mx.gluon.nn.Lambda(lambda x: x * x))


def one_of_each(nn, contrib):
    for rank in (1, 2, 3):
        yield getattr(nn, f"Conv{rank}D")(4, 3)
        yield getattr(nn, f"Conv{rank}DTranspose")(4, 3)
        yield from (getattr(nn, f"{kind}Pool{rank}D")() for kind in ("Max", "Avg", "GlobalMax", "GlobalAvg"))
    for name in "BatchNorm BatchNormReLU InstanceNorm LayerNorm GroupNorm PReLU ELU SELU GELU Swish Flatten".split():
        yield getattr(nn, name)()
    yield from (nn.Dense(3), nn.Embedding(4, 3), nn.Dropout(0.5), nn.Activation("relu"), nn.LeakyReLU(0.1))
    yield from (nn.Lambda("tanh"), nn.HybridLambda("tanh"), nn.ReflectionPad2D(), nn.Sequential())
    yield from (nn.HybridSequential(), contrib.Concurrent(), contrib.HybridConcurrent(), contrib.Identity())


def with_options(nn, contrib):
    yield nn.Dense(3, "relu", False, dtype="float64", in_units=2)
    yield nn.Conv2D(12, (2, 3), 2, 1, 2, 2, "NCHW", "relu", False, in_channels=4)
    yield nn.Conv2D(12, (2, 3), groups=2, layout="NHWC", in_channels=4)
    yield nn.Conv2DTranspose(12, 3, 2, 1, 1, 2, 2, activation="tanh", in_channels=4)
    yield nn.Conv3DTranspose(12, (1, 2, 3), groups=2, layout="NDHWC", in_channels=4)
    yield nn.AvgPool2D(3, 2, 1, True, "NHWC", False)
    yield nn.BatchNorm(-1, 0.5, 0.1, False, False, True, in_channels=3)
    yield from (nn.InstanceNorm(2, center=False, in_channels=3), nn.LayerNorm(scale=False, in_channels=3))
    yield from (nn.GroupNorm(2), nn.PReLU(in_channels=3), nn.Dropout(0.1, (1, 2)), nn.HybridLambda(lambda F, x: x))
    inner = filled(contrib.HybridConcurrent(), nn.Flatten(), contrib.Identity())
    yield filled(nn.Sequential(), nn.Dense(2), inner, nn.HybridSequential())[1:]


def signature(block):
    # GELU's `approximation` is an addition to MXNet 1.9.1.
    parameters = [p for p in inspect.signature(type(block)).parameters.values() if p.name != "approximation"]
    plain = (int, float, str, tuple, type(None))
    return [f"{p.name}={p.default!r}" if isinstance(p.default, plain) else p.name for p in parameters]


def presentation(block):
    yield f"{block.prefix} {block!r} {getattr(block, '_kwargs', '')}"
    yield str([child.prefix for child in block._children.values()])
    for key, p in block._collect_params_with_prefix().items():
        yield f"{key} {p.name} {p.shape} {np.dtype(p.dtype)} {p.grad_req} {p._differentiable}"


def text_case(name, blocks, describe):
    def run(mx, hybridize):
        with mx.gluon.Block(prefix="net_").name_scope():
            made = list(blocks(mx.gluon.nn, mx.gluon.contrib.nn))
        texts = {f"{index}-{type(block).__name__}": "\n".join(describe(block)) for index, block in enumerate(made)}
        return {key: np.array(text) for key, text in texts.items()}

    return Case(name, run, modes=(False,))


CASES = [
    nn("Embedding", 4, 2, x=INDICES, grad=[]),
    nn("Flatten", x=normal(2, 3, 2)),
    nn("Dropout", 0.5, x=normal(2, 3), train=False),
    nn("Dropout", 0, x=normal(2, 3)),
    nn("ReflectionPad2D", 2, x=normal(1, 1, 3, 4)),
    nn("ReflectionPad2D", (0, 0, 0, 0, 1, 0, 0, 2), x=normal(1, 1, 3, 4)),
    nn("Lambda", "tanh", x=normal(2, 3)),
    nn("HybridLambda", "tanh", x=normal(2, 3)),
    layer("HybridLambda-two", lambda mx: mx.gluon.nn.HybridLambda(lambda F, x, y: F.relu(x) * y), normal(3), normal(3)),
    layer("HybridSequential", convolutional, normal(2, 1, 4, 4), tolerance=3e-5),
    layer("HybridSequential-predict", convolutional, normal(2, 1, 4, 4), train=False, tolerance=3e-5),
    layer(
        "Sequential", lambda mx: with_lambda(convolutional(mx, "Sequential"), mx), normal(2, 1, 4, 4), tolerance=1e-4
    ),
    layer("Concurrent", lambda mx: with_lambda(branches(mx, "Concurrent"), mx), normal(2, 3)),
    layer("HybridConcurrent", lambda mx: branches(mx, "HybridConcurrent"), normal(2, 3)),
    text_case("signatures", one_of_each, signature),
    text_case("defaults", one_of_each, presentation),
    text_case("options", with_options, presentation),
]
