"""What a program's modules hold that a new import of them might not.

All that the program's own modules hold is taken to be state. Of an installed library only what looks like a setting is,
since the rest may describe things that exist in this process alone.
"""

from __future__ import annotations

import enum
import functools
import glob
import os
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import Any

import numpy as np

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# A worker runs on these, wherever they are kept.
CORE = frozenset({"gluonx", "mxnet", "jax", "jaxlib", "numpy", "PIL", "loky", "cloudpickle"})
_METHODS = (types.MethodType, types.BuiltinMethodType)
_MADE_BY_PYTHON = (types.GetSetDescriptorType, types.MemberDescriptorType)
_OF_EVERY_MODULE = frozenset({"__file__", "__cached__", "__builtins__", *vars(types.ModuleType(""))})
_LARGEST_SETTING = 2_000


def is_a(value: Any, kinds: Any) -> bool:
    """``isinstance`` without waking a lazy module or a proxy."""
    return issubclass(type(value), kinds)


def namespace(holder: Any) -> Any:
    """``vars`` of a module or a class, without waking a lazy module."""
    return vars(holder) if is_a(holder, type) else object.__getattribute__(holder, "__dict__")


def contents(holder: Any) -> dict[str, Any]:
    """What a program may have set in a module or a class."""
    submodule = f"{namespace(holder).get('__name__')}."
    return {
        name: value
        for name, value in list(namespace(holder).items())
        if type(name) is str
        and not _is_pythons(holder, name, value)
        and not (is_a(value, _MADE_BY_PYTHON) or name == "_abc_impl")
        and not (is_a(value, types.ModuleType) and sys.modules.get(submodule + name) is value)
    }


def _is_pythons(holder: Any, name: str, value: Any) -> bool:
    if not (name.startswith("__") and name.endswith("__")):
        return False
    if is_a(holder, type):
        return type(value) is not types.FunctionType
    return name in _OF_EVERY_MODULE or type(value) not in ATOMS


def ancestry(holder: Any) -> list[str]:
    """The names of a class's bases, which may have been chosen by a setting and cannot be set afterwards."""
    return [base.__name__ for base in holder.__mro__] if is_a(holder, type) else []


def holders(holder: Any, package: str, seen: set[int], path: str = "") -> Iterator[tuple[str, Any]]:
    """A module and the classes in it that ``package`` defines, each with its dotted path from the module."""
    seen.add(id(holder))
    yield path, holder
    for name, value in list(namespace(holder).items()):
        mine = is_a(value, type) and f"{vars(value).get('__module__')}.".startswith(f"{package}.")
        if mine and name == value.__name__ and id(value) not in seen and not is_a(value, enum.EnumMeta):
            yield from holders(value, package, seen, f"{path}.{name}".lstrip("."))


class Modules:
    """The imported modules, by where a worker can get them from."""

    def __init__(self) -> None:
        self.own: dict[str, Any] = {}
        self.standard: dict[str, Any] = {}
        self.installed: dict[str, Any] = {}
        self.aliases: dict[str, str] = {}
        # Importing cannot give these: they have no file, or are running the program.
        self.scripts: set[str] = set()
        present = {name: module for name, module in list(sys.modules.items()) if is_a(module, types.ModuleType)}
        kinds = functools.cache(self._kind)
        for name, module in present.items():
            space, top = namespace(module), name.partition(".")[0]
            kind = self.installed if top in CORE else kinds(present.get(top, module))
            if "__main__" in (name, space.get("__name__")):
                self.scripts.add(name)
            elif (real := space.get("__name__", name)) != name and present.get(real) is module:
                if kind is self.own:
                    self.aliases[name] = real
            elif kind is not self.own:
                kind[name] = module
            elif getattr(space.get("__spec__"), "_initializing", False) or not _places(module):
                self.scripts.add(name)
            else:
                (self.own if (space.get("__file__") or ".py").endswith(".py") else self.installed)[name] = module
        self._homes = {id(namespace(module)): name for name, module in self.importable.items()}

    @property
    def importable(self) -> dict[str, Any]:
        """The modules that a worker can import."""
        return self.standard | self.installed | self.own

    def _kind(self, package: Any) -> dict[str, Any]:
        space = namespace(package)
        if getattr(space.get("__spec__"), "origin", None) in ("built-in", "frozen"):
            return self.standard
        for place in map(Path, _places(package)[:1]):
            root = str((place.parent if place.stem == "__init__" else place).parent)
            if {"site-packages", "dist-packages"} & set(place.parts):
                return self.installed
            if place.is_relative_to(sysconfig.get_path("stdlib")) or "lib-dynload" in place.parts:
                return self.standard
            # As after `pip install --target`.
            if root not in (sys.path[0], os.getcwd()) and glob.glob("*.dist-info", root_dir=root):
                return self.installed
        return self.own

    def home(self, function: Any) -> str | None:
        """The importable module whose globals a function uses."""
        return self._homes.get(id(function.__globals__))

    def is_own(self, value: Any) -> bool:
        """Whether the program, rather than a library, defines this function or class, or this object's class."""
        if type(value) is types.FunctionType:
            name = value.__globals__.get("__name__")
        elif type(value) is types.MethodType:
            return self.is_own(value.__func__)
        else:
            name = vars(value if is_a(value, type) else type(value)).get("__module__")
        return type(name) is str and (name in self.own or name in self.scripts)

    def fixtures(self) -> dict[int, tuple[str, str, Any]]:
        """Where libraries keep what a copy cannot stand in for, such as ``random.randint`` and ``os.environ``."""
        return {
            id(value): (module_name, name, value)
            for module_name, module in reversed((self.standard | self.installed).items())
            if "._" not in f".{module_name}" and module_name != "builtins"
            for name, value in list(namespace(module).items())
            if (type(value) in (object, np.ufunc, *_METHODS) or (module_name in self.standard and not callable(value)))
            and not (type(value) in ATOMS or is_a(value, (tuple, types.ModuleType)) or str(name).startswith("_"))
            and not self.is_own(value)
        }

    def settings(self, close: set[str]) -> Iterator[tuple[str, str, str, Any, Any]]:
        """The module, the path of the class, the name, the value and its ``outline``, of each library setting.

        In the packages ``close``, which the data set is from, everything but their own code counts as one.
        """
        seen: set[int] = set()
        for module_name, module in (self.standard | self.installed).items():
            package = module_name.partition(".")[0]
            whole = package in close
            if not whole and ("._" in f".{module_name}" or package in ("sys", "jax", "jaxlib", "loky", "cloudpickle")):
                continue
            has_data = module_name in self.installed or module_name == "builtins"
            for path, holder in holders(module, package, seen):
                for name, value in contents(holder).items():
                    code: Any = value.__func__ if type(value) in (staticmethod, classmethod) else value
                    code = code.fget if type(code) is property else code
                    if callable(code) and (type(code) is functools.partial or self.is_own(code)):
                        yield module_name, path, name, value, None if self.is_own(code) else outline(value, True)
                    elif is_a(code, (type, types.FunctionType, *_METHODS)):
                        borrowed = code.__name__ != name or code.__module__ == "builtins" != module_name
                        if borrowed and (whole or (not path and name[0] != "_")):  # as after `numpy.float = float`
                            yield module_name, path, name, value, outline(value, whole)
                    elif (
                        has_data
                        and not is_a(value, types.ModuleType)
                        and (whole or not (name[0] == "_" or callable(value)))
                    ):
                        shape = outline(value, whole)
                        if whole or shape is not None:
                            yield module_name, path, name, value, shape


def _places(module: Any) -> list[str]:
    space = namespace(module)
    return [space["__file__"]] if space.get("__file__") else list(space.get("__path__", ()))


def outline(value: Any, whole: bool) -> Any:
    """Plain data that compares equal for equal settings in two processes.

    It is None for a large value, and for one with opaque parts, unless ``whole`` lets their types stand for those.
    """
    left = _LARGEST_SETTING

    def plain(item: Any, depth: int) -> Any:
        nonlocal left
        kind, left = type(item), left - 1
        if left < 0 or depth > 12:
            raise OverflowError
        if kind in ATOMS or issubclass(kind, (enum.Enum, PurePath, np.generic, np.dtype, range, slice)):
            return repr(item)
        if issubclass(kind, (type, types.FunctionType, types.ModuleType, *_METHODS)):
            return getattr(item, "__module__", None), getattr(item, "__qualname__", item.__name__)
        parts: Any = ()
        if issubclass(kind, dict):
            parts = dict.items(item)
        elif issubclass(kind, (list, tuple, set, frozenset)):
            parts = item
        elif kind is np.ndarray and item.size < left:
            parts = item.dtype, item.tolist()
        elif kind is functools.partial:
            parts = item.func, item.args, item.keywords
        elif kind is np.ndarray or not (whole or kind.__dictoffset__ or kind is object):
            raise OverflowError
        inner = [plain(part, depth + 1) for part in parts]
        attributes = plain(namespace(item), depth + 1) if kind.__dictoffset__ else None
        return kind.__name__, sorted(inner, key=repr) if issubclass(kind, (set, frozenset)) else inner, attributes

    try:
        return plain(value, 0)
    except Exception:
        return None
