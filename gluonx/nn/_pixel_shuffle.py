"""Upsampling by moving channels into space (Shi et al. 2016)."""

from __future__ import annotations

import math
from typing import Any

from .._errors import OperatorError
from ..block import HybridBlock
from ..nd import NDArray
from ._arguments import Sizes, window


class _PixelShuffle(HybridBlock):
    def __init__(self, factor: Sizes, rank: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._factors = window(self, "factor", factor, rank)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        factors, rank = self._factors, len(self._factors)
        if isinstance(x, NDArray) and (x.ndim != rank + 2 or x.shape[1] % math.prod(factors)):
            raise OperatorError(
                f"the input must have {rank + 2} axes and a multiple of {math.prod(factors)} channels, not {x.shape}."
            )
        # One axis at a time, since MXNet transposes at most six. The factors still to go stay among the channels.
        for axis, factor in reversed(list(enumerate(factors, 2))):
            x = F.reshape(x, (0, -4, -1, factor, -2))
            x = F.transpose(x, (0, 1, *range(3, axis + 2), 2, *range(axis + 2, rank + 3)))
            x = F.reshape(x, (*(0,) * axis, -3, -2))
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if len(self._factors) > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Turns ``(batch, channels * factor, width)`` into ``(batch, channels, width * factor)``."""

    def __init__(self, factor: int, **kwargs: Any) -> None:
        super().__init__(factor, 1, **kwargs)


class PixelShuffle2D(_PixelShuffle):
    """Turns ``(batch, channels * f * g, height, width)`` into ``(batch, channels, height * f, width * g)``.

    ``factor`` is ``(f, g)``, or one number for both.
    """

    def __init__(self, factor: Sizes, **kwargs: Any) -> None:
        super().__init__(factor, 2, **kwargs)


class PixelShuffle3D(_PixelShuffle):
    """``PixelShuffle2D`` for ``(batch, channels, depth, height, width)``, with one factor or three."""

    def __init__(self, factor: Sizes, **kwargs: Any) -> None:
        super().__init__(factor, 3, **kwargs)
