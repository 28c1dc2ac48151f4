"""Operators that change the height and width of ``(batch, channels, height, width)`` data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from ._layer_inputs import along, need_if, need_rank, per_axis, whole, widened
from ._registry import Array, Hint, Shape, one_of, operator, same_dtype
from .convolution import Deconvolution

# The remainder by 2 that each mode wants, and the step that reaches it.
_PARITY_MODES = {"to_even_down": (0, -1), "to_even_up": (0, 1), "to_odd_down": (1, -1), "to_odd_up": (1, 1)}


def _need_images(*arrays: Array) -> None:
    for array in arrays:
        need_rank(array, 4, "batch, channels, height, width")


def _resized_length(name: str, length: int, given: int, scale: float | None, mode: str) -> int:
    if mode in _PARITY_MODES:
        remainder, step = _PARITY_MODES[mode]
        given = length if length % 2 == remainder else length + step
    elif scale is not None:
        fixed = length % 2 if mode == "odd_scale" else 0
        # In float32, as in MXNet: the product is truncated, so its rounding decides the size.
        given = int(np.float32(scale) * np.float32(length - fixed)) + fixed
    elif mode == "odd_scale":
        raise ValueError(f"mode='odd_scale' needs scale_{name}.")
    return whole(f"the output {name}", given)


def _interpolate(data: Array, axis: int, size: int, align_corners: bool) -> Array:
    length = data.shape[axis]
    if size == length:
        return data
    positions = np.arange(size, dtype=data.dtype)
    if size > 1 and align_corners:
        positions *= (length - 1) / (size - 1)
    elif size > 1:
        positions = np.maximum((positions + 0.5) * (length / size) - 0.5, 0)
    below = positions.astype("int32")
    fraction = (positions - below).astype(data.dtype).reshape(along(axis, data.ndim))
    first, second = (jnp.take(data, at, axis, mode="clip", indices_are_sorted=True) for at in (below, below + 1))
    return first * (1 - fraction) + second * fraction


@operator("contrib.BilinearResize2D")
def BilinearResize2D(
    data: Array,
    like: Array | None = None,
    height: int = 1,
    width: int = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: str = "size",
    align_corners: bool = True,
) -> Array:
    """Resize by linear interpolation along both axes. ``mode`` chooses each new length from the old one, ``n``:

    - ``"size"``: ``int(n * scale)`` if that axis has a scale, and otherwise ``height`` or ``width``.
    - ``"odd_scale"``: ``int((n - 1) * scale) + 1`` for odd ``n`` and ``int(n * scale)`` for even ``n``.
    - ``"like"``: that of ``like``.
    - ``"to_even_down"``, ``"to_even_up"``, ``"to_odd_down"``, ``"to_odd_up"``: the nearest such number.

    ``align_corners`` maps the centres of the corner pixels onto each other; otherwise the images' edges are mapped.
    """
    one_of("mode", mode, ("size", "odd_scale", "like", *_PARITY_MODES))
    need_if("like", like, mode == "like", f"mode={mode!r}")
    _need_images(data)
    if like is None:
        height = _resized_length("height", data.shape[2], height, scale_height, mode)
        width = _resized_length("width", data.shape[3], width, scale_width, mode)
    else:
        _need_images(like)
        height, width = like.shape[2:]
    resized = _interpolate(_interpolate(widened(data), 3, width, align_corners), 2, height, align_corners)
    return resized.astype(data.dtype)


def _average_bins(data: Array, axis: int, bins: int) -> Array:
    length = data.shape[axis]
    if length % bins == 0:
        return data.reshape(*data.shape[:axis], bins, length // bins, *data.shape[axis + 1 :]).mean(axis + 1)
    edges = np.arange(bins + 1)[:, None] * length
    starts, ends = edges[:-1] // bins, -(-edges[1:] // bins)
    members = starts + np.arange((ends - starts).max())
    # Positions past a bin's end are sent out of range, where they read as 0.
    members = np.where(members < ends, members, length).astype("int32")
    totals = jnp.take(data, members, axis, mode="fill", fill_value=0).sum(axis + 1)
    return totals / (ends - starts).astype(data.dtype).reshape(along(axis, data.ndim))


@operator("contrib.AdaptiveAvgPooling2D")
def AdaptiveAvgPooling2D(data: Array, output_size: Shape = ()) -> Array:
    """Average over a grid of ``output_size`` bins: one number, or height and width. The default is a single bin.

    Bin ``i`` of ``m`` on an axis of size ``n`` runs from ``floor(i * n / m)`` up to ``ceil((i + 1) * n / m)``.
    """
    _need_images(data)
    if output_size and len(output_size) == 1:
        output_size *= 2
    height, width = per_axis("output_size", output_size, 2, 1)
    return _average_bins(_average_bins(widened(data), 2, height), 3, width).astype(data.dtype)


def _bilinear_kernel(scale: int) -> Shape:
    return (2 * whole("scale", scale) - scale % 2,) * 2


def _upsampling_shapes(known: Mapping[str, Shape], static: Mapping[str, Any]) -> dict[str, Shape]:
    data = known.get("data", known.get("*"))
    if static["sample_type"] != "bilinear" or data is None:
        return {}
    return dict.fromkeys(("weight", "*"), (data[1], 1, *_bilinear_kernel(static["scale"])))


def _repeat_to(data: Array, height: int, width: int) -> Array:
    factor = height // data.shape[2]
    if (data.shape[2] * factor, data.shape[3] * factor) != (height, width):
        raise ValueError(f"an input of size {data.shape[2:]} is no whole factor smaller than {(height, width)}.")
    return data.repeat(factor, 2).repeat(factor, 3)


@operator(shapes=_upsampling_shapes)
def UpSampling(
    *arrays: Array,
    data: Array | None = None,
    weight: Array | None = None,
    scale: int,
    sample_type: str,
    num_filter: int = 0,
    multi_input_mode: str = "concat",
    num_args: Hint = None,
    workspace: Hint = None,
) -> Array:
    """Enlarge the first array by the whole factor ``scale``. The first two may be named ``data`` and ``weight``.

    ``"nearest"`` repeats pixels. Every array after the first is then one more input, which is enlarged to the same size
    and joined along the channels or added, as ``multi_input_mode`` is ``"concat"`` or ``"sum"``.

    ``"bilinear"`` is a transposed convolution of each channel with ``weight``, of shape ``(channels, 1, k, k)`` where
    ``k = 2 * scale - scale % 2``. It interpolates if the weight comes from ``init.Bilinear``.
    """
    one_of("sample_type", sample_type, ("nearest", "bilinear"))
    one_of("multi_input_mode", multi_input_mode, ("concat", "sum"))
    inputs = [array for array in (data, *arrays, weight) if array is not None]
    if not inputs:
        raise ValueError("there is no array to enlarge.")
    data = inputs[0]
    _need_images(*inputs)
    same_dtype(*inputs)
    if sample_type == "bilinear":
        if len(inputs) != 2:
            raise ValueError(f"sample_type='bilinear' takes two arrays, data and weight, not {len(inputs)}.")
        channels = num_filter or data.shape[1]
        window = _bilinear_kernel(scale), (scale, scale), (), (scale // 2, scale // 2)
        return Deconvolution(data, inputs[1], None, *window, num_filter=channels, num_group=channels)
    height, width = (length * whole("scale", scale) for length in data.shape[2:])
    enlarged = [_repeat_to(array, height, width) for array in inputs]
    agreeing = 2 if multi_input_mode == "sum" else 1
    if len({array.shape[:agreeing] for array in inputs}) > 1:
        raise ValueError(f"the inputs must agree in their first {agreeing} axes for {multi_input_mode!r}.")
    return functools.reduce(jnp.add, enlarged) if multi_input_mode == "sum" else jnp.concatenate(enlarged, 1)
