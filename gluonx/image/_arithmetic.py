"""Arithmetic on images that is no operator of ``nd``, and that likewise compiles nothing in a data pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nd
from .._core import call_on_host, from_host, is_on_host
from .._dtypes import as_dtype
from ..nd import NDArray
from ..ops import Array, Operand, Operator, Scalar, Shape, colours, floating, rotated


def _on_arrays(function: Callable[..., Array]) -> Callable[..., NDArray]:
    """Turn an operator's function into a function on NDArrays."""
    return functools.partial(call_on_host, NDArray, Operator(function, [function.__name__], None, None, None))


@_on_arrays
def rotate(src: Array, degrees: Operand, zoom_in: bool, zoom_out: bool) -> Array:
    return rotated(src, degrees, zoom_in, zoom_out)


@_on_arrays
def jitter(src: Array, quality: str, factor: Scalar) -> Array:
    colours.need_colours(src)
    return getattr(colours, quality)(floating(src), factor)


@_on_arrays
def mix_channels(src: Array, matrix: Array) -> Array:
    if src.shape[-1] != 3:
        raise ValueError("src must be (height, width, 3).")
    return colours.mixed(floating(src), matrix)


@_on_arrays
def standardize(src: Array, mean: Operand, std: Operand) -> Array:
    return (floating(src) - mean) / std


@_on_arrays
def window(src: Array, rows: Shape, columns: Shape) -> Array:
    return src[slice(*rows), slice(*columns)]


def constant(values: Any, src: NDArray) -> NDArray:
    """Numbers as an array to combine with ``src``."""
    return values if isinstance(values, NDArray) else nd.array(values, src.context)


def cast(src: NDArray, dtype: Any) -> NDArray:
    """``src.astype(dtype)``."""
    if not is_on_host(src):
        return src.astype(dtype)
    with np.errstate(all="ignore"):
        return from_host(np.asarray(src).astype(as_dtype(dtype)), src)


def overwrite(src: NDArray, result: NDArray) -> NDArray:
    """Write ``result`` to ``src``, as MXNet's ``src *= factor`` does, unless integers would have to hold it."""
    if np.dtype(src.dtype).kind in "iub" or src.shape != result.shape:
        return result
    src._assign(result if result.dtype == src.dtype else cast(result, src.dtype))
    return src


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """``(src - mean) / std``, where both broadcast against ``(height, width, channels)`` and either may be None.

    A float image is changed in place, and an integer one gives a new float32 image.
    """
    mean, std = 0 if mean is None else mean, 1 if std is None else std
    if isinstance(src, np.ndarray):
        out = src if src.dtype.kind == "f" else None
        return np.divide(floating(src) - np.asarray(mean), np.asarray(std), out=out, dtype=floating(src).dtype)
    require_array(src)
    return overwrite(src, standardize(src, constant(mean, src), constant(std, src)))


def require_array(src: Any) -> None:
    """Refuse an image that is not an NDArray."""
    if not isinstance(src, NDArray):
        raise TypeError(f"The image must be an NDArray, not {type(src).__name__}. Convert it with nd.array().")
