"""The fully connected layer."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from jax import lax

from ._layer_inputs import from_data, need_if, need_input_size, need_shape, whole
from ._registry import Array, Shape, operator, same_dtype


def _shapes(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    if not data:
        raise ValueError("data must have at least one axis.")
    units = whole("num_hidden", static["num_hidden"])
    weight = {"weight": (units, math.prod(data[1:]) if static["flatten"] else data[-1])}
    return weight if static.get("no_bias") else {**weight, "bias": (units,)}


@operator(shapes=from_data(_shapes))
def FullyConnected(
    data: Array,
    weight: Array,
    bias: Array | None = None,
    num_hidden: int | None = None,
    no_bias: bool = False,
    flatten: bool = True,
) -> Array:
    """``data @ weight.T + bias``, with ``weight`` of shape ``(num_hidden, features)``.

    With ``flatten``, all axes after the first are features and the result is ``(batch, num_hidden)``. Without it, the
    last axis holds the features and the others are kept.
    """
    need_if("bias", bias, not no_bias, f"no_bias={no_bias}")
    same_dtype(data, weight, bias)
    shapes = _shapes(data.shape, {"num_hidden": num_hidden, "flatten": flatten})
    if weight.ndim == 2:
        need_input_size("features", weight.shape[1], shapes["weight"][1])
    need_shape("weight", weight, shapes["weight"])
    if flatten:
        data = data.reshape(data.shape[0], weight.shape[1])
    # Transposing the weight would make backward keep a copy of it.
    product = lax.dot_general(data, weight, (((data.ndim - 1,), (1,)), ((), ())))
    if bias is None:
        return product
    if bias.shape != (num_hidden, 1):  # MXNet takes a column too
        need_shape("bias", bias, shapes["bias"])
    return product + bias.reshape((1,) * (data.ndim - 1) + (-1,))
