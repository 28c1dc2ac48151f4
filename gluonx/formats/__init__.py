"""Bytes on disk, as NumPy arrays. This package is private; docs/files.md describes the formats."""

from ._array_files import read_arrays, write_arrays
from ._atomic import atomic_write, replacing_pair
from ._files import File, name_of
from ._states import DeviceArray, Pickled, read_states, write_states

__all__ = [
    "DeviceArray",
    "File",
    "Pickled",
    "atomic_write",
    "name_of",
    "read_arrays",
    "read_states",
    "replacing_pair",
    "write_arrays",
    "write_states",
]
