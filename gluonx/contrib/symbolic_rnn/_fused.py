"""Several layers as one ``RNN`` node, whose weights are one vector."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ... import nd
from ..._errors import UsageError
from ...initializer import FusedRNN
from ...nd import NDArray
from ...ops.recurrent import checked_stack
from ._base import BaseRNNCell, Result, RNNParams, Weights, in_form, sym, taken, time_axis
from ._cells import GATES, GRUCell, LSTMCell, RNNCell
from ._containers import BidirectionalCell, SequentialRNNCell
from ._modifiers import DropoutCell, checked_rate


class FusedRNNCell(BaseRNNCell):
    """Layers that run as one loop, and so compile far sooner than unrolled cells. It cannot take a single step.

    Args:
        mode: ``"lstm"``, ``"gru"``, ``"rnn_tanh"`` or ``"rnn_relu"``. With an underscore it is the default ``prefix``.
        dropout: The share that is dropped between layers.
        get_next_state: Have ``unroll`` give the last states, each ``(layers * directions, batch, num_hidden)``.
        forget_bias: The first value of both biases of an LSTM's forget gate.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._stack = checked_stack(mode, num_hidden, num_layers, bidirectional)
        self._num_hidden = num_hidden
        self._dropout = checked_rate("dropout", dropout)
        self._get_next_state = get_next_state
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[Any]:
        """Each state is ``(layers * directions, batch, num_hidden)``."""
        return [{"shape": shape, "__layout__": "LNC"} for shape in self._stack.state_shapes(0)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATES[self._stack.mode]

    def _pieces(self, inputs: int) -> dict[str, tuple[int, ...]]:
        """The name and shape of each gate's arrays, in the vector's order."""
        return {
            f"{self._prefix}{start}{gate}_{kind}": (self._num_hidden, *shape[1:])
            for key, shape in self._stack.packed_shapes(inputs).items()
            for start, kind in [key.rsplit("_", 1)]
            for gate in self._gate_names
        }

    def unpack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """A copy of ``args`` with the vector cut into the arrays that ``unfuse().unpack_weights`` gives."""
        args, name, stack = dict(args), str(self._parameter.name), self._stack
        vector = taken(args, name)
        inputs, extra = divmod(vector.size - stack.size(0), stack.size(1) - stack.size(0))
        if extra or inputs < 1:
            raise UsageError(f"{name!r} has {vector.size} values, which fits no input size. Check the cell's sizes.")
        rest = vector.asnumpy().ravel()
        for key, shape in self._pieces(inputs).items():
            piece, rest = rest[: math.prod(shape)], rest[math.prod(shape) :]
            args[key] = nd.array(piece.reshape(shape), vector.context, vector.dtype)
        return args

    def pack_weights(self, args: Mapping[str, NDArray]) -> Weights:
        """The reverse of ``unpack_weights``."""
        args, flat = dict(args), []
        first = taken(dict(args), next(iter(self._pieces(1))))
        for key, shape in self._pieces(first.shape[-1]).items():
            if (piece := taken(args, key)).shape != shape:
                raise UsageError(f"{key!r} has shape {piece.shape}, and the cell needs {shape}. Check its sizes.")
            flat.append(piece.reshape(-1))
        return args | {str(self._parameter.name): nd.concat(*flat, dim=0)}

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> Result:
        """See ``BaseRNNCell.unroll``. Without ``get_next_state`` the list of states is empty."""
        self.reset()

        def turned(sequence: Any) -> Any:
            return sym.swapaxes(sequence, dim1=0, dim2=1) if time_axis(layout) else sequence

        outputs, *states = sym.RNN(
            turned(in_form(length, inputs, layout, True)),
            self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            state_size=self._num_hidden,
            num_layers=self._stack.layers,
            bidirectional=self._stack.directions == 2,
            mode=self._stack.mode,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        for state in states:
            state._set_attr(__layout__="LNC")
        return in_form(length, turned(outputs), layout, merge_outputs), states

    def unfuse(self) -> SequentialRNNCell:
        """The same layers as a stack of cells. Its weights are ``stack.pack_weights(self.unpack_weights(args))``."""
        mode, stack = self._stack.mode, SequentialRNNCell()

        def cell(name: str) -> BaseRNNCell:
            if mode.startswith("rnn_"):
                return RNNCell(self._num_hidden, mode.removeprefix("rnn_"), self._prefix + name)
            return (LSTMCell if mode == "lstm" else GRUCell)(self._num_hidden, self._prefix + name)

        for i in range(self._stack.layers):
            if i and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{i - 1}_"))
            layer = cell(f"l{i}_")
            if self._stack.directions == 2:
                layer = BidirectionalCell(layer, cell(f"r{i}_"), output_prefix=f"{self._prefix}bi_l{i}_")
            stack.add(layer)
        return stack
