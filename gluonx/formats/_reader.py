"""Reading a binary file without trusting the sizes in it."""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from .._errors import OperatorError
from ._kinds import KIND_BY_START, kind_of

_ALIGNMENT = 64
_CHUNK = 2**22
# What compressed and sparse arrays may grow to: this much, plus so many times the file's size.
_FREE_GROWTH, _GROWTH_RATIO = 2**28, 100
_GROWTH_VARIABLE = "GLUONX_MAX_EXPANDED_BYTES"


def _aligned_zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Zeros that JAX takes over on CPU without a copy."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, room, -room.ctypes.data % _ALIGNMENT)


class Reader:
    """Takes little-endian values from a file, checking each size against the bytes left before allocating."""

    def __init__(self, file: Any, name: str, size: int | None = None) -> None:
        self.name = name
        is_direct = hasattr(file, "readinto") and hasattr(file, "seekable") and file.seekable()
        self.file = file if is_direct else io.BytesIO(file.read())
        if size is None:
            start = self.file.tell()
            self.file.seek(0, os.SEEK_END)
            size = max(self.file.tell() - start, 0)
            self.file.seek(start)
        self.left: int = size
        self._size = size
        self._grown = 0
        self._whole: Reader | None = None

    def part(self, file: Any, size: int) -> Reader:
        """A reader of ``size`` bytes that came out of this file. Its errors and its growth are this file's."""
        part = Reader(file, self.name, size)
        part._whole = self
        return part

    def error(self, cause: str) -> OperatorError:
        """The error to raise about this file."""
        return OperatorError(f"Cannot load {self.name}: {cause}.")

    def expect(self, magic: bytes) -> None:
        """Take the file's first bytes. If they are not ``magic``, say what the file is."""
        if not self.left:
            raise self.error("it is empty")
        start = self.peek(64)
        if start.startswith(magic):
            self.take(len(magic), "the header")
            return
        if magic.startswith(start):
            raise self.error("it is truncated within the header")
        cause = f"it is not {KIND_BY_START[magic]}"
        if kind := kind_of(start):
            cause += f", and looks like {kind}"
        raise self.error(cause)

    def peek(self, size: int) -> bytes:
        """Up to ``size`` of the next bytes, which stay to be taken."""
        position = self.file.tell()
        start = self.file.read(min(size, self.left))
        self.file.seek(position)
        return start

    def allow_growth(self, size: int, what: str) -> None:
        """Count ``size`` bytes that the file describes but does not hold, and refuse it if they are too many."""
        if self._whole is not None:
            self._whole.allow_growth(size, what)
            return
        self._grown += size
        setting = os.environ.get(_GROWTH_VARIABLE)
        if setting and not setting.isdecimal():
            raise ValueError(f"{_GROWTH_VARIABLE} must be a number of bytes, not {setting!r}.")
        limit = int(setting) if setting else _FREE_GROWTH + _GROWTH_RATIO * self._size
        if self._grown > limit:
            raise self.error(
                f"{what} would expand its {self._size} bytes to {self._grown}, and the limit is {limit}. "
                f"If the file is sound, set {_GROWTH_VARIABLE} to a larger number"
            )

    def require(self, size: int, what: str) -> None:
        """Refuse the file unless it has ``size`` more bytes."""
        if size > self.left:
            raise self.error(f"it is truncated or damaged: {size} bytes are needed for {what}, and {self.left} remain")

    def array(self, shape: Sequence[int], dtype: Any, what: str) -> np.ndarray:
        """The next array, in row-major order."""
        self.left -= self._size_of(shape, dtype, what)
        return self._filled(shape, dtype, what)

    def later(self, shape: Sequence[int], dtype: Any, what: str) -> Callable[[], np.ndarray]:
        """Pass over the next array, and give a function that goes back to read it."""
        size, position = self._size_of(shape, dtype, what), self.file.tell()
        self.file.seek(position + size)
        self.left -= size

        def read() -> np.ndarray:
            self.file.seek(position)
            return self._filled(shape, dtype, what)

        return read

    def _size_of(self, shape: Sequence[int], dtype: Any, what: str) -> int:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self.require(size, what)
        return size

    def _filled(self, shape: Sequence[int], dtype: Any, what: str) -> np.ndarray:
        array = self.zeros(shape, dtype, what)
        self._fill(array.reshape(-1).view(np.uint8).data, what)
        return array

    def _fill(self, unfilled: memoryview, what: str) -> None:
        while unfilled:
            # In chunks, since a file that decompresses makes a copy of what it is asked for.
            count = self.file.readinto(unfilled[:_CHUNK])
            if not count:
                raise self.error(f"it was truncated while {what} was being read")
            unfilled = unfilled[count:]

    def zeros(self, shape: Sequence[int], dtype: Any, what: str) -> np.ndarray:
        """Room for an array whose shape came from the file."""
        try:
            return _aligned_zeros(shape, dtype)
        except (ValueError, MemoryError, OverflowError):
            raise self.error(f"{what} has shape {tuple(shape)}, which cannot be allocated") from None

    def take(self, size: int, what: str) -> bytes:
        """The next ``size`` bytes."""
        self.require(size, what)
        self.left -= size
        room = bytearray(size)
        self._fill(memoryview(room), what)
        return bytes(room)

    def unpack(self, layout: str, what: str) -> tuple[int, ...]:
        """The next integers, laid out as ``struct`` describes them."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def text(self, what: str, limit: int) -> str:
        """The next string, of at most ``limit`` bytes: a 64-bit length, then UTF-8."""
        (size,) = self.unpack("Q", what)
        self.require(size, what)
        if size > limit:
            raise self.error(f"it is damaged: {what} claims {size} bytes, and the limit is {limit}")
        try:
            return self.take(size, what).decode()
        except UnicodeDecodeError:
            raise self.error(f"it is damaged: {what} is not UTF-8") from None


def write_text(file: IO[bytes], text: str) -> None:
    """Write a string as ``Reader.text`` takes it."""
    encoded = text.encode()
    file.write(struct.pack("<Q", len(encoded)) + encoded)
