"""The dtypes of positions and coordinates, which 16 bits would round."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._dtypes import FLOAT32, FLOATS, HALVES
from ._numbers import largest_whole
from ._registry import Array


def holding(dtype: np.dtype, largest: Any) -> np.dtype:
    """``dtype``, or the 32-bit one of its kind if it is too narrow for each position up to ``largest``.

    A size that ``jax.export`` leaves free may be as large as any.
    """
    if dtype.itemsize >= 4 or (isinstance(largest, (int, float)) and largest <= largest_whole(dtype)):
        return dtype
    return FLOAT32 if dtype in FLOATS else np.dtype("int32")


def need_coordinates(name: str, coordinates: Array, data: Array) -> None:
    """Refuse coordinates of another dtype than ``data``, except for float32 beside 16 bits."""
    if coordinates.dtype != data.dtype and not (coordinates.dtype == FLOAT32 and data.dtype in HALVES):
        raise ValueError(f"the inputs mix {data.dtype} and {coordinates.dtype}. Convert {name} with astype().")
