"""The types that updates are computed in, and the float32 master copies of 16-bit weights."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from .._dtypes import BFLOAT16, FLOAT32

HALVES = frozenset({np.dtype("float16"), BFLOAT16})


def working_dtype(dtype: np.dtype) -> np.dtype:
    """The type in which a weight of ``dtype`` is updated."""
    return dtype if dtype == np.float64 else FLOAT32


def widen(weight: jax.Array, master: jax.Array | None) -> jax.Array:
    """The weight in its working type: its master copy, except where it has been overwritten since that was made."""
    wide = weight.astype(working_dtype(weight.dtype))
    if master is None:
        return wide
    # Comparing bits keeps XLA from dropping the rounding as needless.
    rounded, current = (jax.lax.bitcast_convert_type(x, jnp.uint16) for x in (master.astype(weight.dtype), weight))
    return jnp.where(rounded == current, master, wide)
