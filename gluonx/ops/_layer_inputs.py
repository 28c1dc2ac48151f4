"""Checks and conversions that the neural-network operators share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from .._dtypes import FLOAT32, FLOATS
from ._registry import Array, Shape, ShapeRule, one_of

# By the number of spatial axes: channels first, then channels last.
LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def from_data(rule: Callable[[Shape, Mapping[str, Any]], Mapping[str, Shape]]) -> ShapeRule:
    """A shape rule made from one that needs only the shape of ``data``."""
    return lambda known, static: rule(known["data"], static) if "data" in known else {}


def need_float(data: Array) -> None:
    """Refuse integers and booleans."""
    if data.dtype not in FLOATS:
        raise ValueError(f"data must be floating point, not {data.dtype}. Convert it with astype('float32').")


def widened(data: Array) -> Array:
    """Floating-point ``data`` in at least float32, since long sums overflow or stall in 16 bits."""
    need_float(data)
    return data.astype(jnp.promote_types(data.dtype, FLOAT32))


def need_rank(data: Array, rank: int, axes: str) -> None:
    """Refuse data that does not have the ``rank`` axes described by ``axes``."""
    if data.ndim != rank:
        raise ValueError(f"data must have {rank} axes ({axes}), not {data.ndim}.")


def need_shape(name: str, array: Array, shape: Shape) -> None:
    """Refuse a parameter that does not fit the data."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape} for this input, not {array.shape}.")


def need_input_size(what: str, expected: int, got: int) -> None:
    """Refuse data that has not as many channels or features as the parameters were made for."""
    if expected != got:
        raise ValueError(f"expected an input with {expected} {what}, as its parameters have, but got {got}.")


def need_axes(name: str, array: Array, *sizes: int | str) -> None:
    """Refuse an array of another shape. A string names an axis that may have any size."""
    fixed = [(size, got) for size, got in zip(sizes, array.shape, strict=False) if not isinstance(size, str)]
    if array.ndim != len(sizes) or any(size != got for size, got in fixed):
        raise ValueError(f"{name} must have shape ({', '.join(map(str, sizes))}), not {array.shape}.")


def need_if(name: str, array: Array | None, needed: bool, setting: str) -> None:
    """Refuse an optional array unless it is present exactly when ``setting`` makes it ``needed``."""
    if needed and array is None:
        raise ValueError(f"{name} is missing. Pass it, or change {setting}.")
    if not needed and array is not None:
        raise ValueError(f"{name} was passed but would be ignored. Leave it out, or change {setting}.")


def along(axis: int, rank: int) -> Shape:
    """The shape that lays a vector along ``axis``, for broadcasting."""
    return tuple(-1 if i == axis else 1 for i in range(rank))


def whole(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an int, which must be at least ``least``."""
    if not isinstance(value, (int, np.integer)) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}.")
    return int(value)


def per_axis(name: str, sizes: Shape | None, rank: int, least: int) -> Shape:
    """One size for each of ``rank`` spatial axes. Giving none means ``least`` on all of them."""
    if not sizes:
        return (least,) * rank
    if len(sizes) != rank:
        raise ValueError(f"{name} needs one size for each of the {rank} spatial axes, not {sizes}.")
    return tuple(whole(f"each size in {name}", size, least) for size in sizes)


def kernel_sizes(kernel: Shape | None) -> Shape:
    """A checked window, whose length is the number of spatial axes."""
    if not kernel or len(kernel) not in LAYOUTS:
        raise ValueError(f"kernel must give one, two or three sizes, not {kernel!r}.")
    return per_axis("kernel", kernel, len(kernel), 1)


def resolve_layout(layout: str | None, rank: int) -> str:
    """The layout of data with ``rank`` spatial axes; channels come first by default."""
    if layout is None:
        return LAYOUTS[rank][0]
    one_of("layout", layout, LAYOUTS[rank])
    return layout


def spatial_axes(layout: str) -> list[int]:
    """The positions of the axes that are neither batch nor channel."""
    return [axis for axis, letter in enumerate(layout) if letter not in "NC"]
