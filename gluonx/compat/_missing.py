"""Errors for the names that MXNet has and gluonx lacks."""

from __future__ import annotations

import dis
import functools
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
    "io.ImageDetRecordIter": "Read the file with gluon.data.vision.ImageRecordDataset, whose labels hold the boxes.",
    "io.LibSVMIter": "Storage is always dense: load the file with scikit-learn, and give it to io.NDArrayIter.",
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


def _message(path: str) -> str:
    advice = next((text for start, text in _ADVICE.items() if path.startswith(start)), "")
    return f"{path} is part of MXNet, but gluonx does not support it. {advice}".strip()


def _refuse(path: str) -> NoReturn:
    raise UnsupportedError(_message(path))


class _AbsentClass(type):
    """A class that can be imported, subclassed and tested for, but has no instances or members."""

    _path: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(cls._path)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}", name=name)
        _refuse(f"{cls._path}.{name}")


@functools.cache
def _stand_in(path: str) -> type:
    return _AbsentClass(path.rpartition(".")[2], (), {"_path": path, "__doc__": _message(path)})


def _look_up(path: str, caller: FrameType) -> type:
    """Libraries import many classes that a given program never uses, so those get a stand-in. All else is refused."""
    name = path.rpartition(".")[2]
    importing = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
    if importing and name.lstrip("_")[:1].isupper():
        return _stand_in(path)
    if importing:  # It would replace an AttributeError's message with its own.
        raise ImportError(_message(path))
    _refuse(path)


class _Absent:
    """A module's ``__getattr__``. ``paths`` gives MXNet's path for each name."""

    def __init__(self, module: str) -> None:
        self.module = module
        self.paths: dict[str, str] = {}
        self.whole: str | None = None

    def __call__(self, name: str) -> Any:
        if name in self.paths:
            return _look_up(self.paths[name], sys._getframe(1))
        if self.whole is not None and not name.startswith("__"):
            return _look_up(f"{self.whole}.{name}", sys._getframe(1))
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


def is_supported(home: Any, name: str) -> bool:
    """Whether a module or class really has ``name``."""
    return name in vars(home) if isinstance(home, ModuleType) else hasattr(home, name)
