"""Activation memory, extra FLOPs and step time of memory plans. Each case runs in a fresh process, on Linux.

python -m benchmarks.memory [resnet100 | thin100 | thin1000 ...]
"""

import argparse
import ctypes
import json
import math
import re
import subprocess
import sys
import time
from pathlib import Path

import gluonx as mx
from benchmarks.networks import face_resnet, sequence, thin_resnet

NETWORKS = {"resnet100": face_resnet, "thin100": lambda: thin_resnet(100), "thin1000": lambda: thin_resnet(1000)}
BY_HAND = ("square-root segments", "every unit")
CASES = {"resnet100": ("plain", "2GiB", "min", *BY_HAND), "thin100": ("plain", "min"), "thin1000": ("plain", "min")}


def build(network, case):
    stem, units, head, shape = NETWORKS[network]()
    if case in BY_HAND:
        size = 1 if case == "every unit" else round(math.sqrt(len(units)))
        units = [sequence(*units[start : start + size]).remat() for start in range(0, len(units), size)]
    net = sequence(stem, *units, head)
    net.initialize(mx.init.Xavier())
    return net, shape


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def run_step(net, x):
    """The time of a step in the usual loop, and how far it raises resident memory, new gradients included."""
    trainer = mx.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-6})
    highest = 0
    for _ in range(2):  # the first compiles the optimizer
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before, start = resident("VmRSS"), time.perf_counter()
        with mx.autograd.record():
            loss = net(x).square().mean()
        loss.backward()
        trainer.step(1)
        mx.nd.waitall()
        highest = max(highest, resident("VmHWM"))
    return {"seconds": time.perf_counter() - start, "resident": resident("VmHWM") - before, "highest": highest}


def measure(network, case, batch_size, run):
    net, shape = build(network, case)
    x = mx.nd.random.normal(shape=(batch_size, *shape))
    start = time.perf_counter()
    plan = mx.memory.plan(net, x, budget=None if case in ("plain", *BY_HAND) else case)
    planning = time.perf_counter() - start
    found = {"planning": planning, "peak": plan.peak_bytes, "process": resident("VmHWM")}
    found["flops"] = plan._planner.chain.step_flops * (1 + plan.extra_flops)
    if run:
        net.hybridize(memory_budget=plan)
        found |= run_step(net, x)
        found["process"] = max(found["process"], found.pop("highest"))
    return found


def report(network, options):
    def row(case, label):
        command = [
            sys.executable,
            "-m",
            "benchmarks.memory",
            network,
            "--case",
            case,
            "--batch-size",
            str(options.batch_size),
        ]
        found = json.loads(subprocess.check_output(command + ["--compile-only"] * options.compile_only))
        extra = found["flops"] / rows.setdefault("plain", found)["flops"] - 1
        ran = "- | -" if options.compile_only else f"{found['resident'] / 2**20:,.0f} | {found['seconds']:.1f}"
        totals = f"{found['planning']:.0f} | {found['process'] / 2**20:,.0f}"
        print(f"| {network} | {label} | {found['peak'] / 2**20:,.0f} | {extra:.1%} | {ran} | {totals} |", flush=True)
        return found

    rows = {}
    for case in CASES[network]:
        peak = row(case, case)["peak"]
        if case in BY_HAND:
            row(str(peak), "planned to the same memory")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--compile-only", action="store_true", help="give the compiler's figures and run no step")
    parser.add_argument("--case", help="measure one case in this process, and print JSON")
    options = parser.parse_args()
    if options.case:
        print(json.dumps(measure(options.networks[0], options.case, options.batch_size, not options.compile_only)))
        return
    print("| Network | Plan | Compiler, MiB | Extra FLOPs | Resident, MiB | Step, s | Planning, s | Process, MiB |")
    print("|---" * 8 + "|")
    for network in options.networks:
        report(network, options)


if __name__ == "__main__":
    main()
