"""A chosen plan, as figures, a table and a plot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from .._compiler import Segment, Step
from .._extras import axes_or_new
from ._blocks import Network
from ._planner import Planner, Trial
from ._scopes import blocks_between
from ._sizes import Budget, aligned, format_size
from ._timeline import timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ACTIONS = {"keep": "keep everything", "cheap": "recompute cheap operations", "full": "recompute"}


class Plan:
    """What to keep and what to recompute for one set of input shapes. ``print`` shows it as a table.

    Bytes are the compiler's figures for activations and temporaries on one device, from the start of a recorded forward
    pass to the end of its backward pass. Inputs, parameters, their gradients and optimizer state are left out.
    """

    def __init__(self, planner: Planner, chosen: Trial, budget: Budget | None, until: Network | None) -> None:
        self._planner, self._chosen, self._budget, self._until = planner, chosen, budget, until

    @property
    def peak_bytes(self) -> int:
        """The memory of a step that follows this plan."""
        return self._chosen.peak

    @property
    def baseline_bytes(self) -> int:
        """The memory of the plain step, which recomputes nothing. Reading this for the first time compiles it."""
        return self._planner.trial(0).peak

    @property
    def extra_flops(self) -> float:
        """The recomputation, as a fraction of the FLOPs of a plain training step."""
        return float(self._chosen.candidate.flops / self._planner.chain.step_flops)

    def __repr__(self) -> str:
        eqns, total = self._planner.program.jaxpr.jaxpr.eqns, self._planner.chain.step_flops
        rows = [("Blocks", "In backward", "Kept before", "Kept now", "Extra FLOPs")]
        for segment, kept, plain_kept, flops in _merged(self._chosen.candidate.steps()):
            blocks = blocks_between(eqns, segment.start, segment.stop)
            rows.append((blocks, _action(segment), format_size(plain_kept), format_size(kept), f"{flops / total:.1%}"))
        before, now = format_size(self.baseline_bytes), format_size(self.peak_bytes)
        rows.append(("Peak, with temporaries", "", before, now, f"{self.extra_flops:.1%}"))
        lines = aligned(rows, "<<>>>")
        rule = "-" * len(lines[0])
        budget = self._budget if self._budget is None or self._budget == "min" else format_size(self._budget)
        title = f"Memory plan for {self._planner.label}, budget {budget}"
        return "\n".join([title, lines[0], rule, *lines[1:-1], rule, lines[-1]])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the bytes in use over a step, plain and planned, on ``ax`` or new Matplotlib axes, and return the axes.

        The curves are the planner's estimates, in which what forward keeps stays until backward ends. The dashed lines
        are the compiler's figures for the peaks, ``baseline_bytes`` and ``peak_bytes``.
        """
        ax, planner = axes_or_new(ax, figsize=(8, 4)), self._planner
        for name, trial, colour in (("Plain", planner.trial(0), "#d55e00"), ("Planned", self._chosen, "#0072b2")):
            progress, sizes = zip(*((x, y / 2**20) for x, y in timeline(planner.chain, trial.schedule)), strict=True)
            ax.fill(progress, sizes, color=colour, alpha=0.15, linewidth=0)
            ax.plot(progress, sizes, color=colour, linewidth=1.2, label=f"{name}: planner's estimate")
            label = f"{name}: compiler's peak, {format_size(trial.peak)}"
            ax.axhline(trial.peak / 2**20, color=colour, linestyle="--", linewidth=1, label=label)
        if isinstance(self._budget, int):
            ax.axhline(self._budget / 2**20, color="grey", linestyle=":", label="Budget")
        ax.axvline(1, color="grey", linewidth=0.5)
        ax.set_xticks([0.5, 1.5], ["Forward, operation by operation", "Backward"])
        ax.tick_params(axis="x", length=0)
        ax.set(xlim=(0, 2), ylim=(0, None), ylabel="Activations and temporaries (MiB)")
        ax.set_title(planner.label, parse_math=False)
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2, frameon=False)
        return ax

    def plot_front(self, ax: Axes | None = None) -> Axes:
        """Draw the Pareto front of memory and extra FLOPs, on ``ax`` or new Matplotlib axes, and return the axes."""
        ax, planner = axes_or_new(ax), self._planner

        def points(pairs: Iterable[tuple[float, float]]) -> Iterator[tuple[float, ...]]:
            return zip(*((100 * flops / planner.chain.step_flops, size / 2**20) for flops, size in pairs), strict=True)

        ax.step(*points((each.flops, each.estimate) for each in planner.pareto_front), where="post", label="estimated")
        ax.plot(*points([(0, self.baseline_bytes)]), "s", label="plain step, compiled")
        ax.plot(*points([(self._chosen.candidate.flops, self.peak_bytes)]), "o", label="this plan, compiled")
        if isinstance(self._budget, int):
            ax.axhline(self._budget / 2**20, color="grey", linestyle="--", label="budget")
        ax.set(xlabel="Extra FLOPs (%)", ylabel="Peak memory (MiB)", ylim=(0, None))
        ax.set_title(planner.label, parse_math=False)
        ax.legend()
        return ax


def _merged(steps: list[Step]) -> list[Step]:
    """The steps for the table, in which adjacent "keep" segments are one row, and so are adjacent "cheap" ones."""
    merged = steps[:1]
    for step in steps[1:]:
        last = merged[-1]
        if step.segment.kind == last.segment.kind != "full":
            totals = (before + now for before, now in zip(last[1:], step[1:], strict=True))
            merged[-1] = Step(last.segment._replace(stop=step.segment.stop), *totals)
        else:
            merged.append(step)
    return merged


def _action(segment: Segment) -> str:
    if not segment.inner:
        return _ACTIONS[segment.kind]
    again = "cheap operations" if segment.inner[0].kind == "cheap" else "all"
    return f"recompute, then {again} in {len(segment.inner)} parts"
