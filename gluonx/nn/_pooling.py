"""Pooling layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._errors import UsageError
from ..block import HybridBlock
from ..ops import resolve_layout
from ._arguments import Sizes, checking, sizes, window


class _Pooling(HybridBlock):
    """Pooling over ``len(pool_size)`` axes. Each call passes ``_kwargs`` to the operator."""

    def __init__(
        self,
        pool_size: Sequence[int],
        strides: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str,
        count_include_pad: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        rank = len(pool_size)
        with checking(self, UsageError):
            layout = resolve_layout(layout, rank)
        with checking(self):
            self._kwargs: dict[str, Any] = {
                "kernel": tuple(pool_size),
                "stride": sizes("strides", pool_size if strides is None else strides, rank, 1),
                "pad": sizes("padding", padding, rank, 0),
                "global_pool": global_pool,
                "pool_type": pool_type,
                "layout": layout,
                "pooling_convention": "full" if ceil_mode else "valid",
            }
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return (
            "{0}(size={kernel}, stride={stride}, padding={pad}, ceil_mode={1}, global_pool={global_pool}, "
            "pool_type={pool_type}, layout={layout})"
        ).format(type(self).__name__, self._kwargs["pooling_convention"] == "full", **self._kwargs)


class MaxPool1D(_Pooling):
    """``MaxPool2D`` for ``(batch, channels, width)``, or with channels last in ``"NWC"``."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 1)
        super().__init__(kernel, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class MaxPool2D(_Pooling):
    """The maximum of each window of ``(batch, channels, height, width)``. The first of tied values gets the gradient.

    A spatial axis of size ``n`` becomes ``(n + 2 * padding - pool_size) / strides + 1``, rounded down.

    Args:
        pool_size: One number for all spatial axes or one for each, as are the next two.
        strides: The step between windows. None means ``pool_size``.
        padding: How far windows may reach beyond each side.
        layout: ``"NHWC"`` puts the channels last.
        ceil_mode: Round the size up instead, keeping a last window that overhangs the padding.
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 2)
        super().__init__(kernel, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class MaxPool3D(_Pooling):
    """``MaxPool2D`` for ``(batch, channels, depth, height, width)``, or with channels last in ``"NDHWC"``."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 3)
        super().__init__(kernel, strides, padding, ceil_mode, False, "max", layout, **kwargs)


class AvgPool1D(_Pooling):
    """``AvgPool2D`` for ``(batch, channels, width)``, or with channels last in ``"NWC"``."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 1)
        super().__init__(kernel, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool2D(_Pooling):
    """The mean of each window of ``(batch, channels, height, width)``, with the arguments and sizes of ``MaxPool2D``.

    Padding counts as zeros, unless ``count_include_pad`` is false. The overhang from ``ceil_mode`` never counts.
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 2)
        super().__init__(kernel, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class AvgPool3D(_Pooling):
    """``AvgPool2D`` for ``(batch, channels, depth, height, width)``, or with channels last in ``"NDHWC"``."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        kernel = window(self, "pool_size", pool_size, 3)
        super().__init__(kernel, strides, padding, ceil_mode, False, "avg", layout, count_include_pad, **kwargs)


class GlobalMaxPool1D(_Pooling):
    """Each channel's maximum: ``(batch, channels, width)`` becomes ``(batch, channels, 1)``."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__((1,), None, 0, True, True, "max", layout, **kwargs)


class GlobalMaxPool2D(_Pooling):
    """Each channel's maximum: ``(batch, channels, height, width)`` becomes ``(batch, channels, 1, 1)``."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__((1, 1), None, 0, True, True, "max", layout, **kwargs)


class GlobalMaxPool3D(_Pooling):
    """Each channel's maximum: ``(batch, channels, depth, height, width)`` becomes ``(batch, channels, 1, 1, 1)``."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__((1, 1, 1), None, 0, True, True, "max", layout, **kwargs)


class GlobalAvgPool1D(_Pooling):
    """Each channel's mean: ``(batch, channels, width)`` becomes ``(batch, channels, 1)``."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__((1,), None, 0, True, True, "avg", layout, **kwargs)


class GlobalAvgPool2D(_Pooling):
    """Each channel's mean: ``(batch, channels, height, width)`` becomes ``(batch, channels, 1, 1)``."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__((1, 1), None, 0, True, True, "avg", layout, **kwargs)


class GlobalAvgPool3D(_Pooling):
    """Each channel's mean: ``(batch, channels, depth, height, width)`` becomes ``(batch, channels, 1, 1, 1)``."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__((1, 1, 1), None, 0, True, True, "avg", layout, **kwargs)
