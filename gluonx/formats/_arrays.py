"""MXNet's binary format for lists and dicts of arrays, which ``.params`` files use."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

from .._dtypes import BFLOAT16
from ._files import ARRAYS_MAGIC, File, Reader, reading, write_text, writing

# Each array starts with its layout's mark. The oldest layout has none, and starts with the number of axes.
_LONG_SIZES, _STORAGE_TYPES, _NUMPY_SHAPES = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = 0, 1, 2
_CPU = 1
_MAX_AXES = 64

_DTYPE_NAMES = "float32 float64 float16 uint8 int32 int8 int64 bool int16 uint16 uint32 uint64"
_DTYPE_BY_CODE = dict(enumerate([*map(np.dtype, _DTYPE_NAMES.split()), BFLOAT16]))
_CODE_BY_DTYPE = {dtype: code for code, dtype in _DTYPE_BY_CODE.items()}


def write_arrays(file: File, arrays: Sequence[np.ndarray], names: Sequence[str]) -> None:
    """Write ``arrays`` with a name each, or with no names. A path is replaced atomically."""
    if names and len(names) != len(arrays):
        raise ValueError(f"There are {len(names)} names for {len(arrays)} arrays.")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"Saved arrays are named by strings, not by {name!r}.")
    # Only the NumPy-shape layout can hold an array with no axes, and MXNet reads no file that mixes layouts.
    layout = _NUMPY_SHAPES if any(array.ndim == 0 for array in arrays) else _STORAGE_TYPES
    with writing(file) as stream:
        stream.write(ARRAYS_MAGIC + struct.pack("<QQ", 0, len(arrays)))
        for array in arrays:
            _write_array(stream, array, layout)
        stream.write(struct.pack("<Q", len(names)))
        for name in names:
            write_text(stream, name)


def _write_array(stream: IO[bytes], array: np.ndarray, layout: int) -> None:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in _CODE_BY_DTYPE:
        raise TypeError(f"MXNet's file format cannot hold an array of dtype {array.dtype}.")
    stream.write(struct.pack(f"<Iii{array.ndim}q", layout, _DENSE, array.ndim, *array.shape))
    stream.write(struct.pack("<iii", _CPU, 0, _CODE_BY_DTYPE[dtype]))
    stream.write(np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8).data)


def read_arrays(file: File) -> tuple[list[np.ndarray], list[str]]:
    """The arrays in a file, and their names, of which a saved list has none. Sparse arrays are made dense."""
    with reading(file) as reader:
        return take_arrays(reader)


def take_arrays(reader: Reader) -> tuple[list[np.ndarray], list[str]]:
    """``read_arrays`` from a reader's position."""
    reader.expect(ARRAYS_MAGIC)
    _, count = reader.unpack("QQ", "the header")
    reader.require(4 * count, f"{count} arrays")
    arrays = [_read_array(reader, f"array {index}") for index in range(count)]
    (named,) = reader.unpack("Q", "the names")
    if named not in (0, count):
        raise reader.error(f"it is damaged: it has {named} names for {count} arrays")
    return arrays, [reader.text(f"name {index}") for index in range(named)]


def _read_array(reader: Reader, what: str) -> np.ndarray:
    (mark,) = reader.unpack("I", what)
    if mark in (_STORAGE_TYPES, _NUMPY_SHAPES):
        (storage,) = reader.unpack("i", what)
        if storage in (_ROW_SPARSE, _CSR):
            return _read_sparse(reader, storage, what)
        if storage != _DENSE:
            raise reader.error(f"it is damaged: {what} has the unknown storage type {storage}")
        shape = _read_shape(reader, what)
    else:
        shape = _read_shape(reader, what) if mark == _LONG_SIZES else _read_sizes(reader, mark, "I", what)
        if not shape:
            # These layouts mark a placeholder by having no axes, and store nothing more of it.
            return np.zeros(0, "float32")
    _skip_device(reader, what)
    return reader.array(shape, _read_dtype(reader, what), f"{what} of shape {shape}")


def _read_sparse(reader: Reader, storage: int, what: str) -> np.ndarray:
    stored_shape, shape = _read_shape(reader, what), _read_shape(reader, what)
    _skip_device(reader, what)
    dtype = _read_dtype(reader, what)
    layouts = [(_read_dtype(reader, what), _read_shape(reader, what)) for _ in range(2 if storage == _CSR else 1)]
    values = reader.array(stored_shape, dtype, what)
    indices = [reader.array(index_shape, index_dtype, what) for index_dtype, index_shape in layouts]
    dense = reader.zeros(shape, dtype, what)
    try:
        if storage == _CSR:
            # The row of each value, from the offsets at which rows start.
            indices[0] = np.searchsorted(indices[0], np.arange(values.size), side="right") - 1
        if values.size or indices[-1].size:
            dense[tuple(indices)] = values
    except (IndexError, ValueError):
        raise reader.error(f"it is damaged: the indices of sparse {what} do not fit its shape {shape}") from None
    return dense


def _skip_device(reader: Reader, what: str) -> None:
    reader.unpack("ii", what)


def _read_shape(reader: Reader, what: str) -> tuple[int, ...]:
    return _read_sizes(reader, reader.unpack("i", what)[0], "q", what)


def _read_sizes(reader: Reader, ndim: int, code: str, what: str) -> tuple[int, ...]:
    if not 0 <= ndim <= _MAX_AXES:
        raise reader.error(f"it is damaged: {what} claims {ndim} axes")
    shape = reader.unpack(f"{ndim}{code}", what)
    if any(size < 0 for size in shape):
        raise reader.error(f"it is damaged: {what} claims the shape {shape}")
    return shape


def _read_dtype(reader: Reader, what: str) -> np.dtype:
    (code,) = reader.unpack("i", what)
    if code not in _DTYPE_BY_CODE:
        raise reader.error(f"it is damaged: {what} has the unknown dtype code {code}")
    return _DTYPE_BY_CODE[code]
