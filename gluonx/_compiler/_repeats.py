"""Where to cut a program so that its parts have been compiled before: at repeated layers, and at changed inputs."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

import numpy as np
from jax.extend import core

from ._fingerprint import operation_of
from ._jaxprs import uses_primitive, variables, with_parts

# Each part costs a call in forward and in backward, so none is shorter than this.
_LEAST_PART = 12
_LONGEST_PERIOD = 512
# Cutting pays if it spares the compiler this many equations, and this share of all.
_LEAST_SPARED, _LEAST_SHARE = 48, 1 / 3

_is_heavy = uses_primitive("conv_general_dilated", "dot_general")


def cuts_at_repeats(jaxpr: core.Jaxpr) -> list[int]:
    """Cuts that make each repetition of a run of equations a part of its own, or none if that would spare little."""
    if len(jaxpr.eqns) <= _LEAST_SPARED:
        return []
    kinds: dict[Hashable, int] = {}
    tokens = np.array([kinds.setdefault(operation_of(eqn), len(kinds)) for eqn in jaxpr.eqns])
    runs = _runs(tokens, 0)
    spared = sum(period * (count - 1) for _, period, count in runs)
    if spared < max(_LEAST_SPARED, _LEAST_SHARE * len(tokens)):
        return []
    cuts = {start + period * turn for start, period, count in runs for turn in range(count + 1)}
    return sorted(cuts - {0, len(tokens)})


def _runs(tokens: np.ndarray, offset: int) -> list[tuple[int, int, int]]:
    """The start, period and count of the run that spares the most, and so on to its left and its right."""
    best = (0, 0, 0, 0)
    for period in range(_LEAST_PART, min(_LONGEST_PERIOD, len(tokens) // 2) + 1):
        breaks = np.flatnonzero(np.r_[True, tokens[period:] != tokens[:-period], True])
        longest = int(np.diff(breaks).argmax())
        repeats = int(breaks[longest + 1] - breaks[longest] - 1) // period
        if repeats * period > best[0]:
            # A run ends where a layer ends, but may begin within the different layer before it.
            best = repeats * period, int(breaks[longest + 1]) - 1 - repeats * period, period, repeats + 1
    spared, start, period, count = best
    if not spared:
        return []
    stop = start + period * count
    return [*_runs(tokens[:start], offset), (offset + start, period, count), *_runs(tokens[stop:], offset + stop)]


def steady_first(
    closed: core.ClosedJaxpr, steady: Sequence[core.Var], changing: Sequence[core.Var]
) -> tuple[core.ClosedJaxpr, int]:
    """The jaxpr with all that the ``changing`` inputs do not reach moved to the front, and the length of that.

    The length is 0 if that part is too small to be worth a program of its own.
    """
    eqns = closed.jaxpr.eqns
    late, early = _reached(eqns, changing), _reached(eqns, steady)
    # What no input reaches may still have a changing input's shape, so it goes with whatever uses it.
    first, needed = set(), set[core.Var]()
    for position in reversed(range(len(eqns))):
        if position not in late and (position in early or not needed.isdisjoint(eqns[position].outvars)):
            first.add(position)
            needed.update(variables(eqns[position].invars))
    front = [eqn for position, eqn in enumerate(eqns) if position in first]
    if not late or 4 * len(front) < len(eqns) or sum(map(_is_heavy, front)) < 2:
        return closed, 0
    return with_parts(closed, eqns=[*front, *(eqn for i, eqn in enumerate(eqns) if i not in first)]), len(front)


def _reached(eqns: Sequence[core.JaxprEqn], inputs: Collection[core.Var]) -> set[int]:
    known, found = set(inputs), set()
    for position, eqn in enumerate(eqns):
        if not known.isdisjoint(variables(eqn.invars)):
            known.update(eqn.outvars)
            found.add(position)
    return found
