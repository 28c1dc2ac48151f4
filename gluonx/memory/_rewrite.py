"""Running a jaxpr with some of its segments under ``jax.checkpoint``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .._jaxprs import as_function, inputs_of, opened, read, variables
from ..nd._checkpoint import checkpoint, tie_gradients
from ..nd._kernel import Value
from ._search import Segment

_POLICIES = {"cheap": jax.checkpoint_policies.dots_saveable, "full": None}
# XLA's CPU runtime takes cubic time to order one long sequence of kernels. A conditional has a sequence of its own.
LONG_PROGRAM = 1000


def checkpointed(closed: Any, layout: Sequence[Segment], fenced: bool = False) -> Callable[..., list[Value]]:
    """The function of a closed jaxpr, with each recomputed segment under a checkpoint."""
    jaxpr, constants = opened(closed)
    last_use = {var: position for position, eqn in enumerate(jaxpr.eqns) for var in variables(eqn.invars)}
    last_use |= dict.fromkeys(variables(jaxpr.outvars), len(jaxpr.eqns))

    def run(segments: Sequence[Segment], known: dict[Any, Value], in_conditionals: bool) -> dict[Any, Value]:
        for segment in segments:
            eqns = jaxpr.eqns[segment.start : segment.stop]
            inputs = inputs_of(eqns)
            outputs = [var for eqn in eqns for var in eqn.outvars if last_use.get(var, -1) >= segment.stop]
            function = nested(segment, inputs, outputs) if segment.inner else as_function(jaxpr, eqns, inputs, outputs)
            values = [known[var] for var in inputs]
            if segment.kind == "keep":
                results = function(*tie_gradients(*values))
            else:
                results = checkpoint(function, _POLICIES[segment.kind], in_conditionals)(*values)
            known.update(zip(outputs, results, strict=True))
        return known

    def nested(segment: Segment, inputs: list[Any], outputs: list[Any]) -> Callable[..., list[Value]]:
        def function(*values: Value) -> list[Value]:
            known = run(segment.inner, dict(zip(inputs, values, strict=True)), fenced)
            return [known[var] for var in outputs]

        return function

    def whole(*values: Value) -> list[Value]:
        is_long = len(jaxpr.eqns) > LONG_PROGRAM and jax.default_backend() == "cpu"
        known = run(layout, constants | dict(zip(jaxpr.invars, values, strict=True)), fenced or is_long)
        return read(jaxpr.outvars, known)

    return whole


def carry_over(layout: Sequence[Segment], source: Any, target: Any) -> list[Segment] | None:
    """A layout of the jaxpr ``source`` for ``target``, another trace of the same code, or None if they differ.

    Operators are matched in order. Between them either may have plain equations that the other lacks.
    """
    calls = [[i for i, eqn in enumerate(jaxpr.eqns) if eqn.primitive.name == "jit"] for jaxpr in (source, target)]
    if len(calls[0]) != len(calls[1]):
        return None
    anchors = dict(zip([-1, *calls[0]], zip([-1, *calls[1]], [*calls[1], len(target.eqns)], strict=True), strict=True))

    def moved(cut: int) -> int:
        anchor = max(position for position in anchors if position < cut)
        before, following = anchors[anchor]
        return len(target.eqns) if cut == len(source.eqns) else min(before + cut - anchor, following)

    def carry(segments: Sequence[Segment]) -> list[Segment]:
        return [Segment(moved(each.start), moved(each.stop), each.kind, tuple(carry(each.inner))) for each in segments]

    return carry(layout)
