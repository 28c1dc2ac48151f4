"""Reading images from files and from memory."""

from __future__ import annotations

import errno
import os
from typing import Any

import numpy as np

from .. import nd
from .._core import as_active_kind, write_out
from .._errors import OperatorError
from ..context import cpu
from ..formats import MissingFileError, Path, decode_image, is_jfif, name_of
from ..nd import NDArray

_IGNORE_ORIENTATION = 128  # OpenCV's flag


def imread(filename: Path, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """The image in a file, as ``imdecode`` gives it."""
    try:
        with open(os.fspath(filename), "rb") as file:
            encoded = file.read()
    except FileNotFoundError:
        raise MissingFileError(errno.ENOENT, "No such image to read", os.fspath(filename)) from None
    except IsADirectoryError:
        raise OperatorError(f"Cannot decode {name_of(filename)}: it is a folder.") from None
    return _decode(encoded, name_of(filename), flag, to_rgb, out)


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: NDArray | None = None) -> NDArray:
    """An encoded image as uint8 ``(height, width, 3)`` on the CPU.

    As in MXNet, a JPEG is turned as its EXIF data asks, unless it starts with a JFIF segment.

    Args:
        buf: Bytes, or an array of them.
        flag: 1 for colour, or 0 for grey with one channel. Transparency is dropped, and 16 bits become 8. Add 128 to
            leave every JPEG as it is stored.
        to_rgb: False gives the channels in OpenCV's order, BGR.
        out: An array to write the result to.
    """
    if isinstance(buf, (NDArray, np.ndarray)):
        buf = np.asarray(buf).tobytes()
    if not isinstance(buf, (bytes, bytearray, memoryview)):
        raise ValueError(f"buf must be bytes or an array of them, not {type(buf).__name__}. For a file, use imread.")
    encoded = bytes(buf)
    return _decode(encoded, f"the buffer of {len(encoded)} bytes", flag, to_rgb, out)


def _decode(encoded: bytes, name: str, flag: int, to_rgb: bool, out: NDArray | None) -> NDArray:
    if flag not in (0, 1, _IGNORE_ORIENTATION, _IGNORE_ORIENTATION + 1):
        raise OperatorError(f"flag must be 0 for grey or 1 for colour, plus 128 to ignore EXIF data, not {flag!r}.")
    pixels = decode_image(encoded, flag % 2 == 1, name, upright=flag < _IGNORE_ORIENTATION and not is_jfif(encoded))
    image = nd.array(pixels if to_rgb else pixels[..., ::-1], cpu(), "uint8")
    return as_active_kind(image) if out is None else write_out("imdecode", [image], out)
