"""Making each process's metrics cover the data of all processes. Every process must make the same calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _processes, metric
from ...context import cpu
from ...optimizer import from_plain, to_plain
from ...trainer import from_every_process
from ._events import is_ours
from ._handlers import MetricHandler

_SUMS = ("sum_metric", "num_inst", "global_sum_metric", "global_num_inst")


def _is_a_sum(each: Any) -> bool:
    """Whether a metric's whole state is the four sums."""
    keeps_more = isinstance(each, metric.PCC | metric.Fbeta | metric.CompositeEvalMetric)
    keeps_more |= getattr(each, "average", "") == "micro"
    is_plain = all(np.ndim(getattr(each, name, ())) == 0 for name in _SUMS)
    return is_plain and is_ours(each.update) and is_ours(each.get) and not keeps_more


def add_sums(metrics: Sequence[Any]) -> None:
    """Add up the metrics that are sums."""
    if _processes.count() == 1:
        return
    places = [(each, name) for each in metrics if _is_a_sum(each) for name in _SUMS]
    if places and _processes.agree(len(places)):
        totals = _processes.rows(np.array([getattr(*place) for place in places], np.float64)).sum(0)
        for (each, name), total in zip(places, totals.tolist(), strict=True):
            setattr(each, name, int(total) if name.endswith("inst") and total.is_integer() else total)


def share_batch(metrics: Sequence[Any], results: Any) -> bool:
    """Give the other metrics every other process's ``(label, pred, loss)``. Says whether any process had a batch."""
    others = [each for each in metrics if not _is_a_sum(each)]
    if not others:
        return False
    batches = from_every_process(to_plain(results, "A validation batch"))
    for process, batch in enumerate(batches):
        if batch is not None and process != _processes.index():
            MetricHandler(others)._score(*from_plain(batch, cpu()))
    return any(batch is not None for batch in batches)
