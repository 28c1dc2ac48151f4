"""The planner's estimate of the bytes in use at each point of a step. Its highest point is the search's estimate."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from .._compiler import Chain, Segment


def timeline(chain: Chain, schedule: Sequence[Segment]) -> list[tuple[float, float]]:
    """Pairs of progress and bytes. Progress counts equations: forward is 0 to 1, and backward 1 to 2."""
    count = chain.cuts[-1]
    if not count:
        return [(0, 0), (2, 0)]
    forward = [(position / count, size) for position, size in _forward(chain, schedule)]
    backward = [(2 - position / count, size) for position, size in _backward(chain, schedule, 0)]
    return [(0, 0), *forward, *backward, (2, 0)]


def _span(chain: Chain, segment: Segment) -> tuple[int, int]:
    return chain.cuts.index(segment.start), chain.cuts.index(segment.stop)


def _kept(chain: Chain, segment: Segment) -> float:
    return getattr(chain, segment.kind).kept[_span(chain, segment)]


def _forward(chain: Chain, schedule: Sequence[Segment]) -> Iterator[tuple[int, float]]:
    held = 0.0
    for segment in schedule:
        (first, last), whole = _span(chain, segment), _kept(chain, segment)
        so_far = itertools.accumulate(getattr(chain, segment.kind).kept[first, first + 1 : last + 1], max)
        for position, size in zip(chain.cuts[first + 1 : last + 1], so_far, strict=True):
            yield position, held + min(size, whole)
        held += whole


def _backward(chain: Chain, schedule: Sequence[Segment], held: float) -> Iterator[tuple[int, float]]:
    # What is kept is an operand of the backward program, and so stays until that ends.
    held += sum(_kept(chain, segment) for segment in schedule)
    for segment in reversed(schedule):
        if segment.inner:
            yield from _backward(chain, segment.inner, held)
            continue
        (first, last), working = _span(chain, segment), getattr(chain, segment.kind).working
        for cut in range(last, first, -1):
            size = held + working[cut - 1 if segment.kind == "keep" else first, cut]
            yield from ((chain.cuts[cut], size), (chain.cuts[cut - 1], size))
