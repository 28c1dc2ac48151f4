"""Samplers that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy

from .. import numpy as np
from .._defaults import takes_device
from .._dtypes import as_dtype
from ..random import seed
from ._operators import OPERATORS

__all__ = ["bernoulli", "normal_n", "seed", "uniform_n"]


@takes_device
def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """1 with the probability ``prob``, or ``sigmoid(logit)``, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise ValueError("bernoulli takes either prob or logit.")
    prob = OPERATORS["sigmoid"](np.asarray(logit, ctx=ctx)) if prob is None else prob  # type: ignore[attr-defined]
    draws = np.random.uniform(size=numpy.shape(prob) if size is None else size, ctx=ctx or getattr(prob, "ctx", None))
    return np.into("bernoulli", (draws < prob).astype(as_dtype(dtype)), out)


def _size(batch_shape: Any, *parameters: Any) -> tuple[int, ...]:
    batch = () if batch_shape is None else tuple(numpy.atleast_1d(batch_shape).tolist())
    return (*batch, *numpy.broadcast_shapes(*map(numpy.shape, parameters)))


@takes_device
def normal_n(loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """``np.random.normal`` with the shape ``(*batch_shape, *the parameters' shape)``."""
    return np.random.normal(loc, scale, _size(batch_shape, loc, scale), dtype, ctx)


@takes_device
def uniform_n(low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """``np.random.uniform`` likewise."""
    return np.random.uniform(low, high, _size(batch_shape, low, high), dtype, ctx)
