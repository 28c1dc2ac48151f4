"""Layout propagation: arrays stored with their axes permuted, and rules that run primitives on them as they are."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import jax
import numpy as np
from jax import lax
from jax.extend import core

from .._jaxprs import array_type

Order: TypeAlias = tuple[int, ...]


@functools.partial(jax.tree_util.register_dataclass, data_fields=["stored"], meta_fields=["order"])
@dataclass(frozen=True)
class Permuted:
    """A logical array that is stored as its ``transpose(order)``. NCHW data has order (0, 2, 3, 1) if channels last."""

    stored: jax.Array
    order: Order

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape[self.order.index(axis)] for axis in range(len(self.order)))

    @property
    def dtype(self) -> np.dtype:
        return self.stored.dtype


# A value in a rewritten program.
Operand: TypeAlias = jax.Array | Permuted
# Takes an equation and its operands, of which at least one is `Permuted`. Returns the results, or None to decline.
Rule: TypeAlias = Callable[..., Sequence[Operand] | None]


def is_permuted(value: object) -> TypeGuard[Permuted]:
    """Whether it is a ``Permuted``. As ``is_leaf``, this keeps ``jax.tree`` from looking inside one."""
    return isinstance(value, Permuted)


def permuted(stored: jax.Array, order: Sequence[int]) -> Operand:
    """A ``Permuted``, or the array itself if ``order`` is the identity."""
    return stored if list(order) == sorted(order) else Permuted(stored, tuple(order))


def stored_as(value: Operand, order: Sequence[int]) -> jax.Array:
    """The logical array transposed by ``order``. It costs nothing if that is how the value is stored."""
    stored, now = (value.stored, value.order) if isinstance(value, Permuted) else (value, range(len(order)))
    return stored if tuple(now) == tuple(order) else lax.transpose(stored, [now.index(axis) for axis in order])


def plain(value: Operand) -> jax.Array:
    """The logical array, in the default layout."""
    return stored_as(value, range(len(value.order))) if isinstance(value, Permuted) else value


def _common_layout(values: Sequence[Operand]) -> tuple[Order, list[Operand]]:
    """The order of the largest ``Permuted`` value, and all the values stored in that order. Scalars have none."""
    order = max(filter(is_permuted, values), key=lambda value: value.stored.size).order
    return order, [stored_as(value, order) if getattr(value, "shape", ()) else value for value in values]


def _same_rank(per_axis: Sequence[str] = (), axes: str = "") -> Rule:
    """The rule for a primitive whose results have the axes of its operands.

    ``per_axis`` names its parameters that have an entry for each axis, and ``axes`` the one that holds axis numbers.
    """

    def rule(eqn: core.JaxprEqn, *values: Operand) -> Sequence[Operand]:
        order, stored = _common_layout(values)
        params = dict(eqn.params)
        params |= {name: tuple(params[name][axis] for axis in order) for name in per_axis if params[name] is not None}
        if axes:
            named = params[axes]
            params[axes] = tuple(sorted(map(order.index, named))) if isinstance(named, tuple) else order.index(named)
        results = eqn.primitive.bind(*stored, **params)
        return [Permuted(result, order) for result in (results if eqn.primitive.multiple_results else [results])]

    return rule


def _reduce(eqn: core.JaxprEqn, value: Permuted) -> Sequence[Operand]:
    axes = eqn.params["axes"]
    kept = [axis for axis in value.order if axis not in axes]
    result = eqn.primitive.bind(value.stored, **eqn.params | {"axes": tuple(sorted(map(value.order.index, axes)))})
    return [permuted(result, [sorted(kept).index(axis) for axis in kept])]


def _transpose(eqn: core.JaxprEqn, value: Permuted) -> Sequence[Operand]:
    return [permuted(value.stored, [eqn.params["permutation"].index(axis) for axis in value.order])]


def _broadcast(eqn: core.JaxprEqn, value: Permuted) -> Sequence[Operand]:
    shape, places = eqn.params["shape"], eqn.params["broadcast_dimensions"]
    order = [places[axis] for axis in value.order]
    for axis in range(len(shape)):
        if axis not in places:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    stored_places = [order.index(places[axis]) for axis in value.order]
    return [permuted(lax.broadcast_in_dim(value.stored, [shape[axis] for axis in order], stored_places), order)]


def _reshape(eqn: core.JaxprEqn, value: Permuted) -> Sequence[Operand] | None:
    """A reshape moves no data if it only splits axes, or merges axes that are adjacent in storage too."""
    old, new = value.shape, array_type(eqn.outvars[0]).shape
    if eqn.primitive.name == "reshape" and (eqn.params["dimensions"] is not None or not math.prod(old)):
        return None
    # Old and new axes fall into groups of equal size. A group ends at each product of leading sizes that both share.
    shared = sorted(
        {math.prod(old[:n]) for n in range(len(old) + 1)} & {math.prod(new[:n]) for n in range(len(new) + 1)}
    )

    def group(shape: Sequence[int], axis: int) -> int:
        return next(end for end in shared if math.prod(shape[: axis + 1]) <= end)

    stored_axes = [axis for axis in value.order if old[axis] > 1]
    groups = list(dict.fromkeys(group(old, axis) for axis in stored_axes))
    if stored_axes != sorted(stored_axes, key=lambda axis: (groups.index(group(old, axis)), axis)):
        return None
    if groups == sorted(groups):
        return [value.stored.reshape(new)]
    order = [axis for end in groups for axis in range(len(new)) if new[axis] > 1 and group(new, axis) == end]
    for axis in (axis for axis in range(len(new)) if new[axis] == 1):
        # An axis of size 1 could go anywhere. Put it where channels last has it, in case it is padded later.
        order.insert(0 if not axis else order.index(axis - 1 if axis != 2 else 0) + 1, axis)
    return [permuted(value.stored.reshape([new[axis] for axis in order]), order)]


_ELEMENTWISE = """
    abs add add_any and ceil clamp convert_element_type copy cos div eq erf erfc exp expm1 floor ge gt integer_pow
    is_finite le log log1p logistic lt max min mul name ne neg not one_minus_square or pow reduce_precision round
    rounded rsqrt select_n sign sin sqrt square stop_gradient sub tanh xor
""".split()
_WINDOW = ("window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation")

LAYOUT_RULES: dict[str, Rule] = {
    **dict.fromkeys(_ELEMENTWISE, _same_rank()),
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min"), _reduce),
    "broadcast_in_dim": _broadcast,
    "concatenate": _same_rank(axes="dimension"),
    "pad": _same_rank(["padding_config"]),
    "reduce_window_sum": _same_rank(_WINDOW),
    "reshape": _reshape,
    "rev": _same_rank(axes="dimensions"),
    "slice": _same_rank(["start_indices", "limit_indices", "strides"]),
    "split": _same_rank(axes="axis"),
    "squeeze": _reshape,
    "transpose": _transpose,
}
