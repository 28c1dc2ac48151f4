"""Errors for the names that MXNet has and gluonx lacks."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from importlib.resources import files
from types import FrameType, ModuleType
from typing import Any, NoReturn

from .._errors import UnsupportedError

_GLUON_WAY = "Write the model as a gluon.HybridBlock, and train it with autograd.record() and gluon.Trainer."
_ADVICE = {
    "module": _GLUON_WAY,
    "executor": _GLUON_WAY,
    "model.FeedForward": _GLUON_WAY,
    "ndarray.sparse": "Storage is always dense: use nd.array and the ordinary operators.",
    "kvstore": "gluon.Trainer sums gradients over contexts by itself.",
    "numpy": "Use the nd operators, or jax.numpy inside a hybridized block.",
    "profiler": "Use jax.profiler.",
}


def mxnet_names() -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """The public names of MXNet 1.9.1's modules, parents first, and of its main classes, by path."""
    found: dict[str, dict[str, list[str]]] = {"module": {}, "class": {}}
    for line in files(__package__).joinpath("mxnet_names.txt").read_text(encoding="utf-8").splitlines():
        kind, path, *names = line.split()
        found[kind][path] = names
    return found["module"], found["class"]


def _refuse(path: str, caller: FrameType | None = None) -> NoReturn:
    advice = next((text for start, text in _ADVICE.items() if path.startswith(start)), "")
    message = f"{path} is part of MXNet, but gluonx does not support it. {advice}".strip()
    # `from module import name` would replace an AttributeError's message with its own.
    if caller is not None and dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM":
        raise ImportError(message)
    raise UnsupportedError(message)


class _Absent:
    """A module's ``__getattr__``. ``paths`` gives MXNet's path for each name."""

    def __init__(self, module: str) -> None:
        self.module = module
        self.paths: dict[str, str] = {}
        self.whole: str | None = None

    def __call__(self, name: str) -> Any:
        if name in self.paths:
            _refuse(self.paths[name], sys._getframe(1))
        if self.whole is not None and not name.startswith("__"):
            _refuse(f"{self.whole}.{name}", sys._getframe(1))
        raise AttributeError(f"module {self.module!r} has no attribute {name!r}", name=name)


def placeholder(name: str, path: str) -> ModuleType:
    """A stand-in for a module that is absent. Scripts often import more than they use, so only using it fails."""
    module = ModuleType(name, f"MXNet's {path}, which gluonx does not support.")
    absent = _Absent(name)
    absent.whole = path
    vars(module).update(__getattr__=absent, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    return module


def explain_module(module: ModuleType, path: str, names: Iterable[str]) -> None:
    """Have ``module`` explain each of ``names`` that it lacks."""
    absent = vars(module).setdefault("__getattr__", _Absent(module.__name__))
    for name in names:
        absent.paths.setdefault(name, f"{path}.{name}".lstrip("."))


class _AbsentMember:
    def __init__(self, path: str) -> None:
        self.path = path

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        _refuse(self.path)


def explain_class(cls: type, names: Iterable[str]) -> None:
    """Have ``cls`` explain each of ``names`` that it lacks."""
    for name in names:
        if not hasattr(cls, name):
            setattr(cls, name, _AbsentMember(f"{cls.__name__}.{name}"))
