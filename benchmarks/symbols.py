"""A Module's memory for ResNet-100: plain, with memonger's marks, and planned. And its speed beside Gluon's loop."""

import argparse
import ctypes
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import gluonx as mx
from benchmarks.memory import resident
from benchmarks.networks import face_resnet, sequence, thin_resnet


def resnet100(is_marked):
    """With marks, it keeps the results of every square-root-th unit, as memonger would."""
    stem, units, head, shape = face_resnet()
    x, kept = stem(mx.sym.var("data")), []
    for unit in units:
        kept.append(x := unit(x))
    graph = mx.sym.MakeLoss(head(x).square().mean())
    for inner in graph.get_internals() if is_marked else ():
        inner._set_attr(force_mirroring="True")
    for output in kept[:: math.isqrt(len(units))]:
        output._set_attr(force_mirroring="False")
    return graph, shape


def ready(graph, data, **options):
    module = mx.mod.Module(graph, label_names=None, **options)
    module.bind([("data", data.shape)])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(optimizer_params={"learning_rate": 1e-6})

    def step():
        module.forward_backward(mx.io.DataBatch([data]))
        module.update()
        mx.nd.waitall()

    return step


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def measure(case):
    graph, shape = resnet100(case == "marked")
    data, start = mx.nd.random.normal(shape=(32, *shape)), time.perf_counter()
    estimate = graph.simple_bind(mx.cpu(), data=data.shape).debug_str().split("\n")[-3].split()[1]
    binding = time.perf_counter() - start
    step = ready(graph, data, memory_budget=None if case in ("plain", "marked") else case)
    first = timed(step)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds = resident("VmRSS"), timed(step)
    return int(estimate), binding, (resident("VmHWM") - before) / 2**20, first, seconds


def memory():
    print("| Plan | debug_str, MB | Binding, s | Resident, MiB | First step, s | Step, s |\n" + "|---" * 6 + "|")
    for case in ("plain", "marked", "min"):
        row = json.loads(subprocess.check_output([sys.executable, "-m", __spec__.name, "memory", "--case", case]))
        print("| {} | {:,} | {:.1f} | {:,.0f} | {:.0f} | {:.1f} |".format(case, *row), flush=True)


def speed():
    stem, units, head, shape = thin_resnet(20)
    net, data = sequence(stem, *units, head), mx.nd.random.normal(shape=(16, *shape))
    contexts = [mx.cpu(i) for i in range(4)]
    module = ready(mx.sym.MakeLoss(net(mx.sym.var("data"))), data, context=contexts)
    net.initialize(mx.init.Xavier(), contexts)
    net.hybridize()
    trainer = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-6})

    def loop():
        with mx.autograd.record():
            outputs = [net(x) for x in mx.utils.split_and_load(data, contexts)]
        mx.autograd.backward(outputs)
        trainer.step(len(data))
        mx.nd.waitall()

    times = [[timed(step) for step in (module, loop)] for _ in range(31)]
    for name, column in zip(("Module", "Gluon's loop"), zip(*times, strict=True), strict=True):
        print(f"{name} on 4 contexts: {1000 * sorted(column)[15]:.1f} ms a step")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("memory", "speed"))
    parser.add_argument("--case", help="plain, marked or a budget: measure its memory in this process, and print JSON")
    options = parser.parse_args()
    if options.case:
        print(json.dumps(measure(options.case)))
    else:
        {"memory": memory, "speed": speed}[options.what]()


if __name__ == "__main__":
    main()
