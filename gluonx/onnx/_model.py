"""From a block to a jaxpr, and from that to a graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend import core
from jax.interpreters.partial_eval import dce_jaxpr

from .._errors import UsageError
from ..block import Standalone
from ..ops import PORTABLE
from . import _arithmetic, _control, _indexing, _shapes, _windows  # noqa: F401, as they declare the rules
from ._graph import Graph
from ._walk import inline


class Traced(NamedTuple):
    """A prediction, whose jaxpr takes the weights and then the inputs. ``outputs`` has the results' containers."""

    alone: Standalone
    jaxpr: Any
    inputs: Any
    outputs: Any


def trace(alone: Standalone, inputs: Any) -> Traced:
    """Trace the prediction for inputs of these types."""

    def attempt() -> Traced:
        whole, outputs = jax.make_jaxpr(alone.predict, return_shape=True)(alone.weights, *inputs)
        # What no output needs must not be refused, nor kept at each step of a loop.
        needed, _ = dce_jaxpr(whole.jaxpr, [True] * len(whole.out_avals), instantiate=True)
        return Traced(alone, core.ClosedJaxpr(needed, whole.consts), inputs, outputs)

    with PORTABLE(True):
        return alone.tracing(attempt)


def graph_of(traced: Traced, inputs: Sequence[str], outputs: Sequence[str], weights: Mapping[str, str]) -> Graph:
    """The graph, with these names for its inputs and outputs. ``weights`` renames any of the parameters."""
    g, names = Graph(), [*inputs, *outputs]
    if not outputs:
        raise UsageError("The network returns no array, so there is nothing to export.")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise UsageError(f"Each input and output of an ONNX file needs a name of its own, and {repeated} are repeated.")
    g.shared.taken.update(names)
    given = [g.constant(array, name=weights.get(key, key)) for key, array in sorted(traced.alone.weights.items())]
    given += map(g.input, jax.tree.leaves(traced.inputs), inputs)
    results = traced.alone.tracing(lambda: inline(g, traced.jaxpr, given))
    for result, name in zip(results, outputs, strict=True):
        g.output(result, name)
    return g
