"""The search for the Pareto front of a chain's schedules, in peak memory and recomputed FLOPs.

A *schedule* is a list of segments that covers the chain. Its peak is a sum of kept bytes plus a maximum of working
memory. Under a fixed *cap* on working memory only sums remain, which a dynamic program over the cuts can minimize. The
search runs that for several caps, and merges the results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ._chain import Chain, Option

# The names of a chain's three options, and one for segments in which the user has said what to keep.
Kind: TypeAlias = Literal["keep", "cheap", "full", "marked"]


class Segment(NamedTuple):
    """How to run the equations ``[start:stop]``. A full checkpoint may have ``inner`` ones nested in it."""

    start: int
    stop: int
    kind: Kind
    inner: tuple[Segment, ...] = ()


class Step(NamedTuple):
    """A segment of a schedule, the bytes that it keeps with and without recomputation, and the FLOPs that it adds."""

    segment: Segment
    kept: float
    plain_kept: float
    flops: float


class Candidate(NamedTuple):
    """A schedule's estimated peak in bytes, and its extra FLOPs. ``steps()`` builds the schedule itself."""

    estimate: float
    flops: float
    steps: Callable[[], list[Step]]


class Choice(NamedTuple):
    """An option's costs, and a function from the indices of two cuts to the segment that has those costs."""

    option: Option
    segment: Callable[[int, int], Segment]


def _caps(working: Iterable[np.ndarray], most: int) -> np.ndarray:
    """The caps to try: each feasible amount of working memory or, if there are over ``most``, a geometric series."""
    stacked = np.stack(list(working))
    floor = np.diagonal(stacked.min(0), 1).max()
    values = np.unique(stacked[np.isfinite(stacked) & (stacked >= floor)])
    return values if len(values) <= most else np.geomspace(max(floor, 1), values[-1], most) * (1 + 1e-9)


def _nested(chain: Chain, kind: Kind) -> Choice:
    """Full checkpoints whose recomputation is itself cut into segments of ``kind``, so as to need the least memory."""
    inner, size = getattr(chain, kind), len(chain.cuts)
    allowed = np.where(np.isfinite(inner.working), inner.working, np.nan)
    caps = np.geomspace(max(np.nanmin(allowed), 1), max(np.nanmax(allowed), 1), 24)
    # Shortest paths between all pairs of cuts, for each cap on the inner segments' working memory.
    kept, most, flops = (np.zeros((len(caps), size, size)) for _ in range(3))
    kept[:] = np.where(np.eye(size), 0, np.inf)
    previous = np.zeros(kept.shape, int)
    for last in range(1, size):
        fits = inner.working[:last, last] <= caps[:, None, None] * (1 + 1e-9)
        through = kept[:, :last, :last] + np.where(fits, inner.kept[:last, last] + 1e-3, np.inf)
        previous[:, :last, last] = before = through.argmin(2)
        grid: tuple[np.ndarray, ...] = (np.arange(len(caps))[:, None], np.arange(last), before)
        kept[:, :last, last] = through[grid]
        most[:, :last, last] = np.maximum(most[grid], inner.working[before, last])
        flops[:, :last, last] = flops[grid] + inner.flops[before, last]
    best = (kept + most).argmin(0)
    grid = (best, *np.indices(best.shape))
    first, last_start = grid[1], previous[grid]
    # The outer recomputation stops where the last inner segment starts, unless that one keeps its products.
    outer = chain.full.flops[first, last_start] if kind == "full" else chain.full.flops
    working = np.where(last_start > first, (kept + most)[grid], np.inf)

    def segment(start: int, stop: int) -> Segment:
        parts, end = [], stop
        while end > start:
            begin = previous[best[start, stop], start, end]
            parts.append(Segment(chain.cuts[begin], chain.cuts[end], kind))
            end = begin
        return Segment(chain.cuts[start], chain.cuts[stop], "full", tuple(parts[::-1]))

    return Choice(Option(chain.full.kept, outer + flops[grid], working), segment)


def choices_of(chain: Chain) -> list[Choice]:
    """Every way to run a segment, in this order: keep, cheap, then the full checkpoints, flat and nested."""

    def flat(kind: Kind) -> Choice:
        return Choice(getattr(chain, kind), lambda start, stop: Segment(chain.cuts[start], chain.cuts[stop], kind))

    nested = [_nested(chain, "cheap"), _nested(chain, "full")] if np.isfinite(chain.full.working).any() else []
    return [flat("keep"), flat("cheap"), flat("full"), *nested]


def _pareto_front(memory: np.ndarray, flops: np.ndarray, resolution: float) -> np.ndarray:
    """The indices of the points on the Pareto front, least memory first.

    A ``resolution`` thins it out: the first and last point stay in each bin of that width in ``log(memory)``.
    """
    order = np.lexsort((flops, memory))
    ordered = flops[order]
    order = order[ordered < np.concatenate([[np.inf], np.minimum.accumulate(ordered)[:-1]])]
    if not resolution or len(order) < 3:
        return order
    edges = np.diff(np.floor(np.log(memory[order]) / resolution)) != 0
    return order[np.concatenate([[True], edges]) | np.concatenate([edges, [True]])]


def _under_cap(chain: Chain, choices: list[Choice], cap: float, resolution: float) -> list[Candidate]:
    """The Pareto front of the schedules in which no segment's working memory exceeds ``cap``."""
    size = len(chain.cuts)
    kept, flops, working = (np.stack(field) for field in zip(*(choice.option for choice in choices), strict=True))
    flops = np.where(working <= cap, flops, np.inf)
    flops[0] += np.where(np.eye(size, k=1), 0, np.inf)  # a long kept segment equals a run of one-step ones
    # Full checkpoints all keep the same bytes, so only the one with the fewest FLOPs that fits can matter.
    picks = np.stack([np.zeros((size, size), int), np.ones((size, size), int), 2 + flops[2:].argmin(0)])
    kept, flops, working = (np.take_along_axis(field, picks, 0) for field in (kept, flops, working))
    # A column for each Pareto-optimal schedule of a prefix of the chain. The rows are its kept bytes, FLOPs and working
    # bytes, the cut where it ends, the column that it extends by one segment, and that segment's choice.
    points = np.zeros((6, 1))
    for last in range(1, size):
        ends = points[3].astype(int)
        ways, parents = np.nonzero(np.isfinite(flops[:, ends, last]))
        at = (ways, ends[parents], last)
        memory, work = points[0, parents] + kept[at], points[1, parents] + flops[at]
        best = _pareto_front(memory + cap + 1, work, resolution)
        most = np.maximum(points[2, parents], working[at])
        new = np.stack([memory, work, most, np.full(len(ways), last), parents, picks[at]])[:, best]
        points = np.concatenate([points, new], axis=1)

    def steps(point: int) -> list[Step]:
        found: list[Step] = []
        while point:
            stop, point, way = points[3:, point].astype(int)
            start, (option, segment) = int(points[3, point]), choices[way]
            step = Step(
                segment(start, stop), *(each[start, stop] for each in (option.kept, chain.keep.kept, option.flops))
            )
            found.append(step)
        return found[::-1]

    return [
        Candidate(points[0, point] + points[2, point], points[1, point], functools.partial(steps, int(point)))
        for point in np.flatnonzero(points[3] == size - 1)
    ]


def search(chain: Chain, most_caps: int = 16, resolution: float = 0.03) -> list[Candidate]:
    """The Pareto front, from the plain step, which recomputes nothing, to the schedule with the least memory.

    It is exact if ``most_caps`` is large enough and ``resolution`` is 0.
    """
    kept = chain.keep.kept[0, -1]
    whole = Step(Segment(0, chain.cuts[-1], "keep"), kept, kept, 0)
    if len(chain.cuts) < 2:
        return [Candidate(0, 0, lambda: [whole])]
    plain = Candidate(kept + chain.keep.working[0, -1], 0, lambda: [whole])
    choices = choices_of(chain)
    caps = _caps((choice.option.working for choice in choices), most_caps)
    found = [
        each for cap in caps for each in _under_cap(chain, choices, cap, resolution) if each.estimate < plain.estimate
    ]
    memory, flops = np.array([each[:2] for each in found]).reshape(-1, 2).T
    return [plain, *(found[position] for position in _pareto_front(memory, flops, 0)[::-1])]
