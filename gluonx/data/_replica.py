"""A worker's side of a ``Snapshot``: each module that it imports is made what it was in the loader's process."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import mmap
import os
import pickle
import sys
from collections.abc import Iterator
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from typing import Any

import jax
import numpy as np

from .._compilation_cache import ignore_cache_failures
from . import _shipping
from ._import_guard import ImportGuard
from ._modules import ancestry, contents, is_a, namespace, outline
from ._snapshot import Entry, Snapshot

_ABSENT = object()


class Unsent:
    """Stands for something that could not be copied to this worker. Any use is noted, in case its error is caught."""

    used: str | None = None

    def __init__(self, reason: str) -> None:
        object.__setattr__(self, "reason", reason)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        Unsent.used = object.__getattribute__(self, "reason")
        raise pickle.PicklingError(Unsent.used)

    __getattribute__ = __setattr__ = __call__ = __getitem__ = __setitem__ = __contains__ = __iter__ = _refuse
    __next__ = __len__ = __bool__ = __eq__ = __hash__ = __repr__ = __enter__ = __exit__ = __index__ = _refuse
    __float__ = __array__ = __fspath__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse


def _refuse_import(reason: str) -> None:
    Unsent.used = reason
    raise pickle.PicklingError(reason)


class Replica:
    """Loads what a ``Packer`` wrote, and watches imports. All workers share arrays' pages until they write to them."""

    def __init__(self, descriptor: int, spans: _shipping.Spans) -> None:
        self._file = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
        self._snapshot: Snapshot = pickle.loads(self._file[slice(*spans[0])])
        # By their ids here, the copies of the loader's code and their ids there.
        self._keys: dict[int, tuple[int, Any]] = {}
        self._loaded: dict[int, Any] = {}
        self._depth = 0
        self._guard = ImportGuard(_refuse_import)
        self._waiting: list[str] = []
        self._libraries: list[str] = []
        # For each module and class of the program, the contents that are not in it at present.
        self._others: list[tuple[Any, dict[str, Any]]] = []

    def start(self) -> Any:
        """Take on the snapshot's state, and give its call."""
        snapshot = self._snapshot
        for name, value in snapshot.jax_options.items():
            jax.config.update(name, value)
        ignore_cache_failures()  # workers compile the same programs at the same time
        np.seterr(**snapshot.numpy_errors)
        sys.setrecursionlimit(snapshot.recursion_limit)
        sys.path[:] = snapshot.path
        sys.meta_path.insert(0, self)
        with self._importing():
            self._waiting += [name for name in snapshot.entries if name in sys.modules]
        return self._read(snapshot.call)

    def loads(self, pickled: Any, buffers: Any = ()) -> Any:
        """A value from ``Packer.dumps``."""
        value, copied = _shipping.loads(pickled, self._find, buffers)
        self._keys |= {id(copy): (key, copy) for key, copy in copied.items()}
        return value

    def dumps(self, value: Any) -> bytes:
        """A reply."""
        return _shipping.dumps_reply(value, self._keys)

    def echo(self, reply: bytes) -> Any:
        """What the loader's process will make of a reply."""
        return _shipping.loads(reply, dict(self._keys.values()).__getitem__)

    def _read(self, spans: _shipping.Spans) -> Any:
        pickled, *buffers = (self._file[start:end] for start, end in spans)
        return self.loads(pickled, buffers)

    def _find(self, key: Any, name: str = "a module's global") -> Any:
        if isinstance(key, tuple):
            return getattr(importlib.import_module(key[0]), key[1])
        if key not in self._loaded:
            parcel = self._snapshot.parcels[key]
            self._loaded[key] = Unsent(f"{name}: {parcel if isinstance(parcel, str) else 'it is part of a cycle'}")
            if not isinstance(parcel, str):
                with self._importing():
                    used = Unsent.used
                    try:
                        self._loaded[key] = self._read(parcel)
                    except Exception as error:
                        Unsent.used = used  # it matters only if this value is used
                        self._loaded[key] = Unsent(f"{name}: {type(error).__name__}: {error}")
        return self._loaded[key]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """The module that the loader's process had under this name, even if the search path no longer leads to it."""
        spec = None
        if name in self._snapshot.aliases:
            return ModuleSpec(name, _Alias(self._snapshot.aliases[name]))
        file, folders = self._snapshot.own.get(name, (None, None))
        if os.path.isfile(file) if file else folders is not None:
            spec = importlib.util.spec_from_file_location(name, file) if file else ModuleSpec(name, Loader())
            if spec is not None:
                spec.submodule_search_locations = folders
        elif name in self._snapshot.entries:
            finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is not None and hasattr(spec.loader, "create_module"):
            spec.loader = _Watched(spec.loader, self)  # type: ignore[assignment]
        return spec

    def execute(self, module: Any, loader: Any) -> None:
        """Run a module's code, and have its state set once the outermost import has ended."""
        name = module.__spec__.name
        module.__loader__ = module.__spec__.loader = loader
        with self._importing():
            try:
                if type(loader) is not Loader:
                    with self._guard.importing(name if name in self._snapshot.own else None):
                        loader.exec_module(module)
            except Exception as error:
                if name in self._snapshot.own and not isinstance(error, pickle.PicklingError):
                    # It may need a setting that was made before it was imported.
                    Unsent.used = f"the module {name}, whose import raises {type(error).__name__}: {error}"
                raise
            self._set_atoms(name)  # now, for the modules that are importing it
            self._waiting.append(name)
        if name in self._snapshot.own and hasattr(module, "__path__"):
            vars(module).setdefault("__getattr__", functools.partial(self._submodule, name))

    def _submodule(self, package: str, name: str) -> Any:
        if f"{package}.{name}" not in self._snapshot.own:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    @contextlib.contextmanager
    def _importing(self) -> Iterator[None]:
        """Let modules run among what importing made, or they would register twice and undo later settings."""
        if not self._depth:
            self._swap()
        self._depth += 1
        try:
            yield
        finally:
            try:
                if self._depth == 1:
                    self._catch_up()
            finally:
                self._depth -= 1
                if not self._depth:
                    self._swap()

    def _swap(self) -> None:
        for number, (holder, other) in enumerate(self._others):
            present = contents(holder)
            self._others[number] = holder, present
            for name in present.keys() - other.keys():
                (type if is_a(holder, type) else object).__delattr__(holder, name)
            for name, value in other.items():
                if present.get(name, _ABSENT) is not value:
                    _set(holder, name, value)

    def _catch_up(self) -> None:
        changes: list[tuple[Any, dict[str, Any]]] = []
        known = len(self._others)
        while self._waiting:  # loading a value may import more
            module = self._waiting.pop()
            if module not in self._snapshot.own:
                self._libraries.append(module)
            whole = module.partition(".")[0] in self._snapshot.close
            for path, holder, entries in self._holders(module):
                if module not in self._snapshot.own:
                    entries = {name: each for name, each in entries.items() if _differs(holder, name, each, whole)}
                elif self._snapshot.bases.get(path, []) != ancestry(holder):
                    Unsent.used = f"the class {path}, which has other bases when its module is imported again"
                values = {
                    name: each.value if each.key is None else self._find(each.key, f"{path}.{name}")
                    for name, each in entries.items()
                }
                (self._others if module in self._snapshot.own else changes).append((holder, values))
        for holder, values in changes:
            for name, value in values.items():
                if not _update(namespace(holder).get(name), value):
                    _set(holder, name, value)
        if len(self._others) > known:  # the program's modules often set a library's options as they are imported
            for module in self._libraries:
                self._set_atoms(module, public=True)

    def _holders(self, module: str) -> Iterator[tuple[str, Any, dict[str, Entry]]]:
        for path, entries in self._snapshot.entries[module].items():
            holder: Any = sys.modules.get(module)
            for name in filter(None, path.split(".")):
                holder = None if holder is None else namespace(holder).get(name)
            if is_a(holder, type if path else type(sys)):
                yield f"{module}.{path}".rstrip("."), holder, entries

    def _set_atoms(self, module: str, public: bool = False) -> None:
        if public or module in self._snapshot.own:
            for _, holder, entries in self._holders(module):
                for name, entry in entries.items():
                    if entry.key is None and not (public and name[0] == "_") and _differs(holder, name, entry, False):
                        _set(holder, name, entry.value)


def _differs(holder: Any, name: str, entry: Entry, whole: bool) -> bool:
    present = namespace(holder).get(name, _ABSENT)
    if entry.key is None:
        return type(present) is not type(entry.value) or repr(present) != repr(entry.value)  # for NaN
    return entry.outline is None or entry.outline != outline(present, whole or type(present) is functools.partial)


def _set(holder: Any, name: str, value: Any) -> None:
    if is_a(holder, type):
        with contextlib.suppress(TypeError):  # a class written in C, which the loader's process could not change either
            type.__setattr__(holder, name, value)
    else:
        namespace(holder)[name] = value


def _update(present: Any, value: Any) -> bool:
    """Make a library's object like ``value`` in place if that can be done, since the library has other names for it."""
    kind = type(present)
    if present is value:
        return True
    if kind is not type(value) or callable(present) or kind is Unsent or issubclass(kind, (tuple, frozenset)):
        return False
    if issubclass(kind, list):
        present[:] = value
    elif issubclass(kind, (dict, set)):
        try:
            present.clear()
            present.update(value)
        except (TypeError, AttributeError, NotImplementedError):  # it is frozen
            return False
    elif not kind.__dictoffset__ or kind.__new__ is not object.__new__:
        return False
    if kind.__dictoffset__:
        namespace(present).update(namespace(value))
    return True


class _Watched:
    def __init__(self, loader: Any, replica: Replica) -> None:
        self._loader, self._replica = loader, replica

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._replica.execute(module, self._loader)


class _Alias(Loader):
    def __init__(self, real: str) -> None:
        self._real = real

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real)
