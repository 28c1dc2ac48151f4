"""Running shards that no single program can serve: each on its own device, from one all-reduce to the next."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

from jax.extend import core

from .._jaxprs import as_function, inputs_of, opened, signature, variables
from ..base import MXNetError
from ..nd._checkpoint import is_checkpoint, is_tie
from ..nd._kernel import Kernel, without_updates
from ..nd._pooling import POOL_NAME
from ..nd._recomputed import RecomputedNode, Stretch
from ..nd._tape import KernelNode, Traced, execute_traced

# From each shard's summary to the pooled one for each.
Pool: TypeAlias = Callable[[Sequence[Traced]], list[Traced]]


def _is_pool(eqn: Any) -> bool:
    return eqn.params.get("name") == POOL_NAME


def _holds_pool(eqn: Any) -> bool:
    return _is_pool(eqn) or any(_holds_pool(inner) for sub in core.jaxprs_in_params(eqn.params) for inner in sub.eqns)


class _Piece(NamedTuple):
    """A run of equations without an all-reduce, and the all-reduce, checkpoint or tie that follows it, if any."""

    kernel: Kernel
    inputs: list[Any]
    outputs: list[Any]
    stop: Any
    inner: CutProgram | None
    needed_later: set[Any]


class CutProgram:
    """A jaxpr cut at its all-reduces. Pieces that compute the same share one of the ``kernels``."""

    def __init__(self, name: str, closed: Any, wide: bool, options: Any, kernels: dict[Any, Kernel]) -> None:
        self.jaxpr, self.constants = opened(closed)
        eqns = self.jaxpr.eqns
        stops = [position for position, eqn in enumerate(eqns) if _holds_pool(eqn) or is_tie(eqn)]
        self.pieces: list[_Piece] = []
        needed = set(variables(self.jaxpr.outvars))
        for start, end in reversed(list(zip([-1, *stops], [*stops, len(eqns)], strict=True))):
            stop = eqns[end] if end < len(eqns) else None
            inner = (
                CutProgram(name, stop.params["jaxpr"], wide, options, kernels) if stop and is_checkpoint(stop) else None
            )
            if stop and not (inner or _is_pool(stop) or is_tie(stop)):
                raise MXNetError(
                    f"{name} has a SyncBatchNorm inside a {stop.primitive.name}, which needs shards of equal shapes on "
                    "devices of their own. Split the batch evenly."
                )
            run = eqns[start + 1 : end]
            needed |= set(variables(stop.invars if stop else ()))
            outputs = [var for eqn in run for var in eqn.outvars if var in needed] if stop else self.jaxpr.outvars
            inputs = inputs_of(run, outputs)
            kernel = Kernel(name, without_updates(as_function(self.jaxpr, run, inputs, outputs)), wide, options)
            kernel = kernels.setdefault(signature(run, inputs, outputs), kernel)
            self.pieces.insert(0, _Piece(kernel, inputs, outputs, stop, inner, set(needed)))
            needed |= set(inputs)

    def steps(
        self, operands: Sequence[Traced], stretches: tuple[Stretch, ...] = ()
    ) -> Generator[Traced, Traced, list[Traced]]:
        """Run it. This yields each summary to be pooled, is sent the result, and returns the outputs."""
        values = {var: (value, None) for var, value in self.constants.items()}
        known: dict[Any, Traced] = {**values, **dict(zip(self.jaxpr.invars, operands, strict=True))}
        new_node = functools.partial(RecomputedNode, stretches) if stretches else KernelNode
        for piece in self.pieces:
            outputs = (
                execute_traced(piece.kernel, [known[var] for var in piece.inputs], new_node) if piece.outputs else []
            )
            if piece.stop is None:
                break
            known.update(zip(piece.outputs, outputs, strict=True))
            known = {var: value for var, value in known.items() if var in piece.needed_later}
            passed = [(x.val, None) if isinstance(x, core.Literal) else known[x] for x in piece.stop.invars]
            if piece.inner is not None:
                passed = yield from piece.inner.steps(passed, (*stretches, Stretch()))
            elif _is_pool(piece.stop):
                passed = [(yield passed[0])]
            known.update(zip(piece.stop.outvars, passed, strict=True))
        return outputs


def run_in_lockstep(programs: Sequence[CutProgram], operands: Sequence[Sequence[Traced]], pool: Pool) -> list[Any]:
    """Each program's results for its operands."""
    runs = [program.steps(given) for program, given in zip(programs, operands, strict=True)]
    replies: Sequence[Any] = [None] * len(runs)
    while True:
        requests, results = [], []
        for run, reply in zip(runs, replies, strict=True):
            try:
                requests.append(run.send(reply))
            except StopIteration as finished:
                results.append(finished.value)
        if not requests:
            return results
        replies = pool(requests)
