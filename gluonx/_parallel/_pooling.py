"""The all-reduce in the middle of SyncBatchNorm, wherever it runs."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

import jax

from .. import _processes
from .._compiler import AXIS
from .._core import (
    BaseArray,
    Kernel,
    Owner,
    Tracked,
    active_trace,
    apply_one,
    call,
    execute_tracked,
    simple_kernel,
    transfer,
)
from .._errors import UsageError
from ..context import Context
from ..ops import OPERATORS
from ..ops.sync_batchnorm import pool_moments, pool_parts
from ._mesh import devices_of
from ._rendezvous import Member, RendezvousQueue, Resolved

# The name by which the all-reduce is found in a jaxpr.
POOL_NAME = "gluonx_pool_moments"
_POOL_PARTS = simple_kernel("pool_parts", lambda *parts: pool_parts(parts))


class PooledParameter(Owner, Protocol):
    """What pooling needs of a SyncBatchNorm's parameter. ``_data`` is None until its shape is settled."""

    name: str

    def _settle(self, shape: tuple[int, ...], ctx: Context) -> BaseArray: ...


@functools.cache
def _pool_over(axis_name: Hashable) -> Kernel:
    return simple_kernel(POOL_NAME, lambda summary: pool_moments(summary, axis_name))


def pool_now(parts: Sequence[Tracked], contexts: Sequence[Context], hub: Context, everywhere: bool) -> list[Tracked]:
    """Pool the shards' summaries on ``hub``, then with other processes' hubs, and copy the result to each context."""
    gathered = [transfer(*part, ctx._device, hub._device) for part, ctx in zip(parts, contexts, strict=True)]
    pooled = execute_tracked(_POOL_PARTS, gathered)
    if everywhere and _processes.count() > 1:
        [(pooled, _)] = devices_of(hub).run(_pool_over(AXIS), [pooled])
    return [transfer(*pooled[0], hub._device, ctx._device) for ctx in contexts]


def _resolve(members: list[Member], group: list[Context], everywhere: bool) -> list[Resolved]:
    parts, contexts = [member.operands[0] for member in members], [member.ctx for member in members]
    return [([pooled], ()) for pooled in pool_now(parts, contexts, group[0], everywhere)]


def pools(statistic: PooledParameter) -> bool:
    """Whether the layer that owns this parameter has anything to pool with."""
    trace = active_trace()
    if trace is not None and trace.pooling is not None:
        if not trace.pooling and not trace.shapes_only:
            _refuse_unnamed_axes(statistic)
        return trace.pooling
    return _processes.count() > 1 or len(statistic.list_ctx()) > 1


def _refuse_unnamed_axes(statistic: PooledParameter) -> None:
    mesh = jax.sharding.get_abstract_mesh()
    if any(mesh.shape[axis] > 1 for axis in mesh.manual_axes):
        raise UsageError(
            f"The SyncBatchNorm of '{statistic.name}' is being mapped over devices, but has no axis to pool over. Pass "
            "the axis_name of the pmap or shard_map to apply(), or axis_name=() for each device's own statistics."
        )


def _pool(
    label: str, queue: RendezvousQueue, parameters: Sequence[object], statistics: Sequence[Owner], summary: BaseArray
) -> BaseArray:
    """This shard's ``summary``, pooled with the other shards'. Outside a trace it is pending until they arrive."""
    trace = active_trace()
    if trace is None:
        types = [summary._type], ()
        return queue.join(label, parameters, statistics, _resolve, summary._ctx, [summary], types)[0][0]
    trace.pooled += statistics
    return apply_one(_pool_over(trace.axis_name), summary)


def normalize_pooled(
    label: str,
    queue: RendezvousQueue,
    parameters: Sequence[PooledParameter | None],
    arrays: Sequence[BaseArray],
    options: Mapping[str, object],
) -> Any:
    """``BatchNorm(*arrays, **options)`` in training, with the statistics of all shards.

    ``parameters`` own the four vectors among ``arrays``. The first two may be None.
    """
    x, *vectors = arrays
    summary = call(x._kind, OPERATORS["_internal._summarize_shard"], (x, options["axis"]), {})
    # A rendezvous that closes early copies the running statistics, so they must exist by then.
    for parameter in parameters:
        if parameter is not None and parameter._data is None:
            parameter._settle(summary.shape[1:], x._ctx)
    statistics = [parameter for parameter in parameters[2:] if parameter is not None]
    pooled = _pool(label, queue, parameters, statistics, summary)
    settings = (options[name] for name in ("eps", "momentum", "fix_gamma", "axis"))
    return call(x._kind, OPERATORS["_internal._normalize_shard"], (x, pooled, *vectors, *settings), {})
