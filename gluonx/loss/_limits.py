"""Terms of a likelihood that stay finite where a probability is 0. They use only operators that MXNet has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import UnsupportedError
from ..nd import NDArray


def times(F: Any, weight: NDArray, surprise: NDArray) -> NDArray:
    """``weight * surprise``, with ``0 * -log(0)`` taken as 0. ``weight`` broadcasts to ``surprise``."""
    absent = F.broadcast_logical_and(weight == 0, surprise == math.inf)
    return F.broadcast_mul(weight, F.where(absent, F.zeros_like(surprise), surprise))


def log_above(F: Any, x: NDArray, floor: float) -> NDArray:
    """``log(x + floor)``, for a ``floor`` that float16 would round to 0."""
    try:
        half = x.dtype == np.float16
    except UnsupportedError:  # a symbol of unknown type
        half = False
    return F.cast(F.log(F.cast(x, "float32") + floor), "float16") if half else F.log(x + floor)
