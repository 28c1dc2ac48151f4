"""Operators that give the same elements another shape or order of axes, or spread them over a larger one."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np

from ._axes import at_least_1d, axis_index, axis_indices, positive
from ._registry import Array, DType, Shape, operator

_INT64 = np.dtype("int64")


def _split_size(size: int, parts: list[int]) -> list[int]:
    if len(parts) == 2 and parts.count(-1) == 1 and (known := -math.prod(parts)) > 0:
        parts = [size // known if part == -1 else part for part in parts]
    if len(parts) != 2 or any(part < 0 for part in parts) or math.prod(parts) != size:
        raise ValueError(f"-4 must be followed by two sizes whose product is {size}, not by {parts}.")
    return parts


def _expand_codes(sizes: list[int], codes: list[int]) -> list[int]:
    """The sizes that ``codes`` stand for, with -1 left in place. It empties ``codes``."""
    result = []
    while codes:
        code = codes.pop(0)
        used = {-2: len(sizes), -3: 2}.get(code, 1)
        taken, sizes = sizes[:used], sizes[used:]
        if code in (0, -3, -4) and len(taken) < used:
            raise ValueError(f"the input has no axis left for the code {code}.")
        if code in (0, -2):
            result += taken
        elif code == -3:
            result.append(math.prod(taken))
        elif code == -4:
            result += _split_size(taken[0], codes[:2])
            del codes[:2]
        else:
            result.append(code)
    return result


def resolve_shape(current: Shape, target: Shape, reverse: bool = False) -> Shape:
    """The shape that ``target``, with the special codes of ``reshape``, gives an array of shape ``current``."""
    order = -1 if reverse else 1
    try:
        if any(isinstance(code, float) or code < -4 for code in target):
            raise ValueError("sizes must be positive integers, or the codes 0 to -4.")
        result = _expand_codes(list(current[::order]), list(target[::order]))[::order]
        size = math.prod(current)
        if result.count(-1) > 1:
            raise ValueError("only one size may be -1.")
        if -1 in result:
            known = -math.prod(result)
            result[result.index(-1)] = size // known if known != 0 else 0
        if math.prod(result) != size:
            raise ValueError(f"{size} elements do not fill it exactly.")
    except ValueError as error:
        raise ValueError(f"cannot reshape {tuple(current)} to {tuple(target)}: {error}") from None
    return tuple(result)


@operator("reshape", "Reshape")
def reshape(
    data: Array,
    shape: Shape | None = None,
    reverse: bool = False,
    target_shape: Shape | None = None,
    keep_highest: bool = False,
) -> Array:
    """The elements of ``data`` in a new shape.

    Args:
        shape: Sizes and codes, matched with the input's axes in order. 0 keeps a size, -1 takes what is left over,
            -2 keeps all further axes, -3 merges two, and -4 splits one into the two sizes that follow.
        reverse: Match from the last axis back.
        target_shape: The older form of ``shape``, in which 0 takes what is left over.
        keep_highest: With ``target_shape``, keep the size of axis 0.
    """
    if target_shape and not shape:
        shape = tuple(size or -1 for size in target_shape)
        shape = (0, *shape[1:]) if keep_highest else shape
    if shape is None:
        raise ValueError("it needs a shape.")
    return data.reshape(resolve_shape(data.shape, shape, reverse))


@operator()
def reshape_like(
    lhs: Array,
    rhs: Array,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Array:
    """``lhs`` with its axes ``lhs_begin:lhs_end`` reshaped to ``rhs.shape[rhs_begin:rhs_end]``; by default, all."""
    shape = list(lhs.shape)
    shape[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    if math.prod(shape) != lhs.size:
        raise ValueError(f"{lhs.size} elements do not fill the shape {tuple(shape)} exactly.")
    return lhs.reshape(shape)


@operator("flatten", "Flatten")
def flatten(data: Array) -> Array:
    """``(N, d1, ..., dk)`` as ``(N, d1 * ... * dk)``."""
    return data.reshape(math.prod(data.shape[:1]), math.prod(data.shape[1:]))


@operator()
def expand_dims(data: Array, axis: int) -> Array:
    """``data`` with a new axis of size 1 at position ``axis`` of the result."""
    return jnp.expand_dims(data, axis_index(axis, data.ndim + 1))


@operator()
def squeeze(data: Array, axis: Shape | None = None) -> Array:
    """``data`` without the given axes of size 1, or without all such. One element alone has shape ``(1,)``."""
    return at_least_1d(jnp.squeeze(data, None if axis is None else axis_indices(axis, data.ndim)))


@operator()
def transpose(data: Array, axes: Shape | None = None) -> Array:
    """``data`` with its axes in the order ``axes``, or reversed."""
    if axes and len(axes) != data.ndim:
        raise ValueError(f"axes must list each of the {data.ndim} axes once, not {axes}.")
    return jnp.transpose(data, axis_indices(axes, data.ndim) if axes else None)


@operator("swapaxes", "SwapAxis")
def swapaxes(data: Array, dim1: int = 0, dim2: int = 0) -> Array:
    """``data`` with two axes exchanged."""
    return jnp.swapaxes(data, axis_index(dim1, data.ndim), axis_index(dim2, data.ndim))


@operator()
def moveaxis(tensor: Array, source: Shape, destination: Shape) -> Array:
    """``tensor`` with the axes ``source`` moved to ``destination``, and the others in their old order."""
    return jnp.moveaxis(tensor, axis_indices(source, tensor.ndim), axis_indices(destination, tensor.ndim))


def _broadcast(data: Array, shape: Shape | list[int]) -> Array:
    aligned = zip(reversed(data.shape), reversed(shape), strict=False)
    if len(shape) < data.ndim or any(old not in (1, new) or new < 0 for old, new in aligned):
        raise ValueError(f"cannot broadcast to {tuple(shape)}: only axes of size 1 can grow.")
    return jnp.broadcast_to(data, shape)


def _broadcast_axes(data: Array, axes: Shape, sizes: Shape) -> Array:
    if len(axes) != len(sizes):
        raise ValueError(f"the {len(axes)} axes to broadcast need as many sizes, not {len(sizes)}.")
    grown = dict(zip(axis_indices(axes, data.ndim), sizes, strict=True))
    return _broadcast(data, [grown.get(axis, size) for axis, size in enumerate(data.shape)])


@operator()
def broadcast_to(data: Array, shape: Shape) -> Array:
    """``data`` repeated along its axes of size 1 to fill ``shape``, in which 0 keeps a size."""
    current = (1,) * (len(shape) - data.ndim) + data.shape
    return _broadcast(data, [new or old for old, new in zip(current, shape, strict=False)])


@operator("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Array, axis: Shape = (), size: Shape = ()) -> Array:
    """``data`` with each given ``axis`` grown from 1 to the matching ``size``."""
    return _broadcast_axes(data, axis, size)


@operator()
def broadcast_like(lhs: Array, rhs: Array, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None) -> Array:
    """``lhs`` broadcast to the shape of ``rhs``, or only its ``lhs_axes`` to the sizes of the ``rhs_axes``."""
    if lhs_axes is None and rhs_axes is None:
        return _broadcast(lhs, rhs.shape)
    if not lhs_axes or not rhs_axes:
        raise ValueError("give at least one axis in both lhs_axes and rhs_axes, or leave both out.")
    return _broadcast_axes(lhs, lhs_axes, tuple(rhs.shape[axis_index(axis, rhs.ndim)] for axis in rhs_axes))


def _image_sizes(data: Array, block_size: int) -> Shape:
    positive("block_size", block_size)
    if data.ndim != 4:
        raise ValueError("data must have the shape (batch, channels, height, width).")
    return data.shape


@operator()
def depth_to_space(data: Array, block_size: int) -> Array:
    """``(N, b * b * C, H, W)`` as ``(N, C, H * b, W * b)``, where ``b`` is ``block_size``."""
    batch, channels, height, width = _image_sizes(data, block_size)
    depth, extra = divmod(channels, block_size**2)
    if extra:
        raise ValueError(f"the {channels} channels must be a multiple of block_size squared, {block_size**2}.")
    blocks = data.reshape(batch, block_size, block_size, depth, height, width)
    return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(batch, depth, height * block_size, width * block_size)


@operator()
def space_to_depth(data: Array, block_size: int) -> Array:
    """``(N, C, H * b, W * b)`` as ``(N, b * b * C, H, W)``, where ``b`` is ``block_size``."""
    batch, channels, height, width = _image_sizes(data, block_size)
    if height % block_size or width % block_size:
        raise ValueError(f"the height and width must be multiples of block_size, {block_size}.")
    rows, columns = height // block_size, width // block_size
    blocks = data.reshape(batch, channels, rows, block_size, columns, block_size)
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(batch, channels * block_size**2, rows, columns)


@operator()
def shape_array(data: Array, *, dtype: DType = _INT64) -> Array:
    """The shape of ``data`` as a vector."""
    return jnp.array(data.shape, dtype)


@operator()
def size_array(data: Array, *, dtype: DType = _INT64) -> Array:
    """The number of elements of ``data``, with shape ``(1,)``."""
    return jnp.array([data.size], dtype)
