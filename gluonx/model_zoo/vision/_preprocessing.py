"""How a checkpoint's images are prepared."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ... import nd
from ..._core import on_nd
from ..._errors import UsageError
from ...context import cpu
from ...ops import one_of, whole


@dataclass(frozen=True)
class Preprocessing:
    """A checkpoint's settings for images. Call it on one to prepare it as timm does for evaluation.

    Attributes:
        input_size: ``(channels, height, width)``.
        mean, std: For each channel, of values from 0 to 1.
        crop_pct: The image is resized to ``input_size`` over this, and then its middle is taken.
        crop_mode: ``"center"`` keeps the proportions, and ``"squash"`` does not.
        interpolation: The name of one of Pillow's filters.
    """

    input_size: tuple[int, ...] = (3, 224, 224)
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    crop_pct: float = 0.875
    crop_mode: str = "center"
    interpolation: str = "bicubic"

    def __post_init__(self) -> None:
        if not isinstance(self.input_size, tuple) or len(self.input_size) != 3:
            raise ValueError(f"input_size must be (channels, height, width), not {self.input_size!r}.")
        for size in self.input_size:
            whole("each of input_size", size)
        if not isinstance(self.crop_pct, (int, float)) or not self.crop_pct > 0:
            raise ValueError(f"crop_pct must be a positive number, not {self.crop_pct!r}.")
        one_of("interpolation", self.interpolation, ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos"))

    @classmethod
    def _from(cls, settings: Mapping[str, Any]) -> Preprocessing:
        given: dict[str, Any] = {field.name: settings[field.name] for field in fields(cls) if settings.get(field.name)}
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        return cls(**given)

    @on_nd
    def __call__(self, image: Any) -> nd.NDArray:
        """Float32 of ``input_size``, on the CPU, from uint8 ``(height, width, channels)`` or a Pillow image."""
        from PIL import Image

        one_of("crop_mode", self.crop_mode, ("center", "squash"))
        channels, height, width = self.input_size
        if isinstance(image, Image.Image):
            image = np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))
        pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (channels,) or not pixels.size:
            raise UsageError(
                f"Preprocessing takes one uint8 image (height, width, {channels}), as mx.image.imread gives, "
                f"not {pixels.dtype} {pixels.shape}."
            )
        rows, columns = self._resized(*pixels.shape[:2])
        top, left = round((rows - height) / 2), round((columns - width) / 2)
        # Pillow's filters antialias, as those of the checkpoint's evaluation did. OpenCV's, in `mx.image`, do not.
        planes = [
            Image.fromarray(plane)
            .resize((columns, rows), Image.Resampling[self.interpolation.upper()])
            .crop((left, top, left + width, top + height))
            for plane in np.moveaxis(pixels, 2, 0)
        ]
        mean, std = (np.reshape(each, (-1, 1, 1)) for each in (self.mean, self.std))
        if not {len(mean), len(std)} <= {1, channels}:
            raise UsageError(f"mean {self.mean} and std {self.std} do not fit images of {channels} channels.")
        return nd.array((np.array(planes) / 255 - mean) / std, cpu(), "float32")

    def _resized(self, rows: int, columns: int) -> tuple[int, int]:
        height, width = (math.floor(size / self.crop_pct) for size in self.input_size[1:])
        if self.crop_mode == "squash":
            return height, width
        if height == width:
            return height * rows // min(rows, columns), width * columns // min(rows, columns)
        ratio = min(rows / height, columns / width)
        return round(rows / ratio), round(columns / ratio)
