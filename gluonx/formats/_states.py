"""The files of trainer states and of runs: a version, a tree of plain values as JSON, and the tree's arrays."""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import take_arrays, write_mxnet
from ._files import File, reading, writing
from ._kinds import STATES_MAGIC
from ._pickles import is_pickle, take_pickle
from ._reader import write_text

VERSION = 2
_MAX_DESCRIPTION = 2**28


@dataclass(frozen=True)
class DeviceArray:
    """The values of an array that belongs on a device, as against a NumPy array."""

    values: np.ndarray


@dataclass(frozen=True)
class Pickled:
    """What MXNet pickled, as ``take_pickle`` gives it."""

    content: Any


def write_states(file: File, tree: Any, magic: bytes = STATES_MAGIC) -> None:
    """Write None, numbers, strings and arrays, nested in lists, tuples and dicts. A path is replaced atomically."""
    arrays: list[np.ndarray] = []
    text = json.dumps(_encode(tree, arrays))
    if len(text) > _MAX_DESCRIPTION:
        raise ValueError(f"Numbers and strings may take {_MAX_DESCRIPTION >> 20} MiB of a file. Save more as arrays.")
    with writing(file) as stream:
        stream.write(magic + struct.pack("<I", VERSION))
        write_text(stream, text)
        write_mxnet(stream, arrays, [])


def read_states(file: File, magic: bytes = STATES_MAGIC) -> Any:
    """The tree that ``write_states`` was given, or ``Pickled`` for the trainer states of MXNet."""
    with reading(file) as reader:
        if magic == STATES_MAGIC and is_pickle(reader.peek(2)):
            return Pickled(take_pickle(reader))
        reader.expect(magic)
        (version,) = reader.unpack("I", "the version")
        if not 1 <= version <= VERSION:
            raise reader.error(f"its format is version {version}, and this gluonx reads up to {VERSION}. Upgrade it")
        text = reader.text("the description", _MAX_DESCRIPTION)
        arrays, _ = take_arrays(reader)
        try:
            return _decode(json.loads(text), arrays)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise reader.error(f"its description is damaged ({error})") from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, (DeviceArray, np.ndarray)):
        arrays.append(value.values if isinstance(value, DeviceArray) else value)
        return {"array" if isinstance(value, DeviceArray) else "numpy": len(arrays) - 1}
    if isinstance(value, dict):
        return {"dict": [_encode([key, item], arrays) for key, item in value.items()]}
    if isinstance(value, (list, tuple)):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, arrays: list[np.ndarray]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"array": index}:
            return DeviceArray(arrays[index])
        case {"numpy": index}:
            return arrays[index]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case dict():
            raise ValueError(f"unknown tag {list(value)}")
    return value
