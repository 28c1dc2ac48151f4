"""Choosing among the recomputation schedules on the search's Pareto front.

The search only estimates memory. So the planner compiles a few schedules, its *trials*, and goes by XLA's figures.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax

from .._compiler import LONG_PROGRAM, Candidate, Mask, Segment, chain_of, checkpointed, search, split_by
from .._core import Program, Stages, shared, without_updates
from ..base import MXNetError
from ..context import Context
from ._measure import peak_bytes
from ._sizes import Budget, format_size

# The most extra FLOPs that the budget "min" may spend, as a fraction of the plain step's.
MIN_FLOPS_LIMIT = 0.5
# Estimates cannot rank schedules that are close. So for each of these factors, "min" compiles the schedule with the
# fewest FLOPs whose estimate is within that factor of the least.
_NEAR_LEAST = (1.0, 1.1, 1.03, 1.25, 1.5, 2.0)


class BudgetError(MXNetError, ValueError):
    """No plan fits a memory budget. ``least_bytes`` is the smallest budget for which one was found."""

    least_bytes = 0


class Trial(NamedTuple):
    """A compiled schedule. ``schedule`` lists its segments, ``program`` follows them, and ``peak`` is XLA's figure."""

    candidate: Candidate
    schedule: list[Segment]
    program: Program
    peak: int


def following(plain: Program, schedule: Sequence[Segment]) -> Program:
    """The program that recomputes as ``schedule`` says. A long one has a kernel for each kind of segment."""
    program = plain.rewritten(checkpointed(plain.jaxpr, schedule))
    if len(plain.jaxpr.jaxpr.eqns) > LONG_PROGRAM and not program.pooled:
        steps = []
        for piece, segment in split_by(plain.jaxpr, schedule):
            kernel = program.kernel.with_function(without_updates(checkpointed(piece.jaxpr, [segment])))
            steps.append((piece, shared(kernel, piece.jaxpr, segment)))
        program.stages = Stages(plain.jaxpr, steps)
    return program


class Planner:
    """The schedules and trials of one traced forward pass. Only equations before ``limit`` may be recomputed."""

    def __init__(self, label: str, program: Program, tracked: Mask, ctx: Context, limit: int) -> None:
        self.label, self.program, self.tracked, self.ctx = label, program, tracked, ctx
        with jax.enable_x64(program.wide):
            self.chain = chain_of(program.jaxpr.jaxpr, tracked, limit)
        self.pareto_front = search(self.chain)
        self.trials: dict[int, Trial] = {}
        # How many trials are worth their compile time. Only the program decides, so that all processes choose alike.
        self.max_trials = min(6, max(1, 1000 // max(1, self.chain.cuts[-1])))

    def trial(self, position: int) -> Trial:
        """Compile the schedule at ``position`` on the Pareto front. It starts with the plain step, at 0."""
        if position not in self.trials:
            candidate = self.pareto_front[position]
            schedule = [step.segment for step in candidate.steps()]
            program = following(self.program, schedule) if position else self.program
            peak = peak_bytes(program, self.tracked, self.ctx) if any(self.tracked) else 0
            self.trials[position] = Trial(candidate, schedule, program, peak)
        return self.trials[position]

    def choose(self, budget: Budget | None) -> Trial:
        """The trial with the least recomputation that fits ``budget``."""
        if budget is None or not any(self.tracked):
            return self.trial(0)
        if budget == "min":
            return min(self._smallest(MIN_FLOPS_LIMIT), key=lambda trial: (trial.peak, trial.candidate.flops))
        if self.chain.keep.kept[0, -1] <= 1.25 * budget and self.trial(0).peak <= budget:
            return self.trial(0)
        self._narrow_down(budget)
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
        """The first of ``positions``, and so the one with the fewest FLOPs, that is estimated to fit ``estimate``."""
        return next((position for position in positions if self.pareto_front[position].estimate <= estimate), None)

    def _smallest(self, flops_limit: float) -> list[Trial]:
        """Trials of the schedules that may need the least memory, for extra FLOPs up to the fraction given."""
        allowed = range(sum(each.flops <= flops_limit * self.chain.step_flops for each in self.pareto_front))
        least = self.pareto_front[allowed[-1]].estimate
        positions = {self._cheapest_within(factor * least, allowed) or 0 for factor in _NEAR_LEAST[: self.max_trials]}
        return [self.trial(position) for position in sorted(positions | ({0} if self.max_trials > 2 else set()))]

    def _narrow_down(self, budget: int) -> None:
        """Add trials that narrow down the first position on the Pareto front that fits ``budget``.

        Each guess corrects the estimates by the last trial's error, and aims lower the more trials have been too big.
        """
        too_big, fitting, error, misses = 0, len(self.pareto_front), 0.0, 0
        for attempt in range(len(self.pareto_front)):
            between = range(too_big + 1, fitting)
            found = fitting < len(self.pareto_front)
            if not between or (found and attempt >= self.max_trials):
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
