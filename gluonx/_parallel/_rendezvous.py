"""Pairing up the calls that different contexts make to one layer.

Each layer owns a queue, so a rendezvous is found by the layer's identity and the order of the calls, never by a name.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from .._core import (
    LOCK,
    Arrivals,
    BaseArray,
    Owner,
    RendezvousNode,
    ResultTypes,
    Task,
    Tracked,
    Value,
    current,
    is_recording,
    linking,
    own_tasks,
    settled,
    tracked_on,
    transfer,
)
from ..base import MXNetError
from ..context import Context


class Member(NamedTuple):
    """One context's call. ``detail`` is passed on to the resolver."""

    ctx: Context
    operands: list[Tracked]
    detail: Any


# A member's outputs and updates.
Resolved: TypeAlias = tuple[Sequence[Tracked], Sequence[Value]]
# Does the joint computation. It takes the members in the group's order, the group's contexts, and whether other
# processes take part.
Resolver: TypeAlias = Callable[[list[Member], list[Context], bool], Sequence[Resolved]]

# The layers that went ahead without some context in the present step.
_INCOMPLETE: weakref.WeakSet[RendezvousQueue] = weakref.WeakSet()


class Rendezvous(Task):
    """One call of a layer on each context. ``statistics`` are the parameters that must stay equal on all of them."""

    def __init__(self, label: str, owner: RendezvousQueue, statistics: Sequence[Owner], resolve: Resolver) -> None:
        super().__init__()
        self.label, self.owner = label, owner
        self.statistics = statistics
        self.group: list[Context] = statistics[0].list_ctx()
        self.resolve = resolve
        self.across_processes = True
        self.members: dict[Context, tuple[Member, RendezvousNode]] = {}
        self.arrivals = Arrivals()
        # Contexts that joined an older rendezvous while this one was open. Their call may have been meant for this.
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
        for ctx, (_, node) in self.members.items():
            outputs, updates = by_context[ctx]
            node.connect(outputs)
            values += [*(value for value, _ in outputs), *updates]
        return values


class RendezvousQueue:
    """Each open rendezvous of one layer, oldest first. ``missed`` has the contexts that one went ahead without."""

    def __init__(self) -> None:
        self._open: list[Rendezvous] = []
        self.missed: set[Context] = set()
        self.parameters: Sequence[object] = ()

    def join(
        self,
        label: str,
        parameters: Sequence[object],
        statistics: Sequence[Owner],
        resolve: Resolver,
        ctx: Context,
        operands: Sequence[BaseArray | Value],
        types: ResultTypes,
        detail: object = None,
    ) -> tuple[list[BaseArray], list[Value]]:
        """Join the oldest rendezvous that lacks ``ctx``. Returns outputs and updates of ``types``, as ``apply`` does.

        A context that was missed may not join until the step ends, which is when one of ``parameters`` is updated.
        """
        tracked = tracked_on(operands, ctx)
        with linking():
            self._open = [each for each in self._open if each.is_open]
            rendezvous = next((each for each in self._open if ctx not in each.members), None)
            if rendezvous is None:
                if ctx in self.missed:
                    self.missed.clear()
                    raise _too_late(label, ctx)
                rendezvous, self.parameters = Rendezvous(label, self, statistics, resolve), parameters
                self._open.append(rendezvous)
            rendezvous.take_part()
            for later in self._open[self._open.index(rendezvous) + 1 :]:
                later.overtaken.add(ctx)
            node = RendezvousNode([entry for _, entry in tracked], len(types[0]), rendezvous.arrivals)
            rendezvous.arrivals.size += 1
            rendezvous.members[ctx] = Member(ctx, tracked, detail), node
            rendezvous.need(value for value, _ in tracked)
            outputs, updates = ([rendezvous.promise(like) for like in group] for group in types)
            if len(rendezvous.members) == len(rendezvous.group):
                rendezvous.go_ahead()
        kind = next(each._kind for each in operands if isinstance(each, BaseArray))
        arrays = [
            kind._wrap(current(output), ctx, (node, index) if is_recording() else None)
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


def end_step(updated: Iterable[object]) -> None:
    """End the step for the layers of these parameters: the contexts that they missed count as idle, not late."""
    if not _INCOMPLETE:
        return
    known = set(map(id, updated))
    with LOCK:
        for queue in list(_INCOMPLETE):
            trained = {id(each) for each in queue.parameters if getattr(each, "_has_trainer", False)}
            if not trained or trained & known:
                queue.missed.clear()
                _INCOMPLETE.discard(queue)


def abandon_rendezvous() -> None:
    """After an exception, close each rendezvous that this thread has joined, so that the next batch starts afresh."""
    with linking():
        unfinished = [each for each in own_tasks() if isinstance(each, Rendezvous) and each.is_open]
        for rendezvous in unfinished:
            rendezvous.across_processes = False
        for rendezvous in unfinished:
            with contextlib.suppress(Exception):  # the user's own exception is the one to report
                rendezvous.go_ahead()
