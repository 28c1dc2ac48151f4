"""The time and memory of each block of a network in a training step."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from .._compiler import size_of
from .._core import (
    TIMERS,
    KernelNode,
    Modes,
    active_place,
    blocks_at,
    context_of,
    count_uses,
    gradients,
    is_recording,
    live,
    paths_in,
    runs_at_once,
    seeds,
    state_of,
    take_arrays,
)
from .._dtypes import FLOATS
from .._errors import UsageError
from .._extras import axes_or_new
from ..memory import format_size
from ..nd import NDArray
from ._calls import Call, Watcher, predict
from ._table import Table, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._block import Block

_FIELDS = ("forward_seconds", "backward_seconds", "kept_bytes", "gradient_bytes")


@dataclass
class ProfileRow:
    """One block's figures over all of its calls, with those of the blocks that it called."""

    path: str
    kind: str
    depth: int
    calls: int
    forward_seconds: float
    backward_seconds: float
    kept_bytes: int
    gradient_bytes: int
    share: float  # of the whole step's time

    def cells(self) -> tuple[str, ...]:
        times = (f"{1000 * seconds:,.2f}" for seconds in (self.forward_seconds, self.backward_seconds))
        sizes = map(format_size, (self.kept_bytes, self.gradient_bytes))
        return printable(self.path), printable(self.kind), str(self.calls), *times, f"{self.share:.0%}", *sizes


class Profile(Table[ProfileRow]):
    """One row for each block that ran. ``str`` gives it as text, and a notebook shows it as HTML.

    "Kept" is the memory that forward holds on to for backward, apart from inputs and parameters. An array that several
    blocks keep counts for the first. "Gradients" is the size of all that the block's backward pass gives, for its
    parameters and its operators' inputs. A container's figures include its children's.
    """

    _header = ("Block", "Type", "Calls", "Forward, ms", "Backward, ms", "Share", "Kept", "Gradients")
    _sides = "<<>>>>>>"

    def __init__(self, rows: Sequence[ProfileRow], own: Sequence[ProfileRow], totals: Sequence[str]) -> None:
        super().__init__(rows, totals)
        self._own = own

    @property
    def rows(self) -> dict[str, ProfileRow]:
        """The rows by path, with ``forward_seconds``, ``backward_seconds``, ``kept_bytes`` and ``gradient_bytes``."""
        return {row.path: row for row in self._rows}

    def plot(self, ax: Axes | None = None, top: int = 20, by: str = "time") -> Axes:
        """Draw the ``top`` blocks ``by`` "time" or "memory", on ``ax`` or new Matplotlib axes, and return the axes.

        A container's bar has only the operators that it runs itself, so nothing is counted twice.
        """
        if by not in ("time", "memory"):
            raise UsageError(f"by must be 'time' or 'memory', not {by!r}.")
        if not isinstance(top, int) or top < 1:
            raise UsageError(f"top is the number of bars, so it must be a whole number of at least 1, not {top!r}.")

        def parts(row: ProfileRow) -> tuple[float, float]:
            if by == "time":
                return 1000 * row.forward_seconds, 1000 * row.backward_seconds
            return row.kept_bytes / 2**20, row.gradient_bytes / 2**20

        rows = sorted((row for row in self._own if any(parts(row))), key=lambda row: -sum(parts(row)))[:top]
        first, second = np.reshape([parts(row) for row in rows], (-1, 2)).T
        ax, positions = axes_or_new(ax, figsize=(8, 1.5 + 0.25 * len(rows))), range(0, -len(rows), -1)
        names = ("Forward", "Backward") if by == "time" else ("Kept by forward", "Gradients of backward")
        ax.barh(positions, first, color="#0072b2", label=names[0])
        ax.barh(positions, second, left=first, color="#d55e00", label=names[1])
        ax.set_yticks(positions, [printable(f"{row.path} ({row.kind})") for row in rows], parse_math=False)
        ax.set_xlabel("Time (ms)" if by == "time" else "Memory (MiB)")
        ax.legend()
        return ax


class _Step:
    """The figures of one step, by the field of ``ProfileRow`` and the ``id`` of the block."""

    def __init__(self, net: Block) -> None:
        self.net, self.known = net, paths_in(net)
        self.own: Counter[tuple[str, int]] = Counter()
        self.whole: Counter[tuple[str, int]] = Counter()

    def add(self, field: str, blocks: Sequence[Block], amount: Any) -> None:
        ids = list(dict.fromkeys([id(self.net), *(id(block) for block in blocks if id(block) in self.known)]))
        self.own[field, ids[-1]] += amount
        self.whole.update({(field, each): amount for each in ids})

    def seconds(self, figures: Counter[tuple[str, int]], block: Block) -> float:
        return figures["forward_seconds", id(block)] + figures["backward_seconds", id(block)]


class _Profiler(Watcher):
    """Runs training steps on the stand-ins that ``predict`` gives the parameters, and times each kernel."""

    def __init__(self, repeats: int) -> None:
        super().__init__()
        self.repeats = repeats
        self.steps: list[_Step] = []

    def watch(self, net: Block, args: Sequence[Any]) -> None:
        ctx = context_of(take_arrays(NDArray, args)[0])
        for parameter in net.collect_params().values():
            if ctx in (parameter._ctx_list or ()):  # or SyncBatchNorm would wait for the other contexts
                vars(parameter).update(_data=[parameter._replica(ctx)], _ctx_list=[ctx], _ctx_map={ctx: 0})
        with state_of(is_hot=True):
            if any(parameter._data is None for parameter in net.collect_params().values()):
                super().watch(net, args)  # which settles their shapes
            self.steps = [self._step(net, args) for _ in range(1 + self.repeats)][1:]  # the first compiles

    def key_of(self, array: Any) -> None:
        return None  # so that no output is held on to

    def _step(self, net: Block, args: Sequence[Any]) -> _Step:
        given = take_arrays(NDArray, args)[0]
        for parameter in net.collect_params().values():
            for array in parameter._data or ():
                given.append(array)
                if parameter.grad_req != "null":
                    array.attach_grad()
        step, is_backward, is_busy, thread = _Step(net), False, False, threading.get_ident()

        def timed(name: str, is_operator: bool, run: Callable[[], Any]) -> Any:
            nonlocal is_busy
            if is_busy or threading.get_ident() != thread:  # a kernel's time has that of those it runs
                return run()
            is_busy, start = True, perf_counter()
            try:
                results = jax.block_until_ready(run())
            finally:
                is_busy = False
            seconds, blocks = perf_counter() - start, blocks_at(active_place())
            step.add("backward_seconds" if is_backward else "forward_seconds", blocks, seconds)
            if is_backward:
                step.add("gradient_bytes", blocks, sum(map(size_of, jax.tree.leaves(results))))
            return results

        TIMERS.insert(0, timed)
        try:
            with Modes(recording=True, training=True):
                outputs = take_arrays(NDArray, super().watch(net, args))[0]
            heads = [y for y in outputs if y._type.dtype in FLOATS and live(y._entry)]
            found, is_backward = seeds(heads, [None] * len(heads)), True
            _add_kept(step, [entry for entry, _ in found], given)
            with state_of(training=True):
                gradients(found, retain_graph=False)
        finally:
            TIMERS.remove(timed)
        return step


def _add_kept(step: _Step, entries: Sequence[Any], given: Sequence[NDArray]) -> None:
    values = [array._value for array in given]
    seen = set(map(id, values))
    for node in sorted(count_uses(entries), key=lambda node: node.time):
        if isinstance(node, KernelNode):
            new = {id(value): value for value in jax.tree.leaves(node.residuals) if id(value) not in seen}
            seen.update(new)
            step.add("kept_bytes", blocks_at(node.place), sum(map(size_of, new.values())))


def _rows(step: _Step, figures: Counter[tuple[str, int]], calls: Sequence[Call]) -> list[ProfileRow]:
    total = step.seconds(step.whole, step.net) or 1
    rows: dict[int, ProfileRow] = {}
    for call in calls:
        if (key := id(call.block)) not in rows:
            depth = 0 if call.parent is None else rows[id(call.parent.block)].depth + 1
            amounts = {field: figures[field, key] for field in _FIELDS}
            share = step.seconds(figures, call.block) / total
            rows[key] = ProfileRow(call.path, type(call.block).__name__, depth, calls=0, share=share, **amounts)
        rows[key].calls += 1
    return list(rows.values())


def profile(net: Block, inputs: Sequence[Any], repeats: int) -> Profile:
    """Run training steps of ``net`` that change nothing, and show the profile of the fastest."""
    if not isinstance(repeats, int) or repeats < 1:
        raise UsageError(f"repeats must be a whole number of at least 1, not {repeats!r}.")
    if is_recording() or not runs_at_once():
        raise UsageError("profile runs training steps of its own. Call it outside autograd.record() and compiled code.")
    profiler = _Profiler(repeats)
    calls = predict(net, inputs, [lambda: profiler], traces=False).calls
    step = min(profiler.steps, key=lambda each: each.seconds(each.whole, net))
    totals = ["Each operator was timed alone. A compiled step can take less than their sum."]
    found = Profile(_rows(step, step.whole, calls), _rows(step, step.own, calls), totals)
    found._show()
    return found
