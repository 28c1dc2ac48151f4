"""How a block's calls run: as Python, compiled, recomputed in backward, or within a memory budget."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, cast

import jax
from jax.extend import core

from .._compiler import DROPS_BARRIERS, Segment, carry_over, checkpoint, checkpointed
from .._core import (
    BaseArray,
    Call,
    Code,
    Program,
    ProgramCache,
    Structure,
    Trace,
    TraceSettings,
    active_dialect,
    active_place,
    active_policy,
    active_trace,
    context_of,
    is_recording,
    is_training,
    methods_of,
    off_mesh,
    paths_in,
    state_of,
    take_arrays,
    types_of,
    untraced,
    watch_call,
)
from .._errors import UsageError
from .._parallel import RendezvousQueue, run_program
from ..base import MXNetError
from ..context import Context, current_context
from ..memory import MARKS, Plan, descendants, follow_marks, parse_budget, plan_program, tracked_operands
from ..nd import NDArray
from ._export import Example
from ._op_hooks import run_watched, watching_nodes

if TYPE_CHECKING:
    from ._block import Block

Args: TypeAlias = tuple[Any, ...]
Kwargs: TypeAlias = dict[str, Any]
# One of ``CallPlan``'s methods for running a call.
Route: TypeAlias = Callable[["CallPlan", "Block", Args, Kwargs], Any]

# The attributes of a block that determine its plan. They are plain data, so a pickle keeps them instead of the plan.
SETTINGS = frozenset({"_active", "_remat_setting", "_budget_setting", "_op_hook"})


class _Keep:
    def __repr__(self) -> str:
        return "<as before>"


# The default of `memory_budget`, since None takes a budget off.
KEEP: Any = _Keep()


_DEFAULT = SimpleNamespace(setting=None)
# Whether the running trace is inside a block that has a budget, its own or the default one.
_IS_BUDGETED = ContextVar("is_budgeted", default=False)


def set_default_budget(budget: int | str | None) -> None:
    """Give every outermost hybridized block this budget, unless it or a block inside has one of its own."""
    _DEFAULT.setting = None if budget is None else SimpleNamespace(budget=parse_budget(budget), until=None)


def has_default_budget() -> bool:
    """Whether ``set_default_budget`` has given one."""
    return _DEFAULT.setting is not None


def remat_setting(policy: str | Callable[..., bool] | None) -> SimpleNamespace:
    """The setting for ``Block.remat(policy)``."""
    if policy is not None and not callable(_policy_for(policy)):
        raise UsageError(
            f"policy must be None, or one of jax.checkpoint_policies such as 'dots_saveable', not {policy!r}."
        )
    return SimpleNamespace(policy=policy)


def _policy_for(policy: str | Callable[..., bool] | None) -> Callable[..., bool] | None:
    return getattr(jax.checkpoint_policies, policy, None) if isinstance(policy, str) else policy


def budget_setting(block: Block, budget: int | str | Plan) -> SimpleNamespace:
    """The setting for ``block.hybridize(memory_budget=budget)``. A Plan also brings its ``until``."""
    if not isinstance(budget, Plan):
        return SimpleNamespace(budget=parse_budget(budget), until=None)
    if budget._until is not None and budget._until is not block and id(budget._until) not in paths_in(block):
        raise UsageError(f"This plan was made for another network than '{block.name}'. Pass a size instead.")
    return SimpleNamespace(budget=budget._budget, until=budget._until)


class _Planned(NamedTuple):
    """The part of a call that is to fit a budget, its key among the programs, and the methods that run around it."""

    entry: str
    forward: Callable[..., object]
    around: tuple[str, ...]
    setting: SimpleNamespace


@contextlib.contextmanager
def _budgeted() -> Iterator[None]:
    token = _IS_BUDGETED.set(True)
    try:
        yield
    finally:
        _IS_BUDGETED.reset(token)


class CallPlan:
    """How one block's calls run, decided whenever its settings change, and the programs and queues that they use.

    It is not pickled or copied with the block. The copy makes its own on its first call.
    """

    def __init__(self, block: Block) -> None:
        self.label = f"{type(block).__name__} '{block.name}'"
        self.programs = ProgramCache(type(block).__name__, self.label)
        # The queue under None is for a whole compiled call. A layer that pools imperatively uses keys of its own.
        self.rendezvous: defaultdict[Hashable, RendezvousQueue] = defaultdict(RendezvousQueue)
        self.example: Example | None = None  # the last call that was traced, for `export`
        self.decide(block)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(None), ()

    def decide(self, block: Block) -> None:
        """Choose the routes for the block's present settings."""
        self._remat, self._budget = block._remat_setting, block._budget_setting
        self.compiled_method = block._compiled_method()
        self._unrecorded: Route = CallPlan._compiled if self.compiled_method == "forward" else CallPlan._imperative
        self._recorded: Route = self._unrecorded
        if self._budget is not None:
            self._recorded = CallPlan._within_budget
        elif self._remat is not None:
            self._recorded = CallPlan._recomputed
        self._op_hook = block._op_hook if self.compiled_method else None
        if self._op_hook is not None:
            self._recorded = self._unrecorded = CallPlan._hooked
        if self.compiled_method is None and self._recorded is CallPlan._imperative:
            self.programs.clear()

    @property
    def traces_training(self) -> bool:
        """Whether a recorded call runs the whole of ``forward`` as a program."""
        return self._recorded is not CallPlan._imperative

    @off_mesh
    def call(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        """Run the block's forward pass."""
        trace = active_trace()
        if trace is None:
            return (self._recorded if is_recording() else self._unrecorded)(self, block, args, kwargs)
        if self._op_hook is not None and not trace.shapes_only:
            raise UsageError(
                f"{self.label} has an op hook, so it cannot be compiled. Call register_op_hook(None) first."
            )
        setting = self._budget or self._default_budget(block)
        if setting is not None and is_recording() and not trace.shapes_only:
            return self._within_budget_in(trace, block, setting, args, kwargs)
        return self.unplanned(block, *args, **kwargs)

    def _default_budget(self, block: Block) -> SimpleNamespace | None:
        if _DEFAULT.setting is None or self.compiled_method is None or _IS_BUDGETED.get():
            return None
        return None if any(inner._budget_setting for _, inner in descendants(block)) else _DEFAULT.setting

    def unplanned(self, block: Block, /, *args: Any, **kwargs: Any) -> Any:
        """The forward pass in the running trace, with ``remat`` but no memory plan of its own."""
        trace = _running_trace()
        trace.watch(block)
        if block._is_hybrid and not trace.shapes_only:
            self.example = Example.of(block.forward, args, kwargs)
        if self._remat is None:
            return self._imperative(block, args, kwargs)
        program = _trace_inside(trace, block, (args, kwargs), lambda: self._imperative(block, args, kwargs))
        function = checkpoint(core.jaxpr_as_fun(program.jaxpr), _policy_for(self._remat.policy), _needs_fence(trace))
        return program.run_inline(function, (args, kwargs))

    @off_mesh
    def run_compiled(self, block: Block, forward: Callable[..., object], args: Args, kwargs: Kwargs) -> Any:
        """Run ``forward``, which is one of the block's methods, as a program."""

        def watched(*args: object, **kwargs: object) -> object:
            _running_trace().watch(block)
            self.example = Example.of(forward, args, kwargs)
            return forward(*args, **kwargs)

        around = ("__call__", "forward") if self.compiled_method == "hybrid_forward" else ("__call__",)
        if _DEFAULT.setting is not None and is_recording() and (setting := self._default_budget(block)):
            return self._run_planned(block, _Planned("planned method", watched, around, setting), args, kwargs)
        return self._run_program("method", watched, args, kwargs, lambda: {"outside": methods_of(block, *around)})

    def _imperative(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        if not block._has_run:
            block._settle_own_shapes(args)
        return block.forward(*args, **kwargs)

    def _compiled(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        if not block._has_run:
            block._settle_own_shapes(args)
        return self.run_compiled(block, block.forward, args, kwargs)

    def _hooked(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        if not block._has_run:
            block._settle_own_shapes(args)
        return run_watched(block.forward, (args, kwargs), watching_nodes(*cast(Any, self._op_hook)))

    def _recomputed(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        if setting := self._default_budget(block):
            return self._run_planned(block, self._whole_call(block, setting), args, kwargs)
        forward = functools.partial(self.unplanned, block)
        return self._run_program("call", forward, args, kwargs, lambda: {"outside": methods_of(block, "__call__")})

    def _run_program(
        self,
        entry: str,
        forward: Callable[..., object],
        args: Args,
        kwargs: Kwargs,
        settings: Callable[[], TraceSettings],
    ) -> Any:
        arrays, structure = take_arrays(NDArray, (args, kwargs))
        ctx = context_of(arrays) or current_context()
        program = self.programs.find(entry, forward, structure, types_of(arrays), ctx, None, settings)
        return run_program(self.label, self.rendezvous[None], program, arrays, Call(ctx, (args, kwargs)))

    def _whole_call(self, block: Block, setting: Any) -> _Planned:
        return _Planned("planned", functools.partial(self.unplanned, block), ("__call__",), setting)

    def _within_budget(self, block: Block, args: Args, kwargs: Kwargs) -> Any:
        return self._run_planned(block, self._whole_call(block, self._budget), args, kwargs)

    def _run_planned(self, block: Block, planned: _Planned, args: Args, kwargs: Kwargs) -> Any:
        arrays, structure = take_arrays(NDArray, (args, kwargs))
        ctx = context_of(arrays) or current_context()
        program = self._choose(block, planned, arrays, structure, ctx, None)[1]
        return run_program(self.label, self.rendezvous[None], program, arrays, Call(ctx, (args, kwargs)))

    def _within_budget_in(
        self, trace: Trace, block: Block, setting: SimpleNamespace, args: Args, kwargs: Kwargs
    ) -> Any:
        """Plan for the block alone, and apply that to a trace of it in the place where it runs.

        The two traces differ, since only the second has the axes and the tracers of the user's own transformations.
        """
        arrays, structure = take_arrays(NDArray, (args, kwargs))
        ctx = next(iter(block.collect_params().list_ctx()), context_of(arrays) or current_context())
        modes: Any = {"training": is_training(), "policy": active_policy(), "dialect": active_dialect()}
        wide, place = jax.enable_x64.value, active_place()

        def choose() -> tuple[Program, Program, list[Segment]]:
            with untraced(), state_of(recording=True, place=place, **modes), jax.enable_x64(wide):
                return self._choose(block, self._whole_call(block, setting), arrays, structure, ctx, trace.pooling)

        if jax.sharding.get_abstract_mesh().empty:
            plain, chosen, schedule = choose()
        else:  # JAX has no public way to leave the user's shard_map, but another thread was never in it
            with ThreadPoolExecutor(1) as pool:
                plain, chosen, schedule = pool.submit(choose).result()
        with _budgeted():
            if chosen.kernel is plain.kernel:
                return self.unplanned(block, *args, **kwargs)
            program = _trace_inside(trace, block, (args, kwargs), lambda: self.unplanned(block, *args, **kwargs))
        carried = carry_over(schedule, plain.jaxpr.jaxpr, program.jaxpr.jaxpr)
        if carried is None:
            raise MXNetError(
                f"'{block.name}' ran other operators when it was traced again, so its memory plan does not apply. "
                "Keep Python-side randomness out of its forward, or use remat() on its children."
            )
        return program.run_inline(checkpointed(program.jaxpr, carried, _needs_fence(trace)), (args, kwargs))

    def _choose(
        self,
        block: Block,
        planned: _Planned,
        arrays: Sequence[BaseArray],
        structure: Structure,
        ctx: Context,
        pooling: bool | None,
    ) -> tuple[Program, Program, list[Segment]]:
        """The block's plain program for these arguments, the one that fits the budget, and the schedule of that."""
        entry, forward, around, setting = planned

        def settings() -> TraceSettings:
            return {"is_planned": True, "outside": methods_of(block, *around)}

        with _budgeted():
            plain = self.programs.find(entry, forward, structure, types_of(arrays), ctx, pooling, settings)
        tracked = tracked_operands(plain, arrays, ctx)

        def plan() -> tuple[Code | None, list[Segment]]:
            if setting.budget == MARKS:
                program, schedule = follow_marks(plain)
                return program.code, schedule
            trial = plan_program(block, plain, tracked, ctx, setting.budget, setting.until)._chosen
            return None if trial.program is plain else trial.program.code, trial.schedule

        with self.programs.lock:  # other contexts' threads wait for the plan, rather than make it again
            if tracked not in plain.derived:
                until = None if setting.until is None else paths_in(block).get(id(setting.until))
                code, schedule = plain.kernel.variant((Plan, tracked, setting.budget, until), plan)
                plain.derived[tracked] = None if code is None else plain.running(code), schedule
        chosen, schedule = plain.derived[tracked]
        return plain, chosen or plain, schedule


def _running_trace() -> Trace:
    trace = active_trace()
    if trace is None:
        raise RuntimeError("This part of a block's call runs only while the block is being traced.")
    return trace


def _trace_inside(trace: Trace, block: Block, arguments: object, code: Callable[[], object]) -> Program:
    def watched() -> object:
        watch_call(block, arguments)
        return code()

    return Program(NDArray, type(block).__name__, watched, [], trace.ctx, outer=trace)


def _needs_fence(trace: Trace) -> bool:
    """Mark ``trace`` as recomputing. Returns whether its checkpoints need a ``cond`` around them to survive XLA.

    They do on CPU under the user's own ``jit``, where the compiler option that keeps them cannot be set.
    """
    trace.recomputes = True
    return DROPS_BARRIERS and not trace.is_program and jax.default_backend() == "cpu"
