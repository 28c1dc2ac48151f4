"""The program as it is when a loader starts, written down for its workers."""

from __future__ import annotations

import dataclasses
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from ._modules import ATOMS, CORE, Modules, ancestry, contents, holders, is_a, namespace
from ._shipping import Packer, Spans

_JAX_OPTIONS = (
    "jax_enable_x64",
    "jax_default_matmul_precision",
    "jax_default_prng_impl",
    "jax_numpy_rank_promotion",
    "jax_compilation_cache_dir",
    "jax_enable_compilation_cache",
    "jax_persistent_cache_enable_xla_caches",
    "jax_persistent_cache_min_compile_time_secs",
)


class Entry(NamedTuple):
    """What a name stands for: the parcel with this ``key``, or with no key ``value``."""

    key: int | None
    value: Any = None
    outline: Any = None


@dataclasses.dataclass
class Snapshot:
    """A call to make, and the state to make it in."""

    call: Spans
    parcels: dict[int, Spans | str]
    # By module, by the path of a class in it, and by name.
    entries: dict[str, dict[str, dict[str, Entry]]]
    # The file and the search path of each of the program's own modules.
    own: dict[str, tuple[str | None, list[str] | None]]
    aliases: dict[str, str]
    bases: dict[str, list[str]]
    # The installed packages that the data set and its transforms are from.
    close: set[str]
    path: list[str]
    jax_options: dict[str, Any]
    numpy_errors: Any
    recursion_limit: int


def take(call: Any) -> tuple[Packer, Spans]:
    """The packer whose file holds a ``Snapshot``, and its place there. Raises PicklingError if ``call`` has none."""
    modules = Modules()
    own = [
        (name, path, ancestry(holder), contents(holder))
        for name, module in modules.own.items()
        for path, holder in holders(module, name, set())
        if not path or holder.__module__ == name
    ]
    packer = Packer(modules)
    packer.shared = {id(value) for *_, values in own for value in values.values() if _is_shared(value, modules)}
    try:
        spans = packer.write(call)
    except BaseException:
        packer.file.close()
        raise
    steps = [kind for kind in packer.classes if _is_step(kind)]
    close = {str(base.__module__).partition(".")[0] for kind in steps for base in kind.__mro__}
    close = (close & modules.installed.keys()) - CORE
    settings = list(modules.settings(close))

    def entry(value: Any, outline: Any = None) -> Entry:
        return Entry(None, value) if type(value) in ATOMS else Entry(packer.parcel(value), None, outline)

    entries: dict[str, dict[str, dict[str, Entry]]] = {name: {} for name in modules.importable}
    for module, path, _, values in own:
        entries[module][path] = {name: entry(value) for name, value in values.items()}
    for module, path, name, value, outline in settings:
        entries[module].setdefault(path, {})[name] = entry(value, outline)
    places = {
        name: (space.get("__file__"), list(space["__path__"]) if "__path__" in space else None)
        for name, space in zip(modules.own, map(namespace, modules.own.values()), strict=True)
    }
    options = {name: getattr(jax.config, name) for name in _JAX_OPTIONS}
    snapshot = Snapshot(
        spans,
        packer.parcels,
        entries,
        places,
        modules.aliases,
        {f"{module}.{path}": bases for module, path, bases, _ in own if path},
        close,
        sys.path,
        options,
        np.geterr(),
        sys.getrecursionlimit(),
    )
    packer.shared = set()  # the values may die now, and others take their ids
    return packer, packer.append(pickle.dumps(snapshot))


def _is_step(kind: type) -> bool:
    """Whether this is a class of data sets or transforms, rather than of arrays."""
    names = {name for base in kind.__mro__ for name in vars(base)}
    return bool(names & {"__getitem__", "__call__"}) and "shape" not in names


def _is_shared(value: Any, modules: Modules) -> bool:
    """Whether all that refer to this value must get one copy of it."""
    if type(value) is FunctionType:
        return modules.home(value) in modules.own
    return type(value) not in ATOMS and not is_a(value, (type, ModuleType)) and not (type(value) is tuple and not value)
