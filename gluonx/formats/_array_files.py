"""Files of arrays in any format: told by their content when read, and by their name when written."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ._arrays import take_arrays, write_mxnet
from ._files import File, reading
from ._kinds import NPY_MAGIC
from ._numpy import is_zip, take_npy, take_npz
from ._reader import Reader
from ._safetensors import is_safetensors, names_safetensors, take_safetensors, write_safetensors
from ._shards import is_shard_index, take_shards


def write_arrays(file: File, arrays: Sequence[np.ndarray], names: Sequence[str], for_np: bool = False) -> None:
    """Write ``arrays`` with a name each, or with no names, ``for_np`` mode or not. A path is replaced atomically."""
    if names and len(names) != len(arrays):
        raise ValueError(f"There are {len(names)} names for {len(arrays)} arrays.")
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"Saved arrays are named by strings, not by {name!r}.")
    if names_safetensors(file):
        write_safetensors(file, arrays, names)
    else:
        write_mxnet(file, arrays, names, for_np)


def read_arrays(file: File) -> tuple[list[np.ndarray], list[str]]:
    """The arrays in a file, and their names, of which a saved list has none. Sparse arrays are made dense."""
    with reading(file) as reader:
        start = reader.peek(16)
        if is_zip(start):
            arrays, names = take_npz(reader)
        elif start.startswith(NPY_MAGIC):
            arrays, names = [take_npy(reader, "the array")], []
        elif is_safetensors(start):
            arrays, names = take_safetensors(reader)
        elif is_shard_index(reader):
            arrays, names = take_shards(reader)
        else:
            arrays, names = take_arrays(reader)
        return [_signed(reader, array) if array.dtype == np.uint64 else array for array in arrays], names


def _signed(reader: Reader, array: np.ndarray) -> np.ndarray:
    """An NDArray cannot be uint64, and JAX would cut the values to 32 bits."""
    signed = array.view(np.int64)
    if signed.min(initial=0) < 0:
        raise reader.error("it has uint64 values from 2**63 up, which no dtype of gluonx can hold")
    return signed
