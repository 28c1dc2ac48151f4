"""Decoding images with Pillow into the pixels that OpenCV gives."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._errors import OperatorError
from ._image_metadata import ORIENTATION_TAG, without_metadata

# Pillow knows more, among them PostScript, which it hands to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "SUN")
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


@contextlib.contextmanager
def opened(encoded: bytes, name: str) -> Iterator[Any]:
    """Pillow's image. Errors in reading it use ``name``."""
    from PIL import Image

    if not encoded:
        raise OperatorError(f"Cannot decode {name}: it is empty.")
    try:
        with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
            yield image
    except OperatorError:
        raise
    except Image.UnidentifiedImageError:
        raise OperatorError(
            f"Cannot decode {name}: it is damaged, or is not an image in one of the formats {', '.join(_FORMATS)}."
        ) from None
    except Image.DecompressionBombError as error:
        raise OperatorError(f"Cannot decode {name}: {error} Raise PIL.Image.MAX_IMAGE_PIXELS to read it.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise OperatorError(f"Cannot decode {name}: it is damaged or truncated ({error}).") from error


def is_image(path: str) -> bool:
    """Whether a file starts as an image that can be decoded does."""
    from PIL import Image

    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except (OSError, ValueError):
        return False


def decode_image(encoded: bytes, colour: bool, name: str, upright: bool = True) -> np.ndarray:
    """The uint8 pixels, ``(height, width, 3)`` in RGB order or ``(height, width, 1)``.

    With ``upright`` a JPEG is turned as its EXIF data asks.
    """
    encoded, orientation = without_metadata(encoded)
    with opened(encoded, name) as image:
        if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
            raise OperatorError(
                f"Cannot decode {name} to 8 bits: its pixels are floats or signed or 32-bit integers. "
                "Read it with Pillow, or from a record with unpack_img(record, iscolor=-1)."
            )
        if image.format == "TIFF":
            return loaded_tiff(image, lambda loaded: _pixels(loaded, colour), swaps=False)
        if not colour:
            image.draft("L", None)  # a JPEG's own luminance, rather than that of its rounded colours
        image.load()
        return _turned(_pixels(image, colour), orientation if upright else 1)


def _turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, down, along = _UPRIGHT.get(orientation, (False, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::along]


def loaded_tiff(image: Any, convert: Callable[[Any], np.ndarray], swaps: bool) -> np.ndarray:
    """A TIFF turned by its tag, which in MXNet never swaps the axes. Pillow's turn heeds XMP, and is undone."""
    tagged, applied = image.tag_v2.get(ORIENTATION_TAG, 1), image.getexif().get(ORIENTATION_TAG, 1)
    image.load()
    stored = _turned(convert(image), {6: 8, 8: 6}.get(applied, applied))
    return _turned(stored, tagged if swaps else {5: 1, 6: 2, 7: 3, 8: 4}.get(tagged, tagged))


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
