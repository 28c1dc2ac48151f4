"""Train a face-embedding network with an ArcFace loss and SyncBatchNorm, on every device, within a memory budget.

By default it learns from scikit-learn's bundled digits, with each digit as one identity.
"""

import math

import numpy as np
from common import batches, contexts, digits, parse

import gluonx as mx
from gluonx import HybridBlock, autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm


def conv(channels, kernel=3, stride=1):
    return nn.Conv2D(channels, kernel, stride, kernel // 2, use_bias=False)


class Unit(HybridBlock):
    def __init__(self, channels, stride):
        super().__init__()
        self.body, self.shortcut = nn.HybridSequential(), nn.HybridSequential()
        self.body.add(SyncBatchNorm(), conv(channels), SyncBatchNorm(), nn.PReLU(in_channels=channels))
        self.body.add(conv(channels, 3, stride), SyncBatchNorm())
        if stride > 1:
            self.shortcut.add(conv(channels, 1, stride), SyncBatchNorm())

    def hybrid_forward(self, F, x):
        return self.body(x) + self.shortcut(x)


def backbone(units, width):
    net = nn.HybridSequential()
    net.add(conv(width), SyncBatchNorm(), nn.PReLU(in_channels=width))
    for stage, count in enumerate(units):
        net.add(*(Unit(width * 2**stage, 1 if number else 2) for number in range(count)))
    net.add(SyncBatchNorm(), nn.Dropout(0.2), nn.Dense(512), SyncBatchNorm())
    return net


class ArcFace(gluon.loss.Loss):
    """Softmax over scaled cosines, with a margin added to the angle of the right identity (Deng et al. 2019)."""

    def __init__(self, identities, scale=32, margin=0.5):
        super().__init__(None, 0)
        self.scale, self.margin = scale, margin
        self.centres = self.params.get("weight", shape=(identities, 512))

    def hybrid_forward(self, F, embedding, label, centres):
        cosine = F.dot(F.L2Normalization(embedding), F.L2Normalization(centres), transpose_b=True)
        angle = F.minimum(F.arccos(cosine.clip(-0.9999, 0.9999)) + self.margin, math.pi)
        logits = F.where(F.one_hot(label, len(centres)), F.cos(angle), cosine)
        return -F.pick(F.log_softmax(self.scale * logits), label)


def identification_rate(net, images, labels, ctx):
    """How often an image's nearest neighbour has its identity."""
    parts = (nd.array(images[start : start + 128], ctx) for start in range(0, len(images), 128))
    embeddings = np.concatenate([nd.L2Normalization(net(part)) for part in parts])
    return np.mean(labels[(embeddings @ embeddings.T - 2 * np.eye(len(labels))).argmax(1)] == labels)


def main():
    options = parse(
        __doc__,
        budget={"default": "min", "help": 'for each device: a size such as "2GiB", or "min"'},
        units={"type": int, "nargs": "+", "default": [2, 1], "help": "in each stage; ResNet-100 has 3 13 30 3"},
        width={"type": int, "default": 16, "help": "channels of the first stage; ResNet-100 has 64"},
    )
    (images, labels), testing = digits()
    ctxs = contexts()
    net, head = backbone(options.units, options.width), ArcFace(int(labels.max()) + 1)
    params = net.collect_params()
    params.update(head.collect_params())
    params.initialize(mx.init.Xavier(), ctxs)
    net.hybridize(memory_budget=options.budget)
    head.hybridize()
    trainer = gluon.Trainer(params, "adam", {"learning_rate": 0.003})

    for batch in batches(images, labels, options):
        xs, ys = (gluon.utils.split_and_load(array, ctxs, even_split=False) for array in batch)
        with autograd.record():
            losses = [head(net(x), y) for x, y in zip(xs, ys, strict=True)]
        autograd.backward(losses)
        trainer.step(options.batch_size)
    print(f"held-out identification rate on {ctxs}: {identification_rate(net, *testing, ctxs[0]):.2%}")


if __name__ == "__main__":
    main()
