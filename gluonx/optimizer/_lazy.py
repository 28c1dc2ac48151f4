"""Updating only the rows that a row-sparse gradient has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .._compiler import Rows


def update_rows(
    update_one: Callable[..., tuple[jax.Array, list[jax.Array]]],
    reads_all_rows: bool,
    weight: jax.Array,
    grad: Rows,
    master: jax.Array | None,
    buffers: list[jax.Array],
    *numbers: Any,
) -> tuple[jax.Array, list[jax.Array]]:
    """``update_one`` for the gradient's rows of the weight and its state. The other rows stay as they are."""

    def taken(arrays: Any) -> Any:
        return jax.tree.map(lambda whole: whole.at[grad.indices].get(mode="clip"), arrays)

    def placed(whole: jax.Array, rows: jax.Array) -> jax.Array:
        return whole.at[grad.indices].set(rows, mode="drop")

    if reads_all_rows:
        dense = placed(jnp.zeros(weight.shape, grad.values.dtype), grad.values)
        new = taken(update_one(weight, dense, master, buffers, *numbers))
    else:
        # Fused with the writes, the reads would have XLA copy each array that the others' updates still need.
        old = jax.lax.optimization_barrier(taken((weight, master, buffers)))
        new = jax.lax.optimization_barrier(update_one(old[0], grad.values, *old[1:], *numbers))
    return jax.tree.map(placed, (weight, buffers if master is None else [master, *buffers]), new)
