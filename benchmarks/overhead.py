"""Python's share: one small operator, a long run, a deep network, and the first step with and without the cache."""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit

import jax

import gluonx as mx
from benchmarks import speed
from benchmarks.memory import resident
from gluonx import autograd, nd, nn


def microseconds(function):
    function()
    return min(timeit.repeat(function, number=200, repeat=30)) / 200 * 1e6


def small_operators():
    x, y = nd.ones((4, 4)), nd.ones((4, 4))
    x.attach_grad()
    add, values = jax.jit(jax.lax.add), (x.asjax(), y.asjax())
    bare = microseconds(lambda: add(*values))
    print(f"A bare cached jit call: {bare:.1f} µs")
    for name, call in {
        "x + y": lambda: x + y,
        "x * 2.0": lambda: x * 2.0,
        "nd.sum(x, axis=1)": lambda: nd.sum(x, axis=1),
    }.items():
        plain = microseconds(call)
        with autograd.record():
            print(f"{name}: {plain - bare:.1f} µs more, and recorded {microseconds(call) - bare:.1f} µs more")


def stepper(layers, hybridize):
    net, x = nn.HybridSequential(), nd.ones((2, 4))
    net.add(*(nn.Dense(4, "tanh") for _ in range(layers)))
    net.initialize()
    net.hybridize(hybridize)
    trainer = mx.Trainer(net.collect_params(), "sgd", {"momentum": 0.9})

    def step():
        with autograd.record():
            loss = net(x).square()
        loss.backward()
        trainer.step(2)

    step()
    step.net = net
    return step


def scaling():
    for hybridize in (True, False):
        shallow, deep = (stepper(layers, hybridize) for layers in (10, 100))
        times = [min(timeit.repeat(step, number=10, repeat=20)) * 100 for step in (shallow, deep)]
        before = resident("VmRSS")
        timeit.timeit(shallow, number=2000)
        growth = (resident("VmRSS") - before) / 2**20
        print(f"hybridize={hybridize}: {times[0]:.2f} ms a step with 10 layers, and {times[1]:.2f} with 100")
        print(f"  2,000 steps add {growth:.1f} MiB")


def guards():
    for layers in (2, 10, 100):
        step = stepper(layers, True)
        [[variant]] = [entry.value for entry in step.net._call_plan.programs._programs._entries.values()]
        check, whole = microseconds(variant.program.guards.broken), min(timeit.repeat(step, number=10, repeat=20)) * 1e5
        print(f"The guards of {layers} layers: {check:.1f} µs, or {check / whole:.1%} of a step")


def first_step(folder):
    if folder != "none":
        mx.enable_compilation_cache(folder)
    start = time.perf_counter()
    speed.prepare("gluonx", "resnet18")[0]()
    print(f"{time.perf_counter() - start:.1f} s")


def start_up():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import gluonx"], check=True)
    print(f"Starting Python and importing gluonx: {time.perf_counter() - start:.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        for label, folder in (("no cache", "none"), ("filling the cache", cache), ("from the cache", cache)):
            print(f"Building ResNet-18 and taking its first step, {label}: ", end="", flush=True)
            subprocess.run([sys.executable, "-m", "benchmarks.overhead", "--first-step", folder], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-step", help=argparse.SUPPRESS)
    if folder := parser.parse_args().first_step:
        first_step(folder)
    else:
        small_operators()
        scaling()
        guards()
        start_up()
