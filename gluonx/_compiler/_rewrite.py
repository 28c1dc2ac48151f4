"""Applying a schedule to a jaxpr: running the segments that it recomputes under ``jax.checkpoint``."""

from __future__ import annotations

from collections.abc import Sequence

import jax
from jax.extend import core

from ._checkpoint import checkpoint, recomputing_norms, tied
from ._jaxprs import FlatFunction
from ._search import Segment
from ._split import Piece, compose, split

# The `checkpoint_name` of the results that a "marked" segment keeps.
KEPT = "gluonx_kept"
_POLICIES = {
    "cheap": jax.checkpoint_policies.dots_saveable,
    "full": None,
    "marked": jax.checkpoint_policies.save_only_these_names(KEPT),
}
# XLA's CPU runtime takes cubic time to order a sequence of kernels. In a program of more equations than this, each
# checkpoint goes in a `lax.cond`, whose branches are sequences of their own.
LONG_PROGRAM = 1000


def split_by(closed: core.ClosedJaxpr, schedule: Sequence[Segment]) -> list[tuple[Piece, Segment]]:
    """Split a jaxpr into a piece for each segment, and pair each with its segment, renumbered to start at 0."""
    pieces = split(closed, [segment.start for segment in schedule[1:]]) if schedule else []
    return [(piece, _shifted(segment, segment.start)) for piece, segment in zip(pieces, schedule, strict=True)]


def _shifted(segment: Segment, by: int) -> Segment:
    inner = tuple(_shifted(each, by) for each in segment.inner)
    return Segment(segment.start - by, segment.stop - by, segment.kind, inner)


def checkpointed(closed: core.ClosedJaxpr, schedule: Sequence[Segment], in_cond: bool = False) -> FlatFunction:
    """The function of a closed jaxpr, with each recomputed segment under ``checkpoint(..., in_cond)``."""

    is_on_cpu = jax.default_backend() == "cpu"
    plain = recomputing_norms if is_on_cpu else core.jaxpr_as_fun

    def scheduled(closed: core.ClosedJaxpr, schedule: Sequence[Segment], in_cond_here: bool) -> FlatFunction:
        steps = []
        for piece, segment in split_by(closed, schedule):
            function = scheduled(piece.jaxpr, segment.inner, in_cond) if segment.inner else plain(piece.jaxpr)
            if segment.kind == "keep":
                steps.append((piece, tied(function)))
            else:
                steps.append((piece, checkpoint(function, _POLICIES[segment.kind], in_cond_here)))
        return compose(closed, steps)

    is_long = len(closed.jaxpr.eqns) > LONG_PROGRAM and is_on_cpu
    return scheduled(closed, schedule, in_cond or is_long)


def carry_over(schedule: Sequence[Segment], source: core.Jaxpr, target: core.Jaxpr) -> list[Segment] | None:
    """Translate a schedule for ``source`` into one for ``target``, which is another trace of the same code.

    Each operator is a ``jit`` equation, and those are matched in order. Between them, either jaxpr may have equations
    that the other lacks. Returns None if the numbers of operators differ.
    """
    calls = [[i for i, eqn in enumerate(jaxpr.eqns) if eqn.primitive.name == "jit"] for jaxpr in (source, target)]
    if len(calls[0]) != len(calls[1]):
        return None
    # For each operator of `source`, and for the start: where it is in `target`, and where the next one is.
    anchors = dict(zip([-1, *calls[0]], zip([-1, *calls[1]], [*calls[1], len(target.eqns)], strict=True), strict=True))

    def moved(cut: int) -> int:
        anchor = max(position for position in anchors if position < cut)
        before, following = anchors[anchor]
        return len(target.eqns) if cut == len(source.eqns) else min(before + cut - anchor, following)

    def carry(segments: Sequence[Segment]) -> list[Segment]:
        return [Segment(moved(each.start), moved(each.stop), each.kind, tuple(carry(each.inner))) for each in segments]

    return carry(schedule)
