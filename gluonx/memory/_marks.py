"""Recomputing what the user has marked, in place of searching for a schedule."""

from __future__ import annotations

import itertools
from contextlib import AbstractContextManager

import jax
from jax.ad_checkpoint import checkpoint_name

from .._compiler import KEPT, Segment
from .._core import BaseArray, Program, apply_one, simple_kernel
from ._planner import following
from ._scopes import marked_scopes

# In place of a block's budget: its forward says what to recompute, with `in_stretch` and `kept`.
MARKS = "marks"
_SCOPE = "stretch:"
_KEEP = simple_kernel("kept", lambda value: checkpoint_name(value, KEPT))


def in_stretch(number: int) -> AbstractContextManager[object]:
    """Traced code in this block is recomputed together with all else of that ``number``. With 0, it is not."""
    return jax.named_scope(f"{_SCOPE}{number}")


def kept(array: BaseArray) -> BaseArray:
    """``array``, which backward keeps even inside a stretch."""
    return apply_one(_KEEP, array)


def follow_marks(plain: Program) -> tuple[Program, list[Segment]]:
    """The program with a checkpoint around each stretch, and that schedule."""
    scopes = (marked_scopes(eqn, _SCOPE) for eqn in plain.jaxpr.jaxpr.eqns)
    numbers = list(itertools.accumulate(scopes, lambda before, own: own[-1] if own else before, initial="0"))[1:]
    schedule: list[Segment] = []
    for number, group in itertools.groupby(numbers):
        start = schedule[-1].stop if schedule else 0
        schedule.append(Segment(start, start + len(list(group)), "keep" if number == "0" else "marked"))
    return following(plain, schedule), schedule
