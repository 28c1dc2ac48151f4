"""Operators that prepare images for a network.

Unless it says otherwise, each takes ``([batch,] height, width, channels)``, and a random one draws once for the whole
batch. All of them also run on NumPy arrays, which ``nd/_host.py`` relies on.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from . import colours
from ._interpolation import resized
from ._layer_inputs import along, widened
from ._pixels import Pixels, floating, namespace, need_image, saturated, switch, uniforms
from ._registry import Array, Key, Scalar, Shape, operator

_Change = Callable[[Pixels, Pixels], Pixels]
# OpenCV's border types from 1 on, as NumPy names them.
_BORDERS = {1: "edge", 2: "symmetric", 3: "wrap", 4: "reflect"}


@operator("image.to_tensor")
def to_tensor(data: Array) -> Array:
    """Turn ``([batch,] height, width, channels)`` in 0 to 255 into float32 ``([batch,] channels, height, width)`` in 0
    to 1."""
    need_image(data)
    return namespace(data).moveaxis(data, -1, -3).astype("float32") / 255


@operator("image.normalize")
def normalize(data: Array, mean: Shape = (0.0,), std: Shape = (1.0,)) -> Array:
    """``(data - mean) / std`` on ``([batch,] channels, height, width)``; each is one number, or one per channel."""
    need_image(data, "channels, height, width")
    wide, channels = widened(data), data.shape[-3]
    for name, values in (("mean", mean), ("std", std)):
        if len(values) not in (1, channels):
            raise ValueError(f"{name} must be one number, or one for each of the {channels} channels, not {values}.")
    shift, spread = (np.array(values, wide.dtype).reshape(along(data.ndim - 3, data.ndim)) for values in (mean, std))
    return ((wide - shift) / spread).astype(data.dtype)


@operator("image.crop")
def crop(data: Array, x: int, y: int, width: int, height: int) -> Array:
    """The rectangle whose top left pixel is in column ``x`` and row ``y``."""
    need_image(data)
    if not (0 <= x < x + width <= data.shape[-2] and 0 <= y < y + height <= data.shape[-3]):
        raise ValueError(f"x={x}, y={y}, width={width} and height={height} must give a rectangle inside the image.")
    return data[..., y : y + height, x : x + width, :]


@operator("image.resize")
def resize(data: Array, size: Shape, keep_ratio: bool = False, interp: int = 1) -> Array:
    """Resize to ``size``, ``(width, height)``. One number gives a square, or with ``keep_ratio`` the shorter side.

    ``interp`` is OpenCV's method: 0 nearest, 1 linear, 2 cubic, 3 area or 4 Lanczos.
    """
    need_image(data)
    if len(size) not in (1, 2):
        raise ValueError(f"size must be one number or (width, height), not {size}.")
    width, height = size[0], size[-1]
    if keep_ratio and len(size) == 1 and (shorter := min(data.shape[-3:-1])):
        height, width = (side * size[0] // shorter for side in data.shape[-3:-1])
    return resized(data, width, height, interp)


@operator("_internal._cvimresize")
def imresize(src: Array, w: int, h: int, interp: int = 1) -> Array:
    """``image.resize`` to ``(w, h)``."""
    return resize(src, (w, h), interp=interp)


@operator("_internal._cvcopyMakeBorder")
def copy_make_border(
    src: Array, top: int, bot: int, left: int, right: int, type: int = 0, value: float = 0.0, values: Shape = ()
) -> Array:
    """Add margins. ``mx.image.copyMakeBorder`` describes the arguments."""
    need_image(src)
    if min(top, bot, left, right) < 0:
        raise ValueError(f"margins cannot be negative, and they are {top, bot, left, right}.")
    xp, channels = namespace(src), src.shape[-1]
    margins = [(0, 0)] * (src.ndim - 3) + [(top, bot), (left, right), (0, 0)]
    if type in _BORDERS:
        return xp.pad(src, margins, _BORDERS[type])
    if type != 0:
        raise ValueError(f"type must be 0 (constant), 1 (replicate), 2 (reflect), 3 (wrap) or 4 (mirror), not {type}.")
    colour = np.array((values or (value,) * 3) + (0,) * channels, "float64")[:channels]
    inside = xp.pad(xp.ones((*src.shape[-3:-1], 1), bool), margins[-3:])
    return xp.where(inside, xp.pad(src, margins), saturated(colour, src.dtype, rounded=True))


@operator("image.flip_left_right")
def flip_left_right(data: Array) -> Array:
    """Reverse the order of the columns."""
    need_image(data)
    return data[..., ::-1, :]


@operator("image.flip_top_bottom")
def flip_top_bottom(data: Array) -> Array:
    """Reverse the order of the rows."""
    need_image(data)
    return data[..., ::-1, :, :]


def _half_the_time(flip: Callable[[Array], Array], data: Array, key: Key) -> Array:
    need_image(data)
    return switch(uniforms(key, 1)[0] < 0.5, [lambda same: same, flip], data)


@operator("image.random_flip_left_right")
def random_flip_left_right(data: Array, *, key: Key) -> Array:
    """Reverse the order of the columns, half of the time."""
    return _half_the_time(flip_left_right, data, key)


@operator("image.random_flip_top_bottom")
def random_flip_top_bottom(data: Array, *, key: Key) -> Array:
    """Reverse the order of the rows, half of the time."""
    return _half_the_time(flip_top_bottom, data, key)


def _recoloured(change: _Change, amount: Pixels, data: Array) -> Array:
    colours.need_colours(data)
    return saturated(change(floating(data), amount), data.dtype)


def _between(change: _Change, data: Array, low: Scalar, high: Scalar, key: Key) -> Array:
    return _recoloured(change, low + (high - low) * uniforms(key, 1)[0], data)


@operator("image.random_brightness")
def random_brightness(data: Array, min_factor: Scalar, max_factor: Scalar, *, key: Key) -> Array:
    """Multiply by a factor drawn from the range. Integers stop at their limits."""
    return _between(colours.brightness, data, min_factor, max_factor, key)


@operator("image.random_contrast")
def random_contrast(data: Array, min_factor: Scalar, max_factor: Scalar, *, key: Key) -> Array:
    """Scale the distance from each image's mean grey by a factor drawn from the range."""
    return _between(colours.contrast, data, min_factor, max_factor, key)


@operator("image.random_saturation")
def random_saturation(data: Array, min_factor: Scalar, max_factor: Scalar, *, key: Key) -> Array:
    """Scale the distance from each pixel's grey by a factor drawn from the range."""
    return _between(colours.saturation, data, min_factor, max_factor, key)


@operator("image.random_hue")
def random_hue(data: Array, min_factor: Scalar, max_factor: Scalar, *, key: Key) -> Array:
    """Go round the colour wheel by a number of turns drawn from the range, so that 0 and 1 change nothing."""
    return _between(colours.hue, data, min_factor, max_factor, key)


@operator("image.random_color_jitter")
def random_color_jitter(
    data: Array, brightness: float, contrast: float, saturation: float, hue: float, *, key: Key
) -> Array:
    """Change all four in a random order: the first three by factors in ``1 ± amount``, the hue by ``± hue`` turns."""
    colours.need_colours(data)
    spreads = (brightness, contrast, saturation, hue)
    if min(spreads) < 0:
        raise ValueError(f"brightness, contrast, saturation and hue cannot be negative, and they are {spreads}.")
    changes = ((colours.brightness, 1), (colours.contrast, 1), (colours.saturation, 1), (colours.hue, 0))
    amounts, ranks = uniforms(key, 8).reshape(2, 4)
    steps = [
        functools.partial(_recoloured, change, neutral + spread * (2 * amount - 1))
        for (change, neutral), spread, amount in zip(changes, spreads, amounts, strict=True)
        if spread
    ]
    for index in ranks[: len(steps)].argsort():
        data = switch(index, steps, data)
    return data


@operator("image.adjust_lighting")
def adjust_lighting(data: Array, alpha: Shape) -> Array:
    """Add ImageNet's three principal colours, for pixels in 0 to 255, in the amounts ``alpha``."""
    if len(alpha) != 3:
        raise ValueError(f"alpha must be three numbers, not {alpha}.")
    return _recoloured(colours.lighting, np.array(alpha, "float32"), data)


@operator("image.random_lighting")
def random_lighting(data: Array, alpha_std: Scalar = 0.05, *, key: Key) -> Array:
    """``adjust_lighting`` by normally distributed amounts."""
    xp, (radius, angle) = namespace(data), uniforms(key, 6).reshape(2, 3)
    normal = xp.sqrt(-2 * xp.log(radius)) * xp.cos(2 * math.pi * angle)
    return _recoloured(colours.lighting, alpha_std * normal, data)
