"""Images as RecordIO files keep them: with their own channels and depth, and in OpenCV's channel order."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np

from .._errors import OperatorError, UsageError
from ._image_metadata import without_metadata
from ._images import _pixels, loaded_tiff, opened

_PNM_HEADER = re.compile(rb"P([2356])(?:(?:\s|#[^\r\n]*[\r\n])+(\d+)){3}\s")
_JPEG2000_SIZES = b"\xff\x4f\xff\x51"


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
        overshoot = 255 if pixels.dtype.kind == "f" else 0  # as filters leave it
        if not -overshoot <= pixels.min() <= pixels.max() <= 255 + overshoot:
            raise UsageError(
                f"The image's values run from {pixels.min()} to {pixels.max()}, and 8 bits hold 0 to 255. "
                "Scale or clip them, or for 16 bits give a grey uint16 image and img_fmt='.png'."
            )
        pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
    stream = io.BytesIO()
    if kind == "JPEG":
        image = Image.fromarray(_swap_red_and_blue(pixels if pixels.ndim == 2 else pixels[..., :3]))
        image.save(stream, kind, quality=int(np.clip(quality, 1, 100)))
    else:
        Image.fromarray(_swap_red_and_blue(pixels)).save(stream, kind, compress_level=int(np.clip(quality, 0, 9)))
    return stream.getvalue()


def decode_as_stored(encoded: bytes, name: str) -> np.ndarray:
    """Pixels ``(height, width)``, BGR or BGRA, with the depth that the image has, and not turned by its EXIF data."""
    encoded, _ = without_metadata(encoded)
    with opened(encoded, name) as image:
        bits = _depth(image, encoded)
        if image.format == "PPM" and (header := _PNM_HEADER.match(encoded)) and header[1] in b"56":
            # Pillow would stretch these values to its own range.
            shape = (image.height, image.width, 3)[: 2 if header[1] == b"5" else 3]
            pixels = np.frombuffer(encoded, ">u2" if bits > 8 else "u1", np.prod(shape), header.end()).reshape(shape)
        elif image.format == "PNG" and image.tile[0][3] in ("RGB;16B", "RGBA;16B"):
            # Pillow keeps the high byte of each value, which is the low one if it is told the opposite byte order.
            with opened(encoded, name) as low:
                low.tile = [_with_layout(tile, tile[3].replace("16B", "16L")) for tile in low.tile]
                pixels = np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)
        elif bits > 8 and (image.format == "PPM" or not image.mode.startswith(("I", "F"))):
            raise OperatorError(
                f"Cannot decode {name} as it is stored: Pillow does not keep the {bits} bits of such a {image.format} "
                "image. Pass iscolor=1 for 8 bits, or store it as a grey or RGB PNG."
            )
        else:
            pixels = loaded_tiff(image, _channels, swaps=True) if image.format == "TIFF" else _channels(image)
    return _swap_red_and_blue(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))


def _channels(image: Any) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L"))
    return np.asarray(image.convert("RGBA")) if image.has_transparency_data else _pixels(image, True)


def _with_layout(tile: Any, layout: str) -> Any:
    return tile._replace(args=layout) if hasattr(tile, "_replace") else (*tile[:3], layout)


def _depth(image: Any, encoded: bytes) -> int:
    """The bits that the file has for each value."""
    if image.format == "PNG":
        return encoded[24]
    if image.format == "TIFF":
        return max(image.tag_v2.get(258, (1,)))
    if image.format == "JPEG2000":
        return int.from_bytes(encoded.partition(_JPEG2000_SIZES)[2][38:39]) % 128 + 1
    if image.format == "PPM" and (header := _PNM_HEADER.match(encoded)):
        return 16 if int(header[2]) > 255 else 8
    return 32 if image.mode == "F" else 8
