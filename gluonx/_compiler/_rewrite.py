"""Running a jaxpr with some of its segments under ``jax.checkpoint``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core

from ._checkpoint import checkpoint, tied
from ._jaxprs import Value
from ._search import Segment
from ._split import Piece, compose, split

_POLICIES = {"cheap": jax.checkpoint_policies.dots_saveable, "full": None}
# XLA's CPU runtime takes cubic time to order one long sequence of kernels. A conditional has a sequence of its own.
LONG_PROGRAM = 1000


def split_by(closed: core.ClosedJaxpr, layout: Sequence[Segment]) -> list[tuple[Piece, Segment]]:
    """The piece for each segment, with the segment's positions counted from the piece's start."""
    pieces = split(closed, [segment.start for segment in layout[1:]]) if layout else []
    return [(piece, _shifted(segment, segment.start)) for piece, segment in zip(pieces, layout, strict=True)]


def _shifted(segment: Segment, by: int) -> Segment:
    inner = tuple(_shifted(each, by) for each in segment.inner)
    return Segment(segment.start - by, segment.stop - by, segment.kind, inner)


def checkpointed(
    closed: core.ClosedJaxpr, layout: Sequence[Segment], fenced: bool = False
) -> Callable[..., list[Value]]:
    """The function of a closed jaxpr, with each recomputed segment under a checkpoint."""

    def following(
        closed: core.ClosedJaxpr, layout: Sequence[Segment], in_conditionals: bool
    ) -> Callable[..., list[Value]]:
        steps = []
        for piece, segment in split_by(closed, layout):
            function = following(piece.jaxpr, segment.inner, fenced) if segment.inner else piece.function()
            if segment.kind == "keep":
                steps.append((piece, tied(function)))
            else:
                steps.append((piece, checkpoint(function, _POLICIES[segment.kind], in_conditionals)))
        return compose(closed, steps)

    is_long = len(closed.jaxpr.eqns) > LONG_PROGRAM and jax.default_backend() == "cpu"
    return following(closed, layout, fenced or is_long)


def carry_over(layout: Sequence[Segment], source: Any, target: Any) -> list[Segment] | None:
    """A layout of the jaxpr ``source`` for ``target``, another trace of the same code, or None if they differ.

    Operators are matched in order. Between them either may have plain equations that the other lacks.
    """
    calls = [[i for i, eqn in enumerate(jaxpr.eqns) if eqn.primitive.name == "jit"] for jaxpr in (source, target)]
    if len(calls[0]) != len(calls[1]):
        return None
    anchors = dict(zip([-1, *calls[0]], zip([-1, *calls[1]], [*calls[1], len(target.eqns)], strict=True), strict=True))

    def moved(cut: int) -> int:
        anchor = max(position for position in anchors if position < cut)
        before, following = anchors[anchor]
        return len(target.eqns) if cut == len(source.eqns) else min(before + cut - anchor, following)

    def carry(segments: Sequence[Segment]) -> list[Segment]:
        return [Segment(moved(each.start), moved(each.stop), each.kind, tuple(carry(each.inner))) for each in segments]

    return carry(layout)
