"""Bytes on disk, as NumPy arrays. This package is private; docs/files.md describes the formats."""

from ._array_files import read_arrays, write_arrays
from ._files import File, atomic_write, name_of
from ._states import DeviceArray, Pickled, read_states, write_states

__all__ = [
    "DeviceArray",
    "File",
    "Pickled",
    "atomic_write",
    "name_of",
    "read_arrays",
    "read_states",
    "write_arrays",
    "write_states",
]
