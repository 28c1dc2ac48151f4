"""The all-reduce in the middle of SyncBatchNorm, wherever it runs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import jax

from .. import _processes
from .._compiler import AXIS
from .._core import Kernel, Tracked, Value, active_trace, apply_one, call, execute_tracked, simple_kernel, transfer
from .._errors import UsageError
from ..context import Context
from ..ops import OPERATORS
from ..ops.sync_batchnorm import pool_moments, pool_parts
from ._mesh import devices_of
from ._rendezvous import Member, RendezvousQueue

# The name by which the all-reduce is found in a jaxpr.
POOL_NAME = "gluonx_pool_moments"
_POOL_PARTS = simple_kernel("pool_parts", lambda *parts: pool_parts(parts))


@functools.cache
def _pool_over(axis_name: Any) -> Kernel:
    return simple_kernel(POOL_NAME, lambda summary: pool_moments(summary, axis_name))


def pool_now(parts: Sequence[Tracked], contexts: Sequence[Context], hub: Context, everywhere: bool) -> list[Tracked]:
    """The pooled summary for each of ``contexts``. It is made on ``hub``, and then with the other processes' hubs."""
    gathered = [transfer(*part, ctx._device, hub._device) for part, ctx in zip(parts, contexts, strict=True)]
    pooled = execute_tracked(_POOL_PARTS, gathered)
    if everywhere and _processes.count() > 1:
        [(pooled, _)] = devices_of(hub).run(_pool_over(AXIS), [pooled])
    return [transfer(*pooled[0], hub._device, ctx._device) for ctx in contexts]


def _resolve(members: list[Member], group: list[Context], everywhere: bool) -> list[tuple[Any, Sequence[Value]]]:
    parts, contexts = [member.operands[0] for member in members], [member.ctx for member in members]
    return [([pooled], ()) for pooled in pool_now(parts, contexts, group[0], everywhere)]


def pools(statistic: Any) -> bool:
    """Whether the layer that owns this parameter has anything to pool with."""
    trace = active_trace()
    if trace is not None and trace.pooling is not None:
        if not trace.pooling and not trace.shapes_only:
            _refuse_unnamed_axes(statistic)
        return trace.pooling
    return _processes.count() > 1 or len(statistic.list_ctx()) > 1


def _refuse_unnamed_axes(statistic: Any) -> None:
    mesh = jax.sharding.get_abstract_mesh()
    if any(mesh.shape[axis] > 1 for axis in mesh.manual_axes):
        raise UsageError(
            f"The SyncBatchNorm of '{statistic.name}' is being mapped over devices, but has no axis to pool over. Pass "
            "the axis_name of the pmap or shard_map to apply(), or axis_name=() for each device's own statistics."
        )


def _pool(label: str, meetings: RendezvousQueue, parameters: Sequence[Any], summary: Any) -> Any:
    """This shard's ``summary``, pooled with the other shards'. Outside a trace it is pending until they arrive."""
    trace, statistics = active_trace(), parameters[2:]
    if trace is None:
        types = [summary._type], ()
        return meetings.join(label, parameters, statistics, _resolve, summary._ctx, [summary], types)[0][0]
    trace.pooled += statistics
    return apply_one(_pool_over(trace.axis_name), summary)


def normalize_pooled(
    label: str, meetings: RendezvousQueue, parameters: Sequence[Any], arrays: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    """``BatchNorm(*arrays, **options)`` in training, with the statistics of all shards.

    ``parameters`` own the four vectors among ``arrays``. The first two may be None.
    """
    x, *vectors = arrays
    summary = call(x._kind, OPERATORS["_internal._summarize_shard"], (x, options["axis"]), {})
    # A meeting that closes early copies the running statistics, so they must exist by then.
    for parameter in parameters:
        if parameter is not None and parameter._data is None:
            parameter._settle(summary.shape[1:], x.context)
    pooled = _pool(label, meetings, parameters, summary)
    settings = (options[name] for name in ("eps", "momentum", "fix_gamma", "axis"))
    return call(x._kind, OPERATORS["_internal._normalize_shard"], (x, pooled, *vectors, *settings), {})
