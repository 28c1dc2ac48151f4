"""Writing a file whole or not at all, and reading one without trusting the sizes in it."""

from __future__ import annotations

import contextlib
import errno
import io
import math
import os
import stat
import struct
import uuid
from collections.abc import Iterator, Sequence
from typing import IO, Any, TypeAlias

import numpy as np

from .._errors import OperatorError
from ..base import MXNetError

Path: TypeAlias = "str | os.PathLike[str]"
File: TypeAlias = "str | os.PathLike[str] | IO[bytes]"

ARRAYS_MAGIC = struct.pack("<Q", 0x112)
STATES_MAGIC = b"GLUONXTS"
RECORD_MAGIC = struct.pack("<I", 0xCED7230A)
_KIND_BY_START = {
    RECORD_MAGIC: "a RecordIO file",
    ARRAYS_MAGIC: "a file of arrays or parameters",
    STATES_MAGIC: "a file of trainer states",
    b"PK\x03\x04": "a zip archive, such as a download to unpack, an .npz file or a PyTorch checkpoint",
    b"\x1f\x8b": "a gzip archive",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"\x80": "a pickle",
    b"{": "JSON, such as a symbol file",
    b"<": "a web page, perhaps from a failed download",
    b"version ": "a Git LFS pointer, whose content was never fetched",
}


class MissingFileError(FileNotFoundError, MXNetError):
    """A file or folder that is not there, for which MXNet raised ``MXNetError``."""


def kind_of(start: bytes) -> str | None:
    """What a file that starts with these bytes seems to be."""
    return next((kind for magic, kind in _KIND_BY_START.items() if start.startswith(magic)), None)


def name_of(file: File) -> str:
    """How messages refer to ``file``."""
    name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
    return f"'{os.fspath(name)}'" if isinstance(name, (str, os.PathLike)) else "the stream"


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that replaces ``path`` when the block ends, and leaves no trace if the block raises.

    A symbolic link is followed, and an existing file's permissions are kept.
    """
    path = os.fspath(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if mode is not None and not stat.S_ISREG(mode):
        # Renaming would destroy a pipe or a device. For a folder, this raises.
        with open(path, "wb") as file:
            yield file
        return
    if not os.path.basename(path):
        raise MissingFileError(errno.ENOENT, "Cannot write to a path that has no file name", path)
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    if not os.path.isdir(folder):
        raise MissingFileError(errno.ENOENT, f"Create the folder '{folder}' before writing to", path)
    if not os.access(folder, os.W_OK) or (mode is not None and not os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file or its folder is read-only", path)
    temporary = os.path.join(folder, f".{name[:40]}.{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise


def writing(file: File) -> contextlib.AbstractContextManager[IO[bytes]]:
    """``file`` open for writing: atomically if it is a path."""
    if isinstance(file, (str, os.PathLike)):
        return atomic_write(file)
    _require_binary(file, "write")
    return contextlib.nullcontext(file)


def _require_binary(file: Any, method: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"Expected a file name or a file opened in binary mode, not {type(file).__name__}.")


class Reader:
    """Takes little-endian values from a file, checking each size against the bytes left before allocating."""

    def __init__(self, file: Any, name: str) -> None:
        self._name = name
        self._file = file if hasattr(file, "seekable") and file.seekable() else io.BytesIO(file.read())
        start = self._file.tell()
        self._file.seek(0, os.SEEK_END)
        self.left: int = self._file.tell() - start
        self._file.seek(start)

    def error(self, cause: str) -> OperatorError:
        """The error to raise about this file."""
        return OperatorError(f"Cannot load {self._name}: {cause}.")

    def expect(self, magic: bytes, advice: dict[bytes, str] | None = None) -> None:
        """Take the file's first bytes. If they are not ``magic``, say what the file is, with any advice for that."""
        if not self.left:
            raise self.error("it is empty")
        start = self.take(min(len(magic), self.left), "the header")
        if start == magic:
            return
        if magic.startswith(start):
            raise self.error("it is truncated within the header")
        cause = f"it is not {_KIND_BY_START[magic]}"
        for other, kind in _KIND_BY_START.items():
            if start.startswith(other[: len(magic)]):
                cause += f", and looks like {kind}{(advice or {}).get(other, '')}"
        raise self.error(cause)

    def require(self, size: int, what: str) -> None:
        """Refuse the file unless it has ``size`` more bytes."""
        if size > self.left:
            raise self.error(f"it is truncated or damaged: {size} bytes are needed for {what}, and {self.left} remain")

    def array(self, shape: Sequence[int], dtype: Any, what: str) -> np.ndarray:
        """The next array, in row-major order."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.require(size, what)
        array = self.zeros(shape, dtype, what)
        unfilled = array.reshape(-1).view(np.uint8).data
        while unfilled:
            count = self._file.readinto(unfilled)
            if not count:
                raise self.error(f"it was truncated while {what} was being read")
            unfilled = unfilled[count:]
        self.left -= size
        return array

    def zeros(self, shape: Sequence[int], dtype: Any, what: str) -> np.ndarray:
        """Room for an array whose shape came from the file."""
        try:
            return np.zeros(shape, dtype)
        except (ValueError, MemoryError):
            raise self.error(f"{what} has shape {tuple(shape)}, which cannot be allocated") from None

    def take(self, size: int, what: str) -> bytes:
        """The next ``size`` bytes."""
        return self.array((size,), np.uint8, what).tobytes()

    def unpack(self, layout: str, what: str) -> tuple[int, ...]:
        """The next integers, laid out as ``struct`` describes them."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def text(self, what: str) -> str:
        """The next string: a 64-bit length, then UTF-8."""
        (size,) = self.unpack("Q", what)
        try:
            return self.take(size, what).decode()
        except UnicodeDecodeError:
            raise self.error(f"it is damaged: {what} is not UTF-8") from None


def write_text(file: IO[bytes], text: str) -> None:
    """Write a string as ``Reader.text`` takes it."""
    encoded = text.encode()
    file.write(struct.pack("<Q", len(encoded)) + encoded)


@contextlib.contextmanager
def reading(file: File) -> Iterator[Reader]:
    """A reader of ``file``. An open file is read from its position, and stays open."""
    if not isinstance(file, (str, os.PathLike)):
        _require_binary(file, "read")
        yield Reader(file, name_of(file))
        return
    if os.path.isdir(file):
        raise OperatorError(f"Cannot load {name_of(file)}: it is a folder.")
    if not os.path.exists(file):
        raise MissingFileError(errno.ENOENT, "No such file to load", os.fspath(file))
    with open(file, "rb") as opened:
        yield Reader(opened, name_of(file))
