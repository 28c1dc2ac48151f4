"""Train a small generative adversarial network on scikit-learn's digits, and draw some of its digits as text."""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from tqdm import trange

import gluonx as mx
from gluonx import autograd, gluon, nd, nn

LATENT = 16
SHADES = np.array(list(" .:+*#@"))


def perceptron(outputs, activation, ctx):
    net = nn.HybridSequential()
    net.add(nn.Dense(128), nn.LeakyReLU(0.2), nn.Dense(128), nn.LeakyReLU(0.2), nn.Dense(outputs, activation))
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize()
    return net


def train(generator, discriminator, images, ctx, options):
    settings = {"learning_rate": options.learning_rate, "beta1": 0.5}
    generator_trainer = gluon.Trainer(generator.collect_params(), "adam", settings)
    discriminator_trainer = gluon.Trainer(discriminator.collect_params(), "adam", settings)
    loss_fn = gluon.loss.SigmoidBinaryCrossEntropyLoss()
    loss_fn.hybridize()
    size = options.batch_size
    genuine, forged = nd.ones(size, ctx), nd.zeros(size, ctx)
    picker = np.random.default_rng(options.seed)
    for _ in trange(options.steps, unit="step", mininterval=0.5):
        real = nd.array(images[picker.integers(len(images), size=size)], ctx)
        with autograd.record():
            fake = generator(nd.random.normal(shape=(size, LATENT), ctx=ctx))
            loss = loss_fn(discriminator(real), genuine) + loss_fn(discriminator(fake.detach()), forged)
        loss.backward()
        discriminator_trainer.step(size)
        with autograd.record():
            loss = loss_fn(discriminator(fake), genuine)
        loss.backward()
        generator_trainer.step(size)


def report(when, generator, images, ctx):
    """Print how far each pixel's mean and deviation are from those of the real digits, and give the samples."""
    samples = generator(nd.random.normal(shape=(1000, LATENT), ctx=ctx)).asnumpy()
    error = mx.metric.MAE()
    error.update([images.mean(0), images.std(0)], [samples.mean(0), samples.std(0)])
    print(f"error of the pixel statistics {when} training: {error.get()[1]:.3f}")
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--learning-rate", type=float, default=0.001)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    images = load_digits().data / 16
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    mx.random.seed(options.seed)
    generator, discriminator = perceptron(64, "sigmoid", ctx), perceptron(1, None, ctx)
    report("before", generator, images, ctx)
    train(generator, discriminator, images, ctx, options)
    strip = np.hstack(report("after", generator, images, ctx)[:6].reshape(6, 8, 8))
    for row in SHADES[np.rint(strip * (len(SHADES) - 1)).astype(int)]:
        print("".join(row.repeat(2)))


if __name__ == "__main__":
    main()
