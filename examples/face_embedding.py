"""Train a face-embedding network with an ArcFace loss and SyncBatchNorm, on every device, within a memory budget.

By default it learns from scikit-learn's bundled digits, with each digit as one identity. With --data and --checkpoint
it fine-tunes a model of InsightFace's kind on your own faces.
"""

import math

import numpy as np
from common import contexts, digits, parse
from face_data import faces

import gluonx as mx
from gluonx import HybridBlock, autograd, gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm, convert_sync_batchnorm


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

    def __init__(self, identities, width, scale=32, margin=0.5):
        super().__init__(None, 0)
        self.scale, self.margin = scale, margin
        self.centres = self.params.get("weight", shape=(identities, width))

    def hybrid_forward(self, F, embedding, label, centres):
        cosine = F.dot(F.L2Normalization(embedding), F.L2Normalization(centres), transpose_b=True)
        angle = F.minimum(F.arccos(cosine.clip(-0.9999, 0.9999)) + self.margin, math.pi)
        logits = F.where(F.one_hot(label, len(centres)), F.cos(angle), cosine)
        return -F.pick(F.log_softmax(self.scale * logits), label)


def pretrained(checkpoint, layer, ctxs):
    """The part of an MXNet checkpoint that ends at ``layer``, with its BatchNorm nodes synchronized."""
    prefix, _, epoch = checkpoint.rpartition(",")
    graph, arguments, states = mx.model.load_checkpoint(prefix, int(epoch))
    net = gluon.SymbolBlock(graph.get_internals()[f"{layer}_output"], mx.sym.var("data"))
    net.load_dict(arguments | states, ctxs, ignore_extra=True)
    return convert_sync_batchnorm(net)


def identification_rate(net, dataset, ctx):
    """How often an image's nearest neighbour has its identity."""
    parts = [(nd.L2Normalization(net(x.as_in_context(ctx))), y) for x, y in gluon.data.DataLoader(dataset, 128)]
    embeddings, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    return np.mean(labels[(embeddings @ embeddings.T - 2 * np.eye(len(labels))).argmax(1)] == labels)


def main():
    options = parse(
        __doc__,
        budget={"default": "min", "help": 'for each device: a size such as "2GiB", or "min"'},
        units={"type": int, "nargs": "+", "default": [2, 1], "help": "in each stage; ResNet-100 has 3 13 30 3"},
        width={"type": int, "default": 16, "help": "channels of the first stage; ResNet-100 has 64"},
        data={"help": "a .rec file, or a folder with a folder of images for each identity"},
        size={"type": int, "default": 112, "help": "the side to which those images are resized"},
        checkpoint={"metavar": "PREFIX,EPOCH", "help": "an MXNet model to fine-tune, such as r100/model,0"},
        layer={"default": "fc1", "help": "the checkpoint's node that gives the embedding"},
        lr={"type": float, "default": 0.003, "help": "the learning rate"},
        save={"metavar": "PREFIX", "help": "where to export the network for MXNet"},
    )
    if options.data:
        training, testing, identities = faces(options.data, options.size)
    else:
        training, testing = (gluon.data.ArrayDataset(x.astype("float32"), y) for x, y in digits())
        identities = 10
    ctxs = contexts()
    if options.checkpoint:
        net = pretrained(options.checkpoint, options.layer, ctxs)
    else:
        net = backbone(options.units, options.width)
        net.initialize(mx.init.Xavier(), ctxs)
    net.hybridize(memory_budget=options.budget)
    head = ArcFace(identities, net(nd.array(training[0][0])[None].as_in_context(ctxs[0])).shape[1])
    head.initialize(mx.init.Xavier(), ctxs)
    head.hybridize()
    params = net.collect_params()
    params.update(head.collect_params())
    trainer = gluon.Trainer(params, "adam", {"learning_rate": options.lr})

    np.random.seed(0)
    loader = gluon.data.DataLoader(training, options.batch_size, shuffle=True, last_batch="discard")
    for _ in range(options.epochs):
        for batch in loader:
            xs, ys = (gluon.utils.split_and_load(array, ctxs, even_split=False) for array in batch)
            with autograd.record():
                losses = [head(net(x), y) for x, y in zip(xs, ys, strict=True)]
            autograd.backward(losses)
            trainer.step(options.batch_size)
    print(f"held-out identification rate on {ctxs}: {identification_rate(net, testing, ctxs[0]):.2%}")
    if options.save:
        print("wrote", *net.export(options.save))


if __name__ == "__main__":
    main()
