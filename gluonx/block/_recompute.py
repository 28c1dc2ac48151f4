"""Calling a block that has been given ``remat()`` or a memory budget."""

from __future__ import annotations

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import jax

from .._errors import UsageError
from ..base import MXNetError
from ..context import Context, current_context
from ..memory._api import plan_program, tracked_operands
from ..memory._plan import Plan
from ..memory._planner import Trial
from ..memory._rewrite import carry_over, checkpointed
from ..memory._scopes import scopes_of
from ..memory._sizes import parse_budget
from ..nd._cell import context_of
from ..nd._checkpoint import checkpoint, needs_fence, run_transformed
from ..nd._program import Program, types_of
from ..nd._state import STATE, state_of
from ..nd._trace import Trace, take_arrays, untraced
from ._compiler import ProgramCache

if TYPE_CHECKING:
    from ._block import Block


class _Keep:
    def __repr__(self) -> str:
        return "<as before>"


# The default of `memory_budget`, since None takes a budget off.
KEEP: Any = _Keep()


class Remat:
    """Recomputes a block's whole forward pass, but for what ``policy`` saves."""

    def __init__(self, block: Block, policy: Any) -> None:
        found = getattr(jax.checkpoint_policies, policy, None) if isinstance(policy, str) else policy
        if policy is not None and not callable(found):
            raise UsageError(
                f"policy must be None, or one of jax.checkpoint_policies such as 'dots_saveable', not {policy!r}."
            )
        self.policy = found
        self.programs = ProgramCache.of(block)

    def call(self, block: Block, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace = STATE.trace
        if trace is not None:
            transform = functools.partial(checkpoint, policy=self.policy, fenced=needs_fence(trace))
            return run_transformed(trace, lambda: block._run_forward(args, kwargs), transform)
        if STATE.recording:
            return self.programs.call(block._forward_as_written, args, kwargs)
        return block._run_forward(args, kwargs)


class Budgeted:
    """Plans each of a block's recorded forward passes. ``budget`` may be a Plan, which also brings its ``until``."""

    def __init__(self, block: Block, budget: Any) -> None:
        self.budget = budget._budget if isinstance(budget, Plan) else parse_budget(budget)
        self.until = budget._until if isinstance(budget, Plan) else None
        if self.until is not None and self.until is not block and id(self.until) not in scopes_of(block):
            raise UsageError(f"This plan was made for another network than '{block.name}'. Pass a size instead.")
        self.programs = ProgramCache.of(block)

    def call(self, block: Block, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace = STATE.trace
        if not STATE.recording or (trace is not None and trace.shapes_only):
            return block._forward_as_written(*args, **kwargs)
        arrays, structure = take_arrays((args, kwargs))
        ctx = context_of(arrays) or current_context()
        if trace is None:
            return self.programs.run(self._choose(block, arrays, structure, ctx, None)[1].program, arrays, ctx)
        # The plan is made for the block alone, and then applied to a trace of it in the place where it runs.
        ctx = next(iter(block.collect_params().list_ctx()), ctx)
        training, wide = STATE.training, jax.enable_x64.value

        def choose() -> tuple[Program, Trial]:
            with untraced(), state_of(recording=True, training=training), jax.enable_x64(wide):
                return self._choose(block, arrays, structure, ctx, trace.pooling)

        if jax.sharding.get_abstract_mesh().empty:
            plain, chosen = choose()
        else:  # only another thread is free of the axes of the user's shard_map or pmap
            with ThreadPoolExecutor(1) as pool:
                plain, chosen = pool.submit(choose).result()
        transform = functools.partial(_planned, trace, block, plain, chosen)
        return run_transformed(trace, lambda: block._forward_as_written(*args, **kwargs), transform)

    def _choose(
        self, block: Block, arrays: list[Any], structure: Any, ctx: Context, pooling: bool | None
    ) -> tuple[Program, Trial]:
        types = types_of(arrays)
        plain = self.programs.find(block._forward_as_written, structure, types, ctx, pooling, lambda: scopes_of(block))
        tracked = tracked_operands(plain, arrays, ctx)
        chosen = plain.kernel.variant(
            (Trial, tracked), lambda: plan_program(block, plain, tracked, ctx, self.budget, self.until)._chosen
        )
        return plain, chosen


def _planned(trace: Trace, block: Block, plain: Program, chosen: Trial, pure: Callable[[], Any]) -> Callable[[], Any]:
    if chosen.program is plain:
        return pure
    closed = jax.make_jaxpr(pure)()
    layout = carry_over(chosen.layout, plain.jaxpr.jaxpr, closed.jaxpr)
    if layout is None:
        raise MXNetError(
            f"'{block.name}' ran other operators when it was traced again, so its memory plan does not apply. "
            "Keep Python-side randomness out of its forward, or use remat() on its children."
        )
    return checkpointed(closed, layout, needs_fence(trace))
