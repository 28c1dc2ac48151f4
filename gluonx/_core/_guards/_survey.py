"""Finding the slots that some code can reach, by following the names that it mentions."""

from __future__ import annotations

import functools
import random
import sys
from collections import defaultdict
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, ClassVar

import numpy as np

from ._mentions import Use, mentions
from ._slots import MISSING, Attributes, Contents, Slot

_INSTALLED = ("site-packages", "dist-packages")
_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "numpy", "flax", "optax"}
_OURS = __name__.partition(".")[0]
# The attributes under which callables keep the functions and arguments that they pass calls on to.
_WRAPPED = {
    MethodType: ("__self__", "__func__"),
    BuiltinFunctionType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# The methods that a forward can reach without naming them.
_IMPLICIT = ("__call__", "__getitem__", "__setitem__", "__getattr__", "__iter__", "__len__", "__enter__", "__exit__")
_CONTEXT_NAMES = frozenset({"context", "ctx", "current_context", "device", "current_device"})
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
# A method of the generator behind each module's functions.
_SHARED_GENERATORS = {random: random.getstate, np.random: np.random.get_state}


class Watched:
    """The base of gluonx's classes whose instances compiled code depends on.

    ``_guarded`` names the attributes that always count as read, and ``_exposed`` those that do if user code mentions
    them. With ``_is_layer``, so does any other that is not ``_unguarded``, and the subclasses' methods are surveyed.
    ``_hook_tables`` count only if the layer is called inside the trace.
    """

    __slots__ = ()
    _guarded: ClassVar[tuple[str, ...]] = ()
    _exposed: ClassVar[tuple[str, ...]] = ()
    _unguarded: ClassVar[tuple[str, ...]] = ()
    _hook_tables: ClassVar[tuple[str, ...]] = ()
    _is_layer: ClassVar[bool] = False


class Seen:
    """A slot as it was before the code ran. ``use`` is None for an attribute, whose use goes by its name."""

    def __init__(self, slot: Slot, value: object, use: Use | None, is_arguments: bool = False) -> None:
        self.slot, self.value, self.use = slot, value, use
        self.contents = Contents(value, is_arguments)
        self.copies = [dict(items) if isinstance(items, dict) else list(items) for _, items in self.contents.containers]


class Survey:
    """The slots that the watched functions and blocks can reach.

    It goes by names alone: once any of the code mentions ``margin``, that attribute of every object in reach is a
    slot. So it finds more than the code reads, which costs at most a trace. It does not enter installed libraries,
    other than those that define the blocks.
    """

    def __init__(self) -> None:
        self.seen: dict[tuple[int, str], Seen] = {}
        self.arguments: Seen | None = None
        self.names: dict[str, Use] = {}
        # Each object's `__dict__` and a copy of it, to find the attributes that are added later.
        self.namespaces: list[tuple[object, Mapping[str, Any], dict[str, Any]]] = []
        self.generators: list[tuple[object, object]] = []  # Python's and NumPy's, each with its state
        self.is_dynamic = False
        self.reads_context = False
        # The methods that run around the trace rather than in it, such as the `__call__` of the compiled block.
        self.outside: set[object] = set()
        self._packages: set[str] = set()
        self._visited: dict[int, object] = {}
        self._unmentioned: defaultdict[str, list[tuple[object, Any]]] = defaultdict(list)
        self._queue: list[object] = []
        for name in ("forward", "hybrid_forward", *_IMPLICIT):
            self._mention(name, Use.READ)

    def watch(self, thing: object) -> None:
        """Add a function, a block or any other object that is about to be used."""
        self._queue.append(thing)
        while self._queue:
            thing = self._queue.pop()
            if id(thing) not in self._visited and not (type(thing) is FunctionType and thing in self.outside):
                self._visited[id(thing)] = thing
                self._visit(thing)

    def enter(self, layer: Watched) -> None:
        """Add a block that is being called, hooks and all."""
        own, inside = vars(layer), self.outside & methods_of(layer, "__call__", "forward")
        self.outside -= inside
        for name in layer._hook_tables:
            self.add_attribute(layer, own, name, own[name], Use.READ)
        self._queue += inside
        self.watch(layer)

    def watch_arguments(self, arguments: object) -> None:
        """Add the containers and objects that the code is called with."""
        holder = {"arguments": arguments}
        self.arguments = Seen(Slot(holder, "arguments", None, "the argument {}"), arguments, Use.READ, True)
        for each in self.arguments.contents.objects:
            self.watch(each)

    def use_of(self, seen: Seen) -> Use:
        """What the code may do with a slot."""
        if seen.use is not None:
            return seen.use
        is_open = self.is_dynamic and is_layer(seen.slot.owner)
        return self.names.get(seen.slot.key, Use.NONE) | (Use.READ if is_open else Use.NONE)

    def drawn_from(self) -> str | None:
        """The words for a generator of random numbers that the code has used, if any."""
        used = (generator for generator, state in self.generators if _state_of(generator) != state)
        return next((f"the state of `{'random' if isinstance(x, random.Random) else 'np.random'}`" for x in used), None)

    def add_attribute(self, owner: object, holder: Any, name: str, value: object, use: Use | None = None) -> None:
        """Make a slot of an attribute that held ``value`` before the code ran."""
        if (id(owner), name) not in self.seen:
            self._add((id(owner), name), Slot(holder, name, owner, f"`{name}{{}}` of {label_of(owner)}"), value, use)

    def _add(self, key: tuple[int, str], slot: Slot, value: object, use: Use | None) -> None:
        seen = self.seen.get(key)
        if seen is None:
            seen = self.seen[key] = Seen(slot, value, use)
            self._queue += seen.contents.objects
        elif use is not None:
            seen.use = use | self.use_of(seen)

    def _mention(self, name: str, use: Use) -> None:
        self.names[name] = self.names.get(name, Use.NONE) | use
        for owner, holder in self._unmentioned.pop(name, ()):
            self._offer(owner, holder, name)

    def _offer(self, owner: object, holder: Any, name: str) -> None:
        if name not in self.names and not (self.is_dynamic and is_layer(owner)):
            self._unmentioned[name].append((owner, holder))
        else:
            self.add_attribute(owner, holder, name, holder.get(name, MISSING))

    def _offer_all(self, owner: object) -> None:
        for name in list(vars(owner)):
            self._offer(owner, vars(owner), name)

    def _visit(self, thing: Any) -> None:
        if isinstance(thing, FunctionType):
            self._visit_function(thing)
        elif isinstance(thing, ModuleType) and thing in _SHARED_GENERATORS:
            self._queue.append(_SHARED_GENERATORS[thing].__self__)  # type: ignore[attr-defined]
        elif isinstance(thing, (ModuleType, type)):
            if self._is_users(thing.__module__ if isinstance(thing, type) else thing.__name__):
                self._queue += thing.__bases__ if isinstance(thing, type) else ()
                self._offer_all(thing)
        elif isinstance(thing, _GENERATORS):
            self.generators.append((thing, _state_of(thing)))
        elif isinstance(thing, (tuple, dict)):
            self._queue += Contents(thing).objects
        elif wrapped := _WRAPPED.get(type(thing)):
            self._queue += [getattr(thing, name) for name in wrapped]
        elif isinstance(thing, Watched) or _package(type(thing).__module__) != _OURS:
            self._visit_instance(thing)

    def _visit_instance(self, thing: Any) -> None:
        kind, own = type(thing), getattr(thing, "__dict__", None)
        if isinstance(thing, Watched):
            for name in thing._guarded:
                self.add_attribute(thing, own, name, vars(thing).get(name, MISSING), Use.READ)
            if not thing._is_layer:
                for name in thing._exposed:
                    self._offer(thing, Attributes(thing), name)
                return
            for cls in kind.__mro__:
                self._packages.add(package := _package(cls.__module__))
                if package == _OURS and id(cls) not in self._visited and "_is_layer" not in vars(cls):
                    self._offer_all(self._visited.setdefault(id(cls), cls))
        self._queue.append(kind)
        if isinstance(own, dict):
            self.namespaces.append((thing, own, dict(own)))
            self._queue += [own["__wrapped__"]] if "__wrapped__" in own else []
            for name in own.keys() - getattr(kind, "_unguarded", ()):
                self._offer(thing, own, name)
        for cls in kind.__mro__:
            for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                if isinstance(member, MemberDescriptorType):
                    self._offer(thing, Attributes(thing), name)

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        module = scope.get("__name__") or "__main__"
        self._queue += [vars(function)["__wrapped__"]] if "__wrapped__" in vars(function) else []
        if _package(module) == _OURS:
            # What gluonx's own layers store is their business: it is neither undone nor replayed.
            for name in mentions(code).attributes:
                self._mention(name, Use.READ)
            return
        if not self._is_users(module):
            return
        found = mentions(code)
        self.reads_context |= not _CONTEXT_NAMES.isdisjoint([*found.attributes, *found.globals])
        for name, use in found.attributes.items():
            self._mention(name, use)
        if found.is_dynamic and not self.is_dynamic:
            self.is_dynamic = True
            for name in list(self._unmentioned):
                for owner, holder in self._unmentioned.pop(name):
                    self._offer(owner, holder, name)
        self._queue += [np.random] if any(scope.get(name) is np for name in found.random_of) else []
        for name, use in found.globals.items():
            if name in scope or Use.STORED in use:
                slot = Slot(scope, name, None, f"the global `{name}{{}}`")
                self._add((id(scope), name), slot, slot.get(), use)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            slot = Slot(Attributes(cell), "cell_contents", cell, f"the variable `{name}{{}}`")
            self._add((id(cell), ""), slot, slot.get(), found.variables.get(name, Use.NONE))
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for name, value in (defaults | (function.__kwdefaults__ or {})).items():
            slot = Slot({name: value}, name, function, f"the default of `{name}{{}}`")
            if not isinstance(value, (type(None), int, float, str)):
                self._add((id(function), name), slot, value, found.variables.get(name, Use.NONE))

    def _is_users(self, module: str) -> bool:
        package = _package(module)
        if package == _OURS or package in _LIBRARIES:
            return False
        path = getattr(sys.modules.get(module), "__file__", None) or ""
        return package in self._packages or package == "__main__" or not any(each in path for each in _INSTALLED)


def methods_of(thing: object, *names: str) -> set[object]:
    """The functions of these names in its class and that class's bases."""
    found = (vars(cls).get(name) for cls in type(thing).__mro__ for name in names)
    return {each for each in found if isinstance(each, FunctionType)}


def is_layer(thing: object) -> bool:
    """Whether it is a block."""
    return isinstance(thing, Watched) and thing._is_layer


def _state_of(generator: Any) -> object:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    is_old = isinstance(generator, np.random.RandomState)
    return Contents(generator.get_state(legacy=False) if is_old else generator.bit_generator.state).tokens


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def label_of(owner: Any) -> str:
    """The words for an object in a message."""
    if isinstance(owner, (type, ModuleType)):
        return owner.__name__
    name = vars(owner).get("_name", vars(owner).get("name")) if isinstance(owner, Watched) else None
    return f"a {type(owner).__name__}" if name is None else f"{type(owner).__name__} '{name}'"
