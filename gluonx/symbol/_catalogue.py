"""The operators that MXNet's graphs may hold, and their names here."""

from __future__ import annotations

import functools
from importlib.resources import files
from typing import NamedTuple

_PREFIXES = {"contrib": "_contrib_", "linalg": "_linalg_", "image": "_image_", "random": "_random_"}
_RENAMED = {
    **{name: f"_{name}" for name in ("zeros", "ones", "full", "arange", "eye", "linspace", "split_v2")},
    "empty": "_zeros",
    "linalg_syevd": "_linalg_syevd",
    "random.multinomial": "_sample_multinomial",
    "random.shuffle": "_shuffle",
    "sparse.retain": "_sparse_retain",
}


class Listed(NamedTuple):
    """An operator of MXNet 1.9.1, under the name that files use."""

    name: str
    options: frozenset[str]
    required: frozenset[str]


@functools.cache
def catalogue() -> dict[str, Listed]:
    """MXNet's operators by each of their names."""
    found: dict[str, Listed] = {}
    for line in files(__package__).joinpath("mxnet_operators.txt").read_text(encoding="utf-8").splitlines():
        names, *options = line.split()
        required = frozenset(option[:-1] for option in options if option.endswith("!"))
        listed = Listed(names.split(",")[0], frozenset(option.rstrip("!") for option in options), required)
        found.update(dict.fromkeys(names.split(","), listed))
    return found


def canonical(name: str) -> str:
    """The name that files use for the operator that MXNet also calls ``name``."""
    listed = catalogue().get(name)
    return name if listed is None else listed.name


def graph_name(path: str) -> str:
    """What a graph calls the operator that is at ``path`` under ``nd``."""
    family, _, name = path.rpartition(".")
    return canonical(_RENAMED.get(path, _PREFIXES.get(family, "") + name))
