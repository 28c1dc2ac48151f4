"""Initializers that draw nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._base import Initializer, alias, bilinear_kernel, fill, register, to_numpy

if TYPE_CHECKING:
    from ..nd import NDArray


@alias("zero", "zeros")
class Zero(Initializer):
    """Fills with 0."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, 0)


@alias("one", "ones")
class One(Initializer):
    """Fills with 1."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, 1)


@register
class Constant(Initializer):
    """Fills with ``value``: a number, or a list or array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: NDArray) -> None:
        value = to_numpy(self.value)
        try:
            fill(arr, value)
        except ValueError as error:
            raise ValueError(f"Constant cannot fill '{name}' of shape {arr.shape}: {error}") from None


@register
class Bilinear(Initializer):
    """Fills each ``(height, width)`` kernel of a 4-D weight so that a transposed convolution interpolates linearly."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill(arr, bilinear_kernel(name, arr.shape))


@register
class LSTMBias(Initializer):
    """Fills an LSTM bias of shape ``(4 * hidden,)`` with 0, and its forget gate's quarter with ``forget_bias``."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        hidden = arr.shape[0] // 4
        bias = np.zeros(arr.shape)
        bias[hidden : 2 * hidden] = self.forget_bias
        fill(arr, bias)
