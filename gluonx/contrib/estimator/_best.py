"""Finding out how good the best model in a folder is, when no checkpoint says."""

from __future__ import annotations

import copy
import hashlib
import io
import os
from typing import Any

from ..._errors import UsageError
from ...trainer import load_run, save_run
from ._events import is_ours
from ._handlers import MetricHandler
from ._monitor import among, over_processes, reading_of
from ._resuming import loader_state, roll_over


def digest_of(path: str) -> str:
    """What tells a file from any other, or "" if there is none."""
    if not os.path.exists(path):
        return ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def measure(path: str, monitor: Any, estimator: Any) -> float:
    """The score of the parameters in a file. The network, the metrics and the random state stay as they were."""
    run, metric, before = estimator._run, copy.deepcopy(monitor), io.BytesIO()
    if among(monitor, estimator.train_metrics):
        loader = run.loader
    elif among(monitor, estimator.val_metrics) and run.validators and is_ours(run.validators[-1].eval_fn):
        loader = run.validators[-1].val_data
    else:
        raise UsageError(
            f"No checkpoint says what {monitor.name} the best model in '{path}' has, so a worse one could replace it. "
            "Rename that file to keep it, and resume again."
        )
    rolled_over = loader_state(loader)["rolled over"]
    if any(each._deferred_init for each in estimator.net.collect_params().values()):
        # Or the file's values would become the first ones.
        estimator.batch_processor.evaluate_batch(estimator, next(iter(loader)), estimator.batch_axis)
    save_run(before, estimator.net, None)
    try:
        estimator.net.load_parameters(path)
        metric.reset()
        for batch in loader:
            _, *results = estimator.batch_processor.evaluate_batch(estimator, batch, estimator.batch_axis)
            MetricHandler(metric)._score(*results)
    finally:
        load_run(io.BytesIO(before.getvalue()), estimator.net, None)
        roll_over(loader, rolled_over)
    return over_processes(0, *reading_of(metric)).value
