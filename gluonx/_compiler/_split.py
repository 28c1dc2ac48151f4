"""The one way to cut a jaxpr into pieces, and to pass values from each piece to the later ones."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
from jax.extend import core

from .._dtypes import precision_for
from ._jaxprs import Atom, FlatFunction, array_type, opened, part_of, variables

T = TypeVar("T")


class Piece(NamedTuple):
    """Consecutive equations as a jaxpr of their own.

    It uses the whole jaxpr's variables. Its outputs are the values that a later piece reads or the whole returns.
    """

    jaxpr: core.ClosedJaxpr
    dead: list[core.Var]  # its inputs that no later piece reads and the whole jaxpr does not return

    @property
    def eqns(self) -> Sequence[core.JaxprEqn]:
        return self.jaxpr.jaxpr.eqns

    @property
    def inputs(self) -> Sequence[core.Var]:
        return self.jaxpr.jaxpr.invars

    @property
    def outputs(self) -> Sequence[core.Var]:
        return cast("Sequence[core.Var]", self.jaxpr.jaxpr.outvars)  # a piece returns no literal

    def function(self) -> FlatFunction:
        """The function from its inputs to a list of its outputs."""
        run = core.jaxpr_as_fun(self.jaxpr)
        return lambda *values: run(*values)


def split(closed: core.ClosedJaxpr | core.Jaxpr, cuts: Iterable[int]) -> list[Piece]:
    """Cut a jaxpr before the equation at each of the sorted positions ``cuts``. A repeat gives an empty piece."""
    jaxpr = opened(closed)[0]
    needed = set(variables(jaxpr.outvars))
    pieces = []
    for start, stop in reversed(list(itertools.pairwise([0, *cuts, len(jaxpr.eqns)]))):
        eqns = jaxpr.eqns[start:stop]
        made = dict.fromkeys(var for eqn in eqns for var in eqn.outvars)
        inputs = [var for var in variables(atom for eqn in eqns for atom in eqn.invars) if var not in made]
        part = part_of(jaxpr, eqns, inputs, [var for var in made if var in needed])
        pieces.append(Piece(part, [var for var in inputs if var not in needed]))
        needed.update(inputs)
    return pieces[::-1]


class Environment(Generic[T]):
    """The live values of a jaxpr while its pieces run in order. ``lift`` converts constants and literals to ``T``."""

    def __init__(
        self,
        closed: core.ClosedJaxpr | core.Jaxpr,
        operands: Sequence[T],
        lift: Callable[[jax.Array], T] = lambda value: value,  # type: ignore[assignment,return-value]
    ) -> None:
        self._jaxpr, constants = opened(closed)
        self._lift = lift
        self._values = {var: lift(value) for var, value in constants.items()}
        self._values.update(zip(self._jaxpr.invars, operands, strict=True))

    def read(self, atoms: Iterable[Atom]) -> list[T]:
        """The values of variables and literals."""
        return [self._lift(_value_of(x)) if isinstance(x, core.Literal) else self._values[x] for x in atoms]

    def advance(self, piece: Piece, outputs: Iterable[T]) -> None:
        """Store the outputs of a piece that has run, and release the values that it was the last to read."""
        self._values.update(zip(piece.outputs, outputs, strict=True))
        for var in piece.dead:
            del self._values[var]

    def results(self) -> list[T]:
        """The results of the whole jaxpr, after its last piece."""
        return self.read(self._jaxpr.outvars)


def _value_of(literal: core.Literal) -> jax.Array:
    dtype = array_type(literal).dtype
    with precision_for([dtype]):
        return jnp.asarray(literal.val, dtype)


def compose(
    closed: core.ClosedJaxpr | core.Jaxpr, steps: Sequence[tuple[Piece, Callable[..., Iterable[jax.Array]]]]
) -> FlatFunction:
    """Put a split jaxpr together again, as a function. Each step is a piece and the function to run in its place."""

    def run(*operands: jax.Array) -> list[jax.Array]:
        values = Environment(closed, operands)
        for piece, function in steps:
            values.advance(piece, function(*values.read(piece.inputs)))
        return values.results()

    return run
