"""Transforms that change the values of pixels. The random ones follow ``mx.random.seed``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...._core import is_on_host
from ...._errors import UsageError
from ....block import HybridBlock
from ....image import cast


class Cast(HybridBlock):
    """Convert to ``dtype``."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return cast(x, self._dtype) if is_on_host(x) else F.cast(x, self._dtype)


class ToTensor(HybridBlock):
    """Turn ``([batch,] height, width, channels)`` in 0 to 255 into float32 ``([batch,] channels, height, width)`` in 0
    to 1."""

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.to_tensor(x)


class Normalize(HybridBlock):
    """``(x - mean) / std`` on ``([batch,] channels, height, width)``; each is one number, or one per channel."""

    def __init__(self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> None:
        super().__init__()
        self._mean = mean
        self._std = std

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.normalize(x, self._mean, self._std)


def _spread(name: str, spread: float) -> float:
    if spread < 0:
        raise UsageError(f"{name} is how far to go either way, so it cannot be {spread}.")
    return spread


def _around_one(name: str, spread: float) -> tuple[float, float]:
    return max(0, 1 - _spread(name, spread)), 1 + spread


class RandomBrightness(HybridBlock):
    """Multiply by a factor within ``1 ± brightness``, and at least 0."""

    def __init__(self, brightness: float) -> None:
        super().__init__()
        self._args = _around_one("brightness", brightness)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_brightness(x, *self._args)


class RandomContrast(HybridBlock):
    """Scale the distance from the mean grey by a factor within ``1 ± contrast``, and at least 0."""

    def __init__(self, contrast: float) -> None:
        super().__init__()
        self._args = _around_one("contrast", contrast)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_contrast(x, *self._args)


class RandomSaturation(HybridBlock):
    """Scale the distance from each pixel's grey by a factor within ``1 ± saturation``, and at least 0."""

    def __init__(self, saturation: float) -> None:
        super().__init__()
        self._args = _around_one("saturation", saturation)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_saturation(x, *self._args)


class RandomHue(HybridBlock):
    """Go round the colour wheel by up to ``hue`` turns either way."""

    def __init__(self, hue: float) -> None:
        super().__init__()
        self._args = _around_one("hue", hue)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_hue(x, *self._args)


class RandomColorJitter(HybridBlock):
    """Jitter brightness, contrast, saturation and hue, in a random order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__()
        names = ("brightness", "contrast", "saturation", "hue")
        self._args = tuple(map(_spread, names, (brightness, contrast, saturation, hue)))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_color_jitter(x, *self._args)


class RandomLighting(HybridBlock):
    """Add ImageNet's principal colours, for pixels in 0 to 255, in normal amounts of standard deviation ``alpha``."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = _spread("alpha", alpha)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_lighting(x, self._alpha)
