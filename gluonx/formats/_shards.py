"""Sharded checkpoints: safetensors files, and an index in JSON that says which array is in which."""

from __future__ import annotations

import json
import os
from pathlib import Path, PureWindowsPath

import numpy as np

from ._files import reading
from ._reader import Reader
from ._safetensors import is_safetensors, take_safetensors

_MAX_BYTES = 2**27


def is_shard_index(reader: Reader) -> bool:
    """Whether the rest of the file is JSON that has a ``weight_map``."""
    is_json = reader.peek(64).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
    return is_json and b'"weight_map"' in reader.peek(_MAX_BYTES)


def take_shards(reader: Reader) -> tuple[list[np.ndarray], list[str]]:
    """The arrays of all the shards that an index lists, and their names, in the order of the names."""
    path = getattr(reader.file, "name", None)
    if not isinstance(path, str):
        raise reader.error("it is the index of a sharded checkpoint. Give its path, so that the shards can be found")
    arrays: dict[str, np.ndarray] = {}
    for shard, listed in _names_by_shard(reader).items():
        # By the name alone, since the Hub's cache is made of links to other folders. Windows has the most separators.
        if PureWindowsPath(shard).anchor or ".." in PureWindowsPath(shard).parts:
            raise reader.error(f"its shard {shard!r} is outside the index's folder")
        if not os.path.isfile(file := Path(path).parent / shard):
            raise reader.error(f"its shard {shard!r} is missing. Put every shard beside the index")
        with reading(file) as part:
            if not is_safetensors(part.peek(16)):
                raise reader.error(f"its shard {shard!r} is not a safetensors file, and only those are read")
            values, names = take_safetensors(part)
        if odd := listed.symmetric_difference(names):
            raise reader.error(f"it and its shard {shard!r} disagree about {min(odd)!r}. Use the files of one save")
        arrays.update(zip(names, values, strict=True))
    names = sorted(arrays)
    return [arrays[name] for name in names], names


def _names_by_shard(reader: Reader) -> dict[str, set[str]]:
    try:
        index = json.loads(reader.peek(_MAX_BYTES).decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise reader.error(f"it is a truncated or damaged index of shards ({error})") from None
    shards = index.get("weight_map")
    if not isinstance(shards, dict) or not all(isinstance(shard, str) for shard in shards.values()):
        raise reader.error("its weight_map does not give the file name of each array's shard")
    found: dict[str, set[str]] = {}
    for name, shard in shards.items():
        found.setdefault(shard, set()).add(name)
    return found
