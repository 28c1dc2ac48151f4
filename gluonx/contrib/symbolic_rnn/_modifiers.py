"""Cells without weights, which change a sequence or another cell's results."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..._errors import UsageError
from ...nd import NDArray
from ...symbol import Symbol
from ._base import BaseRNNCell, Result, RNNParams, Weights, in_form, need_cell, sym


def checked_rate(name: str, rate: Any) -> Any:
    """A probability."""
    if not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= 1:
        raise UsageError(f"{name} must be a number from 0 to 1, not {rate!r}.")
    return rate


class DropoutCell(BaseRNNCell):
    """Drop the share ``dropout`` of its input in training. It has no states."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self.dropout = checked_rate("dropout", dropout)

    @property
    def state_info(self) -> list[Any]:
        """An empty list."""
        return []

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """See ``BaseRNNCell.unroll``. A merged sequence needs only one node."""
        self.reset()
        inputs = in_form(length, inputs, layout, merge_outputs)
        return self(inputs, []) if isinstance(inputs, Symbol) else super().unroll(length, inputs, begin_state, layout)


class ModifierCell(BaseRNNCell):
    """The base of cells that wrap ``base_cell``, and have its weights and states. Use the wrapper from then on."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        need_cell(base_cell)
        super().__init__()
        self.base_cell = base_cell
        base_cell._modified = True

    @contextlib.contextmanager
    def _unwrapped(self) -> Iterator[BaseRNNCell]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True

    @property
    def params(self) -> RNNParams:
        """The wrapped cell's variables."""
        self._own_params = False
        return self.base_cell.params

    @property
    def state_info(self) -> list[Any]:
        """That of the wrapped cell."""
        return self.base_cell.state_info

    def begin_state(self, init_sym: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """The wrapped cell's first states. ``init_sym`` is MXNet's name for ``func`` here, and either will do."""
        self._need_unmodified()
        with self._unwrapped() as cell:
            return cell.begin_state(kwargs.pop("func", init_sym), **kwargs)

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """That of the wrapped cell."""
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """That of the wrapped cell."""
        return self.base_cell.pack_weights(args)


class ZoneoutCell(ModifierCell):
    """In training, these shares of the outputs and of the states keep their values from the step before."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if type(base_cell).__call__ is BaseRNNCell.__call__:
            raise UsageError(
                f"Zoneout needs single steps, which a {type(base_cell).__name__} cannot take. "
                "Wrap each of the cells that it is made of."
            )
        self.zoneout_outputs = checked_rate("zoneout_outputs", zoneout_outputs)
        self.zoneout_states = checked_rate("zoneout_states", zoneout_states)
        super().__init__(base_cell)

    def reset(self) -> None:
        """Also forget the last output."""
        super().reset()
        self.prev_output: Any = None

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        def mixed(rate: float, new: Symbol, old: Symbol) -> Any:
            return sym.where(sym.Dropout(sym.ones_like(new), p=rate), new, old) if rate else new

        output, after = self.base_cell(inputs, states)
        before = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = mixed(self.zoneout_outputs, output, before)
        return self.prev_output, [mixed(self.zoneout_states, *pair) for pair in zip(after, states, strict=True)]


def _plus(output: Symbol, inputs: Symbol) -> Any:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")


class ResidualCell(ModifierCell):
    """Add the input to the wrapped cell's output, which must have its shape."""

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        output, states = self.base_cell(inputs, states)
        return _plus(output, inputs), states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """See ``BaseRNNCell.unroll``. The wrapped cell need not take single steps."""
        self.reset()
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, begin_state, layout, merge_outputs)
        merged = isinstance(outputs, Symbol)
        inputs = in_form(length, inputs, layout, merged)
        return _plus(outputs, inputs) if merged else list(map(_plus, outputs, inputs)), states
