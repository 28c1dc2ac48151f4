"""What a module's results really depend on, which the identity of its arrays does not always show."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core.primitives import jit_p
from jax.interpreters.partial_eval import dce_jaxpr

from ._modules import Arrays


def uses_key(function: Callable[[Any], Any]) -> bool:
    """Whether an array in ``function(key)`` depends on the key. NNX's RNN, for one, takes a key to make zeros."""

    def arrays(key: Any) -> list[Any]:
        return [leaf for leaf in jax.tree.leaves(function(key)) if isinstance(leaf, jax.Array)]

    try:
        jaxpr = jax.make_jaxpr(arrays)(jax.random.key(0)).jaxpr
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):  # it reads values
        return True
    return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][-1]


def passed_on(function: Callable[[Arrays], Arrays], arrays: Arrays) -> set[str]:
    """The keys under which ``function(arrays)`` has just what it was given. ``nnx.jit`` makes new arrays of those."""
    keys = list(arrays)

    def in_order(*values: Any) -> list[Any]:
        after = function(dict(zip(keys, values, strict=True)))
        return [after.get(key, value) for key, value in zip(keys, values, strict=True)]

    jaxpr = jax.make_jaxpr(in_order)(*arrays.values()).jaxpr
    return {key for position, key in enumerate(keys) if _input_behind(jaxpr, jaxpr.outvars[position]) == position}


def _input_behind(jaxpr: Any, var: Any) -> int | None:
    """The position of the input that ``var`` is, seen through calls of ``jit``."""
    for eqn in reversed(jaxpr.eqns):
        if eqn.primitive is jit_p and var in eqn.outvars:
            inner = eqn.params["jaxpr"].jaxpr
            position = _input_behind(inner, inner.outvars[eqn.outvars.index(var)])
            var = None if position is None else eqn.invars[position]
    return jaxpr.invars.index(var) if var in jaxpr.invars else None
