"""Rules for the primitives that only move elements, to places that the shapes decide."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._graph import Graph, Value, is_number
from ._walk import compute, result_of, rule


@rule("copy", "copy_p", "device_put", "name", "optimization_barrier", "rounded", "sharding_constraint", "stop_gradient")
def _unchanged(g: Graph, eqn: Any, *operands: Value) -> list[Value]:
    return list(operands)


@rule("reshape", "squeeze")
def _reshape(g: Graph, eqn: Any, x: Value) -> Value:
    order = eqn.primitive.name == "reshape" and eqn.params["dimensions"]
    return g.reshape(g.transpose(x, order) if order else x, result_of(eqn).shape)


@rule("transpose")
def _transpose(g: Graph, eqn: Any, x: Value) -> Value:
    return g.transpose(x, eqn.params["permutation"])


def _broadcast(g: Graph, x: Value, axes: Any, shape: tuple[Any, ...]) -> Value:
    if 0 in shape:  # onnxruntime takes an Expand from 1 to 0 for one that does nothing
        return g.cast(g.op("ConstantOfShape", shape), x.dtype)
    own = dict(zip(axes, x.shape, strict=True))
    small = g.reshape(x, [own.get(axis, 1) for axis in range(len(shape))])
    return small if small.shape == shape else replace(g.op("Expand", small, shape), small=small if axes else x)


@rule("broadcast_in_dim")
def _broadcast_in_dim(g: Graph, eqn: Any, x: Value) -> Value:
    return _broadcast(g, x, eqn.params["broadcast_dimensions"], result_of(eqn).shape)


@rule("iota")
def _iota(g: Graph, eqn: Any) -> Value:
    result, axis = result_of(eqn), eqn.params["dimension"]
    count = g.op("Range", g.constant(0, np.int64), g.scalar(result.shape[axis], np.int64), g.constant(1, np.int64))
    return _broadcast(g, g.cast(replace(count, shape=(result.shape[axis],)), result.dtype), [axis], result.shape)


@rule("dim_as_value")
def _size(g: Graph, eqn: Any) -> Value:
    return g.scalar(eqn.params["dim"], result_of(eqn).dtype)


@rule("tile")
def _tile(g: Graph, eqn: Any, x: Value) -> Value:
    return g.op("Tile", x, eqn.params["reps"])


@rule("concatenate")
def _concatenate(g: Graph, eqn: Any, *parts: Value) -> Value:
    axis = eqn.params["dimension"]
    return g.op("Concat", *([x for x in parts if x.shape[axis] != 0] or parts), axis=axis)


@rule("stack")
def _stack(g: Graph, eqn: Any, *parts: Value) -> Value:
    axis = eqn.params["axis"]
    return g.op("Concat", *(g.op("Unsqueeze", x, [axis]) for x in parts), axis=axis)


@rule("split")
def _split(g: Graph, eqn: Any, x: Value) -> list[Value]:
    return g.several("Split", len(eqn.outvars), x, eqn.params["sizes"], axis=eqn.params["axis"])


@rule("unstack")
def _unstack(g: Graph, eqn: Any, x: Value) -> list[Value]:
    return [g.op("Gather", x, g.constant(i, np.int64), axis=eqn.params["axis"]) for i in range(len(eqn.outvars))]


@rule("slice")
def _slice(g: Graph, eqn: Any, x: Value) -> Value:
    starts, stops = eqn.params["start_indices"], eqn.params["limit_indices"]
    steps = eqn.params["strides"] or [1] * len(starts)
    cuts = [
        (start, stop, axis, step) for axis, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True))
    ]
    cuts = [cut for cut, size in zip(cuts, x.shape, strict=True) if cut != (0, size, cut[2], 1)]
    return g.op("Slice", x, *zip(*cuts, strict=True)) if cuts else x


@rule("rev")
def _reverse(g: Graph, eqn: Any, x: Value) -> Value:
    axes = eqn.params["dimensions"]
    return g.op("Slice", x, [-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes)) if axes else x


@rule("pad")
def _pad(g: Graph, eqn: Any, x: Value, fill: Value) -> Value:
    before, after, between = ([widths[part] for widths in eqn.params["padding_config"]] for part in range(3))
    for axis, gap in enumerate(between):
        if gap != 0 and x.shape[axis] != 0:
            x = compute(g, lambda x, fill, axis=axis, gap=gap: _spread(x, fill, axis, gap), x, fill)
    widths = before + after
    if all(is_number(width) and width == 0 for width in widths):
        return x
    if all(is_number(width) and width >= 0 for width in widths):
        return g.op("Pad", x, widths, fill)
    # Runtimes mishandle a crop that reaches into the padding, so the two are done in turn.
    zero, rank = g.constant(0, np.int64), len(before)
    padded = g.op("Pad", x, g.op("Max", widths, zero), fill)
    starts = g.op("Max", [-width for width in before], zero)
    return g.op("Slice", padded, starts, g.op("Add", starts, result_of(eqn).shape), list(range(rank)))


def _spread(x: Any, fill: Any, axis: int, gap: int) -> Any:
    """``x`` with ``gap`` times ``fill`` between its elements."""
    widths = [(0, gap if i == axis + 1 else 0, 0) for i in range(x.ndim + 1)]
    joined = lax.collapse(lax.pad(jnp.expand_dims(x, axis + 1), fill, widths), axis, axis + 2)
    return lax.slice_in_dim(joined, 0, joined.shape[axis] - gap, axis=axis)
