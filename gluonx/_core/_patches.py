"""Results that are a large operand with a small part replaced, as a key-value cache is after a step.

Making one at once would copy the operand, since the caller still holds it. So it is made when it is first read. By then
the caller has usually let go of the operand, and its memory is reused.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax.extend import core

from .._compiler import part_of, variables, with_parts
from .._dtypes import precision_for
from ..context import Context
from ..ops import OPERATORS
from ._buffer import Buffer, Lazy
from ._kernel import Kernel, without_updates
from ._ownership import IN_PLACE_FROM, overwrite, runs_at_once
from ._pending import Operand, Pending, Value
from ._stages import shared
from ._tape import execute
from ._trace import untraced


class Patched(Lazy):
    """``kernel(base, *others)``. Applying a patch twice does no harm, so an interrupted read can start again."""

    __slots__ = ("shape", "dtype", "_program", "_base", "_others", "_dtypes")

    def __init__(self, kernel: Kernel, base: jax.Array, others: Sequence[Operand]) -> None:
        self.shape, self.dtype = base.shape, base.dtype
        self._program, self._base, self._others = kernel.in_place([base, *others]), Buffer(base), others
        self._dtypes = [getattr(each, "dtype", None) for each in (base, *others)]

    def resolve(self, ctx: Context) -> jax.Array:
        with contextlib.nullcontext() if runs_at_once() else untraced(), precision_for(self._dtypes):
            overwrite([self._base], ctx, self._program, *self._others)
        return self._base.read(ctx)  # type: ignore[return-value]  # no operand is pending


def is_worth_putting_off(shape: Sequence[object]) -> bool:
    """Whether copying an array of this shape costs more than a call of its own."""
    return all(isinstance(size, int) for size in shape) and math.prod(shape) >= IN_PLACE_FROM  # type: ignore[arg-type]


def patched(kernel: Kernel, operands: Sequence[Operand]) -> Value | Lazy:
    """The result of a kernel that patches its first operand, off the tape."""
    base, *others = operands
    if not isinstance(base, jax.Array) or any(isinstance(each, Pending | jax.core.Tracer) for each in operands):
        return execute(kernel, operands)[0][0]
    return Patched(kernel, base, others)


class Patch(NamedTuple):
    """A program's result at ``position`` is ``kernel`` of the further results at ``operands``."""

    position: int
    kernel: Kernel
    operands: slice


def without_patches(closed: core.ClosedJaxpr, returned: int) -> tuple[core.ClosedJaxpr, list[Patch]]:
    """The jaxpr without the patches of its inputs that it only returns, among its first ``returned`` results.

    Each such result becomes the input as it was, and the operands of its patch follow the other results.
    """
    jaxpr = closed.jaxpr
    uses = Counter(var for eqn in jaxpr.eqns for var in variables(eqn.invars))
    uses.update(var for var in jaxpr.outvars if isinstance(var, core.Var))
    positions = {var: i for i, var in enumerate(jaxpr.outvars[:returned]) if isinstance(var, core.Var)}
    inputs, results, eqns, patches = set(jaxpr.invars), list(jaxpr.outvars), [], []
    for eqn in jaxpr.eqns:
        op = OPERATORS.get(eqn.params["name"]) if eqn.primitive.name == "jit" else None
        if op is not None and op.patches and len(eqn.outvars) == 1:
            [result], operands = eqn.outvars, variables(eqn.invars)
            is_apart = result in positions and uses[result] == 1 and inputs.issuperset(variables(eqn.invars[:1]))
            if is_apart and is_worth_putting_off(getattr(result.aval, "shape", ())):
                part = part_of(jaxpr, [eqn], operands, [result])
                kernel = shared(Kernel(op.name, without_updates(core.jaxpr_as_fun(part))), part, "patch")
                patches.append(Patch(positions[result], kernel, slice(len(results), len(results) + len(operands))))
                results[positions[result]] = operands[0]
                results += operands
                continue
        eqns.append(eqn)
    return (with_parts(closed, eqns=eqns, outvars=results) if patches else closed), patches
