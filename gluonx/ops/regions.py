"""Pooling regions of interest to one size. Each is a row ``(image, left, top, right, bottom)``, with no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ._bilinear import interpolate
from ._exact import need_coordinates
from ._layer_inputs import need_axes, need_float, need_if, need_rank, per_axis, whole, widened
from ._numbers import finite_part, quotient
from ._registry import Array, Shape, operator

# How many regions are sampled at once, which bounds the temporaries.
_CHUNK = 32


def _regions(data: Array, rois: Array) -> tuple[Array, Array, Array]:
    """Each region's image, and its first and last corners as ``(y, x)``."""
    need_rank(data, 4, "batch, channels, height, width")
    need_float(data)
    need_axes("rois", rois, "regions", 5)
    need_coordinates("rois", rois, data)
    rois = widened(lax.stop_gradient(rois))
    return rois[:, 0].astype("int32"), rois[:, 2:0:-1], rois[:, 4:2:-1]


def _finish(pooled: Array, images: Array, data: Array) -> Array:
    """Zero the regions that name no image of the batch, which is how padding is marked."""
    return jnp.where(((images >= 0) & (images < len(data)))[:, None, None, None], pooled, 0).astype(data.dtype)


def _each_region(pool: Callable[[Any], Array], regions: tuple[Array, ...]) -> Array:
    return lax.map(pool, regions, batch_size=_CHUNK) if len(regions[0]) > _CHUNK else jax.vmap(pool)(regions)


def _bin_size(extent: Array, bins: Shape) -> Array:
    return quotient(extent, jnp.array(bins, extent.dtype))


def _bin_edges(start: Array, step: Array, bins: int) -> tuple[Array, Array]:
    """The whole pixels at which each bin of each region starts and stops along one axis: two ``(regions, bins)``."""
    edges = jnp.arange(bins + 1, dtype=step.dtype) * step[:, None] + start[:, None]
    return jnp.floor(edges[:, :-1]), jnp.ceil(edges[:, 1:])


def _weighted_sums(data: Array, images: Array, down: Array, across: Array) -> Array:
    """Pool with the weights ``(regions, bins, pixels)`` of each axis. Data of 6 axes has maps for each bin."""
    formula = "chw,ph,qw->cpq" if data.ndim == 4 else "cpqhw,ph,qw->cpq"

    def pool(data: Array) -> Array:
        return lax.map(lambda each: jnp.einsum(formula, data[each[0]], *each[1:]), (images, down, across))

    # The products span the whole image. Only the bins that hold a NaN or an infinity may be spoilt by it.
    pooled, broken = pool(finite_part(data)), ~jnp.isfinite(data)
    spoilt = lax.cond(broken.any(), lambda: pool(broken.astype(data.dtype)) > 0, lambda: jnp.zeros_like(pooled, bool))
    return pooled + jnp.where(spoilt, jnp.nan, 0)


def _sample(start: Array, step: Array, count: Any, bins: Array, index: Array, size: int) -> tuple[Array, Array]:
    """The position of sample ``index`` of ``count`` in each bin, and whether it is within a pixel of the image."""
    position = start + bins * step + quotient((index + 0.5) * step, jnp.asarray(count, step.dtype))
    return jnp.clip(position, 0, size - 1), (position >= -1) & (position <= size)


def _adaptive_weights(start: Array, step: Array, bins: int, size: int) -> Array:
    """The share of each pixel along one axis in each bin, at about one sample a pixel: ``(regions, bins, size)``."""
    start, step = start[:, None, None], step[:, None, None]
    numbers, pixels = jnp.arange(bins, dtype=step.dtype)[:, None], jnp.arange(size, dtype=step.dtype)
    count = jnp.ceil(step)
    # Samples are over half a pixel apart. Skipping those before the image bounds the work for a region of any size.
    skipped = jnp.maximum(jnp.floor((-1 - start - numbers * step) * count / step) - 1, 0)
    rounds = jnp.minimum(jnp.nan_to_num(count).max(initial=0), 2 * size + 6).astype("int32")

    def add(done: Array, weights: Array) -> Array:
        position, inside = _sample(start, step, count, numbers, skipped + done, size)
        share = jnp.maximum(1 - jnp.abs(position - pixels), 0) / count
        return weights + jnp.where(inside & (skipped + done < count), share, 0)

    return lax.fori_loop(0, rounds, add, jnp.zeros_like(skipped + pixels))


def _fixed_samples(data: Array, images: Array, start: Array, step: Array, bins: Shape, count: int) -> Array:
    """The mean of ``count`` by ``count`` samples in each bin, for data as in ``_weighted_sums``."""
    maps, index = jnp.moveaxis(data, 1, -1), jnp.arange(count, dtype=step.dtype)
    numbers = jnp.arange(bins[0]).reshape(-1, 1, 1, 1), jnp.arange(bins[1]).reshape(-1, 1, 1)

    def pool(region: tuple[Array, Array, Array]) -> Array:
        image, start, step = region
        y, y_inside = _sample(start[0], step[0], count, numbers[0], index[:, None], data.shape[-2])
        x, x_inside = _sample(start[1], step[1], count, numbers[1], index, data.shape[-1])
        read = interpolate(maps, (image,) if data.ndim == 4 else (image, *numbers), y, x)
        return jnp.moveaxis(jnp.where((y_inside & x_inside)[..., None], read, 0).mean((2, 3)), -1, 0)

    return _each_region(pool, (images, start, step))


@operator("contrib.ROIAlign")
def ROIAlign(
    data: Array,
    rois: Array,
    pooled_size: Shape,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Array:
    """Average bilinear samples of ``(batch, channels, height, width)``, giving ``(regions, channels, *pooled_size)``.

    ``rois`` is ``(regions, 5)``: an image's position in the batch, or -1 for zeros, and corners that ``spatial_scale``
    turns into pixels. A bin has ``sample_ratio`` samples a side, or about one a pixel if that is not positive.
    ``aligned`` puts the pixels' centres at halves. With ``position_sensitive`` each bin reads channels of its own, so
    the result has ``channels / bins`` of them.
    """
    images, first, last = _regions(data, rois)
    bins = per_axis("pooled_size", pooled_size, 2, 1)
    start, stop = (corner * spatial_scale - (0.5 if aligned else 0) for corner in (first, last))
    step = _bin_size(jnp.maximum(stop - start, 0 if aligned else 1), bins)
    maps = data
    if position_sensitive:
        channels, rest = divmod(data.shape[1], bins[0] * bins[1])
        if rest:
            raise ValueError(f"position_sensitive needs a multiple of {bins[0] * bins[1]} channels, the bins' number.")
        maps = data.reshape(len(data), channels, *bins, *data.shape[2:])
    if sample_ratio > 0:
        return _finish(_fixed_samples(maps, images, start, step, bins, sample_ratio), images, data)
    down, across = (_adaptive_weights(start[:, i], step[:, i], bins[i], data.shape[2 + i]) for i in (0, 1))
    return _finish(_weighted_sums(maps, images, down, across), images, data)


@operator()
def ROIPooling(data: Array, rois: Array, pooled_size: Shape, spatial_scale: float) -> Array:
    """``contrib.ROIAlign`` with corners rounded to pixels and the maximum of each bin, or 0 for an empty one."""
    images, first, last = _regions(data, rois)
    bins = per_axis("pooled_size", pooled_size, 2, 1)
    start, stop = lax.round(first * spatial_scale), lax.round(last * spatial_scale)
    step = _bin_size(jnp.maximum(stop - start + 1, 1), bins)

    def edges(axis: int) -> list[Array]:
        inner = _bin_edges(jnp.zeros_like(step[:, axis]), step[:, axis], bins[axis])
        moved = [jnp.clip(edge + start[:, axis, None], 0, data.shape[2 + axis]).astype("int32") for edge in inner]
        return [jnp.expand_dims(edge, 2 - axis) for edge in moved]

    (top, bottom), (left, right) = edges(0), edges(1)
    tallest, widest = (bottom - top).max(initial=0), (right - left).max(initial=0)
    pixels = lax.collapse(jnp.moveaxis(data, 1, -1), 1, 3)
    constant, image = lax.stop_gradient(pixels), images[:, None, None]

    # The search has a length that depends on the regions and so has no gradient. It only finds where to read.
    def visit(done: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        row, column = jnp.minimum(top + done // widest, bottom - 1), jnp.minimum(left + done % widest, right - 1)
        place = row * data.shape[3] + column
        value = constant[image, place]
        better = (value > state[0]) | (done == 0)
        return jnp.where(better, value, state[0]), jnp.where(better, place[..., None], state[1])

    blank = jnp.zeros_like(constant[image, top + left])
    _, places = lax.fori_loop(0, tallest * widest, visit, (blank, blank.astype("int32")))
    best = pixels[image[..., None], places, jnp.arange(data.shape[1])]
    return _finish(jnp.moveaxis(jnp.where(((bottom > top) & (right > left))[..., None], best, 0), -1, 1), images, data)


@operator("contrib.PSROIPooling")
def PSROIPooling(
    data: Array, rois: Array, spatial_scale: float, output_dim: int, pooled_size: int, group_size: int = 0
) -> Array:
    """Position-sensitive average pooling, giving ``(regions, output_dim, pooled_size, pooled_size)``.

    ``data`` has ``output_dim * group_size**2`` channels, one set for each part of a region. ``group_size`` defaults to
    ``pooled_size``. ``rois`` is as in ``contrib.ROIAlign``, and is rounded before it is scaled.
    """
    images, first, last = _regions(data, rois)
    bins = whole("pooled_size", pooled_size)
    groups = whole("group_size", group_size, 0) or bins
    need_axes("data", data, "batch", whole("output_dim", output_dim) * groups**2, "height", "width")
    start, stop = lax.round(first) * spatial_scale, (lax.round(last) + 1) * spatial_scale
    step = _bin_size(jnp.maximum(stop - start, 0.1), (bins, bins))

    def weights(axis: int) -> Array:
        low, high = _bin_edges(start[:, axis], step[:, axis], bins)
        pixels = jnp.arange(data.shape[2 + axis])
        inside = ((pixels >= low[..., None]) & (pixels < high[..., None])).astype(step.dtype)
        return inside / jnp.maximum(inside.sum(-1, keepdims=True), 1)

    part = jnp.arange(bins) * groups // bins
    maps = data.reshape(len(data), output_dim, groups, groups, *data.shape[2:])[:, :, part[:, None], part]
    return _finish(_weighted_sums(maps, images, weights(0), weights(1)), images, data)


@operator("contrib.DeformablePSROIPooling")
def DeformablePSROIPooling(
    data: Array,
    rois: Array,
    trans: Array | None = None,
    spatial_scale: float | None = None,
    output_dim: int | None = None,
    group_size: int | None = None,
    pooled_size: int | None = None,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.0,
    no_trans: bool = False,
) -> Array:
    """``contrib.PSROIPooling`` with bins that move, giving ``(regions, output_dim, pooled_size, pooled_size)``.

    ``trans`` is ``(regions, 2 * classes, part_size, part_size)``, and is left out with ``no_trans``. Times
    ``trans_std`` it moves each part right and down, in units of its region's size. The classes share the output's
    channels equally, and ``part_size`` defaults to ``pooled_size``. A bin is the mean of those of its
    ``sample_per_part**2`` bilinear samples that are in the image.
    """
    if spatial_scale is None or output_dim is None or group_size is None or pooled_size is None:
        raise ValueError("spatial_scale, output_dim, group_size and pooled_size have no defaults. Give all four.")
    images, first, last = _regions(data, rois)
    bins, groups = whole("pooled_size", pooled_size), whole("group_size", group_size)
    parts, count = whole("part_size", part_size, 0) or bins, whole("sample_per_part", sample_per_part)
    need_axes("data", data, "batch", whole("output_dim", output_dim) * groups**2, "height", "width")
    need_if("trans", trans, not no_trans, "no_trans")
    if trans is None:
        trans = jnp.zeros((len(rois), 2, parts, parts), first.dtype)
    need_axes("trans", trans, len(rois), "2 * classes", parts, parts)
    classes, odd = divmod(trans.shape[1], 2)
    if odd or not classes or output_dim % classes:
        raise ValueError(f"trans needs 2 channels for each class, and classes that divide output_dim, {output_dim}.")
    start = lax.round(first) * spatial_scale - 0.5
    extent = jnp.maximum((lax.round(last) + 1) * spatial_scale - 0.5 - start, 0.1)
    step = _bin_size(extent, (bins, bins))
    numbers = np.arange(bins, dtype=step.dtype)
    part, group = (numbers / bins * parts).astype("int32"), np.arange(bins) * groups // bins
    moves = widened(trans).reshape(len(rois), classes, 2, parts, parts)[..., part[:, None], part] * trans_std
    maps = jnp.moveaxis(data.reshape(len(data), classes, output_dim // classes, groups, groups, *data.shape[2:]), 2, -1)

    # The axes of the samples are class, the bin's row and column, and the sample's row and column.
    def pool(region: tuple[Array, ...]) -> Array:
        image, start, extent, step, moves = region

        def samples(axis: int) -> tuple[Array, Array]:
            corner = np.expand_dims(numbers, 1 - axis) * step[axis] + start[axis] + moves[:, 1 - axis] * extent[axis]
            within = jnp.arange(count, dtype=step.dtype) * quotient(step[axis], jnp.asarray(count, step.dtype))
            position, size = corner[..., None, None] + jnp.expand_dims(within, 1 - axis), data.shape[2 + axis]
            held = jnp.clip(position, 0, size - 1)
            held = jnp.where(held == jnp.floor(held), lax.stop_gradient(held), held)  # MXNet has no slope at a pixel
            return held, (position >= -0.5) & (position <= size - 0.5)

        (y, y_inside), (x, x_inside) = samples(0), samples(1)
        which = (index[..., None, None] for index in np.ix_(np.arange(classes), group, group))
        inside = (y_inside & x_inside)[..., None]
        total = jnp.where(inside, interpolate(maps, (image, *map(jnp.asarray, which)), y, x), 0).sum((3, 4))
        return jnp.moveaxis(total / jnp.maximum(inside.sum((3, 4)), 1), -1, 1).reshape(output_dim, bins, bins)

    return _finish(_each_region(pool, (images, start, extent, step, moves)), images, data)
