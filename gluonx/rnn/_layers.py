"""Stacks of recurrent layers that take a whole sequence in one operator."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import nd
from .._core import Deferred, on_nd
from .._errors import OperatorError, UsageError
from ..block import HybridBlock
from ..nn import Init, checking
from ..ops import one_of, whole
from ..ops.recurrent import GATES, check_clip, checked_stack
from ..parameter import Parameter
from ._base import make_state, need_states
from ._cells import GRUCell, LSTMCell, RNNCell
from ._containers import BidirectionalCell, HybridSequentialRNNCell
from ._modifiers import DropoutCell, need_rates

_KINDS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight")


class _RNNLayer(HybridBlock):
    """What the three layers share. ``initializers`` are in the order of ``_KINDS``."""

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: tuple[Init, ...],
        dtype: Any,
        projection_size: int | None = None,
        clip: tuple[float | None, float | None, bool] = (None, None, False),
        /,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        need_rates(self, dropout=dropout)
        with checking(self, UsageError):
            one_of("layout", layout, ("TNC", "NTC"))
            check_clip(mode, *clip[:2])
            self._input_size = whole("input_size", input_size, 0)
            self._stack = checked_stack(
                mode, whole("hidden_size", hidden_size), num_layers, bidirectional, projection_size
            )
        self._mode, self._hidden_size, self._num_layers, self._dir, _ = self._stack
        self._projection_size = self._stack.projection or None
        self._gates, self._layout, self._dropout, self._dtype = GATES[mode], layout, dropout, dtype
        self._lstm_state_clip_min, self._lstm_state_clip_max, self._lstm_state_clip_nan = clip
        self._use_sequence_length = use_sequence_length
        by_kind = dict(zip(_KINDS, initializers, strict=False))
        for name, shape in self._stack.parameter_shapes(self._input_size).items():
            init = by_kind[name.partition("_")[2]]
            setattr(self, name, self.params.get(name, shape=shape, init=init, dtype=dtype, allow_deferred_init=True))

    def __repr__(self) -> str:
        parts = [f"{self._reg_params['l0_i2h_weight'].shape[1] or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] if self._num_layers != 1 else []
        parts += [f"dropout={self._dropout}"] if self._dropout else []
        parts += ["bidirectional"] if self._dir == 2 else []
        return f"{type(self).__name__}({', '.join(parts)})"

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """MXNet's files name the parameters as if the layer were a stack of cells."""
        start = f"{prefix}." if prefix else ""
        paths = {}
        for name in self._stack.parameter_shapes(0):
            owner, _, kind = name.partition("_")
            side = f"{owner[0]}_cell." if self._dir == 2 else ""
            paths[start + name] = f"{start}_unfused.{owner[1:]}.{side}{kind}"
        return {paths.get(key, key): value for key, value in super()._collect_params_with_prefix(prefix).items()}

    def _from_gluon2(self, values: dict[str, Any], path: str) -> None:
        """MXNet 2 saved the parameters under their attributes' names, and later as one vector, ``rnn_param``."""
        keys = {id(parameter): path + key for key, parameter in self._collect_params_with_prefix().items()}
        if path + "rnn_param" in values and "rnn_param" not in self._reg_params:
            flat, stack = np.ravel(np.asarray(values.pop(path + "rnn_param"))), self._stack
            inputs, rest = divmod(flat.size - stack.size(0), stack.size(1) - stack.size(0))
            if inputs < 1 or rest:
                raise UsageError(
                    f"'{path}rnn_param' has {flat.size} values, which fit {self!r} for no input size. Make the layer "
                    "with the sizes that it was saved with."
                )
            for name, shape in stack.packed_shapes(inputs).items():
                part, flat = np.split(flat, [math.prod(shape)])
                values[path + name] = part.reshape(shape)
        for name, parameter in self._reg_params.items():
            if path + name in values and keys[id(parameter)] not in values:
                values[keys[id(parameter)]] = values.pop(path + name)

    def cast(self, dtype: Any) -> None:
        super().cast(dtype)
        self._dtype = dtype

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """A dict for each state, with its ``shape``, ``__layout__`` and ``dtype``."""
        shapes = self._stack.state_shapes(batch_size)
        return [{"shape": shape, "__layout__": "LNC", "dtype": self._dtype} for shape in shapes]

    @on_nd
    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = nd.zeros, **kwargs: Any) -> list[Any]:
        """The first states, each ``(num_layers * directions, batch_size, size)`` and made by ``func``."""
        infos = enumerate(self.state_info(batch_size))
        return [make_state(func, f"{self.prefix}h0_{i}", info | kwargs) for i, info in infos]

    def _unfuse(self) -> HybridSequentialRNNCell:
        """A stack of cells with the same parameters, which can be stepped."""
        if self._projection_size or self._lstm_state_clip_min is not None:
            raise UsageError(f"LSTM '{self.name}' cannot be unfused, as an LSTMCell neither projects nor clips.")

        def cell(prefix: str) -> Any:
            if self._mode.startswith("rnn_"):
                return RNNCell(self._hidden_size, self._mode.removeprefix("rnn_"), prefix=prefix)
            return (LSTMCell if self._mode == "lstm" else GRUCell)(self._hidden_size, prefix=prefix)

        stack = HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        # An empty prefix makes a name scope transparent, and the cells must find the shared parameters in this one.
        stack.name_scope().transparent = False
        with stack.name_scope():
            for i in range(self._num_layers):
                if i and self._dropout:
                    stack.add(DropoutCell(self._dropout))
                stack.add(BidirectionalCell(cell(f"l{i}_"), cell(f"r{i}_")) if self._dir == 2 else cell(f"l{i}_"))
        return stack

    def _packed(self, F: Any, inputs: Any, params: Mapping[str, Any]) -> Any:
        """The parameters as the operator's flat vector. Packing hides their shapes, so they are checked here."""
        if isinstance(inputs, nd.NDArray):
            width = self._reg_params["l0_i2h_weight"].shape[1]
            if inputs.ndim != 3 or width not in (0, inputs.shape[2]):
                wanted = f"{self._layout} with C = {width}" if width else self._layout
                raise OperatorError(f"the input must have the three axes {wanted}, not the shape {inputs.shape}.")
            shapes = self._stack.parameter_shapes(inputs.shape[2])
            params = {key: p.settle(shapes[key]) if isinstance(p, Deferred) else p for key, p in params.items()}
        pieces = [F.reshape(params[name], shape=-1) for name in self._stack.packed_shapes(0)]
        return F._internal._rnn_param_concat(*pieces, dim=0)

    def _zero_states(self, F: Any, inputs: Any) -> list[Any]:
        """Zeros with the batch size, dtype and context of time-major inputs, without reading any of those."""
        column = F.zeros_like(F.slice(inputs, begin=(0, None, 0), end=(1, None, 1)))
        return [F.broadcast_to(column, shape=shape) for shape in self._stack.state_shapes(0)]

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any = None, sequence_length: Any = None, **kwargs: Any
    ) -> Any:
        parameters = self._packed(F, inputs, kwargs)
        if self._layout == "NTC":
            inputs = F.swapaxes(inputs, dim1=0, dim2=1)
        if states is None:
            first = self._zero_states(F, inputs)
        else:
            first = list(states) if isinstance(states, (list, tuple)) else [states]
            need_states(self, first, len(self.state_info()))
        outputs, *last = F.RNN(
            inputs,
            parameters,
            *first,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            mode=self._mode,
            lstm_state_clip_min=self._lstm_state_clip_min,
            lstm_state_clip_max=self._lstm_state_clip_max,
            lstm_state_clip_nan=self._lstm_state_clip_nan,
        )
        if self._layout == "NTC":
            outputs = F.swapaxes(outputs, dim1=0, dim2=1)
        return outputs if states is None else (outputs, last)

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        """The outputs or, if ``states`` is given, the outputs and a list of the last states."""
        given = [inputs, states, sequence_length]
        while len(given) > 1 and given[-1] is None:
            given.pop()
        return super().__call__(*given)


class RNN(_RNNLayer):
    """Layers of ``RNNCell``, with ``"relu"`` or ``"tanh"``. It has one state; see ``LSTM`` for the rest."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        with checking(self):
            one_of("activation", activation, ("relu", "tanh"))
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        mode = f"rnn_{activation}"
        super().__init__(
            mode, hidden_size, num_layers, layout, dropout, bidirectional, input_size, inits, dtype, **kwargs
        )


class LSTM(_RNNLayer):
    """Layers of ``LSTMCell`` over a whole sequence.

    ``layer(x)`` maps ``(time, batch, features)`` to ``(time, batch, directions * size)``, where ``size`` is
    ``projection_size`` or else ``hidden_size``. ``layer(x, states)`` also gives the last states: the output's,
    ``(num_layers * directions, batch, size)``, and the cell's, which ends in ``hidden_size``.

    Args:
        layout: ``"TNC"``, or ``"NTC"`` to put the batch first in the input and output.
        dropout: The rate of dropout between layers. There is none after the last.
        input_size: The number of features, or 0 to take it from the first batch.
        projection_size: The size to which a further matrix reduces each output, before it is fed back.
        state_clip_min: With ``state_clip_max``, bounds on the cell state. ``state_clip_nan`` clips NaN to the minimum.
        use_sequence_length: Whether calls pass ``(batch,)`` lengths as a third argument. Each sequence then gives the
            outputs and states that it would alone, and zeros for its padding.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Init = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        common = (hidden_size, num_layers, layout, dropout, bidirectional, input_size)
        clip = (state_clip_min, state_clip_max, state_clip_nan)
        super().__init__("lstm", *common, (*inits, h2r_weight_initializer), dtype, projection_size, clip, **kwargs)


class GRU(_RNNLayer):
    """Layers of ``GRUCell``. It has one state; see ``LSTM`` for the rest."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(
            "gru", hidden_size, num_layers, layout, dropout, bidirectional, input_size, inits, dtype, **kwargs
        )
