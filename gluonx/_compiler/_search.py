"""The dynamic program: every layout of a chain that no other beats in both memory and FLOPs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ._chain import Chain, Option

Kind: TypeAlias = Literal["keep", "cheap", "full"]


class Segment(NamedTuple):
    """The equations from ``start`` to ``stop``. A full checkpoint may be divided again into ``inner`` ones."""

    start: int
    stop: int
    kind: Kind
    inner: tuple[Segment, ...] = ()


class Step(NamedTuple):
    """A segment of a layout, with the bytes that it keeps and would keep, and the FLOPs that it adds."""

    segment: Segment
    kept: float
    plain_kept: float
    flops: float


class Candidate(NamedTuple):
    """A layout with its estimated peak and its extra FLOPs. ``steps()`` spells it out."""

    estimate: float
    flops: float
    steps: Callable[[], list[Step]]


class Choice(NamedTuple):
    """An option, and the segment that it stands for between two cuts."""

    option: Option
    segment: Callable[[int, int], Segment]


def _caps(working: Iterable[np.ndarray], most: int) -> np.ndarray:
    """Limits on working memory to try: all that differ, or a geometric series if those are many."""
    stacked = np.stack(list(working))
    floor = np.diagonal(stacked.min(0), 1).max()
    values = np.unique(stacked[np.isfinite(stacked) & (stacked >= floor)])
    return values if len(values) <= most else np.geomspace(max(floor, 1), values[-1], most) * (1 + 1e-9)


def _nested(chain: Chain, kind: Kind) -> Choice:
    """Full checkpoints whose recomputation is itself cut into segments of ``kind``, so as to need the least memory."""
    inner, size = getattr(chain, kind), len(chain.cuts)
    allowed = np.where(np.isfinite(inner.working), inner.working, np.nan)
    caps = np.geomspace(max(np.nanmin(allowed), 1), max(np.nanmax(allowed), 1), 24)
    # Shortest paths between all pairs of cuts, for each limit on the inner segments' working memory.
    kept, most, flops = (np.zeros((len(caps), size, size)) for _ in range(3))
    kept[:] = np.where(np.eye(size), 0, np.inf)
    previous = np.zeros(kept.shape, int)
    for last in range(1, size):
        fits = inner.working[:last, last] <= caps[:, None, None] * (1 + 1e-9)
        through = kept[:, :last, :last] + np.where(fits, inner.kept[:last, last] + 1e-3, np.inf)
        previous[:, :last, last] = before = through.argmin(2)
        grid = (np.arange(len(caps))[:, None], np.arange(last), before)
        kept[:, :last, last] = through[grid]
        most[:, :last, last] = np.maximum(most[grid], inner.working[before, last])
        flops[:, :last, last] = flops[grid] + inner.flops[before, last]
    best = (kept + most).argmin(0)
    grid = (best, *np.indices(best.shape))  # type: ignore[assignment]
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
    """Every way to run a segment: keeping, the cheap checkpoint, then those that keep only their inputs."""

    def flat(kind: Kind) -> Choice:
        return Choice(getattr(chain, kind), lambda start, stop: Segment(chain.cuts[start], chain.cuts[stop], kind))

    nested = [_nested(chain, "cheap"), _nested(chain, "full")] if np.isfinite(chain.full.working).any() else []
    return [flat("keep"), flat("cheap"), flat("full"), *nested]


def _undominated(memory: np.ndarray, flops: np.ndarray, resolution: float) -> np.ndarray:
    """The positions of the Pareto front, least memory first. Of points within ``resolution``, the two ends stay."""
    order = np.lexsort((flops, memory))
    ordered = flops[order]
    order = order[ordered < np.concatenate([[np.inf], np.minimum.accumulate(ordered)[:-1]])]
    if not resolution or len(order) < 3:
        return order
    edges = np.diff(np.floor(np.log(memory[order]) / resolution)) != 0
    return order[np.concatenate([[True], edges]) | np.concatenate([edges, [True]])]


def _under_cap(chain: Chain, choices: list[Choice], cap: float, resolution: float) -> list[Candidate]:
    size = len(chain.cuts)
    kept, flops, working = (np.stack(field) for field in zip(*(choice.option for choice in choices), strict=True))
    flops = np.where(working <= cap, flops, np.inf)
    flops[0] += np.where(np.eye(size, k=1), 0, np.inf)  # a longer kept segment is a run of short ones
    # Full checkpoints all keep the same, so only the one with the fewest FLOPs that fits can matter.
    picks = np.stack([np.zeros((size, size), int), np.ones((size, size), int), 2 + flops[2:].argmin(0)])
    kept, flops, working = (np.take_along_axis(field, picks, 0) for field in (kept, flops, working))
    # A column for each layout of a prefix: kept bytes, FLOPs, working bytes, its last cut, its parent, its last choice.
    points = np.zeros((6, 1))
    for last in range(1, size):
        ends = points[3].astype(int)
        ways, parents = np.nonzero(np.isfinite(flops[:, ends, last]))
        at = (ways, ends[parents], last)
        memory, work = points[0, parents] + kept[at], points[1, parents] + flops[at]
        best = _undominated(memory + cap + 1, work, resolution)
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
        Candidate(points[0, point] + points[2, point], points[1, point], lambda point=point: steps(point))  # type: ignore[misc]
        for point in np.flatnonzero(points[3] == size - 1)
    ]


def search(chain: Chain, most_caps: int = 16, resolution: float = 0.03) -> list[Candidate]:
    """The Pareto front, from the plain step to the least memory. It is exact with enough caps and no ``resolution``."""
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
    return [plain, *(found[position] for position in _undominated(memory, flops, 0)[::-1])]
