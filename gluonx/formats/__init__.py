"""Bytes on disk, as NumPy arrays. This package is private; docs/files.md describes the formats."""

from ._arrays import read_arrays, write_arrays
from ._files import File, atomic_write, name_of

__all__ = ["File", "atomic_write", "name_of", "read_arrays", "write_arrays"]
