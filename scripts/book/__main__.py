"""Run d2l.mxnet's models and loops on tiny made-up data, on MXNet and then on gluonx, and compare the results."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
SETTINGS = {
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_NUM_CPU_DEVICES": "2",
    "MPLBACKEND": "Agg",
    "MXNET_MKLDNN_ENABLED": "0",
    "MXNET_USE_MKLDNN_RNN": "0",
    "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
    "PYTHONHASHSEED": "0",  # d2l numbers the members of sets
}
# Of the largest value in each result.
TOLERANCE = 1e-3


def results_of(library: str, python: list[str], options: argparse.Namespace) -> dict[str, Any]:
    """Each case's latest result, after running those that were asked for."""
    journal, log = (options.results / f"{library}.{suffix}" for suffix in ("jsonl", "log"))
    if library not in options.reuse:
        journal.unlink(missing_ok=True)
        with log.open("w") as output:
            command = [*python, "-m", "scripts.book.worker", str(journal), *options.patterns]
            ended = subprocess.run(command, stdout=output, stderr=output, cwd=ROOT, env=os.environ | SETTINGS)
        if ended.returncode:
            sys.exit(f"The process for {library} ended with status {ended.returncode}. See {log}.")
    return dict(map(json.loads, journal.read_text().splitlines()))


def verdict(expected: dict[str, Any], found: dict[str, Any]) -> tuple[bool, str]:
    """Whether the two agree, and how well or why not."""
    for library, result in (("gluonx", found), ("MXNet", expected)):
        if "error" in result:
            return False, f"fails on {library}: {result['error']}"
    if len(expected["values"]) != len(found["values"]):
        return False, f"gives {len(found['values'])} results, and MXNet {len(expected['values'])}"
    worst = 0.0
    for position, ((kind, theirs), (our_kind, ours)) in enumerate(
        zip(expected["values"], found["values"], strict=True)
    ):
        if kind != our_kind or (kind == "text" and theirs != ours):
            return False, f"result {position} is {our_kind} {ours!r:.80}, and MXNet's {kind} {theirs!r:.80}"
        if kind != "text" and theirs:
            error = np.abs(np.subtract(ours, theirs)).max() / max(np.abs(theirs).max(), 1e-3)
            if not error <= TOLERANCE:
                return False, f"result {position}, {kind}, differs by {error:.1e}"
            worst = max(worst, error)
    return True, f"matches to {worst:.0e} in {len(found['values'])} results"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.book", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="cases to run, such as 'text.*'")
    parser.add_argument("--mxnet", required=True, help="a Python that has MXNet 1.9.1 and d2l 1.0.3")
    parser.add_argument("--results", type=Path, default=Path(".zoo/book"), help="the folder for results and logs")
    parser.add_argument("--reuse", action="append", default=[], choices=["MXNet", "gluonx"], help="its last results")
    options = parser.parse_args()
    options.results = options.results.resolve()
    options.results.mkdir(parents=True, exist_ok=True)
    expected = results_of("MXNet", [options.mxnet], options)
    found = results_of("gluonx", [sys.executable, "-m", "gluonx"], options)
    verdicts = {name: verdict(expected.get(name, {"error": "not run"}), found[name]) for name in found}
    for name, (_, text) in verdicts.items():
        print(f"{name:36}{text}")
    matching = sum(agrees for agrees, _ in verdicts.values())
    print(f"{matching} of {len(verdicts)} cases match.")
    sys.exit(not verdicts or matching < len(verdicts))


if __name__ == "__main__":
    main()
