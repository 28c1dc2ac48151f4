"""How ``ImageRecordIter`` changes an image: its options, and the steps in their order. All of it is NumPy on bytes."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from .._errors import OperatorError
from ..ops import AREA, CUBIC, LINEAR, colours, resized, saturated
from ._options import Integers, Options, Shape
from ._pixels import shifted_hls, warped

_BY_SIZE, _AT_RANDOM = 9, 10
_AFFINE = ("max_rotate_angle", "max_shear_ratio", "rotate_list", "max_img_size", "min_img_size")
_SCALES = ("min_random_scale", "max_random_scale")
_CROP_SIZES = ("min_crop_size", "max_crop_size")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation(Options):
    """Makes bytes ``(height, width, channels)`` of any size into bytes of the size in ``data_shape``."""

    data_shape: Shape
    inter_method: int = LINEAR
    fill_value: int = 255
    resize: int = -1
    rotate: int = -1
    rotate_list: Integers = ()
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_img_size: float = 0
    max_img_size: float = 1e10
    pad: int = 0
    rand_crop: bool = False
    min_crop_size: int = -1
    max_crop_size: int = -1
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0

    def __post_init__(self) -> None:
        if len(self.data_shape) != 3 or self.data_shape[0] not in (1, 3, 4):
            raise OperatorError(f"data_shape must be (1, 3 or 4 channels, height, width), not {self.data_shape}.")
        if self.inter_method not in (*range(5), _BY_SIZE, _AT_RANDOM):
            raise OperatorError(f"inter_method must be from 0 to 4, 9 or 10, not {self.inter_method}.")
        if not 0 <= self.fill_value <= 255:
            raise OperatorError(f"fill_value must be from 0 to 255, not {self.fill_value}.")
        for name in ("pad", "max_rotate_angle", "max_shear_ratio", "brightness", "contrast", "saturation", "pca_noise"):
            if getattr(self, name) < 0:
                raise OperatorError(f"{name} cannot be negative, and is {getattr(self, name)}.")
        if self.random_resized_crop and (others := self.changed("rand_crop", *_SCALES, *_CROP_SIZES)):
            raise OperatorError(f"random_resized_crop does the job of {', '.join(others)}. Leave one or the other out.")
        ranges = {"random_scale": (self.min_random_scale, self.max_random_scale), "aspect_ratio": self._aspects}
        if self.random_resized_crop:
            ranges["random_area"] = self.min_random_area, self.max_random_area
        if self.changed(*_CROP_SIZES):
            ranges["crop_size"] = self.min_crop_size, self.max_crop_size
        for name, (least, most) in ranges.items():
            if not 0 <= least <= most or not most or (name == "crop_size" and not least):
                raise OperatorError(f"min_{name} and max_{name} must give a range above 0, not {least} to {most}.")

    @property
    def _aspects(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    def augment(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Resize, warp, pad, crop and change the colours."""
        if self.resize > 0:
            height, width = (self.resize * side // min(image.shape[:2]) for side in image.shape[:2])
            image = self._resized(image, height, width, rng)
        stretches = not self.random_resized_crop and self._aspects != (1, 1)
        if stretches or self.rotate > 0 or self.changed(*_AFFINE, *_SCALES):
            image = self._warped(image, rng)
        if self.pad:
            image = np.pad(image, [(self.pad, self.pad)] * 2 + [(0, 0)], constant_values=self.fill_value)
        image = self._cropped(image, rng)
        if self.changed("brightness", "contrast", "saturation", "random_h", "random_s", "random_l", "pca_noise"):
            image = np.concatenate([self._recoloured(image[..., :3], rng), image[..., 3:]], axis=-1)
        return image

    def _method(self, image: np.ndarray, height: int, width: int, rng: np.random.Generator) -> int:
        if self.inter_method == _AT_RANDOM:
            return int(rng.integers(5))
        if self.inter_method != _BY_SIZE:
            return self.inter_method
        growth = np.sign(height - image.shape[0]) + np.sign(width - image.shape[1])
        return {2: CUBIC, -2: AREA}.get(growth, LINEAR)

    def _resized(self, image: np.ndarray, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        return resized(image, width, height, self._method(image, height, width, rng))

    def _warped(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.rotate_list:
            degrees = rng.choice(self.rotate_list)
        elif self.rotate > 0:
            degrees = self.rotate
        else:
            degrees = rng.integers(-self.max_rotate_angle, self.max_rotate_angle, endpoint=True)
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        shear = rng.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        scale = rng.uniform(self.min_random_scale, self.max_random_scale)
        aspect = 1 if self.random_resized_crop else rng.uniform(*self._aspects)
        # The two stretches have the ratio `aspect` and the mean `scale`.
        stretch = np.diag([1, aspect]) * (2 * scale / (1 + aspect))
        linear = np.array([[1, shear], [0, 1]]) @ stretch @ np.array([[cos, sin], [-sin, cos]])
        old = np.array(image.shape[1::-1], np.float32)
        new = np.maximum(np.minimum(np.float32(scale) * old, self.max_img_size), max(self.min_img_size, 1))
        width, height = map(int, new)
        matrix = np.column_stack([linear, (new - linear @ old) / 2])
        return warped(image, matrix, height, width, self._method(image, height, width, rng), self.fill_value)

    def _cropped(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        _, height, width = self.data_shape
        if self.random_resized_crop and (size := self._random_size(image, rng)):
            return self._resized(_window(image, *size, rng), height, width, rng)
        anywhere = rng if self.rand_crop else None
        if self.max_crop_size > 0:
            if self.max_crop_size > min(image.shape[:2]):
                raise OperatorError(f"max_crop_size is {self.max_crop_size}, and the image is {image.shape[:2]}.")
            side = int(rng.integers(self.min_crop_size, self.max_crop_size, endpoint=True))
            return self._resized(_window(image, side, side, anywhere), height, width, rng)
        # A small image is enlarged in proportion. float32 decides the rounding, as in MXNet.
        if image.shape[0] < height:
            image = self._resized(image, height, int(np.float32(height) / image.shape[0] * image.shape[1]), rng)
        if image.shape[1] < width:
            image = self._resized(image, int(np.float32(width) / image.shape[1] * image.shape[0]), width, rng)
        return _window(image, height, width, anywhere)

    def _random_size(self, image: np.ndarray, rng: np.random.Generator) -> tuple[int, int] | None:
        """A height and width that fit, or None to take the middle at the image's own scale."""
        if (self.min_random_area, self.max_random_area, *self._aspects) == (1, 1, 1, 1):
            return None
        for _ in range(10):
            area = rng.uniform(self.min_random_area, self.max_random_area) * image.shape[0] * image.shape[1]
            aspect = rng.uniform(*self._aspects) ** rng.choice([-1, 1])
            height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
            if 0 < height <= image.shape[0] and 0 < width <= image.shape[1]:
                return height, width
        return None

    def _recoloured(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for quality in rng.permutation(self.changed("brightness", "contrast", "saturation")):
            factor = 1 + rng.uniform(-1, 1) * getattr(self, quality)
            image = saturated(getattr(colours, quality)(image.astype(np.float32), factor), np.uint8, rounded=True)
        if self.changed("random_h", "random_l", "random_s"):
            # The weighted mean of two draws makes the largest shifts rare.
            draws = (rng.uniform(-1, 1, 3) + 4 * rng.uniform(-1, 1, 3)) / 5
            image = shifted_hls(image, *np.trunc(draws * (self.random_h, self.random_l, self.random_s)).tolist())
        if self.pca_noise:
            image = saturated(colours.lighting(image.astype(np.float32), rng.normal(0, self.pca_noise, 3)), np.uint8)
        return image


def _window(image: np.ndarray, height: int, width: int, rng: np.random.Generator | None) -> np.ndarray:
    """A part from anywhere, or with no generator from the middle."""
    spare = np.subtract(image.shape[:2], (height, width))
    top, left = spare // 2 if rng is None else rng.integers(spare, endpoint=True)
    return image[top : top + height, left : left + width]
