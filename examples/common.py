"""What the data-parallel examples share. Run on its own, it prints the devices that they would use."""

import argparse
import os

# On a machine without GPUs, JAX splits the CPU into this many devices. It must be set before JAX starts.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

import jax
import numpy as np
from train_classifier import Classifier, accuracy, digits

import gluonx as mx
from gluonx.contrib.nn import convert_sync_batchnorm

__all__ = ["accuracy", "batches", "contexts", "digits", "network", "parse"]


def parse(description, **flags):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=64, help="over all devices together")
    for flag, options in flags.items():
        parser.add_argument(f"--{flag}", **options)
    return parser.parse_args()


def contexts():
    """Every GPU of this process, or else its CPU devices."""
    return [mx.gpu(i) for i in range(mx.num_gpus())] or [mx.cpu(i) for i in range(jax.local_device_count())]


def network(ctxs):
    net = convert_sync_batchnorm(Classifier(width=16))
    net.initialize(mx.init.Xavier(), ctxs)
    net.hybridize()
    return net


def batches(images, labels, options):
    """Shuffled batches, in the same order in every process."""
    shuffler = np.random.default_rng(0)
    for _ in range(options.epochs):
        order = shuffler.permutation(len(images))
        for rows in order[: len(order) - len(order) % options.batch_size].reshape(-1, options.batch_size):
            yield images[rows].astype("float32"), labels[rows].astype("int32")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(contexts())
