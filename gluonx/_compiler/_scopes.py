"""The names of layers in a jaxpr. Each block is traced in a ``jax.named_scope``, which JAX carries into backward."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator

import jax
from jax.extend import core

# The marks before a block's path, the class of an outermost block, which has none, and the name of a graph's node.
INNER_SCOPE, OUTER_SCOPE, NODE_SCOPE = "block:", "net:", "node:"
# A transformation wraps the scope after it, as in `transpose(jvp(net:Net))/block:head`.
_LAYER = re.compile(f"(?:^|[/(])(?:{INNER_SCOPE}|{OUTER_SCOPE}|{NODE_SCOPE})([^/()]*)")


def layer_scope(mark: str, name: str) -> str:
    """The scope for a layer, without the characters that separate scopes."""
    return mark + re.sub("[/()]", "_", name)


def layers_of(eqn: core.JaxprEqn) -> list[str]:
    """The layers that were running when an equation was traced, outermost first."""
    return _LAYER.findall(str(eqn.source_info.name_stack))


def layers_in(jaxpr: core.Jaxpr) -> Iterator[tuple[str, ...]]:
    """``layers_of`` each equation, also of those in nested jaxprs."""
    for eqn in jaxpr.eqns:
        yield tuple(layers_of(eqn))
        for inner in core.jaxprs_in_params(eqn.params):
            yield from layers_in(inner)


def scopes_like(eqn: core.JaxprEqn) -> contextlib.AbstractContextManager[object]:
    """Code in this block takes the place of ``eqn``, and so gets its scopes."""
    scopes = str(eqn.source_info.name_stack)
    return jax.named_scope(scopes) if scopes else contextlib.nullcontext()
