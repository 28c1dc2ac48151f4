"""Finding a loss that is a mean over its shard. Summed over the shards, it would depend on how many there are."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from jax.extend import core

from .._compiler import variables
from .._core import Program
from .._errors import UsageError

# The operators that a loss may end in, by their names in a jaxpr.
_SUMS = frozenset({"sum", "nansum"})
_PRODUCTS = frozenset({"multiply", "divide", "broadcast_mul", "broadcast_div", "elemwise_mul", "elemwise_div"})
_ADDITIONS = frozenset({"add", "subtract", "broadcast_add", "broadcast_sub", "elemwise_add", "elemwise_sub", "add_n"})
_RESHAPES = frozenset({"reshape", "cast", "copy", "negative", "squeeze", "expand_dims", "flatten"})


class _Ending:
    """The last operators of a traced loss function, from the losses back to anything but arithmetic."""

    def __init__(self, program: Program, size: int) -> None:
        jaxpr = program.jaxpr.jaxpr
        self._size = size
        self._makers = {var: eqn for eqn in jaxpr.eqns for var in eqn.outvars}
        self._of_batch = set(jaxpr.invars[: program.given])
        for eqn in jaxpr.eqns:
            self._of_batch.update(eqn.outvars if not self._of_batch.isdisjoint(variables(eqn.invars)) else ())
        self.loss = jaxpr.outvars[0]
        self.numbers: list[float] = []
        self.is_scaled_by_a_total = False
        wanted = set(variables([self.loss]))
        for eqn in reversed(jaxpr.eqns):
            name = _name(eqn)
            if wanted.isdisjoint(eqn.outvars) or name not in _SUMS | _PRODUCTS | _ADDITIONS | _RESHAPES | {"mean"}:
                continue
            wanted.update(variables(eqn.invars))
            if name in _PRODUCTS:
                self.numbers += [float(x.val) for x in eqn.invars if isinstance(x, core.Literal) and not np.ndim(x.val)]
                self.is_scaled_by_a_total |= size > 1 and any(map(self._is_total, variables(eqn.invars)))

    def _is_total(self, var: core.Var) -> bool:
        return var in self._of_batch and _size_of(var) == 1

    def is_a_sum(self, atom: core.Var | core.Literal) -> bool:
        """Whether it only adds up values of single samples."""
        eqn = None if isinstance(atom, core.Literal) else self._makers.get(atom)
        if eqn is None or atom not in self._of_batch:
            return False
        if _name(eqn) in _SUMS:
            return _size_of(eqn.invars[0]) % self._size == 0
        return _name(eqn) in _ADDITIONS | _RESHAPES and all(map(self.is_a_sum, eqn.invars))


def _name(eqn: core.JaxprEqn) -> object:
    return eqn.params.get("name")


def _size_of(atom: core.Var | core.Literal) -> int:
    return getattr(atom.aval, "size", 0)


def refuse_means(program: Program, size: int, trace_for: Callable[[int], Program]) -> None:
    """Raise unless the program's losses for a shard of ``size`` are one for each sample, or their plain sum.

    Sizes can agree by chance. So where there is doubt, the function is traced for another size too.
    """
    ending = _Ending(program, size)
    if ending.is_a_sum(ending.loss):
        return
    count = _size_of(ending.loss)
    has_size = any(np.isclose(abs(x), [size, 1 / size]).any() or (x >= size and x % size == 0) for x in ending.numbers)
    is_mean = ending.is_scaled_by_a_total or count % size != 0
    if not is_mean and (size == 1 or has_size or getattr(ending.loss.aval, "shape", ())[:1] != (size,)):
        try:
            other = _Ending(trace_for(2 * size), 2 * size)
        except Exception:  # it works for one size alone
            return
        is_mean = _size_of(other.loss) != 2 * count or other.numbers != ending.numbers or other.is_scaled_by_a_total
    if is_mean:
        raise UsageError(
            "The function given to compile() returns a mean over its batch, or another loss that is not per sample. "
            "It runs on each device and micro-batch, so the update would depend on how many there are. Return one loss "
            "for each sample: the step divides their sum by the size of the whole batch."
        )
