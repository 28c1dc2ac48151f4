"""Operators that cut arrays into parts, and that build larger arrays from parts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from ._axes import axis_index, axis_indices, equal_shapes, positive
from ._numbers import convert
from ._registry import Array, Scalar, Shape, one_of, operator, same_dtype, same_shape


def _check_parts(parts: Sequence[Array]) -> None:
    if not parts:
        raise ValueError("it needs at least one array.")
    same_dtype(*parts)


@operator()
def tril(data: Array, k: int = 0) -> Array:
    """``(..., rows, columns)`` with zeros above diagonal ``k``. The main one is 0, and those above it are positive."""
    return jnp.tril(data, k)


@operator()
def triu(data: Array, k: int = 0) -> Array:
    """``(..., rows, columns)`` with zeros below diagonal ``k``."""
    return jnp.triu(data, k)


@operator("concat", "Concat")
def concat(*data: Array, dim: int = 1) -> Array:
    """The arrays joined along the axis ``dim``. Their other sizes must agree."""
    _check_parts(data)
    axis = axis_index(dim, data[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in data}) > 1:
        raise ValueError(f"the shapes may differ only along dim={dim}.")
    return jnp.concatenate(data, axis)


@operator(shapes=same_shape)
def stack(*data: Array, axis: int = 0) -> Array:
    """Arrays of one shape, joined along a new axis at position ``axis`` of the result."""
    _check_parts(data)
    equal_shapes(*data)
    return jnp.stack(data, axis_index(axis, data[0].ndim + 1))


def _cut(data: Array, sizes: list[int], axis: int, squeeze_axis: bool) -> Array | list[Array]:
    parts = list(lax.split(data, sizes, axis))
    if squeeze_axis:
        if any(size != 1 for size in sizes):
            raise ValueError(f"squeeze_axis needs parts of size 1 along axis {axis}, not {sizes}.")
        parts = [part.squeeze(axis) for part in parts]
    return parts[0] if len(parts) == 1 else parts


@operator("split", "SliceChannel")
def split(data: Array, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Array | list[Array]:
    """A list of ``num_outputs`` equal parts along ``axis``, or the array itself if there is one part.

    ``squeeze_axis`` drops that axis from the parts, where it must have size 1.
    """
    positive("the number of parts", num_outputs)
    axis = axis_index(axis, data.ndim)
    size, extra = divmod(data.shape[axis], num_outputs)
    if extra:
        raise ValueError(f"axis {axis}, of size {data.shape[axis]}, does not split into {num_outputs} equal parts.")
    return _cut(data, [size] * num_outputs, axis, squeeze_axis)


@operator()
def split_v2(
    ary: Array, indices_or_sections: int | tuple[int, ...], axis: int = 0, squeeze_axis: bool = False
) -> Array | list[Array]:
    """Like ``split``, given either the number of equal parts or the rising positions at which to cut."""
    if not isinstance(indices_or_sections, tuple):
        return split(ary, indices_or_sections, axis, squeeze_axis)
    axis = axis_index(axis, ary.ndim)
    sizes = [end - begin for begin, end in itertools.pairwise((0, *indices_or_sections, ary.shape[axis]))]
    if min(sizes) < 0:
        raise ValueError(f"the positions {indices_or_sections} must rise, from 0 to at most {ary.shape[axis]}.")
    return _cut(ary, sizes, axis, squeeze_axis)


@operator("slice", "crop")
def slice_(data: Array, begin: Shape | None = None, end: Shape | None = None, step: Shape | None = None) -> Array:
    """``data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]``. Any entry may be None."""
    begin, end = begin or (None,), end or (None,)
    step = step or (None,) * len(begin)
    if not len(begin) == len(end) == len(step) <= data.ndim:
        raise ValueError(f"begin, end and step must have one length, of at most {data.ndim}.")
    return data[tuple(map(slice, begin, end, step))]


@operator()
def slice_axis(data: Array, axis: int, begin: int | None = 0, end: int | None = None) -> Array:
    """The positions ``begin:end`` along ``axis``. They must lie within it, and select something."""
    axis = axis_index(axis, data.ndim)
    size = data.shape[axis]
    first, last = (bound + size if bound < 0 else bound for bound in (begin or 0, size if end is None else end))
    if size != 0 and not 0 <= first < last <= size:
        raise ValueError(f"begin={begin} and end={end} are not a range within axis {axis}, of size {size}.")
    return data[(slice(None),) * axis + (slice(first, last),)]


@operator()
def slice_like(data: Array, shape_like: Array, axes: Shape | None = None) -> Array:
    """The leading corner of ``data`` that is as large as ``shape_like`` along ``axes``, or along all axes."""
    if not axes and data.ndim != shape_like.ndim:
        raise ValueError("the inputs differ in their number of axes, so give the axes to cut.")
    limits = list(data.shape)
    for axis in axis_indices(axes or range(data.ndim), data.ndim):
        limits[axis] = shape_like.shape[axis_index(axis, shape_like.ndim)]
        if limits[axis] > data.shape[axis]:
            raise ValueError(f"shape_like is larger than data along axis {axis}.")
    return lax.slice(data, [0] * data.ndim, limits)


@operator("flip", "reverse", shapes=same_shape)
def flip(data: Array, axis: Shape) -> Array:
    """``data`` in reverse order along one axis or several."""
    return jnp.flip(data, axis_indices(axis, data.ndim))


@operator()
def tile(data: Array, reps: Shape) -> Array:
    """The whole of ``data`` repeated ``reps`` times along each axis. Both are aligned at the last axis."""
    if any(count < 0 for count in reps):
        raise ValueError(f"reps cannot be negative, as in {reps}.")
    return jnp.tile(data, reps)


@operator()
def repeat(data: Array, repeats: int, axis: int | None = None) -> Array:
    """Each element repeated ``repeats`` times along ``axis``. Without an axis the result is flat."""
    if not (isinstance(repeats, int) or jax.export.is_symbolic_dim(repeats)) or repeats < 0:
        raise ValueError(f"repeats must be an integer of at least 0, not {repeats!r}.")
    return jnp.repeat(data, repeats, None if axis is None else axis_index(axis, data.ndim))


@operator("pad", "Pad")
def pad(data: Array, mode: str, pad_width: Shape, constant_value: Scalar = 0) -> Array:
    """``data`` with a border.

    Args:
        mode: ``"constant"`` fills with ``constant_value``, ``"edge"`` repeats the outermost element, and
            ``"reflect"`` mirrors about it.
        pad_width: The widths before and after axis 0, then before and after axis 1, and so on.
    """
    one_of("mode", mode, ("constant", "edge", "reflect"))
    if len(pad_width) != 2 * data.ndim or min(pad_width, default=0) < 0:
        raise ValueError(f"pad_width needs two widths of at least 0 for each of the {data.ndim} axes, not {pad_width}.")
    widths = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    if mode == "constant":
        return lax.pad(data, convert(constant_value, data.dtype), [(*width, 0) for width in widths])
    return jnp.pad(data, widths, mode)


@operator()
def diag(data: Array, k: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A square matrix with the vector ``data`` on diagonal ``k``, or else that diagonal of ``data``.

    The diagonal is taken over ``axis1`` and ``axis2``, and becomes the last axis. Positive ``k`` is above the main one.
    """
    if data.ndim == 1:
        return jnp.diag(data, k)
    return jnp.diagonal(data, k, *axis_indices((axis1, axis2), data.ndim))
