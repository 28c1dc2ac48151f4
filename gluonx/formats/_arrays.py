"""MXNet's binary format for lists and dicts of arrays, which ``.params`` files use."""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Sequence
from typing import IO

import numpy as np

from .._dtypes import BFLOAT16
from ._files import File, writing
from ._kinds import ARRAYS_MAGIC
from ._reader import Reader, write_text
from ._sparse import densify, reserve

# Each array starts with its layout's mark. The oldest layout has none, and starts with the number of axes.
_LONG_SIZES, _STORAGE_TYPES, _NUMPY_SHAPES = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = 0, 1, 2
_CPU = 1
MAX_AXES, MAX_ARRAYS, _MAX_NAME = 64, 2**20, 2**16

_DTYPE_NAMES = "float32 float64 float16 uint8 int32 int8 int64 bool int16 uint16 uint32 uint64"
DTYPE_BY_CODE = dict(enumerate([*map(np.dtype, _DTYPE_NAMES.split()), BFLOAT16]))
CODE_BY_DTYPE = {dtype: code for code, dtype in DTYPE_BY_CODE.items()}


def write_mxnet(file: File, arrays: Sequence[np.ndarray], names: Sequence[str], for_np: bool = False) -> None:
    """Write ``arrays`` with a name each, or with no names. A path is replaced atomically."""
    if len(arrays) > MAX_ARRAYS or any(len(name.encode()) > _MAX_NAME for name in names):
        raise ValueError(f"A file holds at most {MAX_ARRAYS} arrays, with names of up to {_MAX_NAME} bytes.")
    # Only the NumPy-shape layout can hold an array with no axes, and MXNet reads no file that mixes layouts.
    layout = _NUMPY_SHAPES if for_np or any(array.ndim == 0 for array in arrays) else _STORAGE_TYPES
    with writing(file) as stream:
        stream.write(ARRAYS_MAGIC + struct.pack("<QQ", 0, len(arrays)))
        for array in arrays:
            put_array(stream, array, layout)
        stream.write(struct.pack("<Q", len(names)))
        for name in names:
            write_text(stream, name)


def put_array(stream: IO[bytes], array: np.ndarray, layout: int = _STORAGE_TYPES) -> None:
    """Write one array as it stands in a file or a pickle."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in CODE_BY_DTYPE:
        raise TypeError(f"MXNet's file format cannot hold an array of dtype {array.dtype}.")
    stream.write(struct.pack(f"<Iii{array.ndim}q", layout, _DENSE, array.ndim, *array.shape))
    stream.write(struct.pack("<iii", _CPU, 0, CODE_BY_DTYPE[dtype]))
    stream.write(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data)


def take_arrays(reader: Reader) -> tuple[list[np.ndarray], list[str]]:
    """The arrays at a reader's position, and their names. The whole layout is checked before any values are read."""
    reader.expect(ARRAYS_MAGIC)
    _, count = reader.unpack("QQ", "the header")
    reader.require(4 * count, f"{count} arrays")
    if count > MAX_ARRAYS:
        raise reader.error(f"it claims {count} arrays, and the limit is {MAX_ARRAYS}")
    found = [find_array(reader, f"array {index}") for index in range(count)]
    (named,) = reader.unpack("Q", "the names")
    if named not in (0, count):
        raise reader.error(f"it is damaged: it has {named} names for {count} arrays")
    names = [reader.text(f"name {index}", _MAX_NAME) for index in range(named)]
    end = reader.file.tell()
    arrays = [read() for read in found]
    reader.file.seek(end)
    return arrays, names


def array_from_bytes(content: bytes | bytearray) -> np.ndarray:
    """One array as MXNet's pickles hold it."""
    return find_array(Reader(io.BytesIO(content), "a pickle"), "array")()


def find_array(reader: Reader, what: str) -> Callable[[], np.ndarray]:
    """Pass over the next array, and give a function that reads it."""
    (mark,) = reader.unpack("I", what)
    if mark in (_STORAGE_TYPES, _NUMPY_SHAPES):
        (storage,) = reader.unpack("i", what)
        if storage in (_ROW_SPARSE, _CSR):
            return _find_sparse(reader, storage, what)
        if storage != _DENSE:
            raise reader.error(f"it is damaged: {what} has the unknown storage type {storage}")
        shape = _read_shape(reader, what)
    else:
        shape = _read_shape(reader, what) if mark == _LONG_SIZES else _read_sizes(reader, mark, "I", what)
        if not shape:
            # These layouts mark a placeholder by having no axes, and store nothing more of it.
            return _placeholder
    _skip_device(reader, what)
    return reader.later(shape, _read_dtype(reader, what), f"{what} of shape {shape}")


def _placeholder() -> np.ndarray:
    return np.zeros(0, "float32")


def _find_sparse(reader: Reader, storage: int, what: str) -> Callable[[], np.ndarray]:
    stored_shape, shape = _read_shape(reader, what), _read_shape(reader, what)
    _skip_device(reader, what)
    dtype = _read_dtype(reader, what)
    reserve(reader, shape, dtype, what)
    layouts = [(_read_dtype(reader, what), _read_shape(reader, what)) for _ in range(2 if storage == _CSR else 1)]
    parts = [reader.later(part_shape, part_dtype, what) for part_dtype, part_shape in [(dtype, stored_shape), *layouts]]
    return lambda: densify(reader, shape, what, *[read() for read in parts])


def _skip_device(reader: Reader, what: str) -> None:
    reader.unpack("ii", what)


def _read_shape(reader: Reader, what: str) -> tuple[int, ...]:
    return _read_sizes(reader, reader.unpack("i", what)[0], "q", what)


def _read_sizes(reader: Reader, ndim: int, code: str, what: str) -> tuple[int, ...]:
    if not 0 <= ndim <= MAX_AXES:
        raise reader.error(f"it is damaged: {what} claims {ndim} axes")
    shape = reader.unpack(f"{ndim}{code}", what)
    if any(size < 0 for size in shape):
        raise reader.error(f"it is damaged: {what} claims the shape {shape}")
    return shape


def _read_dtype(reader: Reader, what: str) -> np.dtype:
    (code,) = reader.unpack("i", what)
    if code not in DTYPE_BY_CODE:
        raise reader.error(f"it is damaged: {what} has the unknown dtype code {code}")
    return DTYPE_BY_CODE[code]
