"""Augmenters: callable steps that take and give an image, ``(height, width, channels)``.

They draw from Python's ``random``, and ``LightingAug`` from ``numpy.random``. Those that scale or shift colours change
a float image in place, as MXNet's do, and give float32 for an integer one.
"""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import nd
from .._errors import UsageError
from ..nd import NDArray
from ..ops import EIGENVALUES, EIGENVECTORS, LUMA
from ._arithmetic import cast, color_normalize, constant, jitter, mix_channels, overwrite
from ._geometry import Size, _renamed_area, center_crop, imresize, random_crop, random_size_crop, resize_short


def plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Settings with their arrays as lists, for JSON."""
    return {
        name: np.asarray(value).tolist() if isinstance(value, (NDArray, np.ndarray, np.generic)) else value
        for name, value in settings.items()
    }


class Augmenter:
    """A step that changes an image. Subclasses define ``__call__``, and pass on their settings for ``dumps``."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = plain(kwargs)

    def dumps(self) -> Any:
        """Its name and settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src).")


class _Several(Augmenter):
    def __init__(self, ts: list[Augmenter]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        """A list of its name and its augmenters' dumps."""
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for augmenter in self._in_order():
            src = augmenter(src)
        return src

    def _in_order(self) -> list[Augmenter]:
        return self.ts


class SequentialAug(_Several):
    """Apply the augmenters ``ts`` in order."""


class RandomOrderAug(_Several):
    """Apply the augmenters ``ts`` in a new order each time."""

    def _in_order(self) -> list[Augmenter]:
        # Each shuffle starts from the last, as in MXNet, but on a copy, since other threads may be going through it.
        order = list(self.ts)
        random.shuffle(order)
        self.ts = order
        return order


class _ToSize(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size = size
        self.interp = interp


class ResizeAug(_ToSize):
    """Resize so that the shorter side is ``size``."""

    def __call__(self, src: NDArray) -> NDArray:
        return resize_short(src, self.size, self.interp)


class ForceResizeAug(_ToSize):
    """Resize to ``size``, ``(width, height)``, whatever the proportions."""

    def __call__(self, src: NDArray) -> NDArray:
        return imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_ToSize):
    """Take a part of ``size``, ``(width, height)``, from anywhere."""

    def __call__(self, src: NDArray) -> NDArray:
        return random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_ToSize):
    """Take the middle part of ``size``, ``(width, height)``."""

    def __call__(self, src: NDArray) -> NDArray:
        return center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Apply ``random_size_crop``."""

    def __init__(self, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, **kwargs: Any) -> None:
        super().__init__(size=size, area=area, ratio=ratio, interp=interp)
        self.size = size
        self.area = _renamed_area(area, kwargs)
        self.ratio = ratio
        self.interp = interp

    def __call__(self, src: NDArray) -> NDArray:
        return random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _jittered(src: NDArray, quality: str, spread: float) -> NDArray:
    return overwrite(src, jitter(src, quality, 1 + random.uniform(-spread, spread)))


class BrightnessJitterAug(Augmenter):
    """Multiply by a factor within ``1 ± brightness``."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, "brightness", self.brightness)


class ContrastJitterAug(Augmenter):
    """Scale the distance from the mean grey by a factor within ``1 ± contrast``."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, "contrast", self.contrast)


class SaturationJitterAug(Augmenter):
    """Scale the distance from each pixel's grey by a factor within ``1 ± saturation``."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, "saturation", self.saturation)


class HueJitterAug(Augmenter):
    """Rotate colours in YIQ space by up to ``hue`` half turns either way."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue
        self.tyiq = np.array([LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
        self.ityiq = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])

    def __call__(self, src: NDArray) -> NDArray:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        matrix = self.ityiq @ np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ self.tyiq
        return mix_channels(src, constant(matrix.T, src))


class ColorJitterAug(RandomOrderAug):
    """Jitter brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        spreads = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(spread) for kind, spread in spreads.items() if spread > 0])


class LightingAug(Augmenter):
    """Add the colours in the columns of ``eigvec``, each times its ``eigval`` and a normal draw of ``alphastd``."""

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd = alphastd
        self.eigval = eigval
        self.eigvec = eigvec

    def __call__(self, src: NDArray) -> NDArray:
        amounts = np.random.normal(0, self.alphastd, 3) * np.asarray(self.eigval)
        return color_normalize(src, -np.asarray(self.eigvec) @ amounts)


class ColorNormalizeAug(Augmenter):
    """Apply ``color_normalize``."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (x if x is None or isinstance(x, NDArray) else nd.array(x) for x in (mean, std))

    def __call__(self, src: NDArray) -> NDArray:
        return color_normalize(src, self.mean, self.std)


class _Sometimes(Augmenter):
    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p


class RandomGrayAug(_Sometimes):
    """With probability ``p``, make all three channels grey."""

    def __call__(self, src: NDArray) -> NDArray:
        if random.random() >= self.p:
            return src
        return mix_channels(src, constant([[0.21] * 3, [0.72] * 3, [0.07] * 3], src))


class HorizontalFlipAug(_Sometimes):
    """With probability ``p``, reverse the order of the columns."""

    def __call__(self, src: NDArray) -> NDArray:
        return nd.image.flip_left_right(src) if random.random() < self.p else src


class CastAug(Augmenter):
    """Convert to the dtype ``typ``."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return cast(src, self.typ)


def _per_channel(name: str, values: Any, of_imagenet: list[float]) -> Any:
    if values is True:
        return nd.array(of_imagenet)
    if values is not None and np.shape(values)[:1] not in ((1,), (3,)):
        raise UsageError(f"{name} must be True for ImageNet's, None, or an array of 1 or 3 numbers, not {values!r}.")
    return values


def mean_and_std(mean: Any, std: Any) -> tuple[Any, Any]:
    """The two, checked, with ImageNet's for True."""
    return _per_channel("mean", mean, [123.68, 116.28, 103.53]), _per_channel("std", std, [58.395, 57.12, 57.375])


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual augmenters, which end in a float32 image of the size in ``data_shape``, ``(channels, height, width)``.

    They resize the shorter side, crop, mirror, change colours and normalize. Zero or None leaves a step out, and
    ``mean=True`` and ``std=True`` take ImageNet's.
    """
    if rand_resize and not rand_crop:
        raise UsageError("rand_resize=True needs rand_crop=True.")
    size = (data_shape[2], data_shape[1])
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return [*steps, CastAug(), *colour_steps(brightness, contrast, saturation, hue, pca_noise, rand_gray, mean, std)]


def colour_steps(
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    pca_noise: float,
    rand_gray: float,
    mean: Any,
    std: Any,
) -> list[Augmenter]:
    """The augmenters that change colours and normalize."""
    steps: list[Augmenter] = []
    if brightness or contrast or saturation:
        steps.append(ColorJitterAug(brightness, contrast, saturation))
    if hue:
        steps.append(HueJitterAug(hue))
    if pca_noise > 0:
        steps.append(LightingAug(pca_noise, np.array(EIGENVALUES), np.array(EIGENVECTORS)))
    if rand_gray > 0:
        steps.append(RandomGrayAug(rand_gray))
    mean, std = mean_and_std(mean, std)
    if mean is not None or std is not None:
        steps.append(ColorNormalizeAug(mean, std))
    return steps
