"""A program that is recorded as one kernel and one tape node for each of its pieces.

XLA's compile time grows much faster than a program's length, and pieces that compute the same compile only once,
whichever programs they are a part of.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from jax.extend import core

from .._compiler import Environment, Mask, Piece, fingerprint, layers_in
from .._dtypes import FLOATS
from ._debugging import names_count
from ._kernel import Kernel
from ._tape import Tracked, execute_tracked, move, untracked, without_leaf

_KERNELS: weakref.WeakValueDictionary[Hashable, Kernel] = weakref.WeakValueDictionary()


def shared(kernel: Kernel, jaxpr: core.ClosedJaxpr, *details: Hashable) -> Kernel:
    """``kernel``, which ``jaxpr`` and ``details`` determine, or a living one that is the same.

    That has the names of the layers that it was first made for, which may be others unless ``names_count``.
    """
    names = tuple(layers_in(jaxpr.jaxpr)) if names_count() else None
    settings = kernel.name, kernel.wide, kernel.options is None, kernel.is_quick
    return _KERNELS.setdefault((fingerprint(jaxpr), names, *settings, *details), kernel)


class Stages(NamedTuple):
    """The pieces of ``jaxpr``, and the kernel that runs each."""

    jaxpr: core.ClosedJaxpr
    steps: Sequence[tuple[Piece, Kernel]]

    def run(self, operands: Sequence[Tracked], outputs: int) -> list[Tracked]:
        """The results of the jaxpr, on the tape. So many of them are ``outputs``, and the rest updates."""
        values = Environment(self.jaxpr, operands, untracked)
        for piece, kernel in self.steps:
            values.advance(piece, execute_tracked(kernel, values.read(piece.inputs)))
        results = [without_leaf(result) for result in values.results()]
        # As from one kernel, every parameter that was used gets a gradient, whichever outputs the heads depend on.
        joined = [i for i, (value, entry) in enumerate(results[:outputs]) if entry and value.dtype in FLOATS]
        if len(joined) > 1:
            for position, result in zip(joined, move(list, list, [results[i] for i in joined]), strict=True):
                results[position] = result
        return results

    def masked(self, tracked: Mask) -> Iterator[tuple[Piece, Kernel, Mask]]:
        """Each step with the mask of its inputs that want gradients, given that mask for the operands."""
        wanted = set(itertools.compress(self.jaxpr.jaxpr.invars, tracked))
        for piece, kernel in self.steps:
            mask = tuple(var in wanted for var in piece.inputs)
            wanted.update(var for var in piece.outputs if any(mask) and getattr(var.aval, "dtype", None) in FLOATS)
            yield piece, kernel, mask
