"""Which key each parameter of a block has in a file."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..memory import descendants
from ..parameter import Constant, Parameter

if TYPE_CHECKING:
    from ._block import Block


def deduplicated(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Each parameter once, under the last of its keys."""
    keys = {id(parameter): key for key, parameter in parameters.items()}
    return {key: parameters[key] for key in keys.values()}


def by_path(block: Block) -> dict[str, Parameter]:
    """Every parameter that the block holds, under keys that do not depend on prefixes.

    One that is no attribute has its block's path and its own name, or else its place in a list or a dict.
    """
    found = block._collect_params_with_prefix()
    known = set(map(id, found.values()))
    for path, inner in block._reachable():
        own = [(key.removeprefix(inner.params.prefix), parameter) for key, parameter in inner.params.items()]
        for key, parameter in (*inner._reg_params.items(), *own, *inner._contained(Parameter)):
            if id(parameter) not in known:
                known.add(id(parameter))
                while found.setdefault(path + key, parameter) is not parameter:
                    key += "_"
    return found


def to_save(block: Block) -> dict[str, Parameter]:
    """``by_path``, less those that are no attribute and have never had a value."""
    attributes = block._collect_params_with_prefix()
    return {key: each for key, each in by_path(block).items() if key in attributes or each._data is not None}


def from_gluon2(block: Block, values: dict[str, Any]) -> dict[str, Any]:
    """``values``, changed in place by each block whose parameters MXNet 2 saved in another form."""
    for path, inner in [("", block), *((f"{path}.", inner) for path, inner in descendants(block))]:
        if convert := getattr(type(inner), "_from_gluon2", None):
            convert(inner, values, path)
    return values


@contextlib.contextmanager
def expecting(block: Block, values: Mapping[str, Any]) -> Iterator[None]:
    """For the length of a load, show each block that can learn its parameters from them the values under its path."""
    with contextlib.ExitStack() as stack:
        for path, inner in [("", block), *((f"{path}.", inner) for path, inner in descendants(block))]:
            if expect := getattr(type(inner), "_expecting", None):
                stack.enter_context(expect(inner, {k[len(path) :]: v for k, v in values.items() if k.startswith(path)}))
        yield


def keyed_like(block: Block, values: Mapping[str, Any], source: str, allow_missing: bool) -> Mapping[str, Parameter]:
    """The parameters under the scheme that fits most keys: paths, full names, or names less the block's prefix."""
    attributes = block._collect_params_with_prefix()
    others = {key: each for key, each in by_path(block).items() if key not in attributes}
    # A dict may have those under their full names.
    spare = values.keys() - attributes.keys() - others.keys()
    paths = attributes | {each.name if each.name in spare else key: each for key, each in others.items()}
    names = dict(block.collect_params().items())
    short_names = {key.removeprefix(block.prefix): parameter for key, parameter in names.items()}
    best = max(paths, names, short_names, key=lambda scheme: len(scheme.keys() & values.keys()))
    if best is not paths:
        return best
    # MXNet wrote attributes alone, and its files have to load.
    absent = {key: each for key, each in paths.items() if key not in attributes and key not in values}
    lacking = [key for key, each in absent.items() if each._has_contexts and not isinstance(each, Constant)]
    if absent.keys() != others.keys():
        return {key: each for key, each in paths.items() if key not in absent or key in lacking}
    if lacking and not allow_missing:
        warnings.warn(f"{source} was saved without {', '.join(lacking)}, which keep their values.", stacklevel=5)
    return attributes
