"""RecordIO files and their text indexes.

A record is one or more parts: a magic word, a word with 3 bits of kind and 29 of length, and bytes padded to a
multiple of 4. A record is cut wherever it holds the magic word at such a multiple, and the word is left out there.
"""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Callable, Iterator
from typing import IO, Any

from .._errors import MissingFileError, OperatorError
from ._files import name_of, reading
from ._kinds import RECORD_MAGIC
from ._text import bad_line, lines_of, refusal

MAX_RECORD = 2**29 - 1
_MAX_LINE = 4096
# A record of this size is read only if what follows it confirms its length.
_LARGE = 2**20
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def create(path: str) -> IO[bytes]:
    """An empty file to add records or index lines to. What has been written stays readable if the writer dies."""
    try:
        return open(path, "wb", buffering=0)
    except FileNotFoundError:
        raise MissingFileError(errno.ENOENT, "Create the folder before writing to", path) from None


def append(file: IO[bytes], data: bytes) -> None:
    """Add bytes to a file from ``create``, which may take fewer than it is given."""
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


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

    def _parts(self, offset: int) -> Iterator[tuple[int, int]]:
        """The start and size of each part of the record at ``offset``. A hostile file may have millions."""
        position, end, total = offset, self.size, -4
        while True:
            header = os.pread(self._file.fileno(), 8, position) if position < end else b""
            if len(header) < 8:
                raise self._error(offset, f"the file is truncated at {end} bytes, or its index is another file's")
            kind, size = divmod(int.from_bytes(header[4:], "little"), 2**29)
            if header[:4] != RECORD_MAGIC or kind not in ((_MIDDLE, _LAST) if position > offset else (_WHOLE, _FIRST)):
                raise self._error(offset, "the file is damaged there, or its index is damaged or another file's")
            start, position, total = position + 8, _padded(position + 8 + size), total + 4 + size
            if position > end:
                raise self._error(offset, f"the file is truncated or damaged: it needs {position} bytes and has {end}")
            if total > MAX_RECORD or (size >= _LARGE and not self._is_boundary(position)):
                raise self._error(offset, f"the file is damaged: no record ends after the {total} bytes it declares")
            yield start, size
            if kind in (_WHOLE, _LAST):
                return

    def _is_boundary(self, position: int) -> bool:
        return RECORD_MAGIC.startswith(os.pread(self._file.fileno(), 4, position))

    def locate(self, offset: int) -> tuple[int, int]:
        """The size of the record at ``offset``, and the next one's offset."""
        total = -4
        for start, size in self._parts(offset):
            total, following = total + 4 + size, _padded(start + size)
        return total, following

    def has_record(self, offset: int) -> bool:
        """Whether a whole record starts here, rather than the file's end or what a killed writer left."""
        try:
            self.locate(offset)
        except OperatorError:
            return False
        return True

    def read(self, offset: int, count: int = MAX_RECORD) -> tuple[bytes, int]:
        """The record at ``offset``, or at most ``count`` of its first bytes, and the next one's offset."""
        total, following = self.locate(offset)
        wanted = min(total, count)
        if following == _padded(offset + 8 + total):  # it has one part
            record = os.pread(self._file.fileno(), wanted, offset + 8)
        else:
            joined = bytearray()
            for start, size in self._parts(offset):
                joined += os.pread(self._file.fileno(), min(size, wanted), start) + RECORD_MAGIC
                if len(joined) >= wanted:
                    break
            record = bytes(memoryview(joined)[:wanted])
        if len(record) != wanted:
            raise self._error(offset, "the file was truncated while it was being read")
        return record, following

    def scan(self, count: int) -> Iterator[tuple[int, bytes]]:
        """Each record's offset, with at most ``count`` of its first bytes."""
        offset, end = 0, self.size
        while offset < end:
            start, following = self.read(offset, count)
            yield offset, start
            offset = following


def _padded(position: int) -> int:
    return position + -position % 4


def read_index(path: str, key_type: Callable[[str], Any]) -> list[tuple[Any, int]]:
    """The key and offset on each line of an ``.idx`` file."""
    entries = []
    try:
        for number, line in lines_of(path, _MAX_LINE):
            try:
                key, offset = line.rsplit(None, 1)
                entries.append((key_type(key), int(offset)))
                if entries[-1][1] < 0 or entries[-1][1] % 4:
                    raise ValueError
            except ValueError:
                raise bad_line(path, number, line, "a key and a record's offset") from None
        # A writer that died in its last line may have left the first digits of an offset, and so another record's.
        if entries[-1][1] in (offset for _, offset in entries[:-1]) and not _ends_line(path):
            raise refusal(path, f"line {number} was cut short")
    except OperatorError as error:
        cure = "" if os.path.isdir(path) else " Delete it to have the index rebuilt from the records."
        raise OperatorError(f"{error}{cure}") from None
    return entries


def _ends_line(path: str) -> bool:
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read().isspace()
