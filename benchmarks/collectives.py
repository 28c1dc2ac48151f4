"""Count the collectives of a compiled step, and the bytes that each device gives them, on 2 to 16 virtual devices."""

import argparse
import math
import os
import re

os.environ["JAX_NUM_CPU_DEVICES"] = "16"

import gluonx as mx
from gluonx import gluon, nd, nn
from gluonx.contrib.nn import SyncBatchNorm

COLLECTIVE = r"= (.*?) (?:all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-start)?\("


def collectives(devices, layers):
    """The bytes of each collective, and the number of host transfers."""
    net = nn.HybridSequential()
    for _ in range(layers):
        net.add(nn.Conv2D(32, 3, padding=1, use_bias=False), SyncBatchNorm(), nn.Activation("relu"))
    net.add(nn.GlobalAvgPool2D(), nn.Dense(10))
    net.initialize(ctx=[mx.cpu(i) for i in range(devices)])
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    step = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}).compile(lambda x, y: loss(net(x), y))
    step(nd.ones((4 * devices, 3, 8, 8)), nd.zeros(4 * devices)).wait_to_read()
    text = step.compiled().as_text()
    sizes = [
        sum(4 * math.prod(map(int, filter(None, dims.split(",")))) for dims in re.findall(r"f32\[([\d,]*)\]", result))
        for result in re.findall(COLLECTIVE, text)
    ]
    return sizes, len(re.findall(r"\b(?:infeed|outfeed|send|recv)\(|callback", text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=4, help="how many SyncBatchNorm layers")
    layers = parser.parse_args().layers
    print("| Devices | Collectives | Gradient bytes | SyncBatchNorm bytes | Host transfers |\n|---|---|---|---|---|")
    for devices in (2, 4, 8, 16):
        sizes, transfers = collectives(devices, layers)
        print(f"| {devices} | {len(sizes)} | {max(sizes):,} | {sum(sizes) - max(sizes):,} | {transfers} |")


if __name__ == "__main__":
    main()
