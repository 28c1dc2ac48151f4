"""Writing a pickle in which MXNet finds its own NDArrays. ``pickle`` would insist on importing their class."""

from __future__ import annotations

import io
import pickle
from typing import IO, Any

import numpy as np

from ._arrays import put_array
from ._files import File, writing

_PROTOCOL = 3
_NEW_ARRAY = pickle.GLOBAL + b"mxnet.ndarray.ndarray\nNDArray\n" + pickle.NONE + pickle.TUPLE1 + pickle.REDUCE
_BRACKETS: dict[type, bytes] = {dict: pickle.DICT, list: pickle.LIST, tuple: pickle.TUPLE}


def write_pickle(target: File, content: Any) -> None:
    """Write dicts, lists and tuples of NumPy arrays, numbers, strings and None."""
    with writing(target) as file:
        file.write(pickle.PROTO + bytes([_PROTOCOL]))
        _put(file, content)
        file.write(pickle.STOP)


def _put(file: IO[bytes], value: Any) -> None:
    kind = next((kind for kind in _BRACKETS if isinstance(value, kind)), None)
    if kind is not None:
        file.write(pickle.MARK)
        for item in [x for pair in value.items() for x in pair] if kind is dict else value:
            _put(file, item)
        file.write(_BRACKETS[kind])
    elif isinstance(value, np.ndarray):
        put_array(stream := io.BytesIO(), value)
        file.write(_NEW_ARRAY)
        _put(file, {"handle": bytearray(stream.getbuffer())})
        file.write(pickle.BUILD)
    elif isinstance(value, bytearray | int | float | str | np.generic | None):
        file.write(pickle.dumps(value.item() if isinstance(value, np.generic) else value, _PROTOCOL)[2:-1])
    else:
        raise TypeError(f"An optimizer's state can hold arrays, numbers and strings, but not a {type(value).__name__}.")
