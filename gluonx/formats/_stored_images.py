"""Images as RecordIO files keep them: with their own channels and depth, and in OpenCV's channel order."""

from __future__ import annotations

import io

import numpy as np

from .._errors import UsageError
from ._images import _FORMATS, decode_image


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return np.array(pixels if pixels.ndim == 2 else pixels[..., [2, 1, 0, 3][: pixels.shape[2]]], order="C")


def encode_image(pixels: np.ndarray, extension: str, quality: int) -> bytes:
    """A JPEG or a PNG of grey, BGR or BGRA pixels. Values are rounded to 8 bits, except in a 16-bit grey PNG."""
    from PIL import Image

    kind = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}.get(extension.lower())
    if kind is None:
        raise UsageError(f"img_fmt must be '.jpg' or '.png', not {extension!r}.")
    if not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(f"An image has shape (height, width) or (height, width, 1, 3 or 4), not {pixels.shape}.")
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if kind == "PNG" and pixels.dtype == np.uint16:
        if pixels.ndim == 3:
            raise UsageError("Only a grey PNG can have 16 bits here. Convert the image to uint8.")
    elif pixels.dtype != np.uint8:
        pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    stream = io.BytesIO()
    if kind == "JPEG":
        image = Image.fromarray(_swap_red_and_blue(pixels if pixels.ndim == 2 else pixels[..., :3]))
        image.save(stream, kind, quality=int(np.clip(quality, 1, 100)))
    else:
        Image.fromarray(_swap_red_and_blue(pixels)).save(stream, kind, compress_level=int(np.clip(quality, 0, 9)))
    return stream.getvalue()


def decode_as_stored(encoded: bytes, name: str) -> np.ndarray:
    """Pixels ``(height, width)``, BGR or BGRA, whichever the image has, and not turned by its EXIF data."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            if image.mode in ("L", "I;16", "RGB", "RGBA"):
                return _swap_red_and_blue(np.asarray(image))
            if image.mode != "CMYK":
                mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "1" else "RGB"
                return _swap_red_and_blue(np.asarray(image.convert(mode)))
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError):
        pass  # decode_image says what is wrong
    return _swap_red_and_blue(decode_image(encoded, True, name))
