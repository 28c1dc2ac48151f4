"""Sending code and data to worker processes."""

from __future__ import annotations

import io
import mmap
import os
import pickle
import sys
import tempfile
import threading
from types import FunctionType
from typing import IO, Any

import cloudpickle
import numpy as np

from ..nd._ndarray import NDArray, _unpickle

# XLA uses a buffer in place only if it is aligned so.
_ALIGNMENT = 64
_REGISTRY_LOCK = threading.RLock()
_importable: dict[str, bool] = {}


def _can_import(name: str) -> bool:
    """Whether a new process would find this module, as it would not one that was loaded by its file's path."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or not str(file).endswith(".py") or name.partition(".")[0] == "gluonx":
        return True
    parts, folders = name.split("."), None
    for end in range(1, len(parts) + 1):
        found = (finder.find_spec(".".join(parts[:end]), folders) for finder in sys.meta_path)
        spec = next(filter(None, found), None)
        if spec is None:
            return False
        folders = spec.submodule_search_locations or []
    return True


def _is_whole_mapping(array: Any) -> bool:
    """Whether mapping its file again gives this array, which may be larger than memory."""
    return isinstance(array.base, mmap.mmap) and array.mode != "c" and os.path.exists(array.filename or "")


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is NDArray:
            return _unpickle, (np.asarray(value), value.context)  # without the copy that __reduce__ makes
        if isinstance(value, np.memmap) and _is_whole_mapping(value):
            mode, order = "r" if value.mode == "r" else "r+", "C" if value.flags.c_contiguous else "F"
            return np.memmap, (value.filename, value.dtype, mode, value.offset, value.shape, order)
        name = getattr(value, "__module__", None) if isinstance(value, (type, FunctionType)) else None
        if isinstance(name, str):
            if name not in _importable:
                _importable[name] = _can_import(name)
            if not _importable[name] and name not in cloudpickle.list_registry_pickle_by_value():
                with _REGISTRY_LOCK:
                    cloudpickle.register_pickle_by_value(sys.modules[name])
                    try:
                        return super().reducer_override(value)
                    finally:
                        cloudpickle.unregister_pickle_by_value(sys.modules[name])
        return super().reducer_override(value)


def dumps(value: Any, buffers: list[pickle.PickleBuffer] | None = None) -> bytes:
    """A pickle that may hold lambdas and a script's own classes. With ``buffers``, arrays' contents go there."""
    stream = io.BytesIO()
    _Pickler(stream, protocol=5, buffer_callback=None if buffers is None else buffers.append).dump(value)
    return stream.getvalue()


def store(value: Any) -> tuple[IO[bytes], list[tuple[int, int]]]:
    """A file without a name that holds ``value``, and where its parts start and end."""
    buffers: list[pickle.PickleBuffer] = []
    parts = [memoryview(dumps(value, buffers)), *(buffer.raw() for buffer in buffers)]
    file = tempfile.TemporaryFile()  # noqa: SIM115
    spans = []
    for part in parts:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        spans.append((file.tell(), file.tell() + part.nbytes))
        file.write(part)
    file.flush()
    return file, spans


def restore(descriptor: int, spans: list[tuple[int, int]]) -> Any:
    """The value that ``store`` wrote. All processes share its arrays' pages until they write to them."""
    whole = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    pickled, *buffers = (whole[start:end] for start, end in spans)
    return pickle.loads(pickled, buffers=buffers)
