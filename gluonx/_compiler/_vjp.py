"""A VJP in two halves that can be compiled apart: a forward pass that saves residuals, and a backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp

from .._dtypes import FLOATS

T = TypeVar("T")
# One flag for each operand or output.
Mask: TypeAlias = tuple[bool, ...]
# Outputs, which are differentiated, and updates such as running statistics, which are not.
Results: TypeAlias = tuple[Sequence[jax.Array], Sequence[jax.Array]]
Function: TypeAlias = Callable[..., Results]


class ForwardPass(NamedTuple):
    """The results of a function, and ``backward(residuals, cotangents)``, in which a cotangent of None means zeros.

    A compiled program copies an operand that it returns, or an output that it returns twice. So ``saved`` holds only
    the residuals that are neither, and ``sources`` gives each residual's position in ``[*operands, *outputs, *saved]``.
    """

    outputs: Sequence[jax.Array]
    updates: Sequence[jax.Array]
    saved: list[jax.Array]
    sources: list[int]
    backward: Callable[[Sequence[jax.Array], Sequence[jax.Array | None]], tuple[jax.Array, ...]]

    def residuals(self, operands: Sequence[jax.Array]) -> list[jax.Array]:
        """The first argument of ``backward``."""
        pool = (*operands, *self.outputs, *self.saved)
        return [pool[source] for source in self.sources]


def scatter(values: Sequence[T], mask: Sequence[bool], replacements: Sequence[T]) -> list[T]:
    """A copy of ``values`` that takes the next of ``replacements`` wherever ``mask`` is true."""
    remaining = iter(replacements)
    return [next(remaining) if replaced else value for value, replaced in zip(values, mask, strict=True)]


def forward_pass(function: Function, operands: Sequence[jax.Array], tracked: Mask) -> ForwardPass:
    """Run ``function`` so that the gradients of the ``tracked`` operands can be computed later."""

    def of_tracked(*chosen: jax.Array) -> tuple[list[jax.Array], Results]:
        results = function(*scatter(operands, tracked, chosen))
        return [output for output in results[0] if output.dtype in FLOATS], results

    chosen = [operand for operand, wanted in zip(operands, tracked, strict=True) if wanted]
    floats, vjp, results = jax.vjp(of_tracked, *chosen, has_aux=True)
    outputs, updates = results
    outputs = scatter(outputs, [output.dtype in FLOATS for output in outputs], floats)
    types = [(output.shape, output.dtype) for output in outputs]
    residuals, structure = jax.tree.flatten(vjp)

    def backward(residuals: Sequence[jax.Array], cotangents: Sequence[jax.Array | None]) -> tuple[jax.Array, ...]:
        given = [(each, like) for each, like in zip(cotangents, types, strict=True) if like[1] in FLOATS]
        pullback = jax.tree.unflatten(structure, residuals)
        return pullback([jnp.zeros(*like) if each is None else each for each, like in given])

    pool = [*operands, *outputs]
    known = len(pool)
    positions = {id(value): position for position, value in enumerate(pool)}
    for residual in residuals:
        if positions.setdefault(id(residual), len(pool)) == len(pool):
            pool.append(residual)
    return ForwardPass(outputs, updates, pool[known:], [positions[id(each)] for each in residuals], backward)
