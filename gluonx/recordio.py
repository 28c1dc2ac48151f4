"""RecordIO: many records, often labelled images, in one ``.rec`` file with an optional ``.idx`` index."""

from __future__ import annotations

import contextlib
import itertools
import numbers
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ._core import fork_safe_lock
from ._errors import OperatorError, UsageError
from ._public_paths import publish as _publish
from .formats import (
    Path,
    RecordFile,
    append,
    create,
    decode_as_stored,
    decode_image,
    encode_image,
    encode_record,
    name_of,
    read_index,
)

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_publish(__name__, {"RecordFile": RecordFile})  # a pickled ImageIter holds one

_HEADER = struct.Struct("<IfQQ")
_RENUMBER = "Give each line a key of its own, or delete the file to have the index rebuilt from the records."


class MXRecordIO:
    """Reads (``flag="r"``) or writes (``"w"``) records in order. Threads may share it, and a reader can be pickled."""

    # Whether the files may hold a part of a write.
    _is_torn = False

    def __init__(self, uri: Path, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' to read or 'w' to write, not {flag!r}.")
        self.uri = os.fspath(uri)
        self.flag = flag
        self.writable = flag == "w"
        self.is_open = False
        self._lock = fork_safe_lock()
        self.open()

    def open(self) -> None:
        """Open the file at its start. A writer empties it."""
        self.close()
        self._file: Any = create(self.uri) if self.writable else RecordFile(self.uri)
        self._position, self._is_torn = 0, False
        self.pid = os.getpid()
        self.is_open = True

    def close(self) -> None:
        """Close the file. Closing it again is harmless."""
        if getattr(self, "is_open", False):
            self.is_open = False
            self._file.close()

    def reset(self) -> None:
        """Go back to the first record. A writer empties the file."""
        self.open()

    def write(self, buf: Any) -> None:
        """Add a record of bytes. It is handed to the operating system before this returns."""
        encoded = encode_record(_as_bytes(buf))
        with self._lock:
            self._add((self._file, encoded))

    def _add(self, *additions: tuple[Any, bytes]) -> None:
        """Add a record, and then its line of the index. If that fails or is interrupted, both are taken back."""
        self._require("w")
        if self._is_torn:
            raise OSError(
                f"A failed write to {name_of(self.uri)} could not be taken back. Close it, and start another."
            )
        start, ends = self._position, [file.tell() if file.seekable() else 0 for file, _ in additions]
        try:
            self._is_torn = True
            for file, data in additions:
                append(file, data)
            self._position, self._is_torn = start + len(additions[0][1]), False
        except BaseException:
            self._position, self._is_torn = start, True
            with contextlib.suppress(OSError):
                # The index goes first, so that no line outlasts its record.
                for (file, _), end in reversed(list(zip(additions, ends, strict=True))):
                    file.truncate(file.seek(end))
                self._is_torn = False
            raise

    def read(self) -> bytes | None:
        """The next record, or None at the end."""
        with self._lock:
            self._require("r")
            if self._position == self._file.size:
                return None
            record, self._position = self._file.read(self._position)
            return record

    def _require(self, flag: str) -> None:
        if not self.is_open:
            raise UsageError(f"{name_of(self.uri)} is closed. Call open() first.")
        if self.flag != flag:
            raise UsageError(f"{name_of(self.uri)} was opened with flag {self.flag!r}, and this call needs {flag!r}.")
        if self.writable and self.pid != os.getpid():
            raise RuntimeError(f"Only the process that opened {name_of(self.uri)} may write to it.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise TypeError(f"Close {name_of(self.uri)} before copying its writer: the two would overwrite each other.")
        return {**vars(self), "_lock": None, "_file": self._file if self.is_open else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=fork_safe_lock())


class MXIndexedRecordIO(MXRecordIO):
    """Records by key. ``keys`` lists them in order, and ``idx`` gives each one's offset.

    If a reader finds no file at ``idx_path``, it rebuilds the index in memory. The keys are then the ids in the
    records' ``IRHeader`` if all have one and they differ, and otherwise 0, 1, 2 and so on.
    """

    # The keys that several records have. Only their places in ``keys`` tell those apart.
    _repeated: frozenset[Any] = frozenset()

    def __init__(self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path = os.fspath(idx_path)
        self.key_type = key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        self.fidx: Any = None
        if os.path.realpath(self.idx_path) == os.path.realpath(uri) or self.idx_path.endswith(".rec"):
            raise UsageError(f"idx_path is {name_of(idx_path)}. Give the .idx file first, and then the .rec file.")
        super().__init__(uri, flag)

    def open(self) -> None:
        """Open both files. A writer empties them."""
        super().open()
        entries: list[tuple[Any, int]] = []
        if self.writable:
            try:
                self.fidx = create(self.idx_path)
            except BaseException:
                self.close()  # the old index must not meet new records
                raise
        elif os.path.lexists(self.idx_path):
            entries = read_index(self.idx_path, self.key_type)
            try:  # a partial download should fail now, not hours into an epoch
                self._file.locate(max(offset for _, offset in entries))
                self._file.locate(entries[-1][1])  # where an index that was cut short has lost digits
            except OperatorError as error:
                raise OperatorError(f"{error} The index is {name_of(self.idx_path)}.") from None
        else:
            entries = [(self.key_type(key), offset) for key, offset in _rebuild_index(self._file)]
        self.keys = [key for key, _ in entries]
        self.idx = dict(entries)
        self._repeated = frozenset(key for key, offset in entries if self.idx[key] != offset)
        self._offsets = [offset for _, offset in entries] if self._repeated else []

    def close(self) -> None:
        """Close both files."""
        index, self.fidx = getattr(self, "fidx", None), None
        with index or contextlib.nullcontext():
            super().close()

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next that ``read`` gives."""
        self._require("r")
        self._position = self._offset(idx)

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key. ``read`` goes on after it."""
        self._require("r")
        record, self._position = self._file.read(self._offset(idx))
        return record

    def write_idx(self, idx: Any, buf: Any) -> None:
        """Add a record under a key."""
        key = self.key_type(idx)
        if len(str(key).strip().splitlines()) != 1 or str(key) != str(key).strip():
            raise UsageError(f"A key must be one line with no space at its ends, and {key!r} is not.")
        encoded = encode_record(_as_bytes(buf))
        with self._lock:
            offset = self._position
            self._add((self._file, encoded), (self.fidx, f"{key}\t{offset}\n".encode()))
            self.idx[key] = offset
            self.keys.append(key)

    def _offset(self, key: Any) -> int:
        if key not in self.idx:
            raise KeyError(f"{name_of(self.uri)} has no record with the key {key!r}")
        if key in self._repeated:
            raise OperatorError(f"{name_of(self.idx_path)} has several records with the key {key!r}. {_RENUMBER}")
        return self.idx[key]

    def _read_at(self, place: int) -> bytes:
        self._require("r")
        return self._file.read(self._offsets[place])[0] if self._repeated else self.read_idx(self.keys[place])

    def _entries(self) -> list[tuple[Any, int]]:
        """Each key and offset, for a pass over the data. An index that would double or lose records is refused."""
        offsets = self._offsets if self._repeated else [self.idx[key] for key in self.keys]
        listed, fault = set(offsets), None
        if len(listed) < len(offsets):
            fault = "it lists a record twice"
        # An index may choose some records, but the file's own index that has just the first ones was cut short.
        elif (
            os.path.splitext(self.idx_path)[0] == os.path.splitext(self.uri)[0]
            and self._file.has_record(self._file.locate(max(listed))[1])
            and all(offset in listed for offset, _ in itertools.islice(self._file.scan(0), len(listed)))
        ):
            fault = f"it ends after {len(listed)} records, and {name_of(self.uri)} has more"
        if fault:
            raise OperatorError(
                f"Cannot load {name_of(self.idx_path)}: {fault}. Delete it to have the index rebuilt from the "
                "records. To choose among them, use the data set's take() or sample()."
            )
        return list(zip(self.keys, offsets, strict=True))


def _rebuild_index(file: RecordFile) -> list[tuple[int, int]]:
    offsets, ids = [], []
    for offset, start in file.scan(_HEADER.size):
        offsets.append(offset)
        if len(start) == _HEADER.size and (number := _HEADER.unpack(start)[2]) < 2**32:
            ids.append(number)
    # im2rec and InsightFace key each record by its id, and do not write them in that order.
    return list(zip(ids if len(set(ids)) == len(offsets) else range(len(offsets)), offsets, strict=True))


def _image_entries(reader: MXIndexedRecordIO) -> list[tuple[Any, int]]:
    """The keys and offsets of the images, less the records in which InsightFace keeps a range of keys."""
    entries = reader._entries()

    def start(offset: int) -> bytes:
        return reader._file.read(offset, _HEADER.size + 9)[0]

    if reader._repeated:
        end = 0.0
    elif 0 in reader.idx and _is_range(first := start(reader.idx[0])):
        # This label is the key after the images', which saves looking at them. float32 may have rounded it up.
        end = float(unpack(first)[0].label[0]) * (1 - 2**-23)
    else:
        return entries
    return [(key, offset) for key, offset in entries if 0 < key < end or not _is_range(start(offset))]


def _check_ids(records: Iterable[tuple[RecordFile, int]], path: Path, labels: Path) -> None:
    """Refuse records that a list of labels cannot tell apart."""
    seen = set()
    for file, offset in records:
        number = int.from_bytes(file.read(offset, _HEADER.size)[0][8:16], "little")
        if number in seen:
            raise OperatorError(
                f"Several records of {name_of(path)} have the id {number}, so {name_of(labels)} cannot give each its "
                "labels. Pack them with ids of their own, or leave path_imglist out."
            )
        seen.add(number)


def _image_offsets(file: RecordFile) -> Iterator[int]:
    """The offsets of the records, less those in which InsightFace keeps a range of keys."""
    return (offset for offset, start in file.scan(_HEADER.size + 9) if not _is_range(start))


def _is_range(record: bytes) -> bool:
    """Whether a record is two labels and nothing else."""
    return len(record) == _HEADER.size + 8 and _HEADER.unpack_from(record)[0] == 2


def _as_bytes(data: Any) -> bytes:
    try:
        return data if isinstance(data, bytes) else memoryview(data).tobytes()
    except TypeError:
        raise TypeError(f"A record holds bytes, not a {type(data).__name__}. Encode it first.") from None


class IRHeader(NamedTuple):
    """What ``pack`` puts before the data. ``flag`` is the length of ``label`` if that is an array, and otherwise 0."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: Any) -> bytes:
    """A record of a header and bytes. The label is a number or an array, stored as float32. ``flag`` is set for you."""
    _, label, first_id, second_id = header
    labels = np.zeros(0, "<f4") if isinstance(label, numbers.Number) else np.asarray(label, "<f4")
    try:
        start = _HEADER.pack(labels.size, label if isinstance(label, numbers.Number) else 0, first_id, second_id)
    except (struct.error, OverflowError) as error:
        raise UsageError(f"Cannot pack {header}: ids are integers from 0, and labels are float32 ({error}).") from None
    return start + labels.tobytes() + _as_bytes(s)


def unpack(s: Any) -> tuple[IRHeader, bytes]:
    """The header and the bytes that ``pack`` joined."""
    record = _as_bytes(s)
    end = _HEADER.size + 4 * int.from_bytes(record[:4], "little")
    if len(record) < end:
        raise OperatorError(
            f"Cannot unpack a record of {len(record)} bytes, whose header and labels would take {end}. "
            "It is damaged, or was not made by recordio.pack."
        )
    header = IRHeader(*_HEADER.unpack_from(record))
    if header.flag:
        header = header._replace(label=np.frombuffer(record, "<f4", header.flag, _HEADER.size).copy())
    return header, record[end:]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """``pack`` for pixels ``(height, width)`` or ``(height, width, channels)``, in OpenCV's order: BGR or BGRA.

    ``img_fmt`` is ``".jpg"``, with a ``quality`` up to 100, or ``".png"``, for which it is the compression, up to 9.
    """
    return pack(header, encode_image(np.asarray(img), img_fmt, quality))


def unpack_img(s: Any, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """The header and the pixels: BGR for ``iscolor=1``, ``(height, width)`` for 0, and as stored for -1."""
    if iscolor not in (-1, 0, 1):
        raise UsageError(f"iscolor must be 1 for colour, 0 for grey or -1 for the image as stored, not {iscolor!r}.")
    header, encoded = unpack(s)
    name = f"the record with id {header.id}"
    if iscolor == -1:
        return header, decode_as_stored(encoded, name)
    pixels = decode_image(encoded, bool(iscolor), name)
    return header, np.array(pixels[..., ::-1] if iscolor else pixels[..., 0], order="C")
