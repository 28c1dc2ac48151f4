"""Geometry and greedy selection that the detection operators share. A box is the last axis of an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._numbers import quotient
from ._registry import Array, one_of

FORMATS = ("corner", "center")


def reformat(boxes: Array, source: str, target: str) -> Array:
    """Convert between ``"corner"``, ``(left, top, right, bottom)``, and ``"center"``, ``(x, y, width, height)``."""
    for name in (source, target):
        one_of("the format", name, FORMATS)
    if source == target:
        return boxes
    first, second = boxes[..., :2], boxes[..., 2:]
    halves = [first - second / 2, first + second / 2] if target == "corner" else [(first + second) / 2, second - first]
    return jnp.concatenate(halves, -1)


def _area(width: Array, height: Array) -> Array:
    return jnp.maximum(width, 0) * jnp.maximum(height, 0)


def overlap(a: Array, b: Array) -> Array:
    """Intersection over union of corner boxes, which broadcast."""
    shared = _area(*(jnp.minimum(a[..., i + 2], b[..., i + 2]) - jnp.maximum(a[..., i], b[..., i]) for i in (0, 1)))
    first, second = (_area(box[..., 2] - box[..., 0], box[..., 3] - box[..., 1]) for box in (a, b))
    return jnp.where(shared > 0, quotient(shared, first + second - shared), 0)


def encode(boxes: Array, anchors: Array) -> Array:
    """The shifts and logarithmic scales that take corner ``anchors`` to corner ``boxes``."""
    boxes, anchors = reformat(boxes, "corner", "center"), reformat(anchors, "corner", "center")
    size = anchors[..., 2:]
    return jnp.concatenate([(boxes[..., :2] - anchors[..., :2]) / size, jnp.log(boxes[..., 2:] / size)], -1)


def decode(codes: Array, anchors: Array) -> Array:
    """The inverse of ``encode``."""
    anchors = reformat(anchors, "corner", "center")
    size = anchors[..., 2:]
    moved = jnp.concatenate([codes[..., :2] * size + anchors[..., :2], jnp.exp(codes[..., 2:]) * size], -1)
    return reformat(moved, "center", "corner")


def ranking(scores: Array, valid: Array) -> Array:
    """Positions by falling score, with the valid ones first. Ties keep their order."""
    return jnp.lexsort((-scores, ~valid))


def survivors(boxes: Array, valid: Array, too_close: Callable[[Array], Array], classes: Array | None = None) -> Array:
    """Which ``valid`` ranked corner boxes no better survivor of their class suppresses.

    ``too_close`` judges overlaps. Each step takes one survivor against all boxes, so no square matrix is ever made.
    """
    boxes, positions = lax.stop_gradient(boxes), jnp.arange(len(boxes))

    def next_after(best: Any, alive: Array) -> Array:
        return jnp.min(jnp.where(alive & (positions > best), positions, len(boxes)))

    def step(state: tuple[Array, Array]) -> tuple[Array, Array]:
        best, alive = state
        beaten = too_close(overlap(boxes[best], boxes)) & (positions > best)
        alive &= ~(beaten if classes is None else beaten & (classes == classes[best]))
        return next_after(best, alive), alive

    return lax.while_loop(lambda state: state[0] < len(boxes), step, (next_after(-1, valid), valid))[1]


def match(scores: Array, threshold: float, limit: int) -> tuple[Array, Array]:
    """Pair rows with columns, best score first, while above ``threshold`` and for at most ``limit`` pairs.

    Gives each row's column and each column's row, or -1.
    """
    scores = lax.stop_gradient(scores)

    def step(_: Any, state: tuple[Array, Array]) -> tuple[Array, Array]:
        of_row, of_column = state
        free = (of_row < 0)[:, None] & (of_column < 0) & (scores > threshold)
        row, column = jnp.divmod(jnp.argmax(jnp.where(free, scores, -jnp.inf)).astype("int32"), scores.shape[1])
        paired = of_row.at[row].set(column), of_column.at[column].set(row)
        return jnp.where(free[row, column], paired[0], of_row), jnp.where(free[row, column], paired[1], of_column)

    # Made from the scores, so that under shard_map they vary across devices as the loop's results do.
    of_row, of_column = (jnp.full_like(scores.sum(axis), -1, "int32") for axis in (1, 0))
    return (
        lax.fori_loop(0, min(limit, *scores.shape), step, (of_row, of_column)) if scores.size else (of_row, of_column)
    )
