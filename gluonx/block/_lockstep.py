"""Running shards that no single program can serve: each on its own device, from one all-reduce to the next."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeAlias

from jax.extend import core

from ..base import MXNetError
from ..nd._jaxprs import as_function, inputs_of, opened, variables
from ..nd._kernel import Kernel
from ..nd._pooling import POOL_NAME
from ..nd._tape import Traced, execute_traced

# From each shard's summary to the pooled one for each.
Pool: TypeAlias = Callable[[Sequence[Traced]], list[Traced]]


def _is_pool(eqn: Any) -> bool:
    return eqn.params.get("name") == POOL_NAME


def _holds_pool(eqn: Any) -> bool:
    return _is_pool(eqn) or any(_holds_pool(inner) for sub in core.jaxprs_in_params(eqn.params) for inner in sub.eqns)


class _Piece(NamedTuple):
    """A run of equations without an all-reduce, and the equation with one that follows it, unless it is the last."""

    kernel: Kernel
    inputs: list[Any]
    outputs: list[Any]
    stop: Any
    needed_later: set[Any]


class CutProgram:
    """A jaxpr cut at its all-reduces."""

    def __init__(self, name: str, closed: Any, wide: bool) -> None:
        self.jaxpr, self.constants = opened(closed)
        eqns = self.jaxpr.eqns
        stops = [position for position, eqn in enumerate(eqns) if _holds_pool(eqn)]
        self.pieces: list[_Piece] = []
        needed = set(variables(self.jaxpr.outvars))
        for start, end in reversed(list(zip([-1, *stops], [*stops, len(eqns)], strict=True))):
            stop = eqns[end] if end < len(eqns) else None
            if stop is not None and not _is_pool(stop):
                raise MXNetError(
                    f"{name} has a SyncBatchNorm inside a {stop.primitive.name}, which needs shards of equal shapes on "
                    "devices of their own. Split the batch evenly."
                )
            run = eqns[start + 1 : end]
            needed |= set(variables(stop.invars if stop else ()))
            outputs = [var for eqn in run for var in eqn.outvars if var in needed] if stop else self.jaxpr.outvars
            inputs = inputs_of(run, outputs)
            kernel = Kernel(name, _without_updates(as_function(self.jaxpr, run, inputs, outputs)), wide)
            self.pieces.insert(0, _Piece(kernel, inputs, outputs, stop, set(needed)))
            needed |= set(inputs)

    def steps(self, operands: Sequence[Traced]) -> Generator[Traced, Traced, list[Traced]]:
        """Run it. This yields each summary to be pooled, is sent the result, and returns the outputs."""
        values = {var: (value, None) for var, value in self.constants.items()}
        known: dict[Any, Traced] = {**values, **dict(zip(self.jaxpr.invars, operands, strict=True))}
        for piece in self.pieces:
            outputs = execute_traced(piece.kernel, [known[var] for var in piece.inputs])
            if piece.stop is None:
                break
            known.update(zip(piece.outputs, outputs, strict=True))
            known = {var: value for var, value in known.items() if var in piece.needed_later}
            known[piece.stop.outvars[0]] = yield known[piece.stop.invars[0]]
        return outputs


def _without_updates(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: (function(*operands), ())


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
