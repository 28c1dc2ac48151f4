"""Decoding images with Pillow into the pixels that OpenCV gives."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from .._errors import OperatorError

# Pillow knows more, among them PostScript, which it hands to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "SUN")
_ORIENTATION_TAG = 274
# For each EXIF orientation: whether to swap the axes, and then the steps down the rows and along them.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def decode_image(encoded: bytes, colour: bool, name: str, upright: bool = True) -> np.ndarray:
    """The uint8 pixels, ``(height, width, 3)`` in RGB order or ``(height, width, 1)``. Errors use ``name``."""
    from PIL import Image

    if not encoded:
        raise OperatorError(f"Cannot decode {name}: it is empty.")
    try:
        with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            if not colour:
                image.draft("L", None)  # a JPEG's own luminance, rather than that of its rounded colours
            image.load()
            pixels = _pixels(image, colour)
            swap, down, along = _UPRIGHT.get(_orientation(image) if upright else 1, (False, 1, 1))
    except Image.UnidentifiedImageError:
        raise OperatorError(
            f"Cannot decode {name}: it is damaged, or is not an image in one of the formats {', '.join(_FORMATS)}."
        ) from None
    except Image.DecompressionBombError as error:
        raise OperatorError(f"Cannot decode {name}: {error} Raise PIL.Image.MAX_IMAGE_PIXELS to read it.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise OperatorError(f"Cannot decode {name}: it is damaged or truncated ({error}).") from error
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::along]


def _orientation(image: Any) -> int:
    try:
        return image.getexif().get(_ORIENTATION_TAG, 1)
    except (OSError, ValueError, SyntaxError):
        return 1  # damaged metadata does not spoil the pixels


def _pixels(image: Any, colour: bool) -> np.ndarray:
    from PIL import Image

    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip rather than scale
        image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype("uint8"))
    elif image.mode == "CMYK" and image.format == "JPEG":
        inks = np.asarray(image).astype("int32")
        white = 255 - inks[..., 3:]
        image = Image.fromarray((white - (inks[..., :3] * white >> 8)).astype("uint8"))
    image.info.pop("transparency", None)  # alpha is dropped, not blended
    mode = "RGB" if colour else "L"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
