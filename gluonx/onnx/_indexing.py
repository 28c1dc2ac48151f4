"""Rules for the primitives that move elements to places that values decide."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._graph import Graph, Value
from ._walk import Refused, compute, result_of, rule

_COMBINATIONS = {"scatter": "none", "scatter-add": "add", "scatter-mul": "mul", "scatter-max": "max"}
_COMBINATIONS |= {"scatter-min": "min"}


def _clamped(start: Any, last: Any) -> Any:
    start = start.astype(jnp.promote_types(start.dtype, "int32") if start.dtype.kind == "i" else "int32")
    return lax.clamp(jnp.zeros((), start.dtype), start, jnp.asarray(last, start.dtype))


@rule("gather")
def _gather(g: Graph, eqn: Any, x: Value, indices: Value) -> Value:
    numbers, sizes, result = eqn.params["dimension_numbers"], eqn.params["slice_sizes"], result_of(eqn)
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    # For each axis of the operand that the result keeps, its place there.
    kept = dict(zip((axis for axis in range(len(sizes)) if axis not in dropped), numbers.offset_dims, strict=True))
    whole = [axis for axis in kept if sizes[axis] == x.shape[axis]]
    picked = [axis for axis in range(len(sizes)) if axis not in whole]
    windows = [axis for axis in picked if axis in kept]
    batch = [place for place in range(result.ndim) if place not in numbers.offset_dims]
    places = batch + [kept[axis] for axis in windows]
    shape = [result.shape[place] for place in places]
    batching = dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True))

    def positions(indices: Any, axis: int) -> Any:
        """Where on one axis of the operand each element is read."""
        if axis in batching:
            return lax.broadcasted_iota("int32", shape, batching[axis])
        found = lax.broadcasted_iota("int32", shape, places.index(kept[axis])) if axis in windows else None
        if axis not in numbers.start_index_map:
            return jnp.zeros(shape, "int32") if found is None else found
        start = lax.index_in_dim(indices, numbers.start_index_map.index(axis), len(batch), keepdims=False)
        start = lax.broadcast_in_dim(_clamped(start, x.shape[axis] - sizes[axis]), shape, range(len(batch)))
        return start if found is None else start + found

    if len(picked) == 1:
        [axis] = picked
        read = g.op("Gather", x, compute(g, lambda indices: positions(indices, axis), indices), axis=axis)
        order = [kept[i] for i in whole if i < axis] + places + [kept[i] for i in whole if i > axis]
    else:
        order = places + [kept[axis] for axis in whole]
        if picked:
            where = compute(g, lambda indices: jnp.stack([positions(indices, axis) for axis in picked], -1), indices)
            read = g.op("GatherND", g.transpose(x, picked + whole), g.cast(where, np.int64))
        else:
            read = g.op("Expand", x, [result.shape[place] for place in order])
    read = g.transpose(read, np.argsort(order).tolist()).like(result)
    if eqn.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP or not numbers.start_index_map:
        return read

    def filled(read: Any, indices: Any) -> Any:
        lasts = jnp.stack([jnp.asarray(x.shape[axis] - sizes[axis]) for axis in numbers.start_index_map])
        inside = ((indices >= 0) & (indices <= lax.expand_dims(lasts, range(len(batch))))).all(-1)
        fill = jnp.full_like(read, eqn.params["fill_value"])
        return lax.select(lax.broadcast_in_dim(inside, read.shape, batch), read, fill)

    return compute(g, filled, read, indices)


def _numbered(shape: tuple[Any, ...]) -> Any:
    return lax.iota("int32", math.prod(shape)).reshape(shape)


def _written(g: Graph, x: Value, places: Value, updates: Value, combination: str) -> Value:
    """``x`` with ``updates`` at ``places``, which count its elements. Those for -1 go to a spare one at the end."""
    size, count = math.prod(x.shape), [math.prod(updates.shape)]
    flat = g.op("Concat", g.reshape(x, [size]), g.constant([0], x.dtype), axis=0)
    flat = g.op("ScatterElements", flat, g.reshape(places, count), g.reshape(updates, count), reduction=combination)
    return g.reshape(g.op("Slice", flat, [0], [size]), x.shape)


@rule(*_COMBINATIONS)
def _scatter(g: Graph, eqn: Any, x: Value, indices: Value, updates: Value) -> Value:
    if eqn.primitive.name == "scatter" and eqn.params["update_jaxpr"] is not None:
        raise Refused("with a function to apply")
    numbers = eqn.params["dimension_numbers"]
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    windows = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in dropped else next(windows) for axis in range(len(x.shape))]
    mode = "clip" if eqn.params["mode"] == lax.GatherScatterMode.CLIP else "fill"
    # A scatter writes where the gather with the same numbers reads.
    reading = lax.GatherDimensionNumbers(*numbers)
    places = compute(
        g, lambda at: lax.gather(_numbered(x.shape), at, reading, sizes, mode=mode, fill_value=-1), indices
    )
    return _written(g, x, places, updates, _COMBINATIONS[eqn.primitive.name])


def _window(g: Graph, x: Value, starts: tuple[Value, ...], sizes: tuple[Any, ...]) -> Value:
    axes = [axis for axis, size in enumerate(sizes) if size != x.shape[axis]]
    if not axes:
        return x
    parts = [g.reshape(g.cast(starts[axis], np.int64), [1]) for axis in axes]
    first = g.op("Max", g.op("Concat", *parts, axis=0), g.constant(0, np.int64))
    first = g.op("Min", first, [x.shape[axis] - sizes[axis] for axis in axes])
    return g.op("Slice", x, first, g.op("Add", first, [sizes[axis] for axis in axes]), axes)


@rule("dynamic_slice")
def _dynamic_slice(g: Graph, eqn: Any, x: Value, *starts: Value) -> Value:
    return _window(g, x, starts, result_of(eqn).shape)


@rule("dynamic_update_slice")
def _dynamic_update(g: Graph, eqn: Any, x: Value, update: Value, *starts: Value) -> Value:
    return _written(g, x, _window(g, compute(g, lambda: _numbered(x.shape)), starts, update.shape), update, "none")


@rule("top_k")
def _top(g: Graph, eqn: Any, x: Value) -> list[Value]:
    values, places = g.several("TopK", 2, x, [eqn.params["k"]], axis=eqn.params["axis"])
    return [values, g.cast(places, eqn.outvars[1].aval.dtype)]


@rule("sort")
def _sort(g: Graph, eqn: Any, *operands: Value) -> list[Value]:
    axis, arrays = eqn.params["dimension"], list(operands)
    # TopK is stable, so sorting by each key in turn, the weakest first, sorts by all.
    for number in reversed(range(eqn.params["num_keys"])):
        key = g.widened(arrays[number])
        _, order = g.several("TopK", 2, key, [key.shape[axis]], axis=axis, largest=0)
        arrays = [replace(g.op("GatherElements", x, order, axis=axis), shape=x.shape, dtype=x.dtype) for x in arrays]
    return arrays
