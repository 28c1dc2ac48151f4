"""Finding the gradient of a table as the rows that were looked up, so that the whole of it is never made."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from ._jaxprs import Atom, opened, part_of, uses_primitive, variables, with_parts
from ._scopes import scopes_like

_scatters = uses_primitive("scatter-add")
_CALLS = ("jit", "remat2", "checkpoint", "closed_call")


class Rows(NamedTuple):
    """Zeros, plus ``values[i]`` in the row ``indices[i]``. An index beyond the last row is padding."""

    indices: Any
    values: Any


class _Value(NamedTuple):
    """An array, and the terms that add up to it if it is known to be zero outside them."""

    array: Any
    terms: list[Rows] | None = None


def by_rows(function: Callable[[], Sequence[jax.Array]], wanted: Collection[int]) -> list[jax.Array | Rows]:
    """The results of ``function``, as ``Rows`` at the ``wanted`` positions that only add rows to zeros."""

    def traced() -> list[jax.Array | Rows]:
        closed = jax.make_jaxpr(function)()
        shapes = {closed.out_avals[position].shape for position in wanted}
        results = _evaluate(closed, [], shapes)
        return [_joined(x.terms) if i in wanted and x.terms else x.array for i, x in enumerate(results)]

    closed, layout = jax.make_jaxpr(traced, return_shape=True)()
    needed, eqns = set(variables(closed.jaxpr.outvars)), []
    for eqn in reversed(closed.jaxpr.eqns):
        if eqn.effects or not needed.isdisjoint(eqn.outvars):
            needed.update(variables(eqn.invars))
            eqns.append(eqn)
    return jax.tree.unflatten(jax.tree.structure(layout), core.jaxpr_as_fun(with_parts(closed, eqns=eqns[::-1]))())


def _joined(terms: list[Rows]) -> Rows:
    return Rows(*map(jnp.concatenate, zip(*terms, strict=True)))


def _evaluate(closed: core.ClosedJaxpr | core.Jaxpr, inputs: list[_Value], shapes: Collection[object]) -> list[_Value]:
    jaxpr, constants = opened(closed)
    known = {var: _Value(value) for var, value in constants.items()} | dict(zip(jaxpr.invars, inputs, strict=True))

    def read(atom: Atom) -> _Value:
        if not isinstance(atom, core.Literal):
            return known[atom]
        return _Value(atom.val, None if np.ndim(atom.val) or np.asarray(atom.val) else [])

    for eqn in jaxpr.eqns:
        given, name = list(map(read, eqn.invars)), eqn.primitive.name
        gives_table = any(getattr(var.aval, "shape", None) in shapes for var in eqn.outvars)
        if gives_table and name in _CALLS and (_scatters(eqn) or any(each.terms for each in given)):
            if eqn.params.get("prevent_cse"):  # as JAX does, so that the recomputation waits for its turn
                given = _past_barrier(given, shapes)
            [body] = (x for x in eqn.params.values() if isinstance(x, core.ClosedJaxpr | core.Jaxpr))
            with scopes_like(eqn):
                results = _evaluate(body, given, shapes)
        elif gives_table and name == "optimization_barrier":
            results = _past_barrier(given, shapes)
        else:
            used = variables(eqn.invars)
            outputs = [core.Var(var.aval) for var in eqn.outvars]  # some may be dropped
            alone = part_of(jaxpr, [eqn.replace(outvars=outputs)], used, outputs)
            arrays = core.jaxpr_as_fun(alone)(*(known[var].array for var in used))
            results = [_Value(array, _terms(eqn, given)) for array in arrays]
        known.update(zip(eqn.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _past_barrier(given: list[_Value], shapes: Collection[object]) -> list[_Value]:
    """The values after a barrier. Tables go round it, as it would have them made or copied."""
    held = lax.optimization_barrier({i: x.array for i, x in enumerate(given) if jnp.shape(x.array) not in shapes})
    return [_Value(held[i]) if i in held else x for i, x in enumerate(given)]


def _terms(eqn: core.JaxprEqn, given: list[_Value]) -> list[Rows] | None:
    name, first = eqn.primitive.name, given[0].terms if given else None
    if first is None:
        return None
    if name == "broadcast_in_dim":
        return None if first else []
    if name == "convert_element_type":
        return [Rows(indices, values.astype(eqn.params["new_dtype"])) for indices, values in first]
    if name == "add_any" and given[1].terms is not None:
        return first + given[1].terms
    if name != "scatter-add":
        return None
    (size, *row), indices, values = given[0].array.shape, given[1].array, given[2].array
    batch = indices.shape[:-1]
    windows = tuple(range(len(batch), values.ndim))
    if eqn.params["dimension_numbers"] != lax.ScatterDimensionNumbers(windows, (0,), (0,)):
        return None
    if values.shape != (*batch, *row):
        return None
    if eqn.params["mode"] == lax.GatherScatterMode.CLIP:
        indices = jnp.clip(indices, 0, size - 1)
    return [*first, Rows(indices.ravel(), values.reshape(math.prod(batch), *row))]
