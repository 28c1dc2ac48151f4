"""Arrays stored with their axes in another order, and the primitives that can work on them as they are."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
from jax import lax

Order: TypeAlias = tuple[int, ...]
# From an equation and its operands to its results, or None if it does not apply.
Rule: TypeAlias = Callable[..., Sequence[Any] | None]


@functools.partial(jax.tree_util.register_dataclass, data_fields=["stored"], meta_fields=["order"])
@dataclass(frozen=True)
class Permuted:
    """An array whose axis ``order[i]`` is axis ``i`` of ``stored``."""

    stored: Any
    order: Order

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stored.shape[self.order.index(axis)] for axis in range(len(self.order)))

    @property
    def dtype(self) -> Any:
        return self.stored.dtype


def permuted(stored: Any, order: Sequence[int]) -> Any:
    """A ``Permuted``, or the array itself if the order is the usual one."""
    return stored if list(order) == sorted(order) else Permuted(stored, tuple(order))


def stored_as(value: Any, order: Sequence[int]) -> Any:
    """The array of a value with its axes in ``order``."""
    stored, now = (value.stored, value.order) if isinstance(value, Permuted) else (value, range(len(order)))
    return stored if tuple(now) == tuple(order) else lax.transpose(stored, [now.index(axis) for axis in order])


def plain(value: Any) -> Any:
    """A value in the usual order."""
    return stored_as(value, range(len(value.order))) if isinstance(value, Permuted) else value


def _common(values: Sequence[Any]) -> tuple[Order, list[Any]]:
    """The order of the largest reordered value, and all of them in it."""
    order = max((value for value in values if isinstance(value, Permuted)), key=lambda value: value.stored.size).order
    return order, [stored_as(value, order) if getattr(value, "shape", ()) else value for value in values]


def _positionwise(per_axis: Sequence[str] = (), axes: str = "") -> Rule:
    """The rule of a primitive that keeps the rank, given its parameters that go by axis or that name axes."""

    def rule(eqn: Any, *values: Any) -> Sequence[Any]:
        order, stored = _common(values)
        params = dict(eqn.params)
        params |= {name: tuple(params[name][axis] for axis in order) for name in per_axis if params[name] is not None}
        if axes:
            named = params[axes]
            params[axes] = tuple(sorted(map(order.index, named))) if isinstance(named, tuple) else order.index(named)
        results = eqn.primitive.bind(*stored, **params)
        return [Permuted(result, order) for result in (results if eqn.primitive.multiple_results else [results])]

    return rule


def _reduce(eqn: Any, value: Permuted) -> Sequence[Any]:
    axes = eqn.params["axes"]
    kept = [axis for axis in value.order if axis not in axes]
    result = eqn.primitive.bind(value.stored, **eqn.params | {"axes": tuple(sorted(map(value.order.index, axes)))})
    return [permuted(result, [sorted(kept).index(axis) for axis in kept])]


def _transpose(eqn: Any, value: Permuted) -> Sequence[Any]:
    return [permuted(value.stored, [eqn.params["permutation"].index(axis) for axis in value.order])]


def _broadcast(eqn: Any, value: Permuted, *dynamic: Any) -> Sequence[Any]:
    shape, places = eqn.params["shape"], eqn.params["broadcast_dimensions"]
    order = [places[axis] for axis in value.order]
    for axis in range(len(shape)):
        if axis not in places:
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    stored_places = [order.index(places[axis]) for axis in value.order]
    return [permuted(lax.broadcast_in_dim(value.stored, [shape[axis] for axis in order], stored_places), order)]


def _reshape(eqn: Any, value: Permuted, *dynamic: Any) -> Sequence[Any] | None:
    """Splitting an axis, and merging axes that are neighbours in storage too, move nothing."""
    old, new = value.shape, eqn.outvars[0].aval.shape
    if eqn.primitive.name == "reshape" and (eqn.params["dimensions"] is not None or not math.prod(old)):
        return None
    # Axes belong together up to each product of leading sizes that both shapes have.
    shared = sorted(
        {math.prod(old[:n]) for n in range(len(old) + 1)} & {math.prod(new[:n]) for n in range(len(new) + 1)}
    )

    def group(shape: Sequence[int], axis: int) -> int:
        return next(end for end in shared if math.prod(shape[: axis + 1]) <= end)

    moved = [axis for axis in value.order if old[axis] > 1]
    groups = list(dict.fromkeys(group(old, axis) for axis in moved))
    if moved != sorted(moved, key=lambda axis: (groups.index(group(old, axis)), axis)):
        return None
    if groups == sorted(groups):
        return [value.stored.reshape(new)]
    order = [axis for end in groups for axis in range(len(new)) if new[axis] > 1 and group(new, axis) == end]
    for axis in (axis for axis in range(len(new)) if new[axis] == 1):
        # An axis of size 1 is put among the spatial ones, where padding it would lead.
        order.insert(0 if not axis else order.index(axis - 1 if axis != 2 else 0) + 1, axis)
    return [permuted(value.stored.reshape([new[axis] for axis in order]), order)]


_ELEMENTWISE = """
    abs add add_any and ceil clamp convert_element_type copy cos div eq erf erfc exp expm1 floor ge gt integer_pow
    is_finite le log log1p logistic lt max min mul ne neg not or pow reduce_precision round rsqrt select_n sign sin
    sqrt square stop_gradient sub tanh xor
""".split()
_WINDOW = ("window_dimensions", "window_strides", "padding", "base_dilation", "window_dilation")

LAYOUT_RULES: dict[str, Rule] = {
    **dict.fromkeys(_ELEMENTWISE, _positionwise()),
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min"), _reduce),
    "broadcast_in_dim": _broadcast,
    "concatenate": _positionwise(axes="dimension"),
    "pad": _positionwise(["padding_config"]),
    "reduce_window_sum": _positionwise(_WINDOW),
    "reshape": _reshape,
    "rev": _positionwise(axes="dimensions"),
    "slice": _positionwise(["start_indices", "limit_indices", "strides"]),
    "split": _positionwise(axes="axis"),
    "squeeze": _reshape,
    "transpose": _transpose,
}
