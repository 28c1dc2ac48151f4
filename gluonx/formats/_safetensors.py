"""``.safetensors`` files, through the safetensors library."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._dtypes import BFLOAT16
from .._errors import UsageError
from .._extras import require
from ._files import File, name_of, writing
from ._reader import Reader

_DTYPE_BY_NAME = {"BF16": BFLOAT16, "BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"{kind}{size}")
    for kind, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}
_METADATA = "__metadata__"


def names_safetensors(file: File) -> bool:
    """Whether a path, or the name of an open file, ends in ``.safetensors``."""
    return name_of(file).lower().endswith(".safetensors'")


def is_safetensors(start: bytes) -> bool:
    """Whether these first bytes are a 64-bit length under 4 GiB, and then JSON."""
    return start[4:9] == b"\0\0\0\0{"


def _library(name: str) -> Any:
    require("safetensors.numpy", "hub", name)
    return require("safetensors", "hub", name)


def write_safetensors(file: File, arrays: Sequence[np.ndarray], names: Sequence[str]) -> None:
    """Write named arrays. A path is replaced atomically."""
    if len(set(names) - {_METADATA}) != len(arrays):
        raise UsageError(
            f"Cannot save {name_of(file)}: safetensors needs a name for each array, other than '{_METADATA}'. "
            "Give a dict, or use another extension for MXNet's format."
        )
    # The library takes each array's memory as it lies.
    named = {name: np.asarray(array, order="C") for name, array in zip(names, arrays, strict=True)}
    content = _library(name_of(file)).numpy.save(named)
    with writing(file) as stream:
        stream.write(content)


def take_safetensors(reader: Reader) -> tuple[list[np.ndarray], list[str]]:
    """The arrays that fill the rest of a reader's file, and their names, in the order of the names."""
    library = _library(reader.name)
    try:
        arrays = _from_disk(library, reader) if _is_on_disk(reader.file) else _from_memory(library, reader)
    except library.SafetensorError as error:
        raise reader.error(f"it is a truncated or damaged safetensors file ({error})") from None
    names = sorted(arrays)
    return [arrays[name] for name in names], names


def _is_on_disk(file: Any) -> bool:
    """Whether opening the file's name gives these same bytes."""
    if not isinstance(getattr(file, "raw", file), io.FileIO) or not isinstance(file.name, str) or file.tell():
        return False
    try:
        file.name.encode()
        return os.path.samestat(os.fstat(file.fileno()), os.stat(file.name))
    except (OSError, UnicodeError):
        return False


def _from_disk(library: Any, reader: Reader) -> dict[str, np.ndarray]:
    with library.safe_open(reader.file.name, "numpy") as opened:
        slices = {name: opened.get_slice(name) for name in opened.offset_keys()}
        types = {name: (each.get_shape(), _dtype(reader, name, each.get_dtype())) for name, each in slices.items()}
    if not _is_on_disk(reader.file):  # a save has just replaced it
        return _from_memory(library, reader)
    # The library has checked that the arrays lie end to end. JAX would copy its own arrays, and so double the memory.
    reader.later(reader.unpack("Q", "the header"), np.uint8, "the header")
    return {name: reader.array(shape, dtype, f"array '{name}'") for name, (shape, dtype) in types.items()}


def _from_memory(library: Any, reader: Reader) -> dict[str, np.ndarray]:
    arrays = {}
    for name, found in library.deserialize(reader.file.read(reader.left)):
        content = found.pop("data")
        part = reader.part(io.BytesIO(content), len(content))
        arrays[name] = part.array(found["shape"], _dtype(reader, name, found["dtype"]), f"array '{name}'")
    return arrays


def _dtype(reader: Reader, name: str, code: str) -> np.dtype:
    if code not in _DTYPE_BY_NAME:
        raise reader.error(f"array '{name}' has the dtype {code}, which gluonx lacks")
    return _DTYPE_BY_NAME[code]
