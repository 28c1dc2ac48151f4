"""Running code on arrays as a pure function.

Inside a trace, an array that was made outside it is captured when it is first touched: a proxy takes its place. Reads
come from the proxy and writes go to it, so whatever the code reaches (parameters, running statistics, an array in a
closure) turns into an input, and whatever it changes into an output, without being declared beforehand.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol, TypedDict, Unpack

import jax
import numpy as np

from .._compiler import jax_interpreter
from ..context import Context
from ..ops import Complaint
from ._array import A, BaseArray
from ._buffer import Buffer
from ._guards import Outcome, Survey, Watched
from ._meshes import without_mesh
from ._pending import Value
from ._state import STATE, Changes, state_of


class Owner(Protocol):
    """A parameter: it has one array on each of its contexts."""

    def list_ctx(self) -> list[Context]: ...

    def _replica(self, ctx: Context) -> BaseArray: ...

    @property
    def _data(self) -> Sequence[BaseArray] | None: ...


def owners_of(parameters: Iterable[Owner]) -> dict[int, Owner]:
    """``Trace.owners`` for these parameters, so that their arrays are known even if code holds them from before."""
    return {id(array): parameter for parameter in parameters for array in parameter._data or ()}


class Capture(NamedTuple):
    """An outside array and its proxy."""

    original: BaseArray
    proxy: BaseArray


class TraceSettings(TypedDict, total=False):
    """The attributes of ``Trace`` that the maker of a ``Program`` may set."""

    is_program: bool
    shapes_only: bool
    axis_name: Hashable
    pooling: bool | None
    is_planned: bool
    owners: dict[int, Owner]
    faults: None
    outside: Collection[object]


class Trace:
    """What one run of traced code has captured, written and drawn.

    ``supply(array, owner)`` gives a proxy's first value, and ``first_key()`` the key data of the first random key.
    """

    # Whether it can start again with 64-bit types on.
    restartable = False
    # Whether it becomes one of gluonx's own programs, rather than part of the user's JAX code.
    is_program = False
    # Whether only shapes are wanted, so that parameters need no values.
    shapes_only = False
    # The mapped axis that it runs under.
    axis_name: Hashable = None
    # Whether SyncBatchNorm pools over that axis. With None, it does if its parameters have several contexts.
    pooling: bool | None = None
    # Whether it is for the memory planner.
    is_planned = False
    # The functions that its code reaches but that run around it: see `Survey`.
    outside: Collection[object] = ()
    # Whether it has met a checkpoint that the compiler must keep.
    recomputes = False

    def __init__(
        self, ctx: Context, supply: Callable[[BaseArray, Owner | None], Value], first_key: Callable[[], jax.Array]
    ) -> None:
        self.ctx = ctx
        self.supply = supply
        self.first_key = first_key
        self.key: jax.Array | None = None
        self.recorded_outside: bool = STATE.recording if STATE.trace is None else STATE.trace.recorded_outside
        self.draws = 0
        self.captures: dict[int, Capture] = {}
        self.owners: dict[int, Owner] = {}
        self.survey = Survey()
        self.outer_surveys: Sequence[Survey] = ()  # those of the traces that this one is a part of
        # What each check of traced values would raise. With None, there are no such checks.
        self.faults: list[Complaint] | None = []
        self.interpreter = jax_interpreter()
        self.pooled: list[Owner] = []  # the running statistics of each SyncBatchNorm call that pools
        self.assigned: set[Buffer] = set()  # written in a way that gradients pass through

    def shared_settings(self) -> dict[str, object]:
        """The attributes that a trace within this one has too."""
        names = ("is_program", "shapes_only", "axis_name", "pooling", "owners", "faults")
        return {name: getattr(self, name) for name in names} | {"outer_surveys": (*self.outer_surveys, self.survey)}

    def proxy(self, array: A) -> A:
        """The proxy of an outside array."""
        owner = self.owners.get(id(array))
        original = array if owner is None else owner._replica(self.ctx)  # its copies are one and the same in a trace
        found = self.captures.get(id(original))
        if found is None:
            proxy = array._wrap(self.supply(original, owner), self.ctx)
            found = self.captures[id(original)] = Capture(original, proxy)
        return found.proxy  # type: ignore[return-value]  # it has the class of the original

    def watch(self, thing: object) -> None:
        """Note that the code is about to use a function, block or parameter, and so depends on its Python state."""
        for survey in (*self.outer_surveys, self.survey):
            survey.watch(thing)

    def enter(self, block: Watched) -> None:
        """Note that the code is calling a block."""
        for survey in (*self.outer_surveys, self.survey):
            survey.enter(block)

    def outcome(self) -> Outcome:
        """Undo what the code did to Python state, and say what that was. Call it once, when the code has ended."""
        captured = {key: self.owners.get(key) for key in self.captures}
        return Outcome(self.survey, lambda array: array._buffer.trace is self, captured, bool(self.outer_surveys))

    def draw_keys(self, count: int) -> jax.Array:
        """Reserve ``count`` keys, the same that an untraced run would draw, and return the key data of the first."""
        if self.key is None:
            self.key = self.first_key()
        self.draws += count
        return self.key + np.array((0, self.draws - count), np.uint32)

    @contextmanager
    def running(self, **modes: Unpack[Changes]) -> Iterator[None]:
        """Make this the thread's trace. Its attributes are cleared when the block ends."""
        changes: Changes = {"trace": self, "paused_in_trace": False, **modes}
        try:
            with state_of(**changes):
                yield
        finally:
            # Arrays that outlive the trace refer to it, and would keep its captures alive.
            vars(self).clear()


@contextmanager
def untraced() -> Iterator[None]:
    """Compute real values, off the tape, even in the middle of a trace."""
    with (
        state_of(trace=None, recording=False, paused_in_trace=False, export=None),
        jax.core.eval_context(),
        without_mesh(),
    ):
        yield
