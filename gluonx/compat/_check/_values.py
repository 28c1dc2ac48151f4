"""What an expression may stand for, and what the live package says about its attributes."""

from __future__ import annotations

import difflib
import functools
import inspect
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeAlias

from ... import nd, symbol
from .. import _missing, _paths

# All that an expression may be, depending on the branch taken. It is empty if nothing is known.
Values: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Live:
    """One of gluonx's modules, classes or functions. ``is_guess`` if only a variable's name suggests it."""

    path: str
    thing: Any = field(hash=False, compare=False)
    is_guess: bool = False
    is_bound: bool = False


@dataclass(frozen=True)
class Absent:
    """A name that gluonx lacks. ``listed`` is its path in MXNet's tables, if they have it."""

    path: str
    advice: str
    listed: str | None = None
    is_guess: bool = False


@dataclass(eq=False)
class Own:
    """A class or a module of the project. ``base`` is the class of gluonx's that it derives from."""

    names: dict[str, Values]
    base: type | None = None
    parents: tuple[Own, ...] = ()
    folder: str | None = None  # of a package

    def find(self, name: str) -> Values | None:
        """What it or a parent binds to ``name``."""
        return next((owner.names[name] for owner in (self, *self.parents) if name in owner.names), None)


@dataclass(frozen=True)
class Instance:
    """An object of one of gluonx's classes, of the project's, or of both."""

    cls: type | None
    own: Own | None = None


@dataclass(frozen=True)
class Constant:
    """A literal."""

    value: Any


@dataclass(frozen=True)
class Foreign:
    """Something of another library's. What its functions give may be MXNet's, unless the library ``is_unrelated``."""

    is_unrelated: bool = True


ROOT = Live("mxnet", sys.modules["gluonx"])
# The same as `import mxnet` gives it, which differs only in `rnn`.
ALIAS = Live("mxnet", ROOT.thing)


def _live(path: str, thing: Any, is_guess: bool = False) -> Live | Absent:
    whole = _missing.absent_module(thing) if isinstance(thing, ModuleType) else None
    return Live(path, thing, is_guess) if whole is None else Absent(path, _missing.advice_for(whole), whole, is_guess)


@functools.cache
def _unlisted(module: ModuleType, name: str) -> str:
    if name.startswith("_"):
        return "It is private to MXNet. Use the public names beside it."
    close = difflib.get_close_matches(name, [key for key in vars(module) if key[0] != "_"], 1, 0.8)
    cure = f"Did you mean {close[0]}?" if close else "It may be from another version, or a module that MXNet imported."
    return f"It is not among MXNet 1.9.1's public names. {cure}"


def _of_module(home: Live, name: str, as_module: bool) -> Values:
    path, module = f"{home.path}.{name}", home.thing
    if home is ALIAS and name == "rnn":
        return (Live(path, sys.modules[_paths.home_of(name)]),)
    if as_module and (found := sys.modules.get("gluonx" + path.removeprefix("mxnet"))):
        return (_live(path, found),)
    if name in vars(module):
        return (_live(path, vars(module)[name], home.is_guess),)
    if name in ("np", "npx") and _paths.SHORT_NAMES[name] in vars(module):  # as in F.np
        return (_live(path, vars(module)[_paths.SHORT_NAMES[name]], home.is_guess),)
    if name in vars(module).get("__all__", ()):  # it is loaded only when it is used
        return ()
    # The tables list contrib's operators and the like only for arrays.
    twin = sys.modules.get(module.__name__.replace("gluonx.symbol.", "gluonx.nd."), module)
    if listed := _missing.absent_name(module, name) or _missing.absent_name(twin, name):
        cure = f"A graph cannot hold it. Use nd.{listed.partition('.')[2]} on arrays."
        return (Absent(path, cure if name in vars(twin) else _missing.advice_for(listed), listed, home.is_guess),)
    return () if home.is_guess or name.startswith("__") else (Absent(path, _unlisted(module, name)),)


def _of_class(cls: type, name: str, is_bound: bool) -> Values:
    path = f"{cls.__name__}.{name}"
    if (advice := _missing.absent_member(cls, name)) is not None:
        return (Absent(path, advice, path),)
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, property):
        return result_of(member.fget) if is_bound else ()
    if isinstance(member, staticmethod):
        return (Live(path, member.__func__),)
    return (Live(path, member, is_bound=is_bound),) if inspect.isfunction(member) else ()


def attribute(value: Any, name: str, as_module: bool = False) -> Values:
    """What ``value.name`` is. With ``as_module``, as in an import, a module wins over a function of its name."""
    match value:
        case Absent(listed=None):
            return (value,)
        case Absent():
            listed = f"{value.listed}.{name}"
            return (
                Absent(f"{value.path}.{name}", _missing.advice_for(listed) or value.advice, listed, value.is_guess),
            )
        case Live(thing=ModuleType()):
            return _of_module(value, name, as_module)
        case Live(thing=type()):
            return _of_class(value.thing, name, False)
        case Own():
            found = value.find(name)
            return _of_class(value.base, name, False) if found is None and value.base else found or ()
        case Instance():
            found = value.own.find(name) if value.own else None
            return _of_class(value.cls, name, True) if found is None and value.cls else found or ()
    return (value,) if isinstance(value, Foreign) else ()


def star_names(value: Any) -> list[str]:
    """The names that ``from value import *`` gives under MXNet."""
    if isinstance(value, Own):
        return [name for name in value.names if name[0] != "_"]
    path = getattr(value, "path", "").removeprefix("mxnet").lstrip(".")
    top, dot, rest = path.partition(".")
    path = _paths.SHORT_NAMES.get(path) or _paths.SHORT_NAMES.get(top, "ndarray" if top == "nd" else top) + dot + rest
    ours = vars(value.thing) if isinstance(value, Live) and isinstance(value.thing, ModuleType) else {}
    public = ours.get("__all__", [name for name in ours if name[0] != "_"])
    return [*public, *_tables()[0].get(path or ".", ())]


def result_of(thing: Any) -> Values:
    """What calling one of gluonx's classes or functions gives, where that is evident."""
    if isinstance(thing, type):
        return (Instance(thing),)
    if not inspect.isfunction(thing):
        return ()
    declared = thing.__globals__.get(thing.__annotations__.get("return", ""))
    if isinstance(declared, type):
        return (Instance(declared),)
    if hasattr(thing, "__signature__"):  # an operator
        return (Instance(symbol.Symbol if thing.__module__.startswith(symbol.__name__) else nd.NDArray),)
    return ()


_tables = functools.cache(_missing.mxnet_names)


def named(path: str) -> Values:
    """What a path under ``mxnet`` stands for."""
    values: Values = (ROOT,)
    for name in path.split("."):
        values = tuple(found for value in values for found in attribute(value, name))
    return values


@functools.cache
def distinctive_methods() -> dict[str, Any]:
    """The methods whose names alone say that their receiver is MXNet's, as ``Live`` or ``Absent`` values."""
    found = {}
    for path in ("symbol.Symbol", "ndarray.NDArray", "gluon.Block", "gluon.HybridBlock"):
        for name in _tables()[1][path]:
            for value in _of_class(named(path)[0].thing, name, True):
                if name in ("attach_grad", "hybridize", "tostype") or (isinstance(value, Absent) and "_" in name):
                    found[name] = value
    return found
