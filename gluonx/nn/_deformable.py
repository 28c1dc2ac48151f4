"""Convolution layers that learn where to read."""

from __future__ import annotations

from typing import Any

from .._errors import UsageError
from ..block import HybridBlock
from ..ops import one_of, whole
from ..ops.convolution import weight_shape
from ..parameter import ParameterDict
from ._activations import optional_activation
from ._arguments import Init, Sizes, checking, sizes, window
from ._convolution import describe_convolution


class DeformableConvolution(HybridBlock):
    """A ``Conv2D`` of ``(batch, in_channels, height, width)`` whose taps are shifted by a second convolution's output.

    The first has the parameters ``deformable_conv_weight`` and ``deformable_conv_bias``. The second has the same window
    and groups, and ``offset_weight`` and ``offset_bias``, which start at zero. Other arguments are as in ``Conv2D``.

    Args:
        num_deformable_group: How many groups of input channels have shifts of their own.
        op_name: The operator in ``F.contrib`` to call.
        adj: Must be None.
    """

    _modulated = False

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        offset_weight_initializer: Init = "zeros",
        offset_bias_initializer: Init = "zeros",
        offset_use_bias: bool = True,
        op_name: str = "DeformableConvolution",
        adj: None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        kernel = window(self, "kernel_size", kernel_size, 2)
        with checking(self, UsageError):
            one_of("layout", layout, ("NCHW",))
            one_of("adj", adj, (None,))
        with checking(self):
            self._channels, self._in_channels = whole("channels", channels), whole("in_channels", in_channels, 0)
            taps = kernel[0] * kernel[1] * whole("num_deformable_group", num_deformable_group)
            shared = {
                "kernel": kernel,
                "stride": sizes("strides", strides, 2, 1),
                "dilate": sizes("dilation", dilation, 2, 1),
                "pad": sizes("padding", padding, 2, 0),
                "num_group": whole("groups", groups),
                "layout": layout,
            }
            filters = {"offset": taps * (3 if self._modulated else 2), "deformable_conv": self._channels}
            shapes = {name: weight_shape(in_channels, n, kernel, groups, layout, False) for name, n in filters.items()}
        self._op_name = op_name
        self.offset_split_index = 2 * taps
        self._kwargs_offset = shared | {"num_filter": filters["offset"], "no_bias": not offset_use_bias}
        self._kwargs_deformable_conv = shared | {
            "num_filter": self._channels,
            "num_deformable_group": num_deformable_group,
            "no_bias": not use_bias,
        }
        parts = [
            ("offset", offset_weight_initializer, offset_bias_initializer, offset_use_bias),
            ("deformable_conv", weight_initializer, bias_initializer, use_bias),
        ]
        with self.name_scope():
            # The order of the parameters is MXNet's, which differs between the two layers.
            for name, weight_init, bias_init, biased in reversed(parts) if self._modulated else parts:
                self._add_parameter(f"{name}_weight", shapes[name], weight_init)
                self._add_parameter(f"{name}_bias", shapes[name][:1] if biased else None, bias_init)
            self.act = optional_activation(activation)

    def _add_parameter(self, name: str, shape: tuple[int, ...] | None, init: Init) -> None:
        setattr(self, name, shape and self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _alias(self) -> str:
        return "modulated_deformable_conv" if self._modulated else "deformable_conv"

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        offset = F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset)
        moves = [offset]
        if self._modulated:
            mask = F.slice_axis(offset, axis=1, begin=self.offset_split_index, end=None)
            moves = [F.slice_axis(offset, axis=1, begin=0, end=self.offset_split_index), F.sigmoid(mask) * 2]
        convolve = getattr(F.contrib, self._op_name)
        y = convolve(
            x, *moves, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs_deformable_conv
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        shape = self._reg_params["deformable_conv_weight"].shape
        return describe_convolution(self, shape, self._kwargs_deformable_conv)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A ``DeformableConvolution`` whose second convolution also scales each tap, by between 0 and 2."""

    _modulated = True

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        offset_weight_initializer: Init = "zeros",
        offset_bias_initializer: Init = "zeros",
        offset_use_bias: bool = True,
        op_name: str = "ModulatedDeformableConvolution",
        adj: None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, num_deformable_group, layout
        options = use_bias, in_channels, activation, weight_initializer, bias_initializer
        offsets = offset_weight_initializer, offset_bias_initializer, offset_use_bias
        super().__init__(channels, *geometry, *options, *offsets, op_name, adj, prefix, params)
