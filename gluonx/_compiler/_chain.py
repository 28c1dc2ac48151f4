"""The planner's cost model: where a forward pass is cheap to cut, and what each segment between two cuts would cost.

A segment *keeps* residuals from the forward pass, and needs *working* memory only while its own backward pass runs.
Forward and backward are separate programs, so what is kept stays allocated to the end of backward. The peak of a step
is therefore the sum of the kept bytes, plus the largest working memory of any segment.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jax.extend import core

from ._costs import costs_of
from ._jaxprs import Atom, size_of, variables


class Option(NamedTuple):
    """The costs of one way to run a segment. Entry ``[i, j]`` of each matrix is for the segment from cut i to cut j.

    ``flops`` counts recomputation only. ``working`` is infinite for a segment that may not run this way.
    """

    kept: np.ndarray
    flops: np.ndarray
    working: np.ndarray


class Chain(NamedTuple):
    """A forward pass as a sequence of segments. ``cuts`` are positions between equations, from 0 to their number."""

    cuts: list[int]
    keep: Option  # recompute nothing
    cheap: Option  # keep the inputs and the results of convolutions and matrix products, and recompute the rest
    full: Option  # keep only the inputs
    step_flops: float  # of forward and backward, without recomputation


def _choose_cuts(live: np.ndarray, saved: np.ndarray, limit: int) -> list[int]:
    """Divide the equations into bins with equal shares of the residuals, and cut each where the fewest bytes are live.

    For each position, ``live`` has the bytes that are live there and ``saved`` the residual bytes before it.
    """
    count = len(live) - 1
    most = min(max(96, count // 20), 256)  # the search takes cubic time
    if count <= most:
        return list(range(count + 1))
    bins = (saved * most / max(saved[-1], 1)).astype(int)
    order = np.lexsort((live, bins))
    return sorted({0, limit, count, *order[np.unique(bins[order], return_index=True)[1]].tolist()})


def chain_of(jaxpr: core.Jaxpr, tracked: Sequence[bool], limit: int) -> Chain:
    """The chain of a jaxpr whose ``tracked`` inputs want gradients. Only equations before ``limit`` may run again."""
    eqns, costs = jaxpr.eqns, costs_of(jaxpr, tracked)
    count = len(eqns)
    made = {var: position for position, eqn in enumerate(eqns) for var in eqn.outvars}
    uses: dict[core.Var, list[int]] = {}
    for position, atoms in enumerate([*(eqn.invars for eqn in eqns), jaxpr.outvars]):
        for var in variables(atoms):
            if var in made:
                uses.setdefault(var, []).append(position)
    # What the forward pass holds on to when nothing is recomputed: its residuals and its results.
    retained = {var for cost in costs for var in cost.saved} | set(variables(jaxpr.outvars))

    def cumulative(amounts: np.ndarray) -> np.ndarray:
        return np.concatenate([[0.0], np.cumsum(amounts, dtype=float)])

    def bytes_of(atoms: Iterable[Atom]) -> int:
        return sum(size_of(var.aval) for var in variables(atoms) if var in made)

    saves = np.array(
        [bytes_of(retained.intersection(eqn.outvars)) + c.internal_bytes for eqn, c in zip(eqns, costs, strict=True)]
    )
    flops, product_flops, product_bytes = np.array([cost.forward for cost in costs], float).reshape(count, 3).T
    change = np.zeros(count + 2)
    for var, positions in uses.items():
        change[made[var] + 1] += size_of(var.aval)
        change[positions[-1] + 1] -= size_of(var.aval)
    live = np.cumsum(change)[:-1]
    # An equation's backward pass holds a cotangent for each live value, and XLA copies its operands to other layouts.
    scratch = np.maximum(live[:-1], live[1:]) + [bytes_of([*eqn.invars, *eqn.outvars]) for eqn in eqns]
    cuts = _choose_cuts(live, cumulative(saves), limit)
    size = len(cuts)

    def totals(amounts: np.ndarray) -> np.ndarray:
        """For each segment, the sum of its equations' ``amounts``."""
        at_cuts = cumulative(amounts)[cuts]
        return at_cuts[None, :] - at_cuts[:, None]

    def peaks(held: np.ndarray) -> np.ndarray:
        """Each segment's working memory, if backward frees an equation's ``held`` bytes once it is past it."""
        before = cumulative(held)
        highest = np.maximum.reduceat(before[1:] + scratch, cuts[:-1])
        found = np.full((size, size), np.inf)
        for first in range(size - 1):
            found[first, first + 1 :] = np.maximum.accumulate(highest[first:]) - before[cuts[first]]
        return found

    # The bytes that a recomputed segment keeps at its ends. A retained value that a later segment reads is charged to
    # the segment that makes it, and any other value to each segment that takes it as an input. Products are counted
    # apart, since the cheap option keeps them anyway.
    boundary, product_boundary = np.zeros((size, size)), np.zeros((size, size))
    for var, positions in uses.items():
        maker, *readers = np.searchsorted(cuts, [made[var], *positions], "right") - 1
        if var in retained:
            target = product_boundary if product_bytes[made[var]] else boundary
            target[: maker + 1, maker + 1 : readers[-1] + 1] += size_of(var.aval)
        else:
            for earlier, reader in zip([maker, *readers], readers, strict=False):
                boundary[earlier + 1 : reader + 1, reader + 1 :] += size_of(var.aval)

    # A segment's last equation is not recomputed, unless its own residuals include something that it computes.
    skippable = [
        not c.internal_bytes and set(c.saved).isdisjoint(eqn.outvars) for eqn, c in zip(eqns, costs, strict=True)
    ]

    def recomputed(amounts: np.ndarray) -> np.ndarray:
        return totals(amounts) - np.concatenate([[0], amounts * skippable])[cuts]

    forbidden = np.where(np.array(cuts) > limit, np.inf, 0)
    return Chain(
        cuts,
        Option(totals(saves), np.zeros((size, size)), peaks(np.zeros(count))),
        Option(
            boundary + totals(product_bytes),
            recomputed(flops - product_flops),
            peaks(np.maximum(saves - product_bytes, 0)) + forbidden,
        ),
        Option(boundary + product_boundary, recomputed(flops), peaks(saves) + forbidden),
        max(sum(cost.step_flops for cost in costs), 1),
    )
