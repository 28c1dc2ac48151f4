"""``Block.save`` and ``load``: the parameters, beside a JSON tree of the blocks' names."""

from __future__ import annotations

import itertools
import json
import os
from collections import OrderedDict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._errors import UsageError
from ..formats import writing

if TYPE_CHECKING:
    from ._block import Block


def _key(block: Block, numbers: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(numbers)}"


def _described(block: Block, numbers: Iterator[int]) -> dict[str, Any]:
    found: dict[str, Any] = {"orig_name": block.name, "children": {x.name: key for key, x in block._children.items()}}
    if block._is_hybrid:  # for "hybridized", MXNet would want a graph too
        found |= {"hybridized": False, "compiled": block._compiled_method() is not None}
    key = _key(block, numbers)
    for child in block._children.values():
        found |= _described(child, numbers)
    return {key: found}


def save(block: Block, prefix: Any) -> None:
    """Write ``prefix-model.params`` and ``prefix-model.json``."""
    block.save_parameters(f"{os.fspath(prefix)}-model.params")
    with writing(f"{os.fspath(prefix)}-model.json") as file:
        file.write(json.dumps(_described(block, itertools.count())).encode())


def _paired(block: Block, parent: dict[str, Any], numbers: Iterator[int]) -> Iterator[tuple[Block, dict[str, Any]]]:
    own = parent[_key(block, numbers)]
    for child in block._children.values():
        yield from _paired(child, own, numbers)
    yield block, own


def load(block: Block, prefix: Any) -> None:
    """Read both into a network of the same structure."""
    path = f"{os.fspath(prefix)}-model.json"
    try:
        with open(path, "rb") as file:
            pairs = list(_paired(block, json.load(file), itertools.count()))
        names = {id(each): str(saved["orig_name"]) for each, saved in pairs}
        keys = [[saved["children"][names[id(x)]] for x in each._children.values()] for each, saved in pairs]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UsageError(
            f"'{path}' does not describe a network of this one's structure ({error!r}). Build the network that was "
            "saved, or use load_parameters()."
        ) from None
    before = [each._children for each, _ in pairs]
    try:
        # Parameters are stored by path, and a child's key may have been made up anew, as from its name.
        for (each, _), own in zip(pairs, keys, strict=True):
            if len(set(own)) == len(own):
                each._children = OrderedDict(zip(own, each._children.values(), strict=True))
        block.load_parameters(f"{os.fspath(prefix)}-model.params")
    except BaseException:
        for (each, _), children in zip(pairs, before, strict=True):
            each._children = children
        raise
    for each, saved in pairs:
        each._name = names[id(each)]
        if saved.get("hybridized") or saved.get("compiled"):
            each.hybridize()
