"""The workers, of which only one is busy at a time."""

from __future__ import annotations

import json
import os
import select
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
# Compiled programs add up, so a worker is replaced after this many families.
FAMILIES_PER_PROCESS = 40
SETTINGS = {
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    "JAX_NUM_CPU_DEVICES": "2",
    # MXNet's reference kernels.
    "MXNET_MKLDNN_ENABLED": "0",
    "MXNET_USE_MKLDNN_RNN": "0",
    "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
}
# With fewer scratch buffers, the backward pass of MXNet's SyncBatchNorm hangs on CPU contexts.
SYNC_SETTINGS = {"MXNET_CPU_TEMP_COPY": "1024"}


class WorkerError(Exception):
    """A call that raised, crashed its process or ran out of time."""

    def __init__(self, library: str, message: str) -> None:
        super().__init__(message)
        self.library = library


class Worker:
    """A process that runs ``worker.py``. It is started on demand, and its output goes to a log in ``folder``."""

    def __init__(self, library: str, python: list[str], folder: Path, seconds: float) -> None:
        self.library, self.seconds = library, seconds
        self.command = [*python, "-m", "scripts.zoo.worker"]
        self.log = folder / f"{library}.log"
        self.process: subprocess.Popen[str] | None = None

    def call(self, function: str, *arguments: Any) -> dict[str, Any]:
        if self.process is None:
            env = {**os.environ, **SETTINGS, **(SYNC_SETTINGS if function.startswith("training.") else {})}
            with self.log.open("a") as log:
                self.process = subprocess.Popen(
                    self.command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    cwd=ROOT,
                    env=env,
                    text=True,
                )
        print(json.dumps([function, arguments]), file=self.process.stdin, flush=True)
        answered = select.select([self.process.stdout], [], [], self.seconds)[0]
        line = self.process.stdout.readline() if answered else ""
        if not line:
            self.stop()
            raise WorkerError(self.library, "the process died" if answered else f"no result in {self.seconds:g} s")
        reply = json.loads(line)
        if "error" in reply:
            self.stop()  # MXNet's engine may hold more errors, which it would raise in the next model.
            raise WorkerError(self.library, reply["error"])
        return reply

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.communicate()
            self.process = None
