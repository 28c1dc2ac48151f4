"""Training step, inference, first step and peak memory of gluonx against MXNet, PyTorch and Flax NNX.

Each framework has its own process for each network, and they take turns. A time is the best of its rounds' medians.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

BASELINES = {
    "mlp": (64, 784),
    "convnet": (64, 1, 28, 28),
    "resnet18": (16, 3, 112, 112),
    "mobilenet_v2": (16, 3, 112, 112),
    "lstm": (32, 35, 256),
}
TARGETED = BASELINES | {"mlp_imperative": (64, 784)}
INPUTS = TARGETED | {"fire": (16, 3, 112, 112), "prelu_resnet": (8, 3, 56, 56), "bigru": (32, 35, 128)}
INPUTS |= {
    "conv3d": (8, 4, 16, 24, 24),
    "transposed": (16, 128, 8, 8),
    "dilated": (8, 32, 48, 48),
    "transformer": (16, 64, 128),
}
FRAMEWORKS = ("gluonx", "mxnet", "torch", "compiled", "nnx")


def prepare(framework, name):
    random = np.random.RandomState(0)
    x, y = random.standard_normal(INPUTS[name]).astype("float32"), random.randint(0, 10, INPUTS[name][0])
    if framework in ("torch", "nnx"):
        from benchmarks import speed_others

        return getattr(speed_others, f"prepare_{framework}")(name, x, y)
    from benchmarks import speed_gluon

    mx = __import__("mxnet" if framework == "mxnet" else "gluonx")
    with mx.gpu() if mx.context.num_gpus() else mx.cpu():
        return speed_gluon.prepare(mx, name, x, y, framework == "compiled")


def timed(function, seconds=0.0, least=1):
    times = []
    while len(times) < least or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(framework, name):
    """Take the first step, then one round of timings for each line of input."""
    step, predict = prepare(framework, name)
    first = timed(step)
    for _ in range(2):
        predict(), step()
    print("ready", flush=True)
    for _ in sys.stdin:
        found = {"step": timed(step, 0.4, 3), "inference": timed(predict, 0.2, 3), "first step": first}
        print(json.dumps(found | {"memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024}), flush=True)


def measure(name, frameworks, options):
    workers = {}
    for framework in frameworks:
        if name in BASELINES or framework in ("gluonx", "mxnet"):
            python = options.mxnet_python if framework == "mxnet" else sys.executable
            workers[framework] = worker = subprocess.Popen(
                [python, "-m", "benchmarks.speed", name, "--serve", framework],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": str(os.cpu_count())},
            )
            if worker.stdout.readline() != "ready\n":
                raise RuntimeError(f"{framework} could not run {name}.")
    rounds = {framework: [] for framework in workers}
    for _ in range(options.rounds):
        for framework, worker in workers.items():
            time.sleep(0.1)  # until the previous one's threads stop spinning
            print(file=worker.stdin, flush=True)
            rounds[framework].append(json.loads(worker.stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    return {framework: {key: min(r[key] for r in found) for key in found[0]} for framework, found in rounds.items()}


def report(results, frameworks):
    pairs = [
        pair for pair in (("mxnet", "gluonx"), ("torch", "gluonx"), ("nnx", "compiled")) if {*pair} <= {*frameworks}
    ]
    for key, unit, scale in (
        ("step", "ms", 1e3),
        ("inference", "ms", 1e3),
        ("first step", "s", 1),
        ("memory", "MiB", 1),
    ):
        header = [f"{key.capitalize()}, {unit}", *frameworks, *(" / ".join(pair) for pair in pairs)]
        print(f"\n| {' | '.join(header)} |\n" + "|---" * len(header) + "|")
        for name, found in results.items():
            cells = [f"{found[each][key] * scale:.4g}" if each in found else "" for each in frameworks]
            cells += [f"{found[a][key] / found[b][key]:.2f}" if a in found else "" for a, b in pairs]
            print(f"| {name} | {' | '.join(cells)} |")
        if ("mxnet", "gluonx") in pairs and results.keys() >= TARGETED.keys():
            ratios = [results[name]["mxnet"][key] / results[name]["gluonx"][key] for name in TARGETED]
            print(f"\nGeometric mean of mxnet / gluonx over the first six: {statistics.geometric_mean(ratios):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(INPUTS), help=", ".join(INPUTS))
    parser.add_argument("--frameworks", nargs="+", default=FRAMEWORKS, choices=FRAMEWORKS)
    parser.add_argument("--mxnet-python", default=".venv-mxnet/bin/python", help="a Python that has MXNet 1.9.1")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--serve", choices=FRAMEWORKS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve, *options.networks)
    else:
        report({name: measure(name, options.frameworks, options) for name in options.networks}, options.frameworks)


if __name__ == "__main__":
    main()
