"""Augmenters for detection, which take and give an image, ``(height, width, channels)``, and its objects.

Objects are a NumPy array with rows ``(class, left, top, right, bottom, ...)``, in fractions of the image's size.
Draws come from Python's ``random`` in MXNet's order, so a seed gives its crops.
"""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import nd
from .._errors import UsageError
from ..nd import NDArray
from ._augmenters import Augmenter, CastAug, ForceResizeAug, ResizeAug, colour_steps, plain
from ._geometry import copyMakeBorder, fixed_crop

Labelled: TypeAlias = tuple[NDArray, np.ndarray]


class DetAugmenter:
    """A step that changes an image and its objects. Subclasses define ``__call__``, and pass on their settings."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = plain(kwargs)

    def dumps(self) -> Any:
        """Its name and settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src, label).")


class DetBorrowAug(DetAugmenter):
    """Apply an ``Augmenter`` that moves no box, such as a resize or a change of colour."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"DetBorrowAug needs an image.Augmenter, not {type(augmenter).__name__}. Derive from it.")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        """A list of its name and its augmenter's dump."""
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Apply one of ``aug_list`` at random, or with probability ``skip_prob`` none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__(skip_prob=skip_prob)
        self.aug_list = list(aug_list) if isinstance(aug_list, (list, tuple)) else [aug_list]
        if not all(isinstance(each, DetAugmenter) for each in self.aug_list):
            raise ValueError("aug_list may hold only DetAugmenters. Wrap an Augmenter in DetBorrowAug.")
        self.skip_prob = skip_prob if self.aug_list else 1

    def dumps(self) -> Any:
        """A list of its name and its augmenters' dumps."""
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        if random.random() < self.skip_prob:
            return src, label
        self.aug_list = order = list(self.aug_list)  # a copy, as other threads may be reading the last
        random.shuffle(order)
        return order[0](src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """With probability ``p``, reverse the order of the columns. The boxes change in place."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        if random.random() >= self.p:
            return src, label
        label[:, 1], label[:, 3] = 1 - label[:, 3], 1 - label[:, 1]
        return nd.image.flip_left_right(src), label


def _bounds(name: str, given: Any, above: float) -> Any:
    """A range, or a number as a range of one value."""
    bounds = tuple(given) if np.iterable(given) else (given, given)
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] or bounds[1] <= above:
        raise UsageError(f"{name} must be (least, most), not negative and reaching above {above}, but it is {given}.")
    return bounds


class _Reframing(DetAugmenter):
    def __init__(self, aspect_ratio_range: Any, area_range: Any, max_attempts: int, above: float, **rest: Any) -> None:
        self.aspect_ratio_range = _bounds("aspect_ratio_range", aspect_ratio_range, 0)
        self.area_range = _bounds("area_range", area_range, above)
        self.max_attempts = max_attempts
        self.enabled = True
        super().__init__(
            **{name: vars(self)[name] for name in ("aspect_ratio_range", "area_range", "max_attempts")}, **rest
        )

    def _draw_ratio(self, pixels: int) -> tuple[float, int, int]:
        """A width for each unit of height, and the heights that give the least and the most area with it."""
        ratio = random.uniform(*self.aspect_ratio_range)
        low, high = (round(math.sqrt(area * pixels / ratio)) for area in self.area_range)
        return ratio, low, high


def _height_within(low: int, high: int) -> int:
    return random.randint(low, high) if low < high else high


def _areas(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[:, 2:] - boxes[:, :2], 0).prod(1)


class DetRandomCropAug(_Reframing):
    """Take a random part of the image, or all of it if none of ``max_attempts`` suits.

    Args:
        min_object_covered: The part must hold more than this share of each object that it touches, and touch one.
        aspect_ratio_range, area_range: Bounds on its width over its height, and on its share of the image.
        min_eject_coverage: An object stays in the labels if the part holds more than this share of it.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        shares = {"min_object_covered": min_object_covered, "min_eject_coverage": min_eject_coverage}
        super().__init__(aspect_ratio_range, area_range, max_attempts, 0, **shares)
        self.min_object_covered = min_object_covered
        self.min_eject_coverage = min_eject_coverage

    def _draw_size(self, width: int, height: int) -> tuple[int, int] | None:
        ratio, low, high = self._draw_ratio(width * height)
        least, most = (area * height * width for area in self.area_range)
        if round(high * ratio) > width:
            high = int((width + 0.4999999) / ratio)
        rows = _height_within(low, min(high, height))
        rows += rows * round(rows * ratio) < least  # rounding may have crossed a bound
        rows -= rows * round(rows * ratio) > most
        columns = round(rows * ratio)
        return (columns, rows) if least <= rows * columns <= most and columns <= width and rows <= height else None

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        height, width = src.shape[:2]
        boxes = label[:, 1:5].astype(np.result_type(label, np.float32))
        areas = _areas(boxes)
        for _ in range(self.max_attempts if self.enabled else 0):
            if (size := self._draw_size(width, height)) is None:
                continue
            y, x = random.randint(0, height - size[1]), random.randint(0, width - size[0])
            if math.prod(size) < 2:
                continue
            start, extent = (
                np.tile(np.divide(pair, (width, height)), 2).astype(boxes.dtype) for pair in ((x, y), size)
            )
            moved = np.clip((boxes - start) / extent, 0, 1)
            held = _areas(moved) * extent[0] * extent[1] / np.where(areas > 0, areas, 1)
            touched = held[(held > 0) & (areas * width * height > 2)]  # a speck has no say
            kept = held > max(self.min_eject_coverage, 0)
            if touched.size and touched.min() > self.min_object_covered and kept.any():
                return fixed_crop(src, x, y, *size), np.hstack([label[:, :1], moved, label[:, 5:]])[kept]
        return src, label


class DetRandomPadAug(_Reframing):
    """Put the image anywhere on a larger one of the colour ``pad_val``, unless none of ``max_attempts`` holds it.

    ``aspect_ratio_range`` bounds the new width over the new height, and ``area_range`` the new area over the old.
    """

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        super().__init__(aspect_ratio_range, area_range, max_attempts, 1, pad_val=pad_val)
        self.pad_val = pad_val

    def __call__(self, src: NDArray, label: np.ndarray) -> Labelled:
        height, width, channels = src.shape
        for _ in range(self.max_attempts if self.enabled else 0):
            ratio, low, high = self._draw_ratio(width * height)
            if round(low * ratio) < width:
                low = int((width + 0.499999) / ratio)
            rows = _height_within(max(low, height), high)
            columns = round(rows * ratio)
            if min(rows - height, columns - width) < 2:
                continue
            y, x = random.randint(0, rows - height), random.randint(0, columns - width)
            label = label.astype(np.result_type(label, np.float32))
            label[:, 1:5:2] = (label[:, 1:5:2] * width + x) / columns
            label[:, 2:5:2] = (label[:, 2:5:2] * height + y) / rows
            colour = tuple(self.pad_val) if np.iterable(self.pad_val) else (self.pad_val,) * channels
            return copyMakeBorder(src, y, rows - height - y, x, columns - width - x, values=colour), label
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among random crops. An option that is a list has a value for each, and any other holds for all."""
    options = (min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts)
    lists = [option if isinstance(option, list) else [option] for option in options]
    count = max(map(len, lists))
    if any(len(each) not in (1, count) for each in lists):
        raise UsageError(f"Each list of options needs a value for all {count} crops. Write a range as a tuple.")
    crops = [DetRandomCropAug(*(each[i % len(each)] for each in lists)) for i in range(count)]
    return DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual augmenters, which end in a float32 image of the size in ``data_shape``, ``(channels, height, width)``.

    They resize the shorter side, crop, mirror, pad, stretch to that size, change colours and normalize. ``rand_crop``
    and ``rand_pad`` are probabilities, and the last six options are the crop's and the padding's. The others are as in
    ``CreateAugmenter``.
    """
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        crop = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*crop, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        pad = DetRandomPadAug(aspect_ratio_range, (1.0, _bounds("area_range", area_range, 1)[1]), max_attempts, pad_val)
        steps.append(DetRandomSelectAug(pad, 1 - rand_pad))
    last = [ForceResizeAug((data_shape[2], data_shape[1]), inter_method), CastAug()]
    last += colour_steps(brightness, contrast, saturation, hue, pca_noise, rand_gray, mean, std)
    return [*steps, *map(DetBorrowAug, last)]
