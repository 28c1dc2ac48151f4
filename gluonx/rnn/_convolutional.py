"""Recurrent cells whose linear maps are convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from ..nn import Init, Sizes, checking, sizes
from ..ops import LAYOUTS, one_of, whole
from ..ops.convolution import weight_shape
from ..ops.recurrent import GATES
from ..parameter import ParameterDict
from ._base import need_batch, need_states
from ._cells import GatedCell


class _ConvCell(GatedCell):
    """A cell of the kind ``_mode`` over ``rank`` spatial axes."""

    _mode: str

    def __init__(
        self,
        rank: int,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h: tuple[Sizes, Sizes, Sizes],
        h2h: tuple[Sizes, Sizes],
        inits: tuple[Init, Init, Init, Init],
        layout: str,
        activation: Any,
        prefix: str | None,
        params: ParameterDict | None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._conv_layout, self._activation = layout, activation
        with checking(self, UsageError):
            one_of("conv_layout", layout, LAYOUTS[rank])
            if not isinstance(input_shape, Sequence) or len(input_shape) != rank + 1:
                raise ValueError(f"input_shape must give the sizes {layout[1:]} of one sample, not {input_shape!r}.")
            self._input_shape = tuple(whole("each size in input_shape", size, 0) for size in input_shape)
            self._hidden_channels = whole("hidden_channels", hidden_channels)
            self._i2h_kernel, self._h2h_kernel = (
                sizes("i2h_kernel", i2h[0], rank, 1),
                sizes("h2h_kernel", h2h[0], rank, 1),
            )
            self._i2h_dilate, self._h2h_dilate = (
                sizes("i2h_dilate", i2h[1], rank, 1),
                sizes("h2h_dilate", h2h[1], rank, 1),
            )
            self._i2h_pad = sizes("i2h_pad", i2h[2], rank, 0)
            if not all(size % 2 for size in self._h2h_kernel):
                raise ValueError(f"h2h_kernel must be odd, so that the state keeps its size, not {self._h2h_kernel}.")
        self._h2h_pad = tuple(gap * (size // 2) for size, gap in zip(self._h2h_kernel, self._h2h_dilate, strict=True))
        self._channel_axis = layout.index("C")
        space = list(self._input_shape)
        self._in_channels = space.pop(self._channel_axis - 1)
        windows = zip(space, self._i2h_kernel, self._i2h_dilate, self._i2h_pad, strict=True)
        state = [extent and extent + 2 * pad - gap * (size - 1) for extent, size, gap, pad in windows]
        if any(extent and size < 1 for extent, size in zip(space, state, strict=True)):
            raise UsageError(f"{type(self).__name__}: i2h_kernel is larger than the input {space}. Raise i2h_pad.")
        state.insert(self._channel_axis - 1, self._hidden_channels)
        self._state_shape = tuple(state)
        rows = self._filters = GATES[self._mode] * self._hidden_channels
        self._declare(
            i2h_weight=(weight_shape(self._in_channels, rows, self._i2h_kernel, 1, layout, False), inits[0]),
            h2h_weight=(weight_shape(self._hidden_channels, rows, self._h2h_kernel, 1, layout, False), inits[1]),
            i2h_bias=((rows,), inits[2]),
            h2h_bias=((rows,), inits[3]),
        )

    def _alias(self) -> str:
        return f"conv_{self._mode.removesuffix('_tanh')}"

    def __repr__(self) -> str:
        inputs = self.i2h_weight.shape[self._channel_axis] or None
        return f"{type(self).__name__}({inputs} -> {self._filters}, {self._activation}, {self._conv_layout})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        count = 2 if self._mode == "lstm" else 1
        return [{"shape": (batch_size, *self._state_shape), "__layout__": self._conv_layout} for _ in range(count)]

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        def convolve(name: str, *arrays: Any) -> Any:
            window = {option: getattr(self, f"_{name}_{option}") for option in ("kernel", "dilate", "pad")}
            return F.Convolution(
                *arrays, num_filter=self._filters, layout=self._conv_layout, name=self._label(name), **window
            )

        need_states(self, states, len(self.state_info()))
        need_batch(self, inputs, states[0])
        i2h, h2h = convolve("i2h", inputs, i2h_weight, i2h_bias), convolve("h2h", states[0], h2h_weight, h2h_bias)
        if self._mode == "lstm":
            return self._lstm(F, i2h, h2h, states[1], self._channel_axis)
        if self._mode == "gru":
            return self._gru(F, i2h, h2h, states[0], self._channel_axis)
        return self._elman(F, i2h, h2h)


class _Conv1DCell(_ConvCell):
    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = (0,),
        i2h_dilate: Sizes = (1,),
        h2h_dilate: Sizes = (1,),
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        conv_layout: str = "NCW",
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        i2h, h2h = (i2h_kernel, i2h_dilate, i2h_pad), (h2h_kernel, h2h_dilate)
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(1, input_shape, hidden_channels, i2h, h2h, inits, conv_layout, activation, prefix, params)


class _Conv2DCell(_ConvCell):
    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = (0, 0),
        i2h_dilate: Sizes = (1, 1),
        h2h_dilate: Sizes = (1, 1),
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        conv_layout: str = "NCHW",
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        i2h, h2h = (i2h_kernel, i2h_dilate, i2h_pad), (h2h_kernel, h2h_dilate)
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(2, input_shape, hidden_channels, i2h, h2h, inits, conv_layout, activation, prefix, params)


class _Conv3DCell(_ConvCell):
    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = (0, 0, 0),
        i2h_dilate: Sizes = (1, 1, 1),
        h2h_dilate: Sizes = (1, 1, 1),
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        conv_layout: str = "NCDHW",
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        i2h, h2h = (i2h_kernel, i2h_dilate, i2h_pad), (h2h_kernel, h2h_dilate)
        inits = (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer)
        super().__init__(3, input_shape, hidden_channels, i2h, h2h, inits, conv_layout, activation, prefix, params)


class Conv1DRNNCell(_Conv1DCell):
    """A convolutional ``RNNCell`` on ``(batch, channels, width)``. See ``Conv2DLSTMCell``."""

    _mode = "rnn_tanh"


class Conv1DLSTMCell(_Conv1DCell):
    """A convolutional ``LSTMCell`` on ``(batch, channels, width)``. See ``Conv2DLSTMCell``."""

    _mode = "lstm"


class Conv1DGRUCell(_Conv1DCell):
    """A convolutional ``GRUCell`` on ``(batch, channels, width)``. See ``Conv2DLSTMCell``."""

    _mode = "gru"


class Conv2DRNNCell(_Conv2DCell):
    """A convolutional ``RNNCell`` on ``(batch, channels, height, width)``. See ``Conv2DLSTMCell``."""

    _mode = "rnn_tanh"


class Conv2DLSTMCell(_Conv2DCell):
    """A convolutional ``LSTMCell`` on ``(batch, channels, height, width)``.

    ``input_shape`` is one sample's, in ``conv_layout`` without the batch. The output and the states have
    ``hidden_channels``, and the spatial sizes that the input's convolution leaves. ``h2h_kernel`` must be odd, and is
    padded to keep those sizes.
    """

    _mode = "lstm"


class Conv2DGRUCell(_Conv2DCell):
    """A convolutional ``GRUCell`` on ``(batch, channels, height, width)``. See ``Conv2DLSTMCell``."""

    _mode = "gru"


class Conv3DRNNCell(_Conv3DCell):
    """A convolutional ``RNNCell`` on ``(batch, channels, depth, height, width)``. See ``Conv2DLSTMCell``."""

    _mode = "rnn_tanh"


class Conv3DLSTMCell(_Conv3DCell):
    """A convolutional ``LSTMCell`` on ``(batch, channels, depth, height, width)``. See ``Conv2DLSTMCell``."""

    _mode = "lstm"


class Conv3DGRUCell(_Conv3DCell):
    """A convolutional ``GRUCell`` on ``(batch, channels, depth, height, width)``. See ``Conv2DLSTMCell``."""

    _mode = "gru"
