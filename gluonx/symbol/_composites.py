"""Operators that MXNet's graphs lack, written with those that they have."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._attention import cached_attention, dot_product_attention, rotary_embedding, write_cache


def _moveaxis(tensor: Any, source: Any, destination: Any) -> Any:
    # Each axis of this empty array has its position as its size.
    return tensor.transpose(np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape)


def _matmul(lhs: Any, rhs: Any) -> Any:
    if rhs.ndim <= 2:
        return lhs._apply("dot", (lhs, rhs), {})
    if lhs.ndim == 1:
        return _matmul(lhs.expand_dims(0), rhs).squeeze(axis=-2)
    rank = max(lhs.ndim, rhs.ndim)
    while min(lhs.ndim, rhs.ndim) < rank:
        lhs, rhs = (x.expand_dims(0) if x.ndim < rank else x for x in (lhs, rhs))
    corners = [x.slice_axis(-2, 0, 1).slice_axis(-1, 0, 1).zeros_like() for x in (lhs, rhs)]
    return lhs._apply("batch_dot", (lhs + corners[1], rhs + corners[0]), {})  # adding zeros broadcasts the batch axes


def _triangle(data: Any, k: int, is_lower: bool) -> Any:
    rows, columns = (data._apply("contrib.arange_like", (data.astype("float32"),), {"axis": i}) for i in (-2, -1))
    above = columns.expand_dims(0) - rows.expand_dims(1) - k
    kept = (above <= 0 if is_lower else above >= 0) + data.astype("float32").zeros_like()
    return data._apply("where", (kept, data, data.zeros_like()), {})


def _rms_norm(data: Any, gamma: Any, axis: int = -1, eps: float = 1e-5) -> Any:
    wide, scale = data.astype("float32"), gamma.astype("float32")
    for _ in range(-1 - axis if axis < 0 else data.ndim - 1 - axis):
        scale = scale.expand_dims(-1)
    result = wide * (wide.square().mean(axis=axis, keepdims=True) + eps).rsqrt() * scale
    return result.astype(getattr(data, "dtype", "float32"))


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "RMSNorm": _rms_norm,
    "contrib.cached_attention": cached_attention,
    "contrib.dot_product_attention": dot_product_attention,
    "contrib.gelu_tanh": lambda data: data * 0.5 * (1 + ((data + 0.044715 * data**3) * (2 / np.pi) ** 0.5).tanh()),
    "contrib.isfinite": lambda data: abs(data) < np.inf,
    "contrib.isinf": lambda data: abs(data) == np.inf,
    "contrib.isnan": lambda data: data != data,
    "contrib.rotary_embedding": rotary_embedding,
    "contrib.write_cache": write_cache,
    "matmul": _matmul,
    "moveaxis": _moveaxis,
    "tril": lambda data, k=0: _triangle(data, k, True),
    "triu": lambda data, k=0: _triangle(data, k, False),
}
_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "gelu": lambda data, act_type: data._apply("LeakyReLU", (data,), {"act_type": act_type}),
    "silu": lambda data, act_type: data * data.sigmoid(),
}


def composite_for(path: str, arguments: Mapping[str, Any]) -> Callable[..., Any] | None:
    """The function that writes this call of an operator, if one node cannot."""
    return _ACTIVATIONS.get(arguments.get("act_type", "")) if path == "Activation" else _COMPOSITES.get(path)
