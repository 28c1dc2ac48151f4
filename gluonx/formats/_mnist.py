"""MNIST's IDX files: a type, the size of each axis and then bytes, gzipped or not."""

from __future__ import annotations

import errno
import gzip
import math
import os
import struct
import zlib

import numpy as np

from .._errors import MissingFileError
from ._kinds import kind_of
from ._text import refusal

_CHUNK = 2**20


def read_mnist(image_path: str, label_path: str) -> tuple[np.ndarray, np.ndarray]:
    """Bytes ``(count, height, width)`` and ``(count,)``."""
    images, labels = _read(image_path, 3), _read(label_path, 1)
    if len(images) != len(labels):
        raise refusal(label_path, f"it has {len(labels)} labels for the {len(images)} images of '{image_path}'")
    return images, labels


def _read(path: str, ndim: int) -> np.ndarray:
    if not os.path.isfile(path):
        raise MissingFileError(errno.ENOENT, "No such file to load", path)
    with open(path, "rb") as stored:
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2).startswith(b"\x1f\x8b") else stored
        try:
            header = file.read(4 + 4 * ndim)
            if not header.startswith(struct.pack(">I", 0x800 + ndim)):
                kind = f", and looks like {kind_of(header)}" if kind_of(header) else ""
                raise refusal(
                    path, f"it is not an IDX file of bytes with {ndim} axes{kind}" if header else "it is empty"
                )
            shape = struct.unpack(f">{ndim}I", header[4:])
            # In pieces, so that neither the declared size nor the unpacked one is trusted.
            values, size = bytearray(), math.prod(shape)
            while len(values) <= size and (piece := file.read(_CHUNK)):
                values += piece
        except (OSError, EOFError, zlib.error, struct.error) as error:
            raise refusal(path, f"it is truncated or damaged ({error})") from error
    if len(values) != size or not size:
        held = "more" if len(values) > size else len(values)
        raise refusal(path, f"it is truncated or damaged: it declares shape {shape} and holds {held} values")
    return np.frombuffer(values, np.uint8).reshape(shape)
