"""Resizing, cropping, padding and rotating. Sizes are ``(width, height)``, and images ``(height, width, channels)``.

Random choices come from Python's ``random``, and angles from ``numpy.random``, in the order that MXNet makes them.
"""

from __future__ import annotations

import math
import numbers
import random
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import call_on_host
from .._errors import OperatorError, UsageError
from ..nd import NDArray
from ..ops import AREA, CUBIC, LINEAR, OPERATORS
from ._arithmetic import constant, require_array, rotate, window

Size = Sequence[int]
Crop = tuple[NDArray, tuple[int, int, int, int]]

_BY_SIZE, _AT_RANDOM = 9, 10


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """One of OpenCV's five methods. ``sizes`` is the old height and width, then the new."""
    if interp == _AT_RANDOM:
        return random.randint(0, 4)
    if interp == _BY_SIZE:
        if not sizes:
            return CUBIC
        old_height, old_width, height, width = sizes
        if height > old_height and width > old_width:
            return CUBIC
        return AREA if height < old_height and width < old_width else LINEAR
    if interp not in range(5):
        raise OperatorError(f"interp must be from 0 to 4, 9 to choose by size or 10 to choose at random, not {interp}.")
    return interp


def _size_of(src: Any) -> tuple[int, int]:
    if not hasattr(src, "shape"):
        require_array(src)
    if len(src.shape) != 3:
        raise OperatorError(f"The image must be (height, width, channels), but its shape is {src.shape}.")
    return src.shape[1], src.shape[0]


def imresize(src: NDArray, w: int, h: int, interp: int = 1, out: NDArray | None = None) -> NDArray:
    """Resize to ``(h, w, channels)`` as OpenCV does.

    ``interp`` is 0 for nearest, 1 linear, 2 cubic, 3 area and 4 Lanczos. 9 takes cubic to enlarge, area to shrink and
    otherwise linear, and 10 takes any at random.
    """
    interp = _get_interp_method(interp, (*_size_of(src)[::-1], h, w))
    return call_on_host(NDArray, OPERATORS["_internal._cvimresize"], src, w, h, interp, out=out)


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize so that the shorter side is ``size``."""
    sides = _size_of(src)
    width, height = (size * side // max(min(sides), 1) for side in sides)
    return imresize(src, width, height, interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """``size``, shrunk in proportion if it does not fit in ``src_size``."""
    width: float = size[0]
    height: float = size[1]
    if height > src_size[1]:
        width, height = width * src_size[1] / height, src_size[1]
    if width > src_size[0]:
        width, height = src_size[0], height * src_size[0] / width
    return int(width), int(height)


def copyMakeBorder(
    src: NDArray,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0.0,
    values: Sequence[float] = (),
    out: NDArray | None = None,
) -> NDArray:
    """Add margins of so many pixels.

    By ``type``, the row ``abc`` continues to the right as 0: the colour ``values``, or else the grey ``value``;
    1: ``ccc``; 2: ``cba``; 3: ``abc``; 4: ``bab``.
    """
    op = OPERATORS["_internal._cvcopyMakeBorder"]
    return call_on_host(NDArray, op, src, top, bot, left, right, type, value, values, out=out)


def fixed_crop(src: Any, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> Any:
    """``src[y0 : y0 + h, x0 : x0 + w]``, resized to ``size`` if that is given."""
    rows, columns = (y0, y0 + h), (x0, x0 + w)
    part: Any = src[slice(*rows), slice(*columns)] if isinstance(src, np.ndarray) else window(src, rows, columns)
    if 0 in part.shape:
        raise OperatorError(f"The crop x0={x0}, y0={y0}, w={w}, h={h} holds nothing of an image of shape {src.shape}.")
    return part if size is None or size == (w, h) else imresize(part, size[0], size[1], interp)


def _crop_anywhere(src: NDArray, width: int, height: int, size: Size, interp: int) -> Crop:
    box = random.randint(0, src.shape[1] - width), random.randint(0, src.shape[0] - height), width, height
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: NDArray, size: Size, interp: int = 2) -> Crop:
    """A part of ``size`` from anywhere, and its ``(x, y, width, height)``. A smaller image's part is enlarged."""
    return _crop_anywhere(src, *scale_down(_size_of(src), size), size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> Crop:
    """The middle part of ``size``, and its ``(x, y, width, height)``. A smaller image's part is enlarged."""
    width, height = scale_down(_size_of(src), size)
    box = (src.shape[1] - width) // 2, (src.shape[0] - height) // 2, width, height
    return fixed_crop(src, *box, size, interp), box


def _renamed_area(area: Any, kwargs: dict[str, Any]) -> Any:
    if unknown := kwargs.keys() - {"min_area"}:
        raise UsageError(f"A crop of random size has no argument {min(unknown)!r}.")
    if kwargs:
        warnings.warn("min_area is now called area.", DeprecationWarning, stacklevel=3)
    return kwargs.get("min_area", area)


def random_size_crop(
    src: NDArray, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, **kwargs: Any
) -> Crop:
    """A part of random area and shape, resized to ``size``, and its ``(x, y, width, height)``.

    ``area`` is the range of its share of the image, or the least share, and ``ratio`` the range of its width over its
    height. If ten tries do not fit, this is ``center_crop``.
    """
    area = _renamed_area(area, kwargs)
    least, most = (float(area), 1.0) if isinstance(area, numbers.Real) else area
    full_width, full_height = _size_of(src)
    for _ in range(10):
        pixels = random.uniform(least, most) * (full_width * full_height)
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        width, height = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < width <= full_width and 0 < height <= full_height:
            return _crop_anywhere(src, width, height, size, interp)
    return center_crop(src, size, interp)


def imrotate(src: NDArray, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """Turn float32 ``([batch,] channels, height, width)`` anticlockwise. A batch may have an angle for each image.

    The corners are filled with zeros. ``zoom_in`` enlarges until none show, and ``zoom_out`` shrinks until all fits.
    """
    require_array(src)
    if zoom_in and zoom_out:
        raise ValueError("Choose zoom_in or zoom_out, not both.")
    if src.dtype != np.float32:
        raise TypeError(f"Only float32 images can be rotated, not {np.dtype(src.dtype)}. Put ToTensor first.")
    if src.ndim not in (3, 4):
        raise ValueError(f"The image must be ([batch,] channels, height, width), but its shape is {src.shape}.")
    if not isinstance(rotation_degrees, numbers.Real):
        if src.ndim == 3:
            raise TypeError(f"One image takes a number as rotation_degrees, not {type(rotation_degrees).__name__}.")
        rotation_degrees = constant(rotation_degrees, src)
        if rotation_degrees.size != len(src):
            raise ValueError(f"There are {len(src)} images, but {rotation_degrees.size} angles.")
    return rotate(src, rotation_degrees, zoom_in, zoom_out)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """``imrotate`` by an angle between the two limits, drawn anew for each image."""
    require_array(src)
    low, high = angle_limits
    return imrotate(src, np.random.uniform(low, high, len(src) if src.ndim == 4 else None), zoom_in, zoom_out)
