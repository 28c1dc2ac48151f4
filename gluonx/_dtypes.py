"""The element types of arrays."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

FLOAT32 = np.dtype("float32")
BFLOAT16 = np.dtype(jnp.bfloat16)
HALVES = frozenset({np.dtype("float16"), BFLOAT16})
FLOATS = HALVES | {FLOAT32, np.dtype("float64")}
SUPPORTED = FLOATS | {np.dtype(name) for name in ("bool", "int8", "uint8", "int16", "int32", "int64")}
# JAX narrows these to 32 bits outside `jax.enable_x64`.
WIDE = frozenset({np.dtype("float64"), np.dtype("int64")})


def as_dtype(dtype: Any) -> np.dtype:
    """The NumPy dtype for a name, a scalar type or a dtype. ``None`` is float32."""
    if dtype is None:
        return FLOAT32
    try:
        found = np.dtype(dtype)
    except TypeError:
        pass
    else:
        if found in SUPPORTED:
            return found
    raise TypeError(f"{dtype!r} is not an array dtype. Use one of: {', '.join(sorted(map(str, SUPPORTED)))}.")


def precision_for(dtypes: Iterable[np.dtype | None]) -> AbstractContextManager[Any]:
    """The scope in which JAX keeps all of ``dtypes`` whole. It must surround the outermost ``jit``."""
    return nullcontext() if WIDE.isdisjoint(dtypes) else jax.enable_x64(True)


def is_key(array: Any) -> bool:
    """Whether a JAX array holds random keys."""
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
