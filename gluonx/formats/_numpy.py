"""NumPy's ``.npy`` and ``.npz``, which MXNet 2.0 wrote. ``numpy.load`` would trust the sizes in them."""

from __future__ import annotations

import ast
import warnings
import zipfile
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BFLOAT16
from .._errors import OperatorError
from ._arrays import CODE_BY_DTYPE, MAX_ARRAYS, MAX_AXES
from ._kinds import NPY_MAGIC, ZIP_MAGIC
from ._reader import Reader
from ._sparse import densify, reserve

_EMPTY_ZIP = b"PK\x05\x06"
_MAX_HEADER = 10_000
DTYPE_BY_CODE = {dtype.str[1:]: dtype for dtype in CODE_BY_DTYPE if dtype != BFLOAT16}
_MXNET_BFLOAT16 = [("bfloat16", "<u2")]
# A sparse array is a folder of these. The header of its `format` is malformed, and the other members say as much.
_SPARSE_MEMBERS = ("format", "shape", "data", "indices")


def is_zip(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a zip archive."""
    return start.startswith((ZIP_MAGIC, _EMPTY_ZIP))


def take_npy(reader: Reader, what: str) -> np.ndarray:
    """The array at a reader's position."""
    magic, version, _ = reader.unpack(f"{len(NPY_MAGIC)}sBB", what)
    if magic != NPY_MAGIC or version not in (1, 2, 3):
        raise reader.error(f"it is damaged: {what} has no .npy header")
    (size,) = reader.unpack("H" if version == 1 else "I", what)
    if size > _MAX_HEADER:
        raise reader.error(f"it is damaged: the header of {what} claims {size} bytes")
    match _literal(reader.take(size, what)):
        case {"descr": description, "fortran_order": bool(by_columns), "shape": tuple(shape)} if _is_shape(shape):
            dtype = dtype_of(description)
        case _:
            raise reader.error(f"it is damaged: the header of {what} is malformed")
    if dtype is None:
        raise reader.error(f"{what} has the dtype {description!r}, and only real numbers and booleans can be loaded")
    array = reader.array(shape[::-1] if by_columns else shape, dtype, f"{what} of shape {shape}")
    if description[0] == ">":
        array.byteswap(inplace=True)
    return array.T if by_columns else array


def _literal(header: bytes) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(header.decode("latin-1").strip())
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _is_shape(sizes: Any) -> bool:
    return len(sizes) <= MAX_AXES and all(type(size) is int and 0 <= size < 2**63 for size in sizes)


def dtype_of(description: Any) -> np.dtype | None:
    """The dtype for a description such as ``"<f4"``, in this machine's byte order, if it is a supported one."""
    if isinstance(description, str) and description.startswith(("<", ">", "|", "=")):
        return DTYPE_BY_CODE.get(description[1:])
    return BFLOAT16 if description == _MXNET_BFLOAT16 else None


def take_npz(reader: Reader) -> tuple[list[np.ndarray], list[str]]:
    """The arrays of the archive that fills the rest of a reader's file, and their names."""
    try:
        with zipfile.ZipFile(reader.file) as archive:
            members = _members(reader, archive)

            def read(name: str) -> np.ndarray:
                with archive.open(members[name]) as file:
                    part = reader.part(file, members[name].file_size)
                    array = take_npy(part, f"array '{name}'")
                    if part.left:  # the checksum is compared only at a member's end
                        raise reader.error(f"it is damaged: array '{name}' has more bytes than its shape needs")
                    return array

            arrays = {}
            for name in members:
                folder, _, last = name.rpartition("/")
                is_sparse = all(f"{folder}/{each}" in members for each in _SPARSE_MEMBERS)
                if not is_sparse or last not in (*_SPARSE_MEMBERS, "indptr"):
                    arrays[name] = read(name)
                elif last == "format":
                    arrays[folder] = _read_sparse(reader, read, folder, f"{folder}/indptr" in members)
    except OperatorError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, ValueError, OverflowError) as error:
        raise reader.error(f"it is a truncated or damaged zip archive ({error})") from None
    return list(arrays.values()), list(arrays)


def _members(reader: Reader, archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if len(members) > MAX_ARRAYS:
        raise reader.error(f"it claims {len(members)} arrays, and the limit is {MAX_ARRAYS}")
    for member in members:
        if not member.filename.endswith(".npy"):
            raise reader.error(
                f"it is a zip archive that holds '{member.filename}', such as a download to unpack or a PyTorch "
                "checkpoint, and not an .npz file"
            )
        # zipfile puts no bound on what one read of the other methods gives.
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise reader.error(f"its member '{member.filename}' is encrypted, or compressed other than by deflate")
        reader.require(member.compress_size, f"member '{member.filename}'")
    if (size := sum(member.file_size for member in members)) > reader.left:
        reader.allow_growth(size, "decompressing")
    return {member.filename.removesuffix(".npy"): member for member in members}


def _read_sparse(reader: Reader, read: Callable[[str], np.ndarray], name: str, is_csr: bool) -> np.ndarray:
    what, sizes = f"array '{name}'", read(f"{name}/shape")
    if sizes.ndim != 1 or not _is_shape(shape := tuple(sizes[: MAX_AXES + 1].tolist())):
        raise reader.error(f"it is damaged: the shape of sparse {what} is malformed")
    values = read(f"{name}/data")
    reserve(reader, shape, values.dtype, what)
    indices = [read(f"{name}/{part}") for part in (("indptr", "indices") if is_csr else ("indices",))]
    return densify(reader, shape, what, values, *indices)
