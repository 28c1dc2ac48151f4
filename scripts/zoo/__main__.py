"""Compare the toolkits' models on MXNet and on gluonx. A run resumes where the last one stopped."""

from __future__ import annotations

import argparse
import fnmatch
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from . import report, toolkits
from .families import CASES, REGISTRIES
from .processes import FAMILIES_PER_PROCESS, Worker, WorkerError

TOLERANCE = 1e-3
# Rounding can put a value on the other side of a ReLU's corner, or swap two maxima, and so change the gradient by more
# than the tolerance. A wrong formula would fail on every input, and in float64 too.
ATTEMPTS = (*(("float32", seed) for seed in range(2, 10)), ("float64", 1))
TRAINING = ("training/segmentation", "training/detection")
# Each step feeds such differences back into the weights.
TRAINING_TOLERANCE = 1e-2


def compare(family: str, mxnet: Worker, gluonx: Worker, folder: str) -> dict[str, Any]:
    result: dict[str, Any] = {"attempts": []}
    for dtype, seed in ATTEMPTS:
        try:
            result |= mxnet.call("inference.record", family, dtype, folder, seed)
            errors = gluonx.call("inference.check", family, dtype, folder)
        except WorkerError as error:
            status = "differs" if result["attempts"] else f"fails on {error.library}"
            return result | {"status": status, "reason": str(error)}
        result["attempts"].append({"dtype": dtype, **errors})
        if max(errors["output"], errors["gradient"]) <= TOLERANCE:
            return result | {"status": "matches"}
    return result | {"status": "differs"}


def train(task: str, mxnet: Worker, gluonx: Worker, folder: str) -> dict[str, Any]:
    runs = []
    for worker in (mxnet, gluonx):
        worker.stop()  # Training needs a process with its own settings.
        try:
            runs.append(worker.call("training.losses", task.partition("/")[2], folder))
        except WorkerError as error:
            return {"status": f"fails on {error.library}", "reason": str(error)}
        finally:
            worker.stop()
    expected, found = (np.array(run["losses"]) for run in runs)
    errors = np.abs(found / expected - 1).max(axis=1)
    return {
        "status": "matches" if errors[0] <= TOLERANCE and errors.max() <= TRAINING_TOLERANCE else "differs",
        "model": runs[0]["model"],
        "losses": {"MXNet": expected.sum(axis=1).tolist(), "gluonx": found.sum(axis=1).tolist()},
        "errors": errors.tolist(),
    }


def run(options: argparse.Namespace, mxnet: Worker, gluonx: Worker, with_toolkits: Worker) -> dict[str, dict[str, Any]]:
    """Each family's latest result, after running those that are due."""
    listing, journal = options.results / "families.json", options.results / "results.jsonl"
    if not listing.exists():
        listing.write_text(json.dumps([name for p in REGISTRIES for name in mxnet.call("families.first_models", p)]))
    journal.touch()
    kits = toolkits.names(mxnet)
    results = {name: {"status": "not run"} for name in (*json.loads(listing.read_text()), *CASES, *TRAINING, *kits)}
    results |= dict(map(json.loads, journal.read_text().splitlines()))
    wanted = dict.fromkeys(name for pattern in options.patterns for name in fnmatch.filter(results, pattern))
    due = [name for name in wanted if results[name]["status"] == "not run"]
    if options.retry:
        due += [name for name in wanted if results[name]["status"] not in ("not run", "matches")]
    for count, family in enumerate([] if options.table else due, 1):
        start = time.monotonic()
        with tempfile.TemporaryDirectory(dir=options.results) as folder:
            if family in kits:
                gluonx.stop()
                result = toolkits.compare(family, mxnet, with_toolkits, folder)
            else:
                result = (train if family in TRAINING else compare)(family, mxnet, gluonx, folder)
        results[family] = result | {"seconds": round(time.monotonic() - start)}
        with journal.open("a") as file:
            print(json.dumps([family, results[family]]), file=file)
        print(f"{count}/{len(due)} {family}: {results[family]['status']}", file=sys.stderr)
        if count % FAMILIES_PER_PROCESS == 0:
            for worker in (mxnet, gluonx, with_toolkits):
                worker.stop()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.zoo", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="families to run, such as 'gluoncv2/res*'")
    parser.add_argument("--mxnet", required=True, help="a Python that has MXNet 1.9.1 and all four packages")
    parser.add_argument("--toolkits", required=True, help="a Python that has gluonx, GluonTS and GluonNLP")
    parser.add_argument("--results", type=Path, default=Path(".zoo"), help="the folder for results and logs")
    parser.add_argument("--seconds", type=float, default=300, help="the time limit for one model on one library")
    parser.add_argument("--retry", action="store_true", help="also run the families that did not match")
    parser.add_argument("--table", action="store_true", help="run nothing, and print the results so far")
    options = parser.parse_args()
    options.results = options.results.resolve()
    options.results.mkdir(parents=True, exist_ok=True)
    mxnet = Worker("MXNet", [options.mxnet], options.results, options.seconds)
    gluonx = Worker("gluonx", [sys.executable, "-m", "gluonx"], options.results, options.seconds)
    with_toolkits = Worker("gluonx", [options.toolkits, "-m", "gluonx"], options.results, options.seconds)
    try:
        results = run(options, mxnet, gluonx, with_toolkits)
    finally:
        for worker in (mxnet, gluonx, with_toolkits):
            worker.stop()
    print(report.tables(results))


if __name__ == "__main__":
    main()
