"""Cells that are made of other cells."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._errors import UsageError
from ...nd import NDArray
from ...symbol import Symbol
from ._base import BaseRNNCell, Result, RNNParams, Weights, in_form, need_cell, sym, time_axis


class _Container(BaseRNNCell):
    def __init__(self, params: RNNParams | None) -> None:
        super().__init__("", params)
        self._lends_params = params is not None
        self._cells: list[BaseRNNCell] = []

    def _adopt(self, cell: BaseRNNCell) -> None:
        need_cell(cell)
        if self._lends_params:
            if not cell._own_params:
                raise UsageError(f"Give params to the cells themselves, and not to the {type(self).__name__}.")
            cell.params._params.update(self.params._params)
        self.params._params.update(cell.params._params)
        self._cells.append(cell)

    def _with_states(self, states: Any) -> Iterator[tuple[BaseRNNCell, list[Any]]]:
        """Each cell with its own part of ``states``, or of the first states."""
        rest = list(self.begin_state() if states is None else states)
        if len(rest) != len(self.state_info):
            raise UsageError(
                f"Give {len(self.state_info)} states in one flat list, as begin_state does, not {len(rest)}."
            )
        for cell in self._cells:
            yield cell, [rest.pop(0) for _ in cell.state_info]

    @property
    def state_info(self) -> list[Any]:
        """That of each cell in turn."""
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        """The first states of each cell in turn."""
        self._need_unmodified()
        if func is not sym.zeros:  # a user's cell may have a default of its own
            kwargs["func"] = func
        return [state for cell in self._cells for state in cell.begin_state(**kwargs)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """A copy of ``args`` with each cell's arrays cut by gate."""
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """The reverse of ``unpack_weights``."""
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)


class SequentialRNNCell(_Container):
    """A stack of cells, each of which takes the output of the one before. Their states form one list."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        self._counter += 1
        after = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            after += own
        return inputs, after

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """Unroll each cell over the whole sequence in turn. See ``BaseRNNCell.unroll``."""
        self.reset()
        after = []
        for number, (cell, own) in enumerate(self._with_states(begin_state), 1):
            merged = merge_outputs if number == len(self._cells) else None
            inputs, own = cell.unroll(length, inputs=inputs, begin_state=own, layout=layout, merge_outputs=merged)
            after += own
        return inputs, after


class BidirectionalCell(_Container):
    """``l_cell`` forwards and ``r_cell`` backwards, with their outputs joined along the features. It only unrolls."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """See ``BaseRNNCell.unroll``. The last states are two lists, one for each direction."""
        self.reset()
        steps = in_form(length, inputs, layout, False)
        (left, l_states), (right, r_states) = (
            cell.unroll(length, inputs=steps[::way], begin_state=own, layout=layout, merge_outputs=merge_outputs)
            for (cell, own), way in zip(self._with_states(begin_state), (1, -1), strict=True)
        )
        if isinstance(left, Symbol) and isinstance(right, Symbol):
            outputs = sym.Concat(
                left, sym.reverse(right, axis=time_axis(layout)), dim=2, name=f"{self._output_prefix}out"
            )
        else:
            pairs = zip(in_form(length, left, layout, False), in_form(length, right, layout, False)[::-1], strict=True)
            outputs = [sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{i}") for i, pair in enumerate(pairs)]
        return outputs, [l_states, r_states]
