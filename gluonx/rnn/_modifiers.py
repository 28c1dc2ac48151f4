"""Dropout as a cell, and cells that change how another cell behaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from .. import nd
from .._core import on_nd
from .._errors import UsageError
from ..parameter import ParameterDict
from ._base import HybridRecurrentCell, OuterCell, RecurrentCell, Remembered, need_cell
from ._containers import reads_backwards
from ._sequences import checked_axis, first_states, in_form, is_merged, masked


def need_rates(owner: Any, **rates: Any) -> None:
    """Refuse a probability outside 0 to 1."""
    for name, rate in rates.items():
        if not isinstance(rate, Real) or not 0 <= float(rate) <= 1:
            raise UsageError(f"{type(owner).__name__}: {name} must be a number between 0 and 1, not {rate!r}.")


def need_steps(owner: Any, cell: Any) -> None:
    """Refuse a cell that cannot be stepped."""
    if reads_backwards(cell):
        raise UsageError(
            f"{type(owner).__name__} works step by step, which a BidirectionalCell cannot. Wrap the cells inside it."
        )


class DropoutCell(HybridRecurrentCell):
    """``nn.Dropout`` as a cell with no states, to go between the cells of a stack."""

    def __init__(
        self, rate: float, axes: Sequence[int] = (), prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        need_rates(self, rate=rate)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if self._rate:
            inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd")
        return inputs, states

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
        inputs = in_form(inputs, axis, merge_outputs, length)
        outputs = self(inputs, [])[0] if is_merged(inputs) else [self(step, [])[0] for step in inputs]
        return masked(outputs, axis, valid_length), begin_state or []


class ModifierCell(OuterCell):
    """The base of cells that wrap ``base_cell`` and share its parameters and states. Use it in that cell's place."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        need_cell(self, base_cell)
        base_cell._refuse_if_modified()
        super().__init__(prefix=base_cell.prefix + self._alias(), params=None)
        self.base_cell = base_cell
        base_cell._modified = True

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return self.base_cell.state_info(batch_size)

    @on_nd
    def begin_state(self, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """The base cell's first states. Give ``batch_size`` by name."""
        self._refuse_if_modified()
        if not callable(func):
            raise UsageError(f"{type(self).__name__}.begin_state takes func first. Write batch_size={func!r}.")
        self.base_cell._modified = False
        try:
            return self.base_cell.begin_state(func=func, **kwargs)
        finally:
            self.base_cell._modified = True


class ZoneoutCell(ModifierCell):
    """In training, keeps each element of the last output, and of each state, with the given probabilities."""

    _prev_output = Remembered()

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        need_steps(self, base_cell)
        need_rates(self, zoneout_outputs=zoneout_outputs, zoneout_states=zoneout_states)
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"

    def reset(self) -> None:
        super().reset()
        self._prev_output = None

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        def mix(rate: float, new: Any, old: Any) -> Any:
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, old)

        output, after = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            previous = F.zeros_like(output) if self._prev_output is None else self._prev_output
            output = self._prev_output = mix(self.zoneout_outputs, output, previous)
        if self.zoneout_states:
            after = [mix(self.zoneout_states, new, old) for new, old in zip(after, states, strict=True)]
        return output, after


class ResidualCell(ModifierCell):
    """Adds the input to the base cell's output, which must have the same shape."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        super().__init__(base_cell)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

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
        states = first_states(self, begin_state, inputs, axis)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, merge_outputs, valid_length)
        inputs = masked(inputs, axis, valid_length, is_merged(outputs))
        if is_merged(outputs):
            return nd.elemwise_add(outputs, inputs), states
        return [nd.elemwise_add(*pair) for pair in zip(outputs, inputs, strict=True)], states
