"""A long program, recorded as one kernel and one tape node for each of its pieces.

XLA's compile time grows much faster than a program's length, and pieces that compute the same compile only once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jax.extend import core

from .._compiler import Environment, Mask, Piece
from .._dtypes import FLOATS
from ._kernel import Kernel
from ._tape import Tracked, execute_tracked, untracked, without_leaf


class Stages(NamedTuple):
    """The pieces of ``jaxpr``, and the kernel that runs each."""

    jaxpr: core.ClosedJaxpr
    steps: Sequence[tuple[Piece, Kernel]]

    def run(self, operands: Sequence[Tracked]) -> list[Tracked]:
        """The results of the jaxpr, on the tape."""
        values = Environment(self.jaxpr, operands, untracked)
        for piece, kernel in self.steps:
            values.advance(piece, execute_tracked(kernel, values.read(piece.inputs)))
        return [without_leaf(result) for result in values.results()]

    def masked(self, tracked: Mask) -> Iterator[tuple[Piece, Kernel, Mask]]:
        """Each step with the mask of its inputs that want gradients, given that mask for the operands."""
        wanted = set(itertools.compress(self.jaxpr.jaxpr.invars, tracked))
        for piece, kernel in self.steps:
            mask = tuple(var in wanted for var in piece.inputs)
            wanted.update(var for var in piece.outputs if any(mask) and getattr(var.aval, "dtype", None) in FLOATS)
            yield piece, kernel, mask
