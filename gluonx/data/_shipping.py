"""Pickling code and data for worker processes, and their replies."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import importlib
import inspect
import io
import mmap
import os
import pickle
import sys
import tempfile
import threading
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from .._core import fork_safe_lock
from ..nd import NDArray, unpickle_array
from ._modules import Modules, is_a

# Where a pickle and then each of its arrays start and end.
Spans = list[tuple[int, int]]

# XLA uses a buffer in place only if it is aligned so.
_ALIGNMENT = 64
_MANY_ITEMS = 10_000
_REGISTRY_LOCK = fork_safe_lock()
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}
_CACHED = type(functools.cache(int))
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__", "__module__", "__doc__")


def _is_whole_mapping(array: Any) -> bool:
    """Whether mapping its file again gives this array, which may be larger than memory."""
    return isinstance(array.base, mmap.mmap) and array.mode != "c" and os.path.exists(array.filename or "")


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is NDArray:
            return unpickle_array, (np.asarray(value), value.context)  # without the copy that __reduce__ makes
        if is_a(value, np.memmap) and _is_whole_mapping(value):
            mode, order = "r" if value.mode == "r" else "r+", "C" if value.flags.c_contiguous else "F"
            return np.memmap, (value.filename, value.dtype, mode, value.offset, value.shape, order)
        return super().reducer_override(value)


class _ReplyPickler(_Pickler):
    keys: dict[int, tuple[int, Any]]

    def persistent_id(self, value: Any) -> Any:
        return self.keys[id(value)][0] if id(value) in self.keys else None


class _PlainPickler(pickle.Pickler):
    """Takes built-in containers, numbers and strings alone, and so runs no Python for each."""

    def reducer_override(self, value: Any) -> Any:
        raise pickle.PicklingError


class _Unpickler(pickle.Unpickler):
    find: Callable[[Any], Any]

    def persistent_load(self, key: Any) -> Any:
        return self.find(key)


def loads(pickled: Any, find: Callable[[Any], Any], buffers: Any = ()) -> Any:
    """A pickled value, in which ``find`` gives the objects that were only named."""
    unpickler = _Unpickler(io.BytesIO(pickled), buffers=buffers)
    unpickler.find = find
    return unpickler.load()


def dumps_reply(value: Any, keys: dict[int, tuple[int, Any]]) -> bytes:
    """A pickle that only names the code in ``keys``, since unpickling a class would overwrite its original."""
    stream = io.BytesIO()
    pickler = _ReplyPickler(stream, protocol=5)
    pickler.keys = keys
    pickler.dump(value)
    return stream.getvalue()


class Packer:
    """Writes values to a file without a name, each as a parcel that can be loaded, or fail to, by itself."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self.fixtures = modules.fixtures()
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        # By the value's id, its place in the file or the reason why it has none.
        self.parcels: dict[int, Spans | str] = {}
        # The ids of values that other parcels refer to rather than copy.
        self.shared: set[int] = set()
        # The code that was sent as a copy, for replies to refer to.
        self.originals: dict[int, Any] = {}
        self.classes: set[type] = set()

    def dumps(self, value: Any, buffers: list[Any] | None = None, in_module: bool = False) -> bytes:
        """A pickle of the value, and of the code that was copied for it by the ids that it has here."""
        if in_module and type(value) in (dict, list, tuple, set, frozenset) and len(value) > _MANY_ITEMS:
            with contextlib.suppress(pickle.PicklingError, RecursionError):
                _PlainPickler(stream := io.BytesIO(), protocol=5).dump((value, {}))
                return stream.getvalue()
        stream = io.BytesIO()
        pickler = _SendingPickler(stream, protocol=5, buffer_callback=None if buffers is None else buffers.append)
        pickler.packer, pickler.root, pickler.in_module, pickler.copied = self, value, in_module, {}
        try:
            pickler.dump((value, pickler.copied))
        except Exception as error:
            raise pickle.PicklingError(str(error)) from error
        self.originals |= pickler.copied
        return stream.getvalue()

    def write(self, value: Any, in_module: bool = False) -> Spans:
        """Add a value to the file."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = self.dumps(value, buffers, in_module)
        return self.append(pickled, *(buffer.raw() for buffer in buffers))

    def append(self, *parts: bytes | memoryview) -> Spans:
        """Add bytes to the file."""
        spans = []
        for part in parts:
            self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
            spans.append((self.file.tell(), self.file.tell() + len(part)))
            self.file.write(part)
        return spans

    def parcel(self, value: Any) -> int:
        """The key of the parcel for something that a module holds. The caller keeps the value alive."""
        if id(value) not in self.parcels:
            self.parcels[id(value)] = []
            try:
                self.parcels[id(value)] = self.write(value, in_module=True)
            except pickle.PicklingError as error:
                self.parcels[id(value)] = str(error)
        return id(value)


class _SendingPickler(_Pickler):
    packer: Packer
    root: Any
    in_module: bool
    copied: dict[int, Any]

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self.packer.fixtures:
            return self.packer.fixtures[id(value)][:2]
        return self.packer.parcel(value) if id(value) in self.packer.shared and value is not self.root else None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is object:  # a sentinel
            self.copied[id(value)] = value
        if not is_a(value, (type, FunctionType, ModuleType)):
            return self._reduce_state(value) if self.in_module else super().reducer_override(value)
        if is_a(value, type):
            self.packer.classes.add(value)
        reduced = self._reduce_code(value)
        if reduced is not NotImplemented and not is_a(value, ModuleType):
            self.copied[id(value)] = value
        return reduced

    def _reduce_code(self, value: Any) -> Any:
        modules = self.packer.modules
        if self.in_module and type(value) is FunctionType:
            home = modules.home(value)
            if home is None:  # a copy, which cloudpickle cannot find by the name of what it may have replaced
                copy = FunctionType(value.__code__, value.__globals__, closure=value.__closure__)
                _fill_function(copy, _function_state(value))
                return super().reducer_override(copy)
            # Its defaults and closure hold state, and importing would give them as they first were.
            if home in modules.own or super().reducer_override(value) is not NotImplemented:
                return _new_function, (value.__code__, home), _function_state(value), None, None, _fill_function
        name = getattr(value, "__name__" if is_a(value, ModuleType) else "__module__", None)
        if name == "__main__" or name not in modules.scripts or name in cloudpickle.list_registry_pickle_by_value():
            return super().reducer_override(value)
        with _REGISTRY_LOCK:
            cloudpickle.register_pickle_by_value(sys.modules[name])
            try:
                return self.dispatch_table.get(type(value), super().reducer_override)(value)
            finally:
                cloudpickle.unregister_pickle_by_value(sys.modules[name])

    def _reduce_state(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind in _LOCKS:
            return _LOCKS[kind], ()
        if kind is _CACHED and value.cache_info().currsize and not inspect.signature(value).parameters:
            return _remembering, (value.__wrapped__, value())  # a config that is made once, and then changed
        # Pickle asks the empty object for __setstate__, which the __getattr__ of many config classes does not survive.
        if hasattr(kind, "__getattr__") and not hasattr(kind, "__setstate__") and self.packer.modules.is_own(value):
            reduced = kind.__reduce_ex__(value, 5)
            if reduced[0] is vars(copyreg)["__newobj__"] and type(reduced[2]) is dict:
                return *reduced, _fill_object
        return super().reducer_override(value)


def _remembering(function: Any, result: Any) -> Any:
    return functools.cache(functools.wraps(function)(lambda: result))


def _fill_object(value: Any, state: dict[str, Any]) -> None:
    vars(value).update(state)


def _new_function(code: CodeType, home: str) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(home)), closure=cells)


def _function_state(function: FunctionType) -> tuple[dict[str, Any], dict[int, Any]]:
    cells = {}
    for number, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it is empty
            cells[number] = cell.cell_contents
    return {name: getattr(function, name) for name in _FUNCTION_STATE}, cells


def _fill_function(function: Any, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    for name, value in state[0].items():
        setattr(function, name, value)
    for number, value in state[1].items():
        function.__closure__[number].cell_contents = value
