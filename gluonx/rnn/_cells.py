"""The Elman, LSTM and GRU cells."""

from __future__ import annotations

from typing import Any

from ..nn import Init, checking
from ..ops import whole
from ..parameter import Parameter, ParameterDict
from ._base import HybridRecurrentCell, need_batch, need_states


class GatedCell(HybridRecurrentCell):
    """A cell whose gates come from a linear map of the input and one of the first state."""

    i2h_weight: Parameter
    h2h_weight: Parameter
    i2h_bias: Parameter
    h2h_bias: Parameter
    _activation: Any

    def _declare(self, **parameters: tuple[tuple[int, ...], Init]) -> None:
        """Make a parameter from each name's shape and initializer."""
        for name, (shape, init) in parameters.items():
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _label(self, name: str) -> str:
        return f"t{self._counter}_{name}"

    def _elman(self, F: Any, i2h: Any, h2h: Any) -> tuple[Any, list[Any]]:
        output = self._get_activation(F, i2h + h2h, self._activation, name=self._label("out"))
        return output, [output]

    def _lstm(
        self, F: Any, i2h: Any, h2h: Any, cell: Any, axis: int = 1, gate: Any = "sigmoid", name: str = "out"
    ) -> tuple[Any, list[Any]]:
        enter, keep, value, show = F.split(i2h + h2h, num_outputs=4, axis=axis, name=self._label("slice"))
        enter, keep, show = (self._get_activation(F, each, gate) for each in (enter, keep, show))
        value = self._get_activation(F, value, self._activation)
        cell = F.elemwise_add(F.elemwise_mul(keep, cell), enter * value, name=self._label("state"))
        output = F.elemwise_mul(show, self._get_activation(F, cell, self._activation), name=self._label(name))
        return output, [output, cell]

    def _gru(self, F: Any, i2h: Any, h2h: Any, previous: Any, axis: int = 1) -> tuple[Any, list[Any]]:
        i2h, h2h = (F.split(each, num_outputs=3, axis=axis) for each in (i2h, h2h))
        reset, keep = (F.sigmoid(i2h[gate] + h2h[gate]) for gate in range(2))
        value = self._get_activation(F, i2h[2] + reset * h2h[2], self._activation)
        output = F.elemwise_add((1 - keep) * value, keep * previous, name=self._label("out"))
        return output, [output]


class DenseCell(GatedCell):
    """A gated cell on ``(batch, features)``."""

    _gates = 1
    _activation = "tanh"

    def __init__(self, hidden_size: int, input_size: int, prefix: str | None, params: ParameterDict | None) -> None:
        super().__init__(prefix=prefix, params=params)
        with checking(self):
            self._hidden_size, self._input_size = whole("hidden_size", hidden_size), whole("input_size", input_size, 0)

    def _declare_weights(self, i2h: Init, h2h: Init, width: int | None = None) -> None:
        rows = self._gates * self._hidden_size
        self._declare(i2h_weight=((rows, self._input_size), i2h), h2h_weight=((rows, width or self._hidden_size), h2h))

    def _declare_biases(self, i2h: Init, h2h: Init) -> None:
        rows = self._gates * self._hidden_size
        self._declare(i2h_bias=((rows,), i2h), h2h_bias=((rows,), h2h))

    def _state_sizes(self) -> list[int]:
        return [self._hidden_size]

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in self._state_sizes()]

    def _products(
        self, F: Any, inputs: Any, states: Any, i2h: tuple[Any, Any], h2h: tuple[Any, Any]
    ) -> tuple[Any, Any]:
        """The two linear maps, each given as its weight and bias."""
        need_states(self, states, len(self._state_sizes()))
        need_batch(self, inputs, states[0])
        rows = self._gates * self._hidden_size
        return (
            F.FullyConnected(inputs, *i2h, num_hidden=rows, name=self._label("i2h")),
            F.FullyConnected(states[0], *h2h, num_hidden=rows, name=self._label("h2h")),
        )

    def _describe(self, more: str = "") -> str:
        rows, inputs = self.i2h_weight.shape
        return f"{type(self).__name__}({inputs or None} -> {rows}{more})"

    def __repr__(self) -> str:
        return self._describe()


class RNNCell(DenseCell):
    """Elman's cell: ``h = activation(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias)``.

    The output and the one state are ``(batch, hidden_size)``. An ``input_size`` of 0 is taken from the first batch.
    """

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(hidden_size, input_size, prefix, params)
        self._activation = activation
        self._declare_weights(i2h_weight_initializer, h2h_weight_initializer)
        self._declare_biases(i2h_bias_initializer, h2h_bias_initializer)

    def _alias(self) -> str:
        return "rnn"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        return self._elman(F, *self._products(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias)))

    def __repr__(self) -> str:
        return self._describe(f", {self._activation}")


class LSTMCell(DenseCell):
    """A long short-term memory cell. Its states are the output and the cell, each ``(batch, hidden_size)``.

    The parameters' rows are the input, forget, candidate and output gates. ``recurrent_activation`` squashes the three
    true gates, and ``activation`` the candidate and the cell.
    """

    _gates = 4

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        super().__init__(hidden_size, input_size, prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        self._declare_weights(i2h_weight_initializer, h2h_weight_initializer)
        self._declare_biases(i2h_bias_initializer, h2h_bias_initializer)

    def _alias(self) -> str:
        return "lstm"

    def _state_sizes(self) -> list[int]:
        return [self._hidden_size] * 2

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        i2h, h2h = self._products(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias))
        return self._lstm(F, i2h, h2h, states[1], gate=self._recurrent_activation)


class GRUCell(DenseCell):
    """A gated recurrent unit. The output and the one state are ``(batch, hidden_size)``.

    The parameters' rows are the reset gate, the update gate and the candidate. As in cuDNN, the reset gate multiplies
    the recurrent product with its bias, not the state.
    """

    _gates = 3

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(hidden_size, input_size, prefix, params)
        self._declare_weights(i2h_weight_initializer, h2h_weight_initializer)
        self._declare_biases(i2h_bias_initializer, h2h_bias_initializer)

    def _alias(self) -> str:
        return "gru"

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        i2h, h2h = self._products(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias))
        return self._gru(F, i2h, h2h, states[0])
