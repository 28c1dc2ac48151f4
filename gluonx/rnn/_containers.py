"""Cells made of other cells: stacks, and a pair that reads in both directions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import nd
from .._core import on_nd
from ..block import indented
from ..parameter import ParameterDict
from ._base import OuterCell, RecurrentCell, need_cell, need_states
from ._sequences import checked_axis, first_states, in_form, is_merged, reversed_steps


class _Group(RecurrentCell):
    """A cell whose states are its children's, one after another."""

    _children: Any

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._children.values() for info in cell.state_info(batch_size)]

    @on_nd
    def begin_state(self, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """The children's first states. It takes the arguments of ``RecurrentCell.begin_state``, by name."""
        self._refuse_if_modified()
        return [state for cell in self._children.values() for state in cell.begin_state(**kwargs)]

    def _deal(self, states: Any) -> Iterator[tuple[Any, list[Any]]]:
        """Each child with its own states."""
        need_states(self, states, len(self.state_info()))
        rest = iter(states)
        return ((cell, [next(rest) for _ in cell.state_info()]) for cell in self._children.values())


class _Stack(_Group):
    def add(self, cell: RecurrentCell) -> None:
        """Put ``cell`` on top."""
        need_cell(self, cell)
        self.register_child(cell)

    def __getitem__(self, i: int) -> Any:
        return list(self._children.values())[i]

    def __len__(self) -> int:
        return len(self._children)

    def __repr__(self) -> str:
        lines = "\n".join(f"({name}): {indented(repr(cell))}" for name, cell in self._children.items())
        return f"{type(self).__name__}(\n{lines}\n)"

    def _step(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        after = []
        for cell, own in self._deal(states):
            inputs, own = cell(inputs, own)
            after += own
        return inputs, after

    @on_nd
    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        self.reset()
        axis = checked_axis(self, length, inputs, layout)
        last = []
        for position, (cell, own) in enumerate(self._deal(first_states(self, begin_state, inputs, axis)), 1):
            merge = merge_outputs if position == len(self) else None
            inputs, own = cell.unroll(
                length, inputs=inputs, begin_state=own, layout=layout, merge_outputs=merge, valid_length=valid_length
            )
            last += own
        return inputs, last


class SequentialRNNCell(_Stack):
    """Cells that each feed the next. Fill it with ``add``. Its states are all of theirs, in one flat list."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, OuterCell):
    """A ``SequentialRNNCell`` of hybrid cells, which can be part of a HybridBlock."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self._step(inputs, states)


class BidirectionalCell(_Group, OuterCell):
    """Runs ``l_cell`` forwards and ``r_cell`` backwards, and joins their features. It can only be unrolled."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="", params=None)
        for name, cell in (("l_cell", l_cell), ("r_cell", r_cell)):
            need_cell(self, cell)
            self.register_child(cell, name)
        self._output_prefix = output_prefix

    def __repr__(self) -> str:
        return "{}(forward={l_cell}, backward={r_cell})".format(type(self).__name__, **self._children)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence, so it cannot step. Use its unroll().")

    @on_nd
    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        self.reset()
        axis = checked_axis(self, length, inputs, layout)
        (l_cell, l_states), (r_cell, r_states) = self._deal(first_states(self, begin_state, inputs, axis))
        steps, shared = in_form(inputs, axis, False, length), {"layout": layout, "valid_length": valid_length}
        left, l_states = l_cell.unroll(length, steps, l_states, merge_outputs=merge_outputs, **shared)
        steps = reversed_steps(steps, valid_length)
        right, r_states = r_cell.unroll(length, steps, r_states, merge_outputs=False, **shared)
        right = in_form(reversed_steps(right, valid_length), axis, is_merged(left))
        if is_merged(left):
            return nd.concat(left, right, dim=2, name=f"{self._output_prefix}out"), [*l_states, *r_states]
        pairs = enumerate(zip(left, right, strict=True))
        return [nd.concat(*pair, dim=1, name=f"{self._output_prefix}t{i}") for i, pair in pairs], [*l_states, *r_states]


def reads_backwards(cell: Any) -> bool:
    """Whether ``cell`` is or holds a ``BidirectionalCell``, and so cannot be stepped."""
    holds = isinstance(cell, (_Group, OuterCell)) and any(map(reads_backwards, cell._children.values()))
    return holds or isinstance(cell, BidirectionalCell)
