"""A forward pass as a chain: its cheapest cut points, and what each stretch between two of them would cost.

Forward and backward are separate programs, so everything that is kept lasts to the end of backward. A step's peak is
then the sum of what its segments keep, plus the working memory of the hungriest one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._costs import costs_of
from ._jaxprs import size_of, variables


class Option(NamedTuple):
    """One way to run a segment, as matrices by first and last cut. ``working`` is infinite where it is not allowed."""

    kept: np.ndarray
    flops: np.ndarray
    working: np.ndarray


class Chain(NamedTuple):
    """``cuts`` are positions between equations, from 0 to their number."""

    cuts: list[int]
    keep: Option  # recompute nothing
    cheap: Option  # keep the results of convolutions and matrix products
    full: Option  # keep only the inputs
    step_flops: float


def _choose_cuts(live: np.ndarray, saved: np.ndarray, barrier: int) -> list[int]:
    """In each stretch that saves an equal share of the bytes, the position across which the fewest are live."""
    count = len(live) - 1
    most = min(max(96, count // 20), 256)  # the search takes cubic time
    if count <= most:
        return list(range(count + 1))
    stretch = (saved * most / max(saved[-1], 1)).astype(int)
    order = np.lexsort((live, stretch))
    return sorted({0, barrier, count, *order[np.unique(stretch[order], return_index=True)[1]].tolist()})


def chain_of(jaxpr: Any, tracked: Sequence[bool], barrier: int) -> Chain:
    """The chain of a jaxpr in which nothing from equation ``barrier`` on may be recomputed."""
    eqns, costs = jaxpr.eqns, costs_of(jaxpr, tracked)
    count = len(eqns)
    made = {var: position for position, eqn in enumerate(eqns) for var in eqn.outvars}
    uses: dict[Any, list[int]] = {}
    for position, atoms in enumerate([*(eqn.invars for eqn in eqns), jaxpr.outvars]):
        for var in variables(atoms):
            if var in made:
                uses.setdefault(var, []).append(position)
    sticky = {var for cost in costs for var in cost.saved} | set(variables(jaxpr.outvars))

    def running(amounts: Any) -> np.ndarray:
        return np.concatenate([[0.0], np.cumsum(amounts, dtype=float)])

    def bytes_of(atoms: Any) -> int:
        return sum(size_of(var.aval) for var in variables(atoms) if var in made)

    saves = np.array(
        [bytes_of(sticky.intersection(eqn.outvars)) + c.hidden_bytes for eqn, c in zip(eqns, costs, strict=True)]
    )
    flops, heavy_flops, heavy_bytes = np.array([cost.forward for cost in costs], float).reshape(count, 3).T
    change = np.zeros(count + 2)
    for var, positions in uses.items():
        change[made[var] + 1] += size_of(var.aval)
        change[positions[-1] + 1] -= size_of(var.aval)
    live = np.cumsum(change)[:-1]
    # An equation's backward holds the gradients of all that is live, and XLA copies its operands to other layouts.
    scratch = np.maximum(live[:-1], live[1:]) + [bytes_of([*eqn.invars, *eqn.outvars]) for eqn in eqns]
    cuts = _choose_cuts(live, running(saves), barrier)
    size = len(cuts)

    def totals(amounts: np.ndarray) -> np.ndarray:
        at_cuts = running(amounts)[cuts]
        return at_cuts[None, :] - at_cuts[:, None]

    def peaks(held: np.ndarray) -> np.ndarray:
        """The most that a segment holds at once, if backward frees each equation's ``held`` bytes as it passes."""
        before = running(held)
        highest = np.maximum.reduceat(before[1:] + scratch, cuts[:-1])
        found = np.full((size, size), np.inf)
        for first in range(size - 1):
            found[first, first + 1 :] = np.maximum.accumulate(highest[first:]) - before[cuts[first]]
        return found

    # A value is charged to its own segment if backward needs it anyway, and else to a checkpoint that reads it.
    boundary, heavy_boundary = np.zeros((size, size)), np.zeros((size, size))
    for var, positions in uses.items():
        home, *readers = np.searchsorted(cuts, [made[var], *positions], "right") - 1
        if var in sticky:
            target = heavy_boundary if heavy_bytes[made[var]] else boundary
            target[: home + 1, home + 1 : readers[-1] + 1] += size_of(var.aval)
        else:
            for earlier, reader in zip([home, *readers], readers, strict=False):
                boundary[earlier + 1 : reader + 1, reader + 1 :] += size_of(var.aval)

    # A segment's last equation runs again only if its own backward needs what it computes.
    spared = [not c.hidden_bytes and set(c.saved).isdisjoint(eqn.outvars) for eqn, c in zip(eqns, costs, strict=True)]

    def recomputed(amounts: np.ndarray) -> np.ndarray:
        return totals(amounts) - np.concatenate([[0], amounts * spared])[cuts]

    forbidden = np.where(np.array(cuts) > barrier, np.inf, 0)
    return Chain(
        cuts,
        Option(totals(saves), np.zeros((size, size)), peaks(np.zeros(count))),
        Option(
            boundary + totals(heavy_bytes),
            recomputed(flops - heavy_flops),
            peaks(np.maximum(saves - heavy_bytes, 0)) + forbidden,
        ),
        Option(boundary + heavy_boundary, recomputed(flops), peaks(saves) + forbidden),
        max(sum(cost.step_flops for cost in costs), 1),
    )
