"""Waiting for values. On CPU, that is when running out of memory raises."""

from __future__ import annotations

import weakref

import jax
import jax.extend.backend

from ._forks import check_readable, is_cut_off

# The values that existed when a failure was last raised, by id. Any of them may have failed with it.
_excused: weakref.WeakValueDictionary[int, jax.Array] = weakref.WeakValueDictionary()


def computed(value: jax.Array) -> jax.Array:
    """``value``, once it can be read. NumPy's way in hangs or aborts if there was no memory for it."""
    if is_cut_off():
        check_readable(value)
    try:
        return value.block_until_ready()
    except jax.errors.JaxRuntimeError as error:
        if _is_out_of_memory(error):
            _excused.update({id(each): each for each in _live_arrays()})
        raise


def wait_for_all() -> None:
    """Wait for every value, and raise if there was no memory for one, unless that has been raised before."""
    failures = []
    for value in _live_arrays():
        is_new = id(value) not in _excused
        try:
            computed(value)
        except RuntimeError as error:  # or else another thread has donated it
            if is_new and _is_out_of_memory(error):
                failures.append(error)
    if failures:
        raise failures.pop()


def _live_arrays() -> list[jax.Array]:
    # Without a name, JAX lists the default backend alone.
    return [value for name in jax.extend.backend.backends() for value in jax.live_arrays(name)]


def _is_out_of_memory(error: Exception) -> bool:
    return "out of memory" in str(error).lower()
