"""Choosing among the layouts that the search proposes, by compiling them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import jax

from .._compiler import LONG_PROGRAM, Candidate, Mask, Segment, chain_of, checkpointed, search, split_by
from .._core import Kernel, Program, Stages, without_updates
from ..base import MXNetError
from ..context import Context
from ._measure import peak_bytes
from ._sizes import Budget, format_size

MIN_FLOPS_LIMIT = 0.5
# The estimate cannot rank layouts that are close, so "min" also compiles the cheapest within each of these factors.
_NEAR_LEAST = (1.0, 1.1, 1.03, 1.25, 1.5, 2.0)


class BudgetError(MXNetError, ValueError):
    """No plan fits a memory budget. ``least_bytes`` is the smallest budget for which one was found."""

    least_bytes = 0


class Trial(NamedTuple):
    """A layout, the program that follows it, and the compiler's figure for its peak."""

    candidate: Candidate
    layout: list[Segment]
    program: Program
    peak: int


class Planner:
    """The layouts of one traced forward pass. Nothing from equation ``barrier`` on is recomputed."""

    def __init__(self, label: str, program: Program, tracked: Mask, ctx: Context, barrier: int) -> None:
        self.label, self.program, self.tracked, self.ctx = label, program, tracked, ctx
        with jax.enable_x64(program.wide):
            self.chain = chain_of(program.jaxpr.jaxpr, tracked, barrier)
        self.front = search(self.chain)
        self.trials: dict[int, Trial] = {}
        # How many layouts are worth compiling. It depends on nothing but the program, so processes choose alike.
        self.effort = min(6, max(1, 1000 // max(1, self.chain.cuts[-1])))

    def trial(self, position: int) -> Trial:
        """Compile the layout at ``position`` on the front, where 0 is the plain step."""
        if position not in self.trials:
            candidate = self.front[position]
            layout = [step.segment for step in candidate.steps()]
            program = self.program
            if position:
                program = program.rewritten(checkpointed(program.jaxpr, layout))
                if self.chain.cuts[-1] > LONG_PROGRAM and not program.pooled:
                    program.stages = self._stages(program.kernel, layout)
            peak = peak_bytes(program, self.tracked, self.ctx) if any(self.tracked) else 0
            self.trials[position] = Trial(candidate, layout, program, peak)
        return self.trials[position]

    def _stages(self, whole: Kernel, layout: Sequence[Segment]) -> Stages:
        """A kernel for each segment. Those that compute the same share one."""
        kernels: dict[Hashable, Kernel] = {}
        steps = []
        for piece, segment in split_by(self.program.jaxpr, layout):
            kernel = whole.with_function(without_updates(checkpointed(piece.jaxpr, [segment])))
            steps.append((piece, kernels.setdefault((segment, piece.signature()), kernel)))
        return Stages(self.program.jaxpr, steps)

    def choose(self, budget: Budget | None) -> Trial:
        """The least recomputation that fits ``budget``."""
        if budget is None or not any(self.tracked):
            return self.trial(0)
        if budget == "min":
            return min(self._smallest(MIN_FLOPS_LIMIT), key=lambda trial: (trial.peak, trial.candidate.flops))
        if self.chain.keep.kept[0, -1] <= 1.25 * budget and self.trial(0).peak <= budget:
            return self.trial(0)
        self._home_in(budget)
        if all(trial.peak > budget for trial in self.trials.values()):
            least = min(trial.peak for trial in (*self._smallest(float("inf")), *self._smallest(MIN_FLOPS_LIMIT)))
            if least > budget:
                error = BudgetError(
                    f"{self.label} cannot train within {format_size(budget)}. The least that it can is "
                    f"{format_size(least)} (memory_budget={least}). Raise the budget, or use a smaller batch."
                )
                error.least_bytes = least
                raise error
        return self.trial(min(position for position, trial in self.trials.items() if trial.peak <= budget))

    def _cheapest_within(self, estimate: float, positions: range) -> int | None:
        return next((position for position in positions if self.front[position].estimate <= estimate), None)

    def _smallest(self, flops_limit: float) -> list[Trial]:
        allowed = range(sum(each.flops <= flops_limit * self.chain.step_flops for each in self.front))
        least = self.front[allowed[-1]].estimate
        positions = {self._cheapest_within(factor * least, allowed) or 0 for factor in _NEAR_LEAST[: self.effort]}
        return [self.trial(position) for position in sorted(positions | ({0} if self.effort > 2 else set()))]

    def _home_in(self, budget: int) -> None:
        """Compile layouts, correcting the estimate by the latest one's error, to find the cheapest that fits."""
        too_big, fitting, error, misses = 0, len(self.front), 0.0, 0
        for attempt in range(len(self.front)):
            between = range(too_big + 1, fitting)
            found = fitting < len(self.front)
            if not between or (found and attempt >= self.effort):
                return
            position = self._cheapest_within((budget - error) * (1 - 0.01 * misses**2), between)
            if position is None and found:
                return
            trial = self.trial(position := position or between[-1])
            error = trial.peak - trial.candidate.estimate
            if trial.peak <= budget:
                fitting = position
            else:
                too_big, misses = position, misses + 1
