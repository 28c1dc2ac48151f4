"""RecordIO files and their text indexes.

A record is one or more parts: a magic word, a word with 3 bits of kind and 29 of length, and bytes padded to a
multiple of 4. A record is cut wherever it holds the magic word at such a multiple, and the word is left out there.
"""

from __future__ import annotations

import codecs
import errno
import io
import os
import struct
from collections.abc import Callable, Iterator
from typing import IO, Any

from .._errors import OperatorError
from ._files import _KIND_BY_START, RECORD_MAGIC, MissingFileError, name_of, reading

MAX_RECORD = 2**29 - 1
_MAX_LINE = 4096
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def create(path: str) -> IO[bytes]:
    """An empty file to add records or index lines to. What has been written stays readable if the writer dies."""
    try:
        return open(path, "wb")
    except FileNotFoundError:
        raise MissingFileError(errno.ENOENT, "Create the folder before writing to", path) from None


def encode_record(data: bytes) -> bytes:
    """A record as it is on disk."""
    if len(data) > MAX_RECORD:
        raise OperatorError(f"A record holds less than 512 MiB, and this one has {len(data)} bytes. Split it.")
    pieces, start, found = [], 0, -1
    while (found := data.find(RECORD_MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            pieces += [_part_header(_MIDDLE if start else _FIRST, found - start), data[start:found]]
            start = found + 4
    pieces += [_part_header(_LAST if start else _WHOLE, len(data) - start), data[start:], bytes(-len(data) % 4)]
    return b"".join(pieces)


def _part_header(kind: int, size: int) -> bytes:
    return RECORD_MAGIC + struct.pack("<I", kind << 29 | size)


class RecordFile:
    """Reads records by offset. It has no position, so threads and forked processes may share it."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        with reading(path) as reader:
            reader.expect(RECORD_MAGIC)
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordFile, (self._path,)

    def close(self) -> None:
        """Close the file."""
        if hasattr(self, "_file"):
            self._file.close()

    __del__ = close

    @property
    def size(self) -> int:
        """The file's present size."""
        return os.fstat(self._file.fileno()).st_size

    def _error(self, offset: int, cause: str) -> OperatorError:
        return OperatorError(f"Cannot load the record at byte {offset} of {name_of(self._path)}: {cause}.")

    def locate(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and size of each part of the record at ``offset``, and the next record's offset."""
        parts: list[tuple[int, int]] = []
        position, end = offset, self.size
        while True:
            header = os.pread(self._file.fileno(), 8, position) if position < end else b""
            if len(header) < 8:
                raise self._error(offset, f"the file is truncated at {end} bytes, or its index is another file's")
            kind, size = divmod(int.from_bytes(header[4:], "little"), 2**29)
            if header[:4] != RECORD_MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self._error(offset, "the file is damaged there, or its index is damaged or another file's")
            parts.append((position + 8, size))
            position += 8 + size + -size % 4
            if position > end:
                raise self._error(offset, f"the file is truncated or damaged: it needs {position} bytes and has {end}")
            if kind in (_WHOLE, _LAST):
                return parts, position

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at ``offset``, and the next one's offset."""
        parts, following = self.locate(offset)
        pieces = [os.pread(self._file.fileno(), size, start) for start, size in parts]
        if any(len(piece) != size for piece, (_, size) in zip(pieces, parts, strict=True)):
            raise self._error(offset, "the file was truncated while it was being read")
        return RECORD_MAGIC.join(pieces), following

    def scan(self, count: int) -> Iterator[tuple[int, bytes]]:
        """Each record's offset, with at most ``count`` of its first bytes."""
        offset, end = 0, self.size
        while offset < end:
            [(start, size), *_], following = self.locate(offset)
            yield offset, os.pread(self._file.fileno(), min(size, count), start)
            offset = following


def read_index(path: str, key_type: Callable[[str], Any]) -> list[tuple[Any, int]]:
    """The key and offset on each line of an ``.idx`` file."""
    entries = []
    if os.path.isdir(path):
        raise OperatorError(f"Cannot load {name_of(path)}: it is a folder.")
    with open(path, "rb") as file:
        start = file.peek(16)
        encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        with io.TextIOWrapper(file, encoding, errors="replace") as text:
            for number, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
                if line.isspace():
                    continue
                try:
                    key, offset = line.strip().rsplit(None, 1)
                    entries.append((key_type(key), int(offset)))
                    valid = len(line) < _MAX_LINE and entries[-1][1] >= 0 and entries[-1][1] % 4 == 0
                except ValueError:
                    valid = False
                if not valid:
                    kinds = (f"; it looks like {k}" for sign, k in _KIND_BY_START.items() if start.startswith(sign))
                    cause = f"line {number} is not a key and a record's offset, but {line[:40]!r}{next(kinds, '')}"
                    raise _bad_index(path, cause)
    if not entries:
        raise _bad_index(path, "it is empty")
    return entries


def _bad_index(path: str, cause: str) -> OperatorError:
    return OperatorError(f"Cannot load {name_of(path)}: {cause}. Delete it to have the index rebuilt from the records.")
