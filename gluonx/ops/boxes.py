"""Comparing, selecting and coding bounding boxes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import lax

from .._dtypes import HALVES
from ._boxes import decode, encode, match, overlap, ranking, reformat, survivors
from ._exact import holding, need_coordinates
from ._layer_inputs import need_axes, widened
from ._registry import Array, operator, same_dtype


def _as_matrices(data: Array) -> Array:
    if data.ndim < 2:
        raise ValueError(f"data must have at least 2 axes, not {data.ndim}.")
    return lax.collapse(widened(data)[None], 0, -2)


@operator("contrib.box_nms", "contrib.box_non_maximum_suppression")
def box_nms(
    data: Array,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0.0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: str = "corner",
    out_format: str = "corner",
) -> Array:
    """Non-maximum suppression of ``(..., boxes, fields)``: the survivors by falling score, then rows of -1.

    Each row has a score at ``score_index``, a box from ``coord_start`` and, unless ``id_index`` is negative, a class.
    The candidates are the ``topk`` best that score above ``valid_thresh`` and are not of the class ``background_id``.
    One is dropped if it overlaps a better survivor of its class, or of any class with ``force_suppress``, by more than
    ``overlap_thresh``. The formats are ``"corner"`` and ``"center"``. ``topk=0`` returns the data as it is.
    """
    batches = _as_matrices(data)
    fields, coordinates = data.shape[-1], slice(coord_start, coord_start + 4)
    if not (0 <= coord_start <= fields - 4 and 0 <= score_index < fields and id_index < fields):
        raise ValueError(
            f"rows of {fields} fields cannot hold a box from coord_start={coord_start}, a score at "
            f"score_index={score_index} and a class at id_index={id_index}."
        )
    if topk == 0 or data.size == 0:
        return data

    def select(rows: Array) -> Array:
        scores = lax.stop_gradient(rows[:, score_index])
        valid = scores > valid_thresh
        if id_index >= 0:
            valid &= rows[:, id_index] != background_id
        order = ranking(scores, valid)[: topk if topk > 0 else None]
        best = rows[order]
        classes = None if force_suppress or id_index < 0 else best[:, id_index].astype("int32")
        boxes = best[:, coordinates]
        kept = survivors(reformat(boxes, in_format, "corner"), valid[order], lambda iou: iou > overlap_thresh, classes)
        converted = reformat(boxes, in_format, out_format)
        best = jnp.concatenate([best[:, : coordinates.start], converted, best[:, coordinates.stop :]], 1)
        return jnp.full_like(rows, -1).at[jnp.where(kept, jnp.cumsum(kept) - 1, len(rows))].set(best, mode="drop")

    return jax.vmap(select)(batches).reshape(data.shape).astype(data.dtype)


@operator("contrib.box_iou")
def box_iou(lhs: Array, rhs: Array, format: str = "corner") -> Array:
    """Intersection over union of every pair: ``(*a, 4)`` and ``(*b, 4)`` give ``(*a, *b)``, with no gradient."""
    same_dtype(lhs, rhs)
    if lhs.shape[-1:] != (4,) or rhs.shape[-1:] != (4,):
        raise ValueError("the last axis of lhs and of rhs must hold the 4 numbers of a box.")
    a, b = (reformat(widened(lax.stop_gradient(boxes)), format, "corner") for boxes in (lhs, rhs))
    return overlap(a.reshape(*a.shape[:-1], *(1,) * (b.ndim - 1), 4), b).astype(lhs.dtype)


@operator("contrib.bipartite_matching")
def bipartite_matching(
    data: Array, is_ascend: bool = False, threshold: float | None = None, topk: int = -1
) -> list[Array]:
    """Greedily pair the rows and columns of the scores ``(..., rows, columns)``, while they beat ``threshold``.

    Gives each row's column, ``(..., rows)``, and each column's row, ``(..., columns)``, with -1 for the unpaired. High
    scores are best, or low ones with ``is_ascend``. As in MXNet, a positive ``topk`` allows ``topk + 1`` pairs.
    """
    if threshold is None:
        raise ValueError("threshold is required.")
    sign, batches = -1 if is_ascend else 1, _as_matrices(data)
    limit = topk + 1 if topk > 0 else data.shape[-1]
    partners = jax.vmap(lambda scores: match(sign * scores, sign * threshold, limit))(batches)
    dtype = holding(data.dtype, max(data.shape[-2:]) - 1) if data.dtype in HALVES else data.dtype
    return [each.reshape(*data.shape[:-2], each.shape[-1]).astype(dtype) for each in partners]


@operator("contrib.box_encode")
def box_encode(samples: Array, matches: Array, anchors: Array, refs: Array, means: Array, stds: Array) -> list[Array]:
    """Regression targets and their mask, both ``(batch, anchors, 4)`` and with no gradient.

    Where ``samples``, ``(batch, anchors)``, is above 0.5, the target takes the anchor to the box of ``refs``,
    ``(batch, boxes, 4)``, that ``matches`` names, less ``means`` and over ``stds``. Boxes are given by their corners.
    """
    same_dtype(samples, anchors, refs, means, stds)
    need_coordinates("matches", matches, anchors)
    need_axes("samples", samples, "batch", "anchors")
    need_axes("matches", matches, *samples.shape)
    need_axes("anchors", anchors, *samples.shape, 4)
    need_axes("refs", refs, len(samples), "boxes", 4)
    need_axes("means", means, 4)
    need_axes("stds", stds, 4)
    matched = jnp.take_along_axis(widened(refs), matches.astype("int32")[..., None], 1, mode="clip")
    mask = jnp.broadcast_to(samples[..., None] > 0.5, anchors.shape)
    targets = jnp.where(mask, (encode(matched, widened(anchors)) - means) / stds, 0)
    return [lax.stop_gradient(each).astype(anchors.dtype) for each in (targets, mask)]


@operator("contrib.box_decode")
def box_decode(
    data: Array,
    anchors: Array,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: str = "center",
) -> Array:
    """Corner boxes from the codes ``(batch, anchors, 4)`` and ``(1, anchors, 4)`` in ``format``, with no gradient.

    The codes are multiplied by the four ``std``. A positive ``clip`` then caps the logarithms of the scales.
    """
    same_dtype(data, anchors)
    need_axes("data", data, "batch", "anchors", 4)
    need_axes("anchors", anchors, 1, data.shape[1], 4)
    codes = widened(data) * jnp.array([std0, std1, std2, std3], widened(data).dtype)
    if clip > 0:
        codes = codes.at[..., 2:].min(clip)
    return lax.stop_gradient(decode(codes, reformat(widened(anchors), format, "corner"))).astype(data.dtype)
