"""Seconds for whole processes, compilation included: MXNet, gluonx with an empty cache, and gluonx a second time."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOBS = ("resnet18", "tagger", "tagger_imperative", "convnet", "detector", "augmentation")
SCRIPT = Path(__file__).with_name("jobs.py")


def seconds(*command, **variables):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | variables)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help=", ".join(JOBS))
    parser.add_argument("--mxnet-python", default=".venv-mxnet/bin/python", help="a Python that has MXNet 1.9.1")
    options = parser.parse_args()
    print("| Job, s | MXNet | gluonx | Times MXNet's | Second run | Times MXNet's |\n" + "|---" * 6 + "|")
    for job in options.jobs:
        theirs = seconds(options.mxnet_python, SCRIPT, job, OMP_NUM_THREADS=str(os.cpu_count()))
        with tempfile.TemporaryDirectory() as cache:
            runs = [seconds(sys.executable, "-m", "gluonx", "--cache", cache, SCRIPT, job) for _ in range(2)]
        print(f"| {job} | {theirs:.1f} |", *(f"{each:.1f} | {each / theirs:.1f} |" for each in runs), flush=True)


if __name__ == "__main__":
    main()
