"""Peak memory of loading 1 GiB of parameters, above the process's base. Each load runs in a fresh process, on Linux.

python -m benchmarks.files
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gluonx as mx

TOTAL = 2**30
FORMATS = ("params", "npz", "safetensors")
COUNTS = (1, 256, 4096)


def network(count):
    """``count`` layers, with ``TOTAL`` bytes of weights between them."""
    net = mx.nn.HybridSequential()
    net.add(*(mx.nn.Dense(TOTAL // 4 // 256 // count, in_units=256, use_bias=False) for _ in range(count)))
    return net


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def write(path, count):
    # The layers share one array, so that writing needs little memory.
    weight = np.ones(network(count)[0].weight.shape, "float32")
    keys = [f"{layer}.weight" for layer in range(count)]
    if path.endswith(".npz"):
        np.savez(path, **dict.fromkeys(keys, weight))
    elif path.endswith(".safetensors"):
        from safetensors.numpy import save_file

        save_file(dict.fromkeys(keys, weight), path)
    else:
        mx.nd.save(path, dict.fromkeys(keys, mx.nd.from_numpy(weight)))


def measure(path, count):
    net = network(count)
    mx.nd.zeros(1).wait_to_read()  # start the backend
    base = resident("VmRSS")
    net.load_parameters(path)
    if not all(np.asarray(layer.weight.data()).min() == 1 for layer in net):
        raise RuntimeError("The values were not loaded.")
    print(f"{(resident('VmHWM') - base) / TOTAL:.2f}")


def in_fresh_process(*arguments):
    command = [sys.executable, "-m", "benchmarks.files", "--child", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    if child := parser.parse_args().child:
        {"write": write, "measure": measure}[child[0]](child[1], int(child[2]))
        return
    print("| Arrays | " + " | ".join(f"`.{each}`" for each in FORMATS) + " |\n|---|" + "---|" * len(FORMATS))
    for count in COUNTS:
        peaks = []
        for extension in FORMATS:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"net.{extension}")
                in_fresh_process("write", path, count)
                peaks.append(in_fresh_process("measure", path, count))
        print(f"| {count:,} | " + " | ".join(f"{peak} GiB" for peak in peaks) + " |", flush=True)


if __name__ == "__main__":
    main()
