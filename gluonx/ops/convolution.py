"""Convolution and its transpose, over one to three spatial axes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import lax

from ._layer_inputs import (
    along,
    from_data,
    kernel_sizes,
    need_float,
    need_if,
    need_input_size,
    need_shape,
    per_axis,
    resolve_layout,
    spatial_axes,
    whole,
)
from ._registry import Array, Hint, Shape, operator, same_dtype


def weight_shape(inputs: int, outputs: int, kernel: Shape, groups: int, layout: str, transposed: bool) -> Shape:
    """The shape of the weight between ``inputs`` and ``outputs`` channels. Its axes follow the data's layout."""
    for side, channels in (("input", inputs), ("output", outputs)):
        if channels % groups:
            raise ValueError(f"{channels} {side} channels cannot be split into {groups} equal groups.")
    full, grouped = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    return (full, *kernel, grouped) if layout.endswith("C") else (full, grouped, *kernel)


def _shapes(data: Shape, static: Mapping[str, Any], transposed: bool) -> dict[str, Shape]:
    kernel = kernel_sizes(static["kernel"])
    layout = resolve_layout(static["layout"], len(kernel))
    if len(data) != len(layout):
        raise ValueError(f"data must have {len(layout)} axes ({layout}) for the kernel {kernel}, not {len(data)}.")
    outputs, groups = whole("num_filter", static["num_filter"]), whole("num_group", static["num_group"])
    weight = {"weight": weight_shape(data[layout.index("C")], outputs, kernel, groups, layout, transposed)}
    return weight if static["no_bias"] else {**weight, "bias": (outputs,)}


def _check_inputs(data: Array, weight: Array, bias: Array | None, transposed: bool, **static: Any) -> None:
    need_if("bias", bias, not static["no_bias"], f"no_bias={static['no_bias']}")
    same_dtype(data, weight, bias)
    need_float(data)
    shapes = _shapes(data.shape, static, transposed)
    axis = resolve_layout(static["layout"], data.ndim - 2).index("C")
    if weight.ndim == data.ndim:
        expected = weight.shape[0] if transposed else weight.shape[axis] * static["num_group"]
        need_input_size("channels", expected, data.shape[axis])
    need_shape("weight", weight, shapes["weight"])
    if bias is not None:
        need_shape("bias", bias, shapes["bias"])


def _reach(kernel: Shape, dilate: Shape) -> list[int]:
    """The distance from a dilated kernel's first tap to its last."""
    return [(size - 1) * gap for size, gap in zip(kernel, dilate, strict=True)]


def _split_pad(pad: Shape, reach: list[int], stride: Shape) -> tuple[list[int], list[int]]:
    """The padding that the convolution itself applies, and the rest, which is applied separately.

    Where a strided axis is padded by exactly the kernel's reach, the transposed convolution has a dilated input and no
    padding. XLA's simplifier can mistake such an axis for a batch axis, and then aborts the process.
    """
    outer = [int(step > 1 and margin == span > 0) for margin, span, step in zip(pad, reach, stride, strict=True)]
    return [margin - rest for margin, rest in zip(pad, outer, strict=True)], outer


def _pad_space(data: Array, margins: list[int], layout: str) -> Array:
    """Add zeros at both ends of each spatial axis, or crop where the margin is negative."""
    if not any(margins):
        return data
    widths = dict(zip(spatial_axes(layout), margins, strict=True))
    return lax.pad(data, jnp.zeros((), data.dtype), [(widths.get(i, 0), widths.get(i, 0), 0) for i in range(data.ndim)])


def _add_bias(result: Array, bias: Array | None, layout: str) -> Array:
    return result if bias is None else result + bias.reshape(along(layout.index("C"), result.ndim))


@operator(shapes=from_data(functools.partial(_shapes, transposed=False)))
def Convolution(
    data: Array,
    weight: Array,
    bias: Array | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: Hint = None,
    no_bias: bool = False,
    cudnn_tune: Hint = None,
    cudnn_off: Hint = None,
    layout: str | None = None,
) -> Array:
    """Cross-correlate ``data``, of shape ``(batch, channels, *space)``, with ``num_filter`` filters.

    ``weight`` is ``(num_filter, channels / num_group, *kernel)``. A channels-last ``layout`` such as ``"NHWC"`` moves
    axis 1 of the data, the weight and the result to the end. A spatial axis of size ``n`` becomes
    ``(n + 2 * pad - dilate * (kernel - 1) - 1) // stride + 1``.
    """
    sizes = {"kernel": kernel, "num_filter": num_filter, "num_group": num_group}
    _check_inputs(data, weight, bias, False, no_bias=no_bias, layout=layout, **sizes)
    rank = len(kernel)
    layout = resolve_layout(layout, rank)
    stride, dilate = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
    pad = per_axis("pad", pad, rank, 0)
    reach = _reach(kernel, dilate)
    for axis, span, margin in zip(spatial_axes(layout), reach, pad, strict=True):
        padded = data.shape[axis] + 2 * margin
        if isinstance(padded, int) and span >= padded:  # an export may leave the size free
            raise ValueError(f"the kernel spans {span + 1} on axis {axis}, where the padded input has only {padded}.")
    inner, outer = _split_pad(pad, reach, stride)
    result = lax.conv_general_dilated(
        _pad_space(data, outer, layout),
        weight,
        stride,
        [(margin, margin) for margin in inner],
        rhs_dilation=dilate,
        dimension_numbers=(layout, layout.replace("N", "O").replace("C", "I"), layout),
        feature_group_count=num_group,
    )
    return _add_bias(result, bias, layout)


@operator(shapes=from_data(functools.partial(_shapes, transposed=True)))
def Deconvolution(
    data: Array,
    weight: Array,
    bias: Array | None = None,
    kernel: Shape = (),
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    adj: Shape = (),
    target_shape: Shape = (),
    num_filter: int | None = None,
    num_group: int = 1,
    workspace: Hint = None,
    no_bias: bool = True,
    cudnn_tune: Hint = None,
    cudnn_off: Hint = None,
    layout: str | None = None,
) -> Array:
    """The transpose of ``Convolution``: each input position adds a weighted copy of the kernel to the result.

    ``weight`` is ``(channels, num_filter / num_group, *kernel)``, with axis 1 last in a channels-last ``layout``. A
    spatial axis of size ``n`` becomes ``(n - 1) * stride + dilate * (kernel - 1) + 1 - 2 * pad + adj``. A
    ``target_shape`` gives the spatial sizes directly, and replaces ``pad`` and ``adj``.
    """
    sizes = {"kernel": kernel, "num_filter": num_filter, "num_group": num_group}
    _check_inputs(data, weight, bias, True, no_bias=no_bias, layout=layout, **sizes)
    rank = len(kernel)
    layout = resolve_layout(layout, rank)
    axes = spatial_axes(layout)
    stride, dilate = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
    reach = _reach(kernel, dilate)
    uncropped = tuple((data.shape[axis] - 1) * stride[i] + reach[i] + 1 for i, axis in enumerate(axes))
    pad, adj = _crop_to(target_shape, uncropped) if any(target_shape or ()) else _crop(pad, adj, stride, uncropped)
    inner, outer = _split_pad(pad, reach, stride)
    result = lax.conv_general_dilated(
        data,
        _regroup(lax.rev(weight, axes), num_group, layout.index("C")),
        (1,) * rank,
        [(reach[i] - inner[i], reach[i] - inner[i] + adj[i]) for i in range(rank)],
        lhs_dilation=stride,
        rhs_dilation=dilate,
        dimension_numbers=(layout, layout.replace("N", "I").replace("C", "O"), layout),
        feature_group_count=num_group,
    )
    return _add_bias(_pad_space(result, [-margin for margin in outer], layout), bias, layout)


def _crop(pad: Shape, adj: Shape, stride: Shape, uncropped: Shape) -> tuple[Shape, Shape]:
    """``pad`` and ``adj``, checked."""
    pad, adj = per_axis("pad", pad, len(stride), 0), per_axis("adj", adj, len(stride), 0)
    if any(extra >= step for extra, step in zip(adj, stride, strict=True)):
        raise ValueError(f"adj (output_padding) {adj} must be smaller than the stride {stride}.")
    if any(size + extra <= 2 * margin for size, extra, margin in zip(uncropped, adj, pad, strict=True)):
        raise ValueError(f"pad {pad} crops away the whole result, of size {uncropped}.")
    return pad, adj


def _crop_to(target: Shape, uncropped: Shape) -> tuple[Shape, Shape]:
    """The ``pad`` and ``adj`` that give a result of size ``target``."""
    target = per_axis("target_shape", target, len(uncropped), 1)
    excess = [size - wanted for size, wanted in zip(uncropped, target, strict=True)]
    if min(excess) < 0:
        raise ValueError(f"target_shape {target} exceeds the largest possible result, {uncropped}.")
    return tuple((size + 1) // 2 for size in excess), tuple(size % 2 for size in excess)


def _regroup(weight: Array, groups: int, output_axis: int) -> Array:
    """Move the groups from the weight's input axis, where MXNet keeps them, to its output axis, where XLA does."""
    if groups == 1:
        return weight
    split = jnp.moveaxis(weight.reshape(groups, -1, *weight.shape[1:]), 0, output_axis)
    return lax.collapse(split, output_axis, output_axis + 2)
