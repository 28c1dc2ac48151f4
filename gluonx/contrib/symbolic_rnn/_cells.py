"""The cells that have weights. Their nodes have MXNet's names, since programs pick inner outputs by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...initializer import LSTMBias
from ...symbol import Symbol
from ._base import BaseRNNCell, Result, RNNParams, sym

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


class _DenseCell(BaseRNNCell):
    _kind = "rnn_tanh"

    def __init__(self, num_hidden: int, prefix: str, params: RNNParams | None, bias_init: Any = None) -> None:
        super().__init__(prefix, params)
        self._num_hidden = num_hidden
        self._iW, self._iB = self.params.get("i2h_weight"), self.params.get("i2h_bias", init=bias_init)
        self._hW, self._hB = self.params.get("h2h_weight"), self.params.get("h2h_bias")

    @property
    def state_info(self) -> list[Any]:
        """Each state is ``(batch, num_hidden)``."""
        return [{"shape": (0, self._num_hidden), "__layout__": "NC"} for _ in range(1 + (self._kind == "lstm"))]

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATES[self._kind]

    def _step(self, inputs: Symbol, state: Symbol, joint: str = "") -> tuple[str, Any, Any]:
        """The start of the next step's names, and all gates' shares of the input and of the state."""
        self._counter += 1
        name, width = f"{self._prefix}t{self._counter}_", self._num_hidden * len(self._gate_names)
        i2h = sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=width, name=f"{name}{joint}i2h")
        return name, i2h, sym.FullyConnected(state, self._hW, self._hB, num_hidden=width, name=f"{name}{joint}h2h")


class RNNCell(_DenseCell):
    """A plain cell with one state, ``(batch, num_hidden)``. ``activation`` is a name, or a function on symbols."""

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, prefix, params)
        self._activation = activation

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        name, i2h, h2h = self._step(inputs, states[0])
        output = self._get_activation(i2h + h2h, self._activation, name=f"{name}out")
        return output, [output]


class LSTMCell(_DenseCell):
    """An LSTM, whose states are its output and its memory, each ``(batch, num_hidden)``.

    ``forget_bias`` is the first value of the forget gate's part of ``i2h_bias``.
    """

    _kind = "lstm"

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(num_hidden, prefix, params, LSTMBias(forget_bias))

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        name, i2h, h2h = self._step(inputs, states[0])
        gates = sym.SliceChannel(i2h + h2h, num_outputs=4, name=f"{name}slice")
        admit, keep, new, show = (
            sym.Activation(gate, act_type="tanh" if letter == "c" else "sigmoid", name=name + letter)
            for gate, letter in zip(gates, "ifco", strict=True)
        )
        memory = sym.elemwise_add(keep * states[1], admit * new, name=f"{name}state")
        output = sym.elemwise_mul(show, sym.Activation(memory, act_type="tanh"), name=f"{name}out")
        return output, [output, memory]


class GRUCell(_DenseCell):
    """A GRU with one state, ``(batch, num_hidden)``. The reset gate acts after the state's product, as in cuDNN."""

    _kind = "gru"

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(num_hidden, prefix, params)

    def __call__(self, inputs: Symbol, states: list[Any]) -> Result:
        name, *shares = self._step(inputs, states[0], "_")
        x, h = (sym.SliceChannel(share, num_outputs=3, name=f"{share.name}_slice") for share in shares)
        reset, keep = (sym.Activation(x[i] + h[i], act_type="sigmoid", name=f"{name}_{'rz'[i]}_act") for i in (0, 1))
        new = sym.Activation(x[2] + reset * h[2], act_type="tanh", name=f"{name}_h_act")
        output = sym.elemwise_add((1.0 - keep) * new, keep * states[0], name=f"{name}out")
        return output, [output]
