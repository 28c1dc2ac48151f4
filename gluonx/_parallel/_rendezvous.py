"""Where the calls that different contexts make to one layer come together.

A layer owns its meetings, so they are found by its identity and by the ordinal of the call, never by a name.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core import (
    LOCK,
    BaseArray,
    RendezvousNode,
    Results,
    Task,
    Tracked,
    Value,
    current,
    is_recording,
    settled,
    tracked_on,
    transfer,
)
from ..base import MXNetError
from ..context import Context


class Member(NamedTuple):
    """One context's call. ``detail`` is whatever else the one who resolves the meeting needs."""

    ctx: Context
    operands: list[Tracked]
    detail: Any


# From the members, in the group's order, the group's contexts, and whether other processes take part, to each
# member's outputs and updates.
Resolver: TypeAlias = Callable[[list[Member], list[Context], bool], list[tuple[Sequence[Tracked], Sequence[Value]]]]


class _Joined(threading.local):
    def __init__(self) -> None:
        self.meetings: weakref.WeakSet[Rendezvous] = weakref.WeakSet()


_JOINED = _Joined()
# The layers that went ahead without some context in the present step.
_INCOMPLETE: weakref.WeakSet[RendezvousQueue] = weakref.WeakSet()


class Rendezvous(Task):
    """One call of a layer on each context. ``statistics`` are the parameters that must stay equal on all of them."""

    def __init__(self, label: str, owner: RendezvousQueue, statistics: Sequence[Any], resolve: Resolver) -> None:
        super().__init__()
        self.label, self.owner = label, owner
        self.statistics = statistics
        self.group: list[Context] = statistics[0].list_ctx()
        self.resolve = resolve
        self.across_processes = True
        self.members: dict[Context, tuple[Member, RendezvousNode]] = {}
        self.arrivals = Arrivals()
        # Contexts that joined an older meeting while this one was open. Their call may have been meant for this.
        self.overtaken: set[Context] = set()

    def close_early(self) -> None:
        self.owner.missed.update(ctx for ctx in self.group if ctx not in self.members)
        _INCOMPLETE.add(self.owner)
        doubtful, label = self.overtaken - self.members.keys(), self.label
        self.go_ahead()
        if doubtful:
            raise MXNetError(
                f"{_layer(label)} was called less often on {doubtful.pop()} than on another context, so it cannot "
                "tell which shards belong together. Call it on every context, with an empty shard on an idle one, or "
                "read a result of the short batch before the next."
            )

    def go_ahead(self) -> None:
        """Close it. Absent contexts take their running statistics from one that is present."""
        source = next(iter(self.members))
        for ctx in self.group:
            for parameter in self.statistics if ctx not in self.members else ():
                value, _ = transfer(parameter._replica(source)._read(), None, source._device, ctx._device)
                parameter._replica(ctx)._update(value)
        self.arrivals.is_final = True
        self.release()

    def run(self) -> Sequence[Value]:
        members = [
            member._replace(operands=[(settled(value), entry) for value, entry in member.operands])
            for member, _ in (self.members[ctx] for ctx in self.group if ctx in self.members)
        ]
        results = self.resolve(members, self.group, self.across_processes)
        by_context = dict(zip((member.ctx for member in members), results, strict=True))
        values: list[Value] = []
        for ctx, (_, port) in self.members.items():
            outputs, updates = by_context[ctx]
            port.connect(outputs)
            values += [*(value for value, _ in outputs), *updates]
        return values


class Arrivals:
    """What backward needs to know of a meeting: how many ports it has, and which passes are held at them."""

    def __init__(self) -> None:
        self.size = 0
        self.is_final = False
        self.held: list[Any] = []


class RendezvousQueue:
    """The open meetings of one layer, oldest first."""

    def __init__(self) -> None:
        self._open: list[Rendezvous] = []
        self.missed: set[Context] = set()
        self.parameters: Sequence[Any] = ()

    def join(
        self,
        label: str,
        parameters: Sequence[Any],
        statistics: Sequence[Any],
        resolve: Resolver,
        ctx: Context,
        operands: Sequence[Any],
        types: Results,
        detail: Any = None,
    ) -> tuple[list[Any], list[Value]]:
        """Join the oldest meeting that lacks ``ctx``. Gives outputs and updates of these ``types``, as ``apply``.

        The update of one of ``parameters`` ends the step in which a context may be late.
        """
        traced = tracked_on(operands, ctx)
        with LOCK:
            self._open = [meeting for meeting in self._open if meeting.is_open]
            meeting = next((meeting for meeting in self._open if ctx not in meeting.members), None)
            if meeting is None:
                if ctx in self.missed:
                    self.missed.clear()
                    raise _too_late(label, ctx)
                meeting, self.parameters = Rendezvous(label, self, statistics, resolve), parameters
                self._open.append(meeting)
            for later in self._open[self._open.index(meeting) + 1 :]:
                later.overtaken.add(ctx)
            port = RendezvousNode([entry for _, entry in traced], len(types[0]), meeting.arrivals)
            meeting.arrivals.size += 1
            meeting.members[ctx] = Member(ctx, traced, detail), port
            meeting.need(value for value, _ in traced)
            outputs, updates = ([meeting.promise(like) for like in group] for group in types)
            _JOINED.meetings.add(meeting)
            if len(meeting.members) == len(meeting.group):
                meeting.go_ahead()
        kind = next(each._kind for each in operands if isinstance(each, BaseArray))
        arrays = [
            kind._wrap(current(output), ctx, (port, index) if is_recording() else None)
            for index, output in enumerate(outputs)
        ]
        return arrays, [current(update) for update in updates]


def _layer(label: str) -> str:
    return label if label.startswith("SyncBatchNorm") else f"The SyncBatchNorm of {label}"


def _too_late(label: str, ctx: Context) -> MXNetError:
    return MXNetError(
        f"{_layer(label)} has gone ahead without {ctx} in this step, because a result was read before that context "
        "was called. Call the network on every context first, and read values such as the loss afterwards. "
        "A step ends at trainer.step()."
    )


def end_step(updated: Iterable[Any]) -> None:
    """Take the contexts that the layers of these parameters have missed to have been idle."""
    if not _INCOMPLETE:
        return
    known = set(map(id, updated))
    with LOCK:
        for meetings in list(_INCOMPLETE):
            trained = {id(each) for each in meetings.parameters if getattr(each, "_has_trainer", False)}
            if not trained or trained & known:
                meetings.missed.clear()
                _INCOMPLETE.discard(meetings)


def abandon_rendezvous() -> None:
    """Close the meetings that this thread has joined, after an exception, so that the next batch starts afresh."""
    with LOCK:
        meetings = sorted(meeting for meeting in _JOINED.meetings if meeting.is_open)
        for meeting in meetings:
            meeting.across_processes = False
        for meeting in meetings:
            with contextlib.suppress(Exception):  # the user's own exception is the one to report
                meeting.go_ahead()
