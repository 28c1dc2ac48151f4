"""A compiled block that contains SyncBatchNorm: its whole call is one rendezvous of the contexts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _processes
from .._core import BaseArray, Call, Program, Tracked, is_debugging, off_mesh, transfer
from ..base import MXNetError
from ..context import Context
from ._lockstep import CutProgram, run_in_lockstep
from ._mesh import devices_of, have_own_devices
from ._pooling import pool_now
from ._rendezvous import Member, RendezvousQueue, Resolved


def run_program(label: str, queue: RendezvousQueue, program: Program, arrays: Sequence[BaseArray], call: Call) -> Any:
    """Call ``program`` on one context. If it pools, its results are pending until the other contexts have called."""
    if not program.pooled:
        return program(arrays, call)
    ctx = call.ctx
    operands = program.operands(arrays, ctx)
    types = program.split(program.jaxpr.out_avals)
    results = queue.join(label, program.captures, program.pooled, _resolve, ctx, operands, types, program)
    return program.deliver(operands, *results, call)


@off_mesh
def _resolve(members: list[Member], group: list[Context], everywhere: bool) -> Sequence[Resolved]:
    """Run the members' programs as one ``shard_map`` if they are alike, and else in lockstep."""
    programs: list[Program] = [member.detail for member in members]
    contexts, operands, first = [member.ctx for member in members], [member.operands for member in members], programs[0]
    if any(program.pooled != first.pooled for program in programs):
        raise MXNetError(f"{first.name} must run the same SyncBatchNorm layers, in the same order, on every context.")
    types = [*first.jaxpr.in_avals, *first.jaxpr.out_avals]
    as_one = (
        contexts == group
        and have_own_devices(group)
        and all(program.kernel is first.kernel for program in programs)
        and all(each.ndim and each.size for each in types)
        and not (is_debugging() and _can_cut(first))  # a NaN can be traced to its layer only outside `shard_map`
    )
    if _processes.count() > 1:
        tracked = [[entry is not None for _, entry in given] for given in operands]
        as_one = everywhere and _processes.agree(as_one and (types, tracked)) and as_one
    if as_one:
        return devices_of(*group).run(first.kernel, operands)
    # Each device needs executables of its own, and the CPU's devices share its cores anyway.
    places = [ctx if ctx._is_gpu or group[0]._is_gpu else group[0] for ctx in contexts]
    there = [_moved(*each) for each in zip(operands, contexts, places, strict=True)]
    cut = [_cut(program) for program in programs]
    results = run_in_lockstep(cut, there, lambda parts: pool_now(parts, places, group[0], everywhere))
    results = [_moved(*each) for each in zip(results, places, contexts, strict=True)]
    split = (program.split(result) for program, result in zip(programs, results, strict=True))
    return [(outputs, [value for value, _ in updates]) for outputs, updates in split]


def _moved(values: Sequence[Tracked], source: Context, target: Context) -> list[Tracked]:
    return [transfer(value, entry, source._device, target._device) for value, entry in values]


def _can_cut(program: Program) -> bool:
    try:
        _cut(program)
    except MXNetError:
        return False
    return True


def _cut(program: Program) -> CutProgram:
    return program.kernel.variant(CutProgram, lambda: CutProgram(program.kernel.quick(), program.jaxpr))
