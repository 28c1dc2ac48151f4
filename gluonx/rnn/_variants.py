"""Variational dropout, the projected LSTM cell, and unrolling as a loop."""

from __future__ import annotations

from typing import Any

from .. import nd
from .._core import on_nd
from ..nn import Init, checking
from ..ops import whole
from ..parameter import ParameterDict
from ._base import RecurrentCell, Remembered
from ._cells import DenseCell
from ._modifiers import ModifierCell, need_rates, need_steps
from ._sequences import checked_axis, first_states, in_form, masked


def _drop_alike(sequence: Any, rate: float, axis: int) -> Any:
    """Dropout with one mask for all steps."""
    return nd.Dropout(sequence, p=rate, axes=(axis,)) if rate else sequence


class VariationalDropoutCell(ModifierCell):
    """Dropout on the inputs, the first state and the outputs, each with one mask for the whole sequence.

    The masks last until ``reset()``. ``unroll`` calls it; a loop of your own must call it for each sequence.
    """

    drop_inputs_mask = Remembered()
    drop_states_mask = Remembered()
    drop_outputs_mask = Remembered()

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        need_rates(self, drop_inputs=drop_inputs, drop_states=drop_states, drop_outputs=drop_outputs)
        if drop_states:
            need_steps(self, base_cell)
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _drop(self, F: Any, array: Any, rate: float, mask: str) -> Any:
        if not rate:
            return array
        if getattr(self, mask) is None:
            setattr(self, mask, F.Dropout(F.ones_like(array), p=rate))
        return array * getattr(self, mask)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if self.drop_states:
            states = [self._drop(F, states[0], self.drop_states, "drop_states_mask"), *states[1:]]
        output, states = self.base_cell(self._drop(F, inputs, self.drop_inputs, "drop_inputs_mask"), states)
        return self._drop(F, output, self.drop_outputs, "drop_outputs_mask"), states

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
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        # The base cell unrolls itself, so it may be bidirectional.
        self.reset()
        axis = checked_axis(self, length, inputs, layout)
        states = first_states(self, begin_state, inputs, axis)
        inputs = _drop_alike(in_form(inputs, axis, True), self.drop_inputs, axis)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, True, valid_length)
        return in_form(_drop_alike(outputs, self.drop_outputs, axis), axis, merge_outputs, length), states


class LSTMPCell(DenseCell):
    """An ``LSTMCell`` whose output is multiplied by ``h2r_weight``, of shape ``(projection_size, hidden_size)``.

    Its states are that output, ``(batch, projection_size)``, and the cell, ``(batch, hidden_size)``.
    """

    _gates = 4

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        h2r_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(hidden_size, input_size, prefix, params)
        with checking(self):
            self._projection_size = whole("projection_size", projection_size)
        self._declare_weights(i2h_weight_initializer, h2h_weight_initializer, self._projection_size)
        self._declare(h2r_weight=((self._projection_size, self._hidden_size), h2r_weight_initializer))
        self._declare_biases(i2h_bias_initializer, h2h_bias_initializer)

    def _alias(self) -> str:
        return "lstmp"

    def __repr__(self) -> str:
        return self._describe(f" -> {self._projection_size}")

    def _state_sizes(self) -> list[int]:
        return [self._projection_size, self._hidden_size]

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        i2h, h2h = self._products(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias))
        hidden, cell = self._lstm(F, i2h, h2h, states[1], name="hidden")[1]
        output = F.FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=self._label("out")
        )
        return output, [output, cell]


@on_nd
def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, Any]:
    """``cell.unroll`` as a loop, so that a hybridized block compiles one step however long the sequence is.

    It gives the outputs, as one array in ``layout``, and the last states. Each dropout has one mask for all steps.
    """
    axis = checked_axis(cell, None, inputs, layout)
    need_rates(cell, drop_inputs=drop_inputs, drop_outputs=drop_outputs)
    states = first_states(cell, begin_state, inputs, axis)
    inputs = in_form(inputs, axis, True)
    inputs = _drop_alike(nd.swapaxes(inputs, 0, 1) if axis else inputs, drop_inputs, 0)
    if valid_length is None:
        outputs, states = nd.contrib.foreach(cell, inputs, states)
    else:

        def step(given: list[Any], states: list[Any]) -> tuple[Any, list[Any]]:
            output, after = cell(given[0], states)
            return output, [nd.where(given[1], new, old) for new, old in zip(after, states, strict=True)]

        # Without reading the shape, so that an export takes any batch and length.
        column = inputs.reshape((0, 0, -1)).slice_axis(axis=2, begin=0, end=1).reshape((0, 0))
        live = masked(column.astype("float32").ones_like(), 0, valid_length)
        outputs, states = nd.contrib.foreach(step, [inputs, live], states)
    outputs = masked(_drop_alike(outputs, drop_outputs, 0), 0, valid_length)
    return nd.swapaxes(outputs, 0, 1) if axis else outputs, states
