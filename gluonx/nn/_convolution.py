"""Convolution layers and their transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from ..block import HybridBlock
from ..ops import resolve_layout, whole
from ..ops.convolution import weight_shape
from ..parameter import ParameterDict
from ._activations import optional_activation
from ._arguments import Init, Sizes, checking, named_padding, sizes, window


class _Conv(HybridBlock):
    """A convolution over ``len(kernel_size)`` axes. Each call passes ``_kwargs`` to the operator ``op_name``."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sequence[int],
        strides: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        layout: str,
        in_channels: int = 0,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        op_name: str = "Convolution",
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        kernel, rank = tuple(kernel_size), len(kernel_size)
        with checking(self, UsageError):
            layout = resolve_layout(layout, rank)
        with checking(self):
            self._channels, self._in_channels = whole("channels", channels), whole("in_channels", in_channels, 0)
            groups = whole("groups", groups)
            strides, dilation = sizes("strides", strides, rank, 1), sizes("dilation", dilation, rank, 1)
            padding = named_padding(padding, kernel, strides, dilation) if isinstance(padding, str) else padding
            self._kwargs: dict[str, Any] = {
                "kernel": kernel,
                "stride": strides,
                "dilate": dilation,
                "pad": sizes("padding", padding, rank, 0),
                "num_filter": self._channels,
                "num_group": groups,
                "no_bias": not use_bias,
                "layout": layout,
            }
            shape = weight_shape(self._in_channels, self._channels, kernel, groups, layout, op_name == "Deconvolution")
        if adj is not None:
            with checking(self, UsageError):
                self.outpad = self._kwargs["adj"] = sizes("output_padding", adj, rank, 0)
        self._op_name = op_name
        with self.name_scope():
            self.weight = self.params.get("weight", shape=shape, init=weight_initializer, allow_deferred_init=True)
            self.bias = (
                self.params.get("bias", shape=(self._channels,), init=bias_initializer, allow_deferred_init=True)
                if use_bias
                else None
            )
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return describe_convolution(self, self.weight.shape, self._kwargs)


def describe_convolution(layer: Any, shape: Any, options: dict[str, Any]) -> str:
    """The repr of a layer with a weight of ``shape`` and these arguments for its operator."""
    parts = [
        f"{shape[1] or None} -> {shape[0]}, kernel_size={options['kernel']}, stride={options['stride']}",
        any(options["pad"]) and f"padding={options['pad']}",
        any(gap != 1 for gap in options["dilate"]) and f"dilation={options['dilate']}",
        options["num_group"] != 1 and f"groups={options['num_group']}",
        options["no_bias"] and "bias=False",
        layer.act is not None and repr(layer.act),
    ]
    return f"{type(layer).__name__}({', '.join(part for part in parts if part)})"


class Conv1D(_Conv):
    """``Conv2D`` for ``(batch, channels, width)``, or with channels last in ``"NWC"``."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 1), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, **kwargs)


class Conv2D(_Conv):
    """Slides ``channels`` filters over ``(batch, in_channels, height, width)``.

    ``weight`` has shape ``(channels, in_channels / groups, *kernel_size)`` and ``bias`` ``(channels,)``. A spatial axis
    of size ``n`` becomes ``(n + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1``.

    Args:
        kernel_size: One number for all spatial axes or one for each, as are the next three.
        strides: The step between windows.
        padding: How many zeros to add on each side, or ``"same"`` to keep the size, or ``"valid"`` for none.
        dilation: The step between a filter's taps.
        groups: Splits the input and output channels into this many independent convolutions.
        layout: ``"NHWC"`` moves axis 1 of the input, the output and the weight to the end.
        activation: A name that ``Activation`` takes, or None.
        in_channels: The number of input channels, or 0 to take it from the first batch.

    Example:
        >>> conv = nn.Conv2D(8, kernel_size=3, strides=2, padding=1)
        >>> conv.initialize()
        >>> conv(nd.ones((1, 3, 8, 8))).shape
        (1, 8, 4, 4)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 2), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, **kwargs)


class Conv3D(_Conv):
    """``Conv2D`` for ``(batch, channels, depth, height, width)``, or with channels last in ``"NDHWC"``."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 3), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, **kwargs)


class Conv1DTranspose(_Conv):
    """``Conv2DTranspose`` for ``(batch, channels, width)``, or with channels last in ``"NWC"``."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 1), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, "Deconvolution", output_padding, **kwargs)


class Conv2DTranspose(_Conv):
    """The transpose of ``Conv2D``, which enlarges ``(batch, in_channels, height, width)`` by ``strides``.

    ``weight`` has shape ``(in_channels, channels / groups, *kernel_size)``. A spatial axis of size ``n`` becomes
    ``(n - 1) * strides + dilation * (kernel_size - 1) + 1 - 2 * padding + output_padding``, where ``output_padding`` is
    less than ``strides``. The other arguments are those of ``Conv2D``.
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        output_padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 2), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, "Deconvolution", output_padding, **kwargs)


class Conv3DTranspose(_Conv):
    """``Conv2DTranspose`` for ``(batch, channels, depth, height, width)``, or with channels last in ``"NDHWC"``."""

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        output_padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        geometry = window(self, "kernel_size", kernel_size, 3), strides, padding, dilation, groups, layout
        options = in_channels, activation, use_bias, weight_initializer, bias_initializer
        super().__init__(channels, *geometry, *options, "Deconvolution", output_padding, **kwargs)
