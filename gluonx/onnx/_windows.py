"""Rules for convolutions and pooling. ONNX has their arrays as ``(batch, channels, *space)``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from ._graph import Graph, Value, is_number
from ._walk import Refused, compute, result_of, rule


def _padded(g: Graph, x: Value, fill: float, widths: Sequence[Any]) -> Value:
    """``x`` padded by ``widths`` on its axes of space."""
    return compute(g, lambda x: lax.pad(x, np.array(fill, x.dtype), [(0, 0, 0)] * 2 + list(widths)), x)


def _pads(padding: Sequence[tuple[Any, Any]]) -> list[int]:
    return [int(pair[end]) for end in (0, 1) for pair in padding]


@rule("conv_general_dilated")
def _convolution(g: Graph, eqn: Any, x: Value, weight: Value) -> Value:
    if eqn.params["batch_group_count"] != 1:
        raise Refused("with groups of samples")
    numbers, padding, result = eqn.params["dimension_numbers"], eqn.params["padding"], result_of(eqn)
    strides, gaps, dilations = (list(eqn.params[key]) for key in ("window_strides", "lhs_dilation", "rhs_dilation"))
    x = g.transpose(g.cast(x, result.dtype), numbers.lhs_spec)
    weight = g.transpose(g.cast(weight, result.dtype), numbers.rhs_spec)
    kernel, groups = weight.shape[2:], eqn.params["feature_group_count"]
    if not kernel or not all(map(is_number, kernel)):
        raise Refused("without a kernel of a fixed size")
    common = {"kernel_shape": list(kernel), "dilations": dilations, "group": groups}
    is_fixed = all(is_number(width) for pair in padding for width in pair)
    if is_fixed and max(gaps) > 1 and max(strides) == 1:
        reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
        crops = [(span - low, span - high) for span, (low, high) in zip(reach, padding, strict=True)]
        weight = compute(g, lambda weight: _for_transposed(weight, groups), weight)
        y = g.op("ConvTranspose", x, weight, strides=gaps, pads=[max(crop, 0) for crop in _pads(crops)], **common)
        if min(_pads(crops)) < 0:  # no input reaches these places
            y = g.op("Pad", y, [max(-crop, 0) for crop in _pads([(0, 0), (0, 0), *crops])])
    else:
        if not is_fixed or max(gaps) > 1 or min(_pads(padding)) < 0:
            x = _padded(g, x, 0, [(*pair, gap - 1) for pair, gap in zip(padding, gaps, strict=True)])
            padding = [(0, 0)] * len(kernel)
        y = g.op("Conv", x, weight, strides=strides, pads=_pads(padding), **common)
    return g.transpose(y, np.argsort(numbers.out_spec).tolist())


def _for_transposed(weight: Any, groups: int) -> Any:
    """``(outputs, inputs / groups, *kernel)`` as ``(inputs, outputs / groups, *kernel)``, with the kernel reversed."""
    split = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    return jnp.flip(lax.collapse(split, 0, 2), range(2, weight.ndim))


@rule("reduce_window_max", "reduce_window_sum")
def _pool(g: Graph, eqn: Any, x: Value) -> Value:
    if any(gap != 1 for gap in (*eqn.params["base_dilation"], *eqn.params["window_dilation"])):
        raise Refused("with a dilation")
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise Refused("on integers")
    windows = list(zip(*(eqn.params[key] for key in ("window_dimensions", "window_strides", "padding")), strict=True))
    still = [axis for axis, window in enumerate(windows) if window == (1, 1, (0, 0))][:2]
    space = [axis for axis in range(len(windows)) if axis not in still]
    if not space:
        return x
    if len(space) > 3:
        raise Refused("over more than three axes")
    x = g.transpose(x, still + space)
    x = g.reshape(x, (1,) * (2 - len(still)) + x.shape)
    kernel, strides, padding = map(list, zip(*(windows[axis] for axis in space), strict=True))
    is_max = eqn.primitive.name == "reduce_window_max"
    if not all(map(is_number, kernel)):
        raise Refused("with a window of a free size")
    # A runtime takes only padding that is narrower than the window.
    if not all(is_number(n) and 0 <= n < size for size, pair in zip(kernel, padding, strict=True) for n in pair):
        x, padding = _padded(g, x, -np.inf if is_max else 0, [(*pair, 0) for pair in padding]), [(0, 0)] * len(space)
    if tuple(kernel) == x.shape[2:] and not any(_pads(padding)):
        y = g.op("GlobalMaxPool" if is_max else "GlobalAveragePool", x)
    else:
        op, counting = ("MaxPool", {}) if is_max else ("AveragePool", {"count_include_pad": 1})
        y = g.op(op, x, kernel_shape=kernel, strides=strides, pads=_pads(padding), **counting)
    y = y if is_max else g.op("Mul", y, g.constant(math.prod(kernel), x.dtype))
    y = y if len(still) == 2 else g.reshape(y, [result_of(eqn).shape[axis] for axis in still + space])
    return g.transpose(y, np.argsort(still + space).tolist())
