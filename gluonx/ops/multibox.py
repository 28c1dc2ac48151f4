"""The anchors, training targets and detections of SSD (Liu et al. 2016). None has a gradient."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from ._boxes import decode, encode, match, overlap, ranking, survivors
from ._exact import holding, need_coordinates
from ._layer_inputs import need_axes, widened
from ._registry import Array, Shape, operator, same_dtype

_VARIANCES = (0.1, 0.1, 0.2, 0.2)


def _numbers(name: str, values: Shape, count: int, like: Array) -> Array:
    if len(values) != count:
        raise ValueError(f"{name} must have {count} numbers, not {values}.")
    return jnp.array(values, like.dtype)


@operator("contrib.MultiBoxPrior")
def MultiBoxPrior(
    data: Array,
    sizes: Shape = (1.0,),
    ratios: Shape = (1.0,),
    clip: bool = False,
    steps: Shape = (-1.0, -1.0),
    offsets: Shape = (0.5, 0.5),
) -> Array:
    """Corner boxes round each pixel of ``(batch, channels, height, width)``, as fractions of the image: ``(1, n, 4)``.

    Each pixel has every size at the first ratio, then the first size at the other ratios. ``steps`` and ``offsets``
    space the centres, down and across; steps that are not positive mean one pixel. ``clip`` keeps corners in 0 to 1.
    """
    if data.ndim < 4:
        raise ValueError(f"data must have 4 axes (batch, channels, height, width), not {data.ndim}.")
    if not sizes or not ratios or min(ratios) <= 0:
        raise ValueError(f"sizes and ratios must not be empty, and ratios must be positive, not {sizes} and {ratios}.")
    height, width = data.shape[2:4]
    pixels = jnp.indices((height, width), widened(data).dtype).reshape(2, -1).T
    step = _numbers("steps", steps, 2, pixels)
    if (steps[0] > 0) != (steps[1] > 0):
        raise ValueError(f"give both steps or neither, not {steps}.")
    step = step if steps[0] > 0 else jnp.array([1 / height, 1 / width], pixels.dtype)
    centres = ((pixels + _numbers("offsets", offsets, 2, pixels)) * step)[:, None, ::-1]
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    sides = [(size * height / width * math.sqrt(ratio), size / math.sqrt(ratio)) for size, ratio in kinds]
    half = jnp.array(sides, pixels.dtype) / 2
    boxes = jnp.concatenate([centres - half, centres + half], -1).reshape(1, -1, 4)
    return (jnp.clip(boxes, 0, 1) if clip else boxes).astype(data.dtype)


@operator("contrib.MultiBoxTarget")
def MultiBoxTarget(
    anchor: Array,
    label: Array,
    cls_pred: Array,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1.0,
    negative_mining_ratio: float = -1.0,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Shape = _VARIANCES,
) -> list[Array]:
    """Box targets and their mask, both ``(batch, anchors * 4)``, and classes, ``(batch, anchors)``, with 0 for none.

    ``anchor`` is ``(1, anchors, 4)``. ``label`` is ``(batch, objects, 5)``: a class and corners, padded with -1. Each
    object takes its best anchor, and other anchors take an object that they overlap by over ``overlap_threshold``.
    A positive ``negative_mining_ratio`` keeps that many negatives for each positive: those that overlap less than
    ``negative_mining_thresh`` and on which ``cls_pred``, ``(batch, classes, anchors)``, is most wrong. The rest, and
    all anchors of an image with no object, get ``ignore_label``.
    """
    same_dtype(anchor, cls_pred)
    need_coordinates("label", label, anchor)
    need_axes("anchor", anchor, 1, "anchors", 4)
    if label.ndim != 3 or label.shape[1] < 1 or label.shape[2] < 5:
        raise ValueError(f"label must have shape (batch, objects, 5), padded with -1, not {label.shape}.")
    need_axes("cls_pred", cls_pred, len(label), "classes", anchor.shape[1])
    anchors = widened(lax.stop_gradient(anchor[0]))
    scales = _numbers("variances", variances, 4, anchors)

    def assign(objects: Array, logits: Array) -> list[Array]:
        real = jnp.cumsum(objects[:, 0] == -1) == 0
        overlaps = jnp.where(real, overlap(anchors[:, None], objects[:, 1:5]), -1)
        paired, best = match(overlaps, 1e-6, len(objects))[0], overlaps.max(1)
        positive = (paired >= 0) | ((best > overlap_threshold) & (overlap_threshold > 0))
        negative = ~positive & real[0]
        if negative_mining_ratio > 0:
            negative &= best < negative_mining_thresh
            wanted = jnp.maximum(jnp.floor(positive.sum() * negative_mining_ratio), minimum_negative_samples)
            negative &= jnp.argsort(ranking(-jax.nn.softmax(logits, 0)[0], negative)) < wanted
        matched = objects[jnp.where(paired >= 0, paired, overlaps.argmax(1))]
        mask = jnp.broadcast_to(positive[:, None], anchors.shape)
        targets = jnp.where(mask, encode(matched[:, 1:5], anchors) / scales, 0)
        classes = jnp.where(positive, matched[:, 0] + 1, jnp.where(negative, 0, ignore_label))
        classes = classes.astype(holding(anchor.dtype, cls_pred.shape[1] - 1))
        return [*(each.ravel().astype(anchor.dtype) for each in (targets, mask)), classes]

    return jax.vmap(assign)(*lax.stop_gradient((widened(label), widened(cls_pred))))


@operator("contrib.MultiBoxDetection")
def MultiBoxDetection(
    cls_prob: Array,
    loc_pred: Array,
    anchor: Array,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Shape = _VARIANCES,
    nms_topk: int = -1,
) -> Array:
    """Detections ``(batch, anchors, 6)``: class, score and corners, by falling score. The class -1 marks a dropped row.

    ``cls_prob`` is ``(batch, classes, anchors)`` with the background first, ``loc_pred`` ``(batch, anchors * 4)`` and
    ``anchor`` ``(1, anchors, 4)``. The ``nms_topk`` best that reach ``threshold`` are suppressed as in ``box_nms``, at
    overlaps from ``nms_threshold``. If that is not in (0, 1], they are neither sorted nor suppressed.
    """
    same_dtype(cls_prob, loc_pred, anchor)
    need_axes("anchor", anchor, 1, "anchors", 4)
    count = anchor.shape[1]
    need_axes("cls_prob", cls_prob, "batch", "classes", count)
    need_axes("loc_pred", loc_pred, len(cls_prob), count * 4)
    if background_id != 0 or cls_prob.shape[1] < 2:
        raise ValueError("cls_prob must hold the background and then at least one class, and background_id must be 0.")
    anchors = widened(lax.stop_gradient(anchor[0]))
    scales = _numbers("variances", variances, 4, anchors)

    def detect(probabilities: Array, codes: Array) -> Array:
        scores, classes = probabilities[1:].max(0), probabilities[1:].argmax(0).astype(codes.dtype)
        boxes = decode(codes.reshape(count, 4) * scales, anchors)
        valid = scores >= threshold
        rows = jnp.column_stack([classes, scores, jnp.clip(boxes, 0, 1) if clip else boxes])
        rows = jnp.where(valid[:, None], rows, -1)
        unsorted = rows[jnp.argsort(~valid)]
        if not 0 < nms_threshold <= 1:
            return unsorted
        order = ranking(scores, valid)[: nms_topk if nms_topk > 0 else None]
        best = rows[order]
        groups = None if force_suppress else best[:, 0]
        kept = survivors(best[:, 2:], valid[order], lambda iou: iou >= nms_threshold, groups)
        # Beyond nms_topk, MXNet leaves the rows that were there before it sorted.
        return unsorted.at[:, 0].set(-1).at[: len(best)].set(best.at[:, 0].set(jnp.where(kept, best[:, 0], -1)))

    dtype = holding(cls_prob.dtype, cls_prob.shape[1] - 2)
    return jax.vmap(detect)(*lax.stop_gradient((widened(cls_prob), widened(loc_pred)))).astype(dtype)
