"""Pooling over sliding windows.

Every kind of pooling here is separable, so it can run along one axis at a time. Small windows are read as slices, whose
gradient on CPU is far faster than that of XLA's own max pooling.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._layer_inputs import (
    LAYOUTS,
    along,
    kernel_sizes,
    need_float,
    need_rank,
    per_axis,
    resolve_layout,
    spatial_axes,
    whole,
    widened,
)
from ._max_pooling import max_pool
from ._numbers import root
from ._portable import PORTABLE
from ._registry import Array, Hint, Shape, one_of, operator

# Each position in a sliced window adds operations to compile.
_MOST_SLICES = 8


class _Windows(NamedTuple):
    """The windows along one axis."""

    axis: int
    length: int
    size: int
    stride: int
    pad: int
    number: int

    def starts(self) -> np.ndarray:
        """Where each window begins in the padded data."""
        return np.arange(self.number, dtype="int32") * self.stride

    def padded(self, data: Array, fill: float, length: int | None = None) -> Array:
        """``data`` padded in front, and padded or cut behind to ``length``: by default, to the last window's end."""
        if length is None:
            length = (self.number - 1) * self.stride + self.size
        widths = [(0, 0, 0)] * data.ndim
        widths[self.axis] = (self.pad, length - self.pad - self.length, 0)
        return data if not any(widths[self.axis]) else lax.pad(data, np.array(fill, data.dtype), widths)

    def slices(self, data: Array, fill: float) -> list[Array]:
        """For each position in a window, its value in all of the windows."""
        # Splitting the axis by the stride makes every slice contiguous, and its gradient a plain pad.
        rows = self.number + (self.size - 1) // self.stride
        data = self.padded(data, fill, rows * self.stride)
        data = data.reshape(*data.shape[: self.axis], rows, self.stride, *data.shape[self.axis + 1 :])
        before = (slice(None),) * self.axis
        offsets = (divmod(position, self.stride) for position in range(self.size))
        return [data[(*before, slice(row, row + self.number), phase)] for row, phase in offsets]

    def areas(self, count_include_pad: bool) -> np.ndarray:
        """What each window's sum is divided by. Overhang beyond the padding never counts."""
        low, high = (0, self.length + 2 * self.pad) if count_include_pad else (self.pad, self.length + self.pad)
        return np.maximum(np.minimum(self.starts() + self.size, high) - np.maximum(self.starts(), low), 1)


def _place_windows(axis: int, length: int, size: int, stride: int, pad: int, convention: str) -> _Windows:
    room = length + 2 * pad - size
    if isinstance(room, int) and room < 0 and convention != "same":  # an export may leave the length free
        raise ValueError(f"the kernel spans {size} on axis {axis}, where the padded input has only {length + 2 * pad}.")
    return _Windows(axis, length, size, stride, pad, (room + _overhang(size, stride, convention)) // stride + 1)


def _overhang(size: int, stride: int, convention: str) -> int:
    """How far beyond the padding the last window may reach."""
    return {"valid": 0, "full": stride - 1, "same": size - 1}[convention]


def _max_along(data: Array, windows: _Windows) -> Array:
    lowest = float(jnp.finfo(data.dtype).min)
    if windows.size <= _MOST_SLICES:
        return max_pool(data, (windows,))
    data, axis, starts = windows.padded(data, lowest), windows.axis, windows.starts()
    members = jnp.take(lax.stop_gradient(data), starts[:, None] + np.arange(windows.size), axis, mode="clip")
    winners = jnp.argmax(members, axis + 1) + starts.reshape(along(axis, data.ndim))
    return jnp.take_along_axis(data, winners, axis, mode="clip")


def _sum_along(data: Array, windows: _Windows) -> Array:
    if windows.number == 1:
        return windows.padded(data, 0).sum(windows.axis, keepdims=True)
    if windows.size <= _MOST_SLICES:
        return functools.reduce(lax.add, windows.slices(data, 0))
    sizes, strides = [1] * data.ndim, [1] * data.ndim
    sizes[windows.axis], strides[windows.axis] = windows.size, windows.stride
    return lax.reduce_window(windows.padded(data, 0), np.zeros((), data.dtype), lax.add, sizes, strides, "VALID")


def _average(data: Array, all_windows: list[_Windows], count_include_pad: bool) -> Array:
    total = functools.reduce(_sum_along, all_windows, data)
    for windows in all_windows:
        total /= windows.areas(count_include_pad).astype(total.dtype).reshape(along(windows.axis, total.ndim))
    return total


def _power_sum(data: Array, all_windows: list[_Windows], power: int) -> Array:
    if power == 1:
        return functools.reduce(_sum_along, all_windows, data)
    total = functools.reduce(_sum_along, all_windows, data**power)
    return root(total, jnp.sqrt if power == 2 else jnp.cbrt)


def _in_one_step(
    data: Array, all_windows: list[_Windows], convention: str, pool_type: str, power: int, count_include_pad: bool
) -> Array:
    """Any pooling as one ``reduce_window``, which an export can write as another runtime's own operator."""
    sizes, strides, padding = [1] * data.ndim, [1] * data.ndim, [(0, 0)] * data.ndim
    for axis, _, size, stride, pad, _ in all_windows:
        sizes[axis], strides[axis], padding[axis] = size, stride, (pad, pad + _overhang(size, stride, convention))

    def reduced(x: Array, start: float, combine: Any) -> Array:
        if all(isinstance(size, int) for size in sizes):
            return lax.reduce_window(x, start, combine, sizes, strides, padding)
        axes = [windows.axis for windows in all_windows]  # a global pool over free sizes, which no window can have
        return lax.expand_dims(lax.reduce(x, np.array(start, x.dtype), combine, axes), axes)

    if pool_type == "max":
        result = reduced(data, -np.inf, lax.max)
        may_be_empty = any(after and after >= size for (_, after), size in zip(padding, sizes, strict=True))
        return jnp.maximum(result, jnp.finfo(data.dtype).min) if may_be_empty else result
    total = reduced(widened(data) ** power, 0.0, lax.add)
    if pool_type != "avg":
        return total if power == 1 else root(total, jnp.sqrt if power == 2 else jnp.cbrt)
    area: Any = 1
    for axis, length, size, stride, pad, _ in all_windows:
        if padding[axis][1] == (pad if count_include_pad else 0):
            area *= size
        else:
            starts = lax.iota("int32", total.shape[axis]).reshape(along(axis, total.ndim)) * stride
            low, high = (0, length + 2 * pad) if count_include_pad else (pad, length + pad)
            area *= jnp.maximum(jnp.minimum(starts + size, high) - jnp.maximum(starts, low), 1)
    return total / jnp.asarray(area, total.dtype)


@operator()
def Pooling(
    data: Array,
    kernel: Shape = (),
    pool_type: str = "max",
    global_pool: bool = False,
    cudnn_off: Hint = None,
    pooling_convention: str = "valid",
    stride: Shape = (),
    pad: Shape = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: str | None = None,
) -> Array:
    """Reduce each window of ``data``, of shape ``(batch, channels, *space)`` unless ``layout`` puts channels last.

    ``pool_type`` is ``"max"`` (the first of tied values gets the gradient), ``"avg"``, ``"sum"`` or ``"lp"``, which is
    ``sum(x ** p_value) ** (1 / p_value)``. An average counts padding unless ``count_include_pad`` is False.

    A spatial axis of size ``n`` becomes ``(n + 2 * pad - kernel) / stride + 1``, rounded down by the ``"valid"``
    convention and up by ``"full"``; ``"same"`` gives ``ceil(n / stride)`` by padding only the end. ``global_pool``
    makes it 1, whatever the kernel.
    """
    one_of("pool_type", pool_type, ("max", "avg", "sum", "lp"))
    one_of("pooling_convention", pooling_convention, ("valid", "full", "same"))
    need_float(data)
    if global_pool and data.ndim - 2 not in LAYOUTS:
        raise ValueError(f"data must have a batch axis, a channel axis and one to three more, not {data.ndim} in all.")
    rank = data.ndim - 2 if global_pool else len(kernel_sizes(kernel))
    layout = resolve_layout(layout, rank)
    need_rank(data, len(layout), layout)
    axes = spatial_axes(layout)
    power = whole("p_value", p_value) if pool_type == "lp" else 1
    one_of("p_value", power, (1, 2, 3))
    counts_pad = count_include_pad is None or count_include_pad
    if global_pool:
        kernel, stride, pad = tuple(data.shape[axis] for axis in axes), (1,) * rank, (0,) * rank
    else:
        if not any(pad or ()):
            pad = ()  # MXNet's "same" asks for three zeros, whatever the rank
        elif pooling_convention == "same":
            raise ValueError(f"pooling_convention='same' chooses its own padding. Leave out pad={pad}.")
        stride, pad = per_axis("stride", stride, rank, 1), per_axis("pad", pad, rank, 0)
    if global_pool and not PORTABLE.value:
        data = lax.collapse(data, axes[0], axes[-1] + 1)
        length = data.shape[axes[0]]
        all_windows = [_Windows(axes[0], length, size=length, stride=1, pad=0, number=1)]
    else:
        convention = "valid" if global_pool else pooling_convention
        all_windows = [
            _place_windows(axis, data.shape[axis], kernel[i], stride[i], pad[i], convention)
            for i, axis in enumerate(axes)
        ]

    if PORTABLE.value:
        return _in_one_step(data, all_windows, convention, pool_type, power, counts_pad).astype(data.dtype)
    if pool_type == "max" and math.prod(windows.size for windows in all_windows) <= 9:
        result = max_pool(data, tuple(all_windows))
    elif pool_type == "max":
        # Last axis first, so that the winner of a tie is the first in row-major order.
        result = functools.reduce(_max_along, reversed(all_windows), data)
    elif pool_type == "avg":
        result = _average(widened(data), all_windows, counts_pad)
    else:
        result = _power_sum(widened(data), all_windows, power)
    return (jnp.expand_dims(result, axes[1:]) if global_pool else result).astype(data.dtype)
