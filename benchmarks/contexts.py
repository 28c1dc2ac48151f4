"""A step of the usual loop on 1 and on 8 virtual devices, with the same shard on each, and what it copies."""

import contextlib
import os
import statistics
import tempfile
import timeit

os.environ["JAX_NUM_CPU_DEVICES"] = "8"

import jax

import gluonx as mx
from gluonx import autograd, gluon, nd, nn


def stepper(count, hybridize):
    """For a network of 162 parameters."""
    contexts, net = [mx.cpu(i) for i in range(count)], nn.HybridSequential()
    net.add(*(nn.Dense(64, "tanh", in_units=64) for _ in range(81)))
    net.initialize(ctx=contexts)
    net.hybridize(hybridize)
    trainer, batch = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}), nd.ones((32 * count, 64))

    def step():
        with autograd.record():
            losses = [net(x) for x in gluon.utils.split_and_load(batch, contexts)]
        autograd.backward(losses)
        trainer.step(len(batch))
        net[0].bias.data(contexts[-1]).wait_to_read()

    return step


def copies(step):
    """How many transfers between devices JAX logs, which it does from C++."""
    with tempfile.TemporaryFile() as log, contextlib.ExitStack() as stack:
        stack.callback(os.dup2, os.dup(2), 2)
        os.dup2(log.fileno(), 2)
        with jax.transfer_guard_device_to_device("log_explicit"):
            step()
        log.seek(0)
        return log.read().count(b"device-to-device")


def main():
    print("| Network | 1 device, ms | 8 devices, ms | Ratio | First step on 8, s | Copies |\n" + "|---" * 6 + "|")
    for label, hybridize in (("hybridized", True), ("imperative", False)):
        steps = stepper(1, hybridize), stepper(8, hybridize)
        first = [timeit.timeit(step, number=1) for step in steps][1]
        rounds = [[timeit.timeit(step, number=1) * 1e3 for step in steps] for _ in range(30)][10:]
        one, eight = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {label} | {one:.1f} | {eight:.1f} | {eight / one:.1f} | {first:.1f} | {copies(steps[1])} |")


if __name__ == "__main__":
    main()
