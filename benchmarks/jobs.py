"""Small whole jobs in which shapes keep changing. The same source runs on MXNet and under ``python -m gluonx``."""

import sys

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


def train(net, loss_of, batches):
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01, "momentum": 0.9})
    for batch in batches:
        with autograd.record():
            loss = loss_of(*batch)
        loss.backward()
        trainer.step(batch[0].shape[0])
        last = loss.mean().asscalar()
    return last


def classify(net, batches, hybridize=True):
    net.initialize(mx.init.Xavier())
    net.hybridize(hybridize)
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    return train(net, lambda x, y: loss(net(x), y), batches)


def images(batch, side):
    return nd.random.uniform(shape=(batch, 3, side, side)), nd.array(np.arange(batch) % 10)


def convolutions(*widths):
    net = nn.HybridSequential()
    for width in widths:
        net.add(nn.Conv2D(width, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    return net


def resnet18():
    """Three steps of ResNet-18."""
    return classify(gluon.model_zoo.vision.resnet18_v1(classes=10), [images(16, 112)] * 3)


def tagger(hybridize=True):
    """An LSTM tagger, 30 lengths five times over."""
    net = nn.HybridSequential()
    net.add(nn.Embedding(1000, 64), gluon.rnn.LSTM(128, layout="NTC"), nn.Dense(10, flatten=False))
    draw = nd.random.uniform
    batches = ((draw(0, 999, (32, length)), draw(0, 9, (32, length))) for length in [*range(10, 40)] * 5)
    return classify(net, batches, hybridize)


def tagger_imperative():
    """The same, not hybridized."""
    return tagger(False)


def convnet():
    """A small convnet, 12 image sizes five times over."""
    net = convolutions(16, 32, 64)
    net.add(nn.GlobalAvgPool2D(), nn.Dense(10))
    return classify(net, (images(16, side) for side in [*range(48, 96, 4)] * 5))


class Detector(gluon.HybridBlock):
    """Like YOLO, it takes the true boxes and gives its losses."""

    def __init__(self):
        super().__init__()
        self.features, self.head = convolutions(16, 32, 32, 64), nn.Conv2D(5, 1)

    def hybrid_forward(self, F, x, boxes):
        found = self.head(self.features(x)).reshape((0, 0, -1)).transpose((0, 2, 1))
        corners, scores = F.sigmoid(found.slice_axis(2, 0, 4)), found.slice_axis(2, 4, 5).squeeze(2)
        distance = F.broadcast_sub(corners.expand_dims(2), boxes.expand_dims(1)).abs().sum(axis=3).min(axis=2)
        return (distance + (F.sigmoid(scores) - (distance < 0.5)).square()).mean(axis=1)


def detector():
    """A detector whose labels have 12 lengths, for five epochs that each call hybridize()."""
    net = Detector()
    net.initialize(mx.init.Xavier())

    def batches():
        for _ in range(5):
            net.hybridize()
            yield from ((images(8, 96)[0], nd.random.uniform(shape=(8, count, 4))) for count in range(1, 13))

    return train(net, net, batches())


def augmentation():
    """300 images of their own sizes: cast, scale, flip, paste and resize."""
    draw = np.random.RandomState(0)
    for _ in range(300):
        height, width = draw.randint(200, 400, 2)
        image = nd.array(draw.randint(0, 255, (height, width, 3)), dtype="uint8").astype("float32")
        image *= 1.1
        image += 3.0
        canvas = nd.zeros((height + 40, width + 40, 3))
        canvas[20 : 20 + height, 20 : 20 + width] = nd.flip(image, axis=1)
        last = mx.image.imresize(canvas, 224, 224).mean().asscalar()
    return last


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
