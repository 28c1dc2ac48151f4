"""What programs still take from MXNet's first way to train on several contexts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

__all__: list[str] = []


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Each context's part of a batch, in proportion to its load. The last ones make up for rounding."""
    sizes = [round(load * batch_size / sum(work_load_list)) for load in work_load_list]
    stops = [min(stop, batch_size) for stop in itertools.accumulate(sizes[:-1])]
    parts = [slice(*ends) for ends in itertools.pairwise([0, *stops, batch_size])]
    if any(part.start == part.stop for part in parts):
        raise ValueError(f"A batch of {batch_size} leaves one of {len(parts)} contexts idle. Use fewer contexts.")
    return parts
