"""A long planned program, recorded as one small program for each segment.

XLA's compile time grows much faster than a program's length, and segments that compute the same compile only once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from .._dtypes import FLOATS
from .._jaxprs import inputs_of, opened, part_of, read, signature, variables
from ..nd._kernel import Kernel, Mask, Results, Value, without_updates
from ..nd._program import Program
from ._rewrite import checkpointed
from ._search import Segment


class Stage(NamedTuple):
    """One segment. ``needed`` are the variables that outlast it."""

    kernel: Kernel
    inputs: list[Any]
    outputs: list[Any]
    needed: set[Any]


def _shifted(segment: Segment, by: int) -> Segment:
    inner = tuple(_shifted(each, by) for each in segment.inner)
    return Segment(segment.start - by, segment.stop - by, segment.kind, inner)


class StagedKernel(Kernel):
    """The kernel ``whole``, which follows ``layout`` through the jaxpr of ``plain``, but recorded stage by stage."""

    def __init__(self, whole: Kernel, plain: Program, layout: Sequence[Segment]) -> None:
        super().__init__(whole.name, whole.function, whole.wide, whole.options)
        self.jaxpr, self.constants = opened(plain.jaxpr)
        self.split = plain.split
        self.stages: list[Stage] = []
        kernels: dict[Any, Kernel] = {}
        needed = set(variables(self.jaxpr.outvars))
        for segment in reversed(layout):
            eqns, own = self.jaxpr.eqns[segment.start : segment.stop], _shifted(segment, segment.start)
            inputs, outputs = inputs_of(eqns), [var for eqn in eqns for var in eqn.outvars if var in needed]
            function = without_updates(checkpointed(part_of(self.jaxpr, eqns, inputs, outputs), [own]))
            kernel = Kernel(self.name, function, self.wide, self.options)
            kernel = kernels.setdefault((own, signature(eqns, inputs, outputs)), kernel)
            self.stages.insert(0, Stage(kernel, inputs, outputs, needed))
            needed = needed | set(inputs)

    def masked(self, tracked: Mask) -> Iterator[tuple[Stage, Mask]]:
        """Each stage, and which of its inputs want gradients."""
        wanted = set(itertools.compress(self.jaxpr.invars, tracked))
        for stage in self.stages:
            mask = tuple(var in wanted for var in stage.inputs)
            wanted.update(var for var in stage.outputs if any(mask) and var.aval.dtype in FLOATS)
            yield stage, mask

    def record(self, operands: Sequence[Value], tracked: Mask) -> tuple[Results, Any, list[Value]]:
        known = self.constants | dict(zip(self.jaxpr.invars, operands, strict=True))
        passes = []
        for stage, mask in self.masked(tracked):
            (outputs, _), pullback, residuals = stage.kernel.record([known[var] for var in stage.inputs], mask)
            passes.append((stage, mask, pullback, residuals))
            known.update(zip(stage.outputs, outputs, strict=True))
            known = {var: value for var, value in known.items() if var in stage.needed}
        return self.split(read(self.jaxpr.outvars, known)), _StagedPullback(self, operands, tracked), passes


class _StagedPullback:
    def __init__(self, kernel: StagedKernel, operands: Sequence[Value], tracked: Mask) -> None:
        self.outputs = kernel.split(kernel.jaxpr.outvars)[0]
        self.wanted = list(itertools.compress(zip(kernel.jaxpr.invars, operands, strict=True), tracked))

    def run(self, passes: Sequence[Any], heads: Sequence[Value | None]) -> list[Value]:
        totals: dict[Any, Value] = {}

        def add(atoms: Any, gradients: Sequence[Value | None]) -> None:
            for atom, gradient in zip(atoms, gradients, strict=True):
                if gradient is not None and variables([atom]):
                    totals[atom] = totals[atom] + gradient if atom in totals else gradient

        add(self.outputs, heads)
        for stage, mask, pullback, residuals in reversed(passes):
            given = [totals.pop(var, None) for var in stage.outputs]
            add(itertools.compress(stage.inputs, mask), pullback.run(residuals, given))
        return [totals[var] if var in totals else jnp.zeros_like(operand) for var, operand in self.wanted]
