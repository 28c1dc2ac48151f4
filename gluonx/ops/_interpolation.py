"""Resizing and rotating images, on NumPy and JAX arrays alike.

OpenCV's resizing is separable: along an axis, each new pixel is a weighted sum of a few old ones, its *taps*. Only the
area method widens them when shrinking, so unlike Pillow's and ``jax.image``'s the others do not antialias.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ._numbers import working_float
from ._pixels import Pixels, floating, namespace, saturated

NEAREST, LINEAR, CUBIC, AREA, LANCZOS = range(5)
# For bytes, OpenCV keeps weights as multiples of 1 / 2048.
_STEPS = 2048

# Positions and weights, both (taps, new size).
_Taps = tuple[np.ndarray, np.ndarray]


def resized(data: Pixels, width: int, height: int, interp: int) -> Pixels:
    """``(..., height, width, channels)`` as ``cv2.resize`` gives it."""
    if interp not in range(5):
        raise ValueError(f"interp must be 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos), not {interp}.")
    if not all(isinstance(size, int) and size > 0 for size in (width, height)):
        raise ValueError(f"the new width and height must be positive integers, not {width} and {height}.")
    if 0 in data.shape[-3:]:
        raise ValueError("an empty image cannot be resized.")
    xp = namespace(data)
    *batch, old_height, old_width, channels = data.shape
    if (old_height, old_width) == (height, width):
        return data
    shrinks = height <= old_height and width <= old_width
    rows, row_weights = _taps(old_height, height, interp, shrinks)
    columns, column_weights = _taps(old_width, width, interp, shrinks)
    if interp == NEAREST:
        return xp.take(xp.take(data, rows[0], axis=-3), columns[0], axis=-2)
    # NumPy is slow along a short last axis, so the channels are merged into the width.
    flat = data.reshape(*batch, old_height, old_width * channels)
    columns = (columns[..., None] * channels + np.arange(channels)).reshape(len(columns), -1)
    column_weights = np.repeat(column_weights, channels, axis=1)
    row_weights = row_weights[..., None]
    is_bytes, averages = data.dtype == np.uint8, interp == AREA and shrinks
    if is_bytes and not averages:
        row_weights, column_weights = np.rint(row_weights * _STEPS), np.rint(column_weights * _STEPS)
    if is_bytes and not averages and interp in (LINEAR, AREA):
        result = _linear_in_fixed_point(flat, (rows, row_weights), (columns, column_weights))
    else:
        dtype = working_float(data.dtype)
        result = _weighted(_weighted(flat, (rows, row_weights), -2, dtype), (columns, column_weights), -1, dtype)
        if is_bytes and not averages:
            result = result / _STEPS**2
        elif is_bytes and (old_height, old_width) == (2 * height, 2 * width):
            result = xp.floor(result + 0.5)  # only when halving does OpenCV round ties upwards
        result = saturated(result, data.dtype, rounded=True)
    return result.reshape(*batch, height, width, channels)


def _weighted(data: Pixels, taps: _Taps, axis: int, dtype: Any) -> Pixels:
    xp = namespace(data)
    terms = (
        xp.take(data, positions, axis=axis, mode="clip").astype(dtype, copy=False) * weights.astype(dtype)
        for positions, weights in zip(*taps, strict=True)
    )
    return functools.reduce(xp.add, terms)


def _linear_in_fixed_point(flat: Pixels, rows: _Taps, columns: _Taps) -> Pixels:
    """The shifts drop the same bits as OpenCV's, so the default method gives exactly its bytes."""
    upper, lower = (
        (_weighted(namespace(flat).take(flat, positions, axis=-2), columns, -1, "int32") >> 4) * weights >> 16
        for positions, weights in zip(rows[0], rows[1].astype("int32"), strict=True)
    )
    return ((upper + lower + 2) >> 2).astype("uint8")


def _taps(old: int, new: int, interp: int, shrinks: bool) -> _Taps:
    scale = 1 / (new / old)  # rounded as OpenCV's is, which decides ties between neighbours
    index = np.arange(new)
    first = np.floor(index * scale)
    if interp == NEAREST:
        positions, weights = first[None], np.ones((1, new))
    elif interp == AREA and shrinks:
        positions = first + np.arange(math.ceil(scale) + 1)[:, None]
        overlap = np.minimum(positions + 1, (index + 1) * scale) - np.maximum(positions, index * scale)
        weights = np.where(overlap > 1e-3, overlap, 0) / scale
    else:
        if interp == AREA:
            fraction = np.maximum(index + 1 - (first + 1) * (new / old), 0).astype("float32") % 1
        else:
            first, fraction = np.divmod(((index + 0.5) * scale - 0.5).astype("float32"), 1)
        reach = {CUBIC: 2, LANCZOS: 4}.get(interp, 1)
        offsets = np.arange(1 - reach, reach + 1)[:, None]
        positions, weights = first + offsets, tap_weights(abs(offsets - fraction), interp)
    return positions.clip(0, old - 1).astype("int32"), weights


def tap_weights(distance: np.ndarray, interp: int) -> np.ndarray:
    if interp == CUBIC:  # Keys' spline with a = -0.75
        near, far = (1.25 * distance - 2.25) * distance**2 + 1, -0.75 * (distance - 1) * (distance - 2) ** 2
        return np.where(distance <= 1, near, far)
    if interp == LANCZOS:
        weights = np.sinc(distance) * np.sinc(distance / 4)
        return weights / weights.sum(0)
    return 1 - distance


def rotated(data: Pixels, degrees: Pixels, zoom_in: bool, zoom_out: bool) -> Pixels:
    """``(..., channels, height, width)`` turned anticlockwise by one angle or one each, with zeros around it."""
    xp = namespace(data)
    channels, height, width = data.shape[-3:]
    images = data.reshape(-1, channels, height * width)
    radians = floating(xp.asarray(degrees, data.dtype)).reshape(-1, 1, 1) * (math.pi / 180)
    cos, sin = xp.cos(radians), xp.sin(radians)
    if zoom_in or zoom_out:
        bounds = abs(cos) + abs(sin) * max(height / width, width / height)
        cos, sin = (cos / bounds, sin / bounds) if zoom_in else (cos * bounds, sin * bounds)
    down, across = np.indices((height, width), "float32").reshape(2, -1)
    down, across = down - (height - 1) / 2, across - (width - 1) / 2
    y, x = across * sin + down * cos + (height - 1) / 2, across * cos - down * sin + (width - 1) / 2
    result = 0
    for row, row_weight in _neighbours(y, height):
        for column, column_weight in _neighbours(x, width):
            result = result + xp.take_along_axis(images, row * width + column, axis=-1) * (row_weight * column_weight)
    return xp.reshape(result, data.shape)


def _neighbours(position: Pixels, size: int) -> list[tuple[Pixels, Pixels]]:
    """The pixels on either side of each position, and their weights, which are zero outside the image."""
    xp = namespace(position)
    before = xp.floor(position)
    return [
        (xp.clip(pixel, 0, size - 1).astype("int32"), weight * ((pixel >= 0) & (pixel < size)))
        for pixel, weight in ((before, 1 - (position - before)), (before + 1, position - before))
    ]
