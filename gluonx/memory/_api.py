"""Planning a block's forward pass."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import jax
import numpy as np

from .._compiler import Mask
from .._core import (
    BaseArray,
    Program,
    active_kind,
    context_of,
    layer_at,
    live,
    map_leaves,
    paths_in,
    place_of,
    state_of,
    take_arrays,
    trace_call,
    types_of,
    waiting_for,
)
from .._dtypes import FLOATS
from .._errors import UsageError
from ..context import Context, current_context
from ..nd import NDArray
from ._blocks import Network
from ._plan import Plan
from ._planner import Planner
from ._scopes import paths_of
from ._sizes import Budget, parse_budget


def plan(net: Network, *inputs: object, budget: float | str | None = "min", until: Network | None = None) -> Plan:
    """Plan a training step of ``net`` on inputs of these shapes. It compiles, and runs nothing.

    To train with the result, pass it, or the same budget, to ``net.hybridize(memory_budget=...)``.

    Args:
        net: An initialized Block.
        inputs: Its arguments. A ``jax.ShapeDtypeStruct`` can stand for an array.
        budget: Bytes or a size such as ``"2GiB"``, for the least recomputation that fits. ``"min"`` gives the least
            memory for at most 50% more FLOPs, and None the plain step.
        until: A descendant of ``net`` after which nothing is recomputed.

    Raises:
        BudgetError: If no plan fits. It gives the least budget that does.
    """
    if not hasattr(net, "_call_plan"):
        raise TypeError(f"plan takes a Block, not {type(net).__name__}.")
    if inputs and isinstance(last := inputs[-1], str) and budget == "min":
        inputs, budget = inputs[:-1], last
    parsed = None if budget is None else parse_budget(budget)
    if until is not None and until is not net and id(until) not in paths_in(net):
        raise UsageError(f"until must be one of the blocks inside '{net.name}', and {until!r} is not.")
    given = take_arrays(NDArray, inputs)[0]
    ctx = context_of(given) or next(iter(net.collect_params().list_ctx()), current_context())
    inputs = map_leaves(lambda x: _stand_in(x, ctx), inputs)
    arrays, structure = take_arrays(NDArray, (inputs, {}))
    place = place_of(net)
    with state_of(recording=True, training=True, place=place):
        program = trace_call(
            type(net).__name__,
            functools.partial(net._plan_calls().unplanned, net),
            structure,
            types_of(arrays),
            ctx,
        )
    net._has_run = True
    with state_of(place=place):
        return plan_program(net, program, tracked_operands(program, arrays, ctx), ctx, parsed, until)


def _stand_in(leaf: object, ctx: Context) -> object:
    """An NDArray with no data for an argument that gives a shape. Other arguments stay as they are."""
    if isinstance(leaf, np.ndarray):
        leaf = jax.ShapeDtypeStruct(leaf.shape, np.float32)  # as nd.array would make it
    return active_kind()._wrap(leaf, ctx) if isinstance(leaf, jax.ShapeDtypeStruct) else leaf


def tracked_operands(program: Program, arrays: Sequence[BaseArray], ctx: Context) -> Mask:
    """Which operands of a recorded call want gradients."""
    operands = [*arrays, *program.captured(ctx)]
    wanted = [
        live(array._entry) is not None and array._type.dtype in FLOATS and position not in program.unreached
        for position, array in enumerate(operands)
    ]
    return (*wanted, False) if program.draws else tuple(wanted)


def plan_program(
    net: Network, program: Program, tracked: Mask, ctx: Context, budget: Budget | None, until: Network | None
) -> Plan:
    """The plan for a traced forward pass of ``net``, which must be the running block."""
    eqns = program.jaxpr.jaxpr.eqns
    limit = len(eqns)
    if until is not None and until is not net:
        path = layer_at(place_of(until))
        limit = max((position + 1 for position, eqn in enumerate(eqns) if path in paths_of(eqn)), default=0)
        if not limit:
            raise UsageError(f"until is '{path}', which computes nothing in this forward pass. Name a block that does.")
    label = f"{type(net).__name__} '{net.name}'"
    with waiting_for(f"planning the memory of {label}, which compiles a few schedules"):
        planner = Planner(label, program, tracked, ctx, limit)
        return Plan(planner, planner.choose(budget), budget, until)
