"""Train a small convolutional network on scikit-learn's digits or on Fashion-MNIST, then save and reload it."""

import argparse
import gzip
import tempfile
from pathlib import Path

import numpy as np
from tqdm import tqdm

import gluonx as mx
from gluonx import autograd, gluon, nd, nn


class Classifier(gluon.HybridBlock):
    def __init__(self, width=32, classes=10, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = nn.HybridSequential()
            for channels in (width, 2 * width):
                self.features.add(nn.Conv2D(channels, 3, padding=1, use_bias=False), nn.BatchNorm())
                self.features.add(nn.Activation("relu"), nn.MaxPool2D())
            self.features.add(nn.Dense(128, activation="relu"), nn.Dropout(0.3))
            self.output = nn.Dense(classes)

    def hybrid_forward(self, F, x):
        return self.output(self.features(x))


def digits():
    """(images, labels) for training and for testing. Images are (N, 1, 8, 8) in [0, 1]."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    data = load_digits()
    images = data.images[:, None] / 16
    train_x, test_x, train_y, test_y = train_test_split(images, data.target, stratify=data.target, random_state=0)
    return (train_x, train_y), (test_x, test_y)


def read_idx(folder, name):
    path = next((path for path in (folder / f"{name}.gz", folder / name) if path.exists()), None)
    if path is None:
        raise SystemExit(f"{folder} has no {name}.gz. --data takes a folder with the four MNIST-style files.")
    raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    axes = raw[3]
    return np.frombuffer(raw, np.uint8, offset=4 + 4 * axes).reshape(np.frombuffer(raw, ">u4", axes, offset=4))


def idx_folder(folder):
    """The same from MNIST-style files. Images are (N, 1, 28, 28)."""
    return [
        (
            read_idx(folder, f"{part}-images-idx3-ubyte")[:, None] / np.float32(255),
            read_idx(folder, f"{part}-labels-idx1-ubyte"),
        )
        for part in ("train", "t10k")
    ]


def accuracy(net, images, labels, ctx):
    batches = (nd.array(images[start : start + 500], ctx) for start in range(0, len(images), 500))
    return np.mean(np.concatenate([net(batch).argmax(axis=1).asnumpy() for batch in batches]) == labels)


def train(net, images, labels, ctx, options):
    steps = len(images) // options.batch_size
    schedule = mx.lr_scheduler.CosineScheduler(options.epochs * steps, base_lr=options.learning_rate)
    settings = {"learning_rate": options.learning_rate, "lr_scheduler": schedule}
    trainer = gluon.Trainer(net.collect_params(), "adam", settings)
    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    loss_fn.hybridize()
    shuffler = np.random.default_rng(options.seed)
    with tqdm(total=options.epochs * steps, unit="step", mininterval=0.5) as bar:
        for epoch in range(options.epochs):
            for rows in shuffler.permutation(len(images))[: steps * options.batch_size].reshape(steps, -1):
                x, y = nd.array(images[rows], ctx), nd.array(labels[rows], ctx)
                with autograd.record():
                    loss = loss_fn(net(x), y)
                loss.backward()
                trainer.step(len(x))
                bar.set_postfix(epoch=epoch + 1, loss=f"{loss.mean().asscalar():.3f}", refresh=False)
                bar.update()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of Fashion-MNIST or MNIST files (default: the digits)")
    parser.add_argument("--epochs", type=int, help="default: 15 for the digits, 3 for a folder")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=0.003)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="where to keep the parameters (default: a temporary file)")
    options = parser.parse_args()
    options.epochs = options.epochs or (3 if options.data else 15)

    training, testing = idx_folder(options.data) if options.data else digits()
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    mx.random.seed(options.seed)
    net = Classifier()
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize()
    train(net, *training, ctx, options)
    print(f"held-out accuracy: {accuracy(net, *testing, ctx):.2%}")

    with tempfile.TemporaryDirectory() as scratch:
        path = options.save or Path(scratch, "classifier.params")
        net.save_parameters(path)
        reloaded = Classifier()
        reloaded.load_parameters(path, ctx)
    reloaded.hybridize()
    print(f"after saving and reloading: {accuracy(reloaded, *testing, ctx):.2%}")


if __name__ == "__main__":
    main()
