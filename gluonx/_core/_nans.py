"""Saying which layer made the first NaN. JAX notices it in a kernel's results, and only then does any of this run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from .._compiler import Environment, layers_in, layers_of, split
from .._errors import NotFiniteError
from ._debugging import is_debugging
from ._kernel import Kernel, SharedKernel
from ._places import Place, layer_at

# From values to the word for what is wrong with one of them, if anything is.
_Test = Callable[[Sequence[Any]], str | None]


class _Culprit(NamedTuple):
    layer: str | None
    operator: str
    fault: str


def is_from_check(error: Exception) -> bool:
    """Whether JAX's check of results raised ``error``. At times it lets out a private class of its own."""
    return is_debugging() and type(error).__name__ in ("FloatingPointError", "InternalFloatingPointError")


def explained(
    kernel: Kernel,
    place: Place | None,
    function: Callable[..., object],
    operands: Sequence[Any],
    is_backward: bool,
) -> NotFiniteError:
    """The error to raise in place of JAX's, which came from ``function(*operands)``, a pass of ``kernel``."""
    nans, infs = jax.debug_nans.value, jax.debug_infs.value

    def fault_in(values: Sequence[Any]) -> str | None:
        for value in values:
            if jnp.issubdtype(jax.typeof(value).dtype, jnp.inexact):
                for part in [shard.data for shard in getattr(value, "addressable_shards", ())] or [value]:
                    if nans and np.isnan(np.asarray(part)).any():
                        return "NaN"
                    if infs and np.isinf(np.asarray(part)).any():
                        return "infinity"
        return None

    culprit, leaves = None, jax.tree.leaves(operands)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):  # under the user's `grad` or `vmap`
        leaves = []
    with jax.debug_nans(False), jax.debug_infs(False), jax.core.eval_context():
        if leaves and not isinstance(kernel, SharedKernel):
            culprit = _first(jax.make_jaxpr(function)(*operands), leaves, fault_in)
        inherited = fault_in(leaves)
    layer, operator, fault = culprit or (
        None,
        kernel.derived_from or kernel.name,
        "NaN or infinity" if nans and infs else None,
    )
    fault = fault or ("NaN" if nans else "infinity")
    is_backward = is_backward or kernel.derived_from is not None
    text = f"{'the gradient of ' * is_backward}{operator} "
    text += f"gave {fault}" if inherited else f"made the first {fault}"
    text += f", in the {'backward' if is_backward else 'forward'} pass."
    if inherited:
        text += f" There was {inherited} in the inputs or parameters already, so check those first."
    if layer and not kernel.has_own_names:
        text += (
            " It may also be another layer that computes the same, as they share compiled code. "
            "To tell them apart, have the check on during the forward pass too."
        )
    layer = layer or layer_at(place)
    return NotFiniteError(f"In {layer}: {text}" if layer else f"Outside any layer: {text}")


def _first(closed: core.ClosedJaxpr | core.Jaxpr, operands: Sequence[Any], fault_in: _Test) -> _Culprit | None:
    """Run the equations one by one, up to the first with a faulty result."""
    values = Environment(closed, operands)
    for piece in split(closed, range(1, len(closed.eqns))):
        results = piece.function()(*values.read(piece.inputs))
        # A constant, such as a mask's minus infinity, counts only once it has spoilt a result.
        if piece.inputs and (fault := fault_in(results)):
            [eqn] = piece.eqns
            body = _body(eqn, values.read(eqn.invars))
            found = body and _first(*body, fault_in)
            found = found or _Culprit(None, eqn.params.get("name") or eqn.primitive.name, fault)
            return found._replace(layer=found.layer or next(reversed(layers_of(eqn)), None))
        values.advance(piece, results)
    return None


def _body(eqn: core.JaxprEqn, operands: Sequence[Any]) -> tuple[core.ClosedJaxpr | core.Jaxpr, Sequence[Any]] | None:
    """The jaxpr that an equation runs once and its operands, unless it is a single operator."""
    if eqn.primitive.name == "cond":
        body, operands = eqn.params["branches"][int(operands[0])], operands[1:]
    elif eqn.primitive.name in ("jit", "closed_call") or "prevent_cse" in eqn.params:
        body = eqn.params.get("jaxpr") or eqn.params["call_jaxpr"]
    else:
        return None
    is_operator = eqn.primitive.name == "jit" and not any(layers_in(getattr(body, "jaxpr", body)))
    return None if is_operator and layers_of(eqn) else (body, operands)
