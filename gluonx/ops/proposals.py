"""The region proposals of Faster R-CNN (Ren et al. 2015). Corners are inclusive: from 0 to 0 is one pixel."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from ._boxes import decode, survivors
from ._exact import holding, need_coordinates
from ._layer_inputs import need_axes, whole, widened
from ._numbers import quotient
from ._registry import Array, Shape, operator, same_dtype


def _anchor_sizes(stride: int, scales: Shape, ratios: Shape) -> list[tuple[float, float]]:
    if not scales or not ratios or min(ratios) <= 0:
        raise ValueError(f"scales and ratios must not be empty, and ratios must be positive: {scales} and {ratios}.")
    widths = [(math.floor(math.sqrt(math.floor(stride**2 / ratio)) + 0.5), ratio) for ratio in ratios]
    return [(width * scale, math.floor(width * ratio + 0.5) * scale) for width, ratio in widths for scale in scales]


@operator("contrib.MultiProposal", "contrib.Proposal")
def MultiProposal(
    cls_prob: Array,
    bbox_pred: Array,
    im_info: Array,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Shape = (4, 8, 16, 32),
    ratios: Shape = (0.5, 1, 2),
    feature_stride: int = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> Array | list[Array]:
    """Regions ``(batch * rpn_post_nms_top_n, 5)`` for ``ROIPooling``, and with ``output_score`` a column of scores.

    With an anchor for each ratio and scale, ``cls_prob`` is ``(batch, 2 * anchors, height, width)``, background first,
    and ``bbox_pred`` has ``4 * anchors`` channels: codes, or with ``iou_loss`` shifts of the corners. ``im_info`` is
    ``(batch, 3)``: height, width and scale. Boxes under ``rpn_min_size`` rank last. The ``rpn_pre_nms_top_n`` best are
    suppressed at overlaps above ``threshold``, and the survivors repeat to fill the result. There is no gradient.
    """
    same_dtype(cls_prob, bbox_pred)
    need_coordinates("im_info", im_info, cls_prob)
    stride, wanted = whole("feature_stride", feature_stride), whole("rpn_post_nms_top_n", rpn_post_nms_top_n)
    dtype = widened(cls_prob).dtype
    half = jnp.array(_anchor_sizes(stride, scales, ratios), dtype) / 2
    need_axes("cls_prob", cls_prob, "batch", 2 * len(half), "height", "width")
    batch, _, height, width = cls_prob.shape
    need_axes("bbox_pred", bbox_pred, batch, 4 * len(half), height, width)
    need_axes("im_info", im_info, batch, 3)
    cells = jnp.indices((height, width), dtype)[::-1].reshape(2, -1).T[:, None]
    centres = (cells + 0.5) * stride
    anchors = jnp.concatenate([centres - half, centres + half], -1)
    last_pixel = jnp.array([0, 0, 1, 1], dtype)

    def propose(probabilities: Array, codes: Array, info: Array) -> tuple[Array, Array]:
        codes, size = jnp.moveaxis(codes, 0, -1).reshape(anchors.shape), info[1::-1]
        boxes = (anchors + codes if iou_loss else decode(codes, anchors)) - last_pixel
        boxes = jnp.maximum(jnp.minimum(boxes, jnp.tile(size, 2) - 1), 0)
        least = rpn_min_size * info[2]
        small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(-1)
        boxes = (boxes + small[..., None] * (last_pixel - 0.5) * least).reshape(-1, 4)
        padding = (cells >= jnp.floor(quotient(size, jnp.asarray(stride, dtype)))).any(-1)
        scores = jnp.where(small | padding, -1, probabilities[len(half) :].reshape(len(half), -1).T).ravel()
        order = jnp.argsort(-scores)[: rpn_pre_nms_top_n if rpn_pre_nms_top_n > 0 else None]
        kept = survivors(boxes[order] + last_pixel, jnp.ones_like(order, bool), lambda iou: iou > threshold)
        chosen = order[jnp.argsort(~kept)[jnp.arange(wanted) % kept.sum()]]
        return boxes[chosen], scores[chosen]

    boxes, scores = jax.vmap(propose)(*(widened(lax.stop_gradient(x)) for x in (cls_prob, bbox_pred, im_info)))
    images = jnp.repeat(jnp.arange(batch, dtype=dtype), wanted)
    largest = max(batch, height * stride, width * stride) - 1 if cls_prob.dtype != dtype else 0
    regions = jnp.column_stack([images, boxes.reshape(-1, 4)]).astype(holding(cls_prob.dtype, largest))
    return [regions, scores.reshape(-1, 1).astype(cls_prob.dtype)] if output_score else regions
