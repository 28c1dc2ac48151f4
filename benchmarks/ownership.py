"""What owning memory gives: writes in place, a lean update, no idle gradients, and a bounded number of programs.

Each figure comes from a process of its own. It reads /proc, so it needs Linux.
"""

import argparse
import ctypes
import gc
import statistics
import subprocess
import sys
import time
import warnings
from pathlib import Path

import jax
import numpy as np
import optax

import gluonx as mx
from benchmarks.memory import resident
from gluonx import autograd, nd, nn

# glibc keeps freed blocks of under 32 MiB for the thread that had them, which would count as memory in use.
WIDTH, LAYERS = 4096, 4
PARAMETER_BYTES = 4 * LAYERS * (WIDTH + 1) * WIDTH


def writes():
    row = nd.ones(1024)

    def item(big, i):
        big[i] = row

    def through_a_view(big, i):
        big[i][:] = row

    def added(big, i):
        big[i] += row

    for mib in (16, 1024):
        big = nd.zeros((mib * 256, 1024))
        for label, write in (("big[i] = row", item), ("big[i][:] = row", through_a_view), ("big[i] += row", added)):
            times = []
            for i in range(21):
                start = time.perf_counter()
                write(big, i)
                big.wait_to_read()
                times.append(time.perf_counter() - start)
            print(f"{label} on {mib} MiB: {1000 * statistics.median(times):.2f} ms")


def network(width):
    net = nn.HybridSequential()
    net.add(*(nn.Dense(width, "relu", in_units=width) for _ in range(LAYERS)))
    net.initialize()
    return net


def stepper(width, route, optimizer):
    net, x = network(width), nd.ones((2, width))
    net.hybridize(route != "imperative")
    trainer = mx.Trainer(net.collect_params(), optax.adam(0.001) if optimizer == "optax" else optimizer)
    if route == "compiled":
        compiled = trainer.compile(lambda x: net(x).sum(1))
        return lambda: compiled(x)

    def step():
        with autograd.record():
            loss = net(x).sum(1)
        loss.backward()
        trainer.step(2)

    return step


def trimmed():
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return resident("VmRSS")


def adam(route, optimizer):
    """Peak resident memory of three steps after the first, over that of a process that has trained a tiny network."""
    stepper(8, route, optimizer)()
    before = trimmed()
    step = stepper(WIDTH, route, optimizer)
    step()
    nd.waitall()
    trimmed()
    Path("/proc/self/clear_refs").write_text("5")
    for _ in range(3):
        step()
    nd.waitall()
    print(
        f"Peak of a step, {route}, {optimizer}: {(resident('VmHWM') - before) / PARAMETER_BYTES:.2f} x the parameters"
    )


def predicting():
    net = network(WIDTH)
    net(nd.ones((2, WIDTH))).wait_to_read()
    live = sum(array.nbytes for array in jax.live_arrays())
    print(f"Live buffers of a network that only predicts: {live / PARAMETER_BYTES:.2f} x the parameters")


def growth(kind, count):
    def train(net, rows):
        with autograd.record():
            y = net(nd.array(np.ones((rows, 3))))
        y.backward()
        net.weight.grad().wait_to_read()

    def build(units):
        net = nn.Dense(units, "tanh", in_units=3)
        net.initialize()
        net.hybridize(kind != "imperative")
        return net

    warnings.simplefilter("ignore")  # that the block keeps being compiled
    net, marks = build(2), []
    for i in range(1, int(count) + 1):
        if kind == "networks":
            net = build(i)
            trainer = mx.Trainer(net.collect_params(), "adam")
            train(net, 4)
            trainer.step(4)
        else:
            train(net, i)
        if i % (int(count) // 4) == 0:
            maps = len(Path("/proc/self/maps").read_text().splitlines())
            marks.append(f"{resident('VmRSS') / 2**20:,.0f} MiB and {maps:,} maps after {i:,}")
    print(f"Training on new shapes, {kind}: {'; '.join(marks)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=2000, help="how many shapes or networks to go through")
    parser.add_argument("--only", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        name, *arguments = options.only
        globals()[name](*arguments)
    else:
        steps = [("adam", route, "adam") for route in ("imperative", "hybridized", "compiled")]
        shapes = [("growth", kind, str(options.shapes)) for kind in ("imperative", "hybridized", "networks")]
        for case in (("writes",), *steps, ("adam", "compiled", "optax"), ("predicting",), *shapes):
            subprocess.run([sys.executable, "-m", "benchmarks.ownership", "--only", *case], check=True)
