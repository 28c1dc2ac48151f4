"""Transforms that move pixels. A size is ``(width, height)``, or one number for a square.

``interpolation`` is OpenCV's method: 0 nearest, 1 linear, 2 cubic, 3 area or 4 Lanczos.
"""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .... import image
from ...._core import on_nd
from ....block import Block, HybridBlock


def _pair(size: Any) -> Any:
    return (size, size) if isinstance(size, numbers.Real) else size


class Resize(HybridBlock):
    """Resize ``([batch,] height, width, channels)``. With ``keep_ratio``, one number is the shorter side."""

    def __init__(self, size: int | Sequence[int], keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size = size
        self._keep = keep_ratio
        self._interpolation = interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.resize(x, self._size, self._keep, self._interpolation)


class CropResize(HybridBlock):
    """Take a rectangle of ``([batch,] height, width, channels)``, and resize it if ``size`` is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: int | Sequence[int] | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__()
        self._box = (x, y, width, height)
        self._size = size
        self._interpolation = interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        part = F.image.crop(x, *self._box)
        return part if self._size is None else F.image.resize(part, self._size, False, self._interpolation)


class CenterCrop(Block):
    """Take the middle of ``(height, width, channels)``, and enlarge it if the image is smaller than ``size``."""

    def __init__(self, size: int | Sequence[int], interpolation: int = 1) -> None:
        super().__init__()
        self._args = (_pair(size), interpolation)

    @on_nd
    def forward(self, x: Any) -> Any:
        return image.center_crop(x, *self._args)[0]


class RandomResizedCrop(Block):
    """Take a random part of ``(height, width, channels)``, and resize it. It draws from Python's ``random``.

    ``scale`` is the range of the part's share of the area, and ``ratio`` the range of its width over its height.
    """

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__()
        self._args = (_pair(size), scale, ratio, interpolation)

    @on_nd
    def forward(self, x: Any) -> Any:
        return image.random_size_crop(x, *self._args)[0]


class RandomFlipLeftRight(HybridBlock):
    """Reverse the columns of ``([batch,] height, width, channels)`` half of the time, following ``mx.random.seed``."""

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_left_right(x)


class RandomFlipTopBottom(HybridBlock):
    """Reverse the rows of ``([batch,] height, width, channels)`` half of the time, following ``mx.random.seed``."""

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_top_bottom(x)


class Rotate(Block):
    """Turn float32 ``([batch,] channels, height, width)`` as ``image.imrotate`` does."""

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__()
        self._args = (rotation_degrees, zoom_in, zoom_out)

    @on_nd
    def forward(self, x: Any) -> Any:
        return image.imrotate(x, *self._args)


class RandomRotation(Block):
    """With probability ``rotate_with_proba``, apply ``image.random_rotate``. It draws from ``numpy.random``."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        low, high = angle_limits
        if low >= high:
            raise ValueError(f"angle_limits must be (lower, higher), not {angle_limits}.")
        if not 0 <= rotate_with_proba <= 1:
            raise ValueError(f"rotate_with_proba must be between 0 and 1, not {rotate_with_proba}.")
        self._args = (angle_limits, zoom_in, zoom_out)
        self._rotate_with_proba = rotate_with_proba

    @on_nd
    def forward(self, x: Any) -> Any:
        return x if np.random.random() > self._rotate_with_proba else image.random_rotate(x, *self._args)
