"""Running each shard's program by itself, all pausing at each all-reduce.

It is the fallback for when one ``shard_map`` cannot run them, as when their shapes differ.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

from jax.extend import core

from .._compiler import (
    Environment,
    Piece,
    is_checkpoint,
    is_tie,
    split,
)
from .._core import Kernel, KernelNode, Tracked, execute_tracked, shared, untracked, without_updates
from ..base import MXNetError
from ._pooling import POOL_NAME
from ._recomputed import RecomputedNode, TapeCheckpoint

# The all-reduce: from each shard's batch statistics to the pooled ones, on each shard's device.
Pool: TypeAlias = Callable[[Sequence[Tracked]], list[Tracked]]


def _is_pool(eqn: core.JaxprEqn) -> bool:
    return eqn.params.get("name") == POOL_NAME


def _holds_pool(eqn: core.JaxprEqn) -> bool:
    return _is_pool(eqn) or any(_holds_pool(inner) for sub in core.jaxprs_in_params(eqn.params) for inner in sub.eqns)


def _is_stop(eqn: core.JaxprEqn) -> bool:
    return _holds_pool(eqn) or is_tie(eqn)


class CutProgram:
    """A jaxpr of the kernel ``whole``, cut at its all-reduces. Pieces that compute the same share a kernel.

    Each all-reduce, each checkpoint around one and each tie is a piece of its own, which has no kernel.
    """

    def __init__(self, whole: Kernel, jaxpr: core.ClosedJaxpr | core.Jaxpr) -> None:
        self.jaxpr = jaxpr
        stops = [position for position, eqn in enumerate(jaxpr.eqns) if _is_stop(eqn)]
        self.pieces: list[tuple[Piece, Kernel | CutProgram | None]] = []
        for number, piece in enumerate(split(jaxpr, [cut for stop in stops for cut in (stop, stop + 1)])):
            runner: Kernel | CutProgram | None = None
            if number % 2 == 0:
                runner = shared(whole.with_function(without_updates(piece.function())), piece.jaxpr, "stage", True)
            elif is_checkpoint(eqn := piece.eqns[0]):
                runner = CutProgram(whole, eqn.params["jaxpr"])
            elif not (_is_pool(eqn) or is_tie(eqn)):
                raise MXNetError(
                    f"{whole.name} has a SyncBatchNorm inside a {eqn.primitive.name}, which needs shards of equal "
                    "shapes on devices of their own. Split the batch evenly."
                )
            self.pieces.append((piece, runner))

    def steps(
        self, operands: Sequence[Tracked], checkpoints: tuple[TapeCheckpoint, ...] = ()
    ) -> Generator[Tracked, Tracked, list[Tracked]]:
        """Run it. This yields each summary to be pooled, is sent the result, and returns the outputs."""
        values = Environment(self.jaxpr, operands, untracked)
        new_node = functools.partial(RecomputedNode, checkpoints) if checkpoints else KernelNode
        for piece, runner in self.pieces:
            if isinstance(runner, Kernel):
                given = values.read(piece.inputs)
                values.advance(piece, execute_tracked(runner, given, new_node) if piece.outputs else [])
                continue
            [eqn] = piece.eqns
            passed = values.read(eqn.invars)
            if runner is not None:
                passed = yield from runner.steps(passed, (*checkpoints, TapeCheckpoint()))
            elif _is_pool(eqn):
                passed = [(yield passed[0])]
            values.advance(piece, map(dict(zip(eqn.outvars, passed, strict=True)).__getitem__, piece.outputs))
        return values.results()


def run_in_lockstep(
    programs: Sequence[CutProgram], operands: Sequence[Sequence[Tracked]], pool: Pool
) -> list[list[Tracked]]:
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
