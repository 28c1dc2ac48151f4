"""Compare a case of GluonTS or GluonNLP: each library saves it, and each loads what both saved."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from .processes import Worker, WorkerError

TOOLKITS = ("gluonts", "gluonnlp")
TOLERANCE = 1e-3


def names(mxnet: Worker) -> list[str]:
    """The cases of both toolkits."""
    return [f"{kit}/{name}" for kit in TOOLKITS for name in mxnet.call(f"{kit}_steps.names")["names"]]


def compare(case: str, mxnet: Worker, gluonx: Worker, folder: str) -> dict[str, Any]:
    """The result of a case. A step counts unless MXNet fails it alone."""
    kit, _, name = case.partition("/")

    def call(worker: Worker, function: str, writer: Worker) -> dict[str, Any]:
        Path(folder, writer.library).mkdir(exist_ok=True)
        return worker.call(f"{kit}_steps.{function}", name, str(Path(folder, writer.library)))

    try:
        alone = call(mxnet, "save", mxnet) | call(mxnet, "load", mxnet)
        skipped = {step: result for step, result in alone.items() if isinstance(result, str)}
        if any(isinstance(result, float) and result > TOLERANCE for result in alone.values()):
            return {"status": "fails on MXNet", "reason": f"It does not repeat its own results: {alone}"}
        if len(skipped) == len(alone):
            return {"status": "fails on MXNet", "reason": next(iter(skipped.values()))}
        runs = {
            "on gluonx": call(gluonx, "save", gluonx) | call(gluonx, "load", gluonx),
            "from MXNet": call(gluonx, "load", mxnet),
            "in MXNet": call(mxnet, "load", gluonx),
        }
    except WorkerError as error:
        return {"status": f"fails on {error.library}", "reason": str(error)}
    errors, failures = {}, []
    for where, results in runs.items():
        for step, result in results.items():
            if step in skipped or result is None:
                continue
            if isinstance(result, str):
                failures.append(f"{step} {where}: {result}")
            elif isinstance(result, list):  # the losses of a training run
                errors[step] = float(np.abs(np.subtract(result, alone[step])).max() / np.abs(alone[step]).max())
            else:
                errors[f"{step} {where}"] = result
    far = [f"{step}: {error:.0e}" for step, error in errors.items() if not error <= TOLERANCE]
    status = "fails on gluonx" if failures else "differs" if far else "matches"
    skipped = {step: [reason, runs["on gluonx"][step]] for step, reason in skipped.items()}
    return {"status": status, "reason": "; ".join(failures + far), "differences": errors, "skipped": skipped}
