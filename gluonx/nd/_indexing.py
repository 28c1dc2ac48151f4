"""Reading and writing ``array[key]``. Positions are operands, so a loop over rows compiles once."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._core import (
    BaseArray,
    Kernel,
    active_trace,
    apply,
    apply_in_place,
    apply_one,
    as_number,
    check_values,
    fit_numbers,
    is_large,
    is_recording,
    off_mesh,
    simple_kernel,
    upload,
)
from .._dtypes import WIDE
from .._errors import OperatorError
from ..ops import Fault, outside


class Region(NamedTuple):
    """What a key of integers and slices selects, apart from where it starts."""

    counts: tuple[int, ...]
    steps: tuple[int, ...]
    moved: tuple[int, ...]  # the axes whose start is an operand
    shape: tuple[int, ...]

    def corner(self, starts: Sequence[jax.Array]) -> list[jax.Array]:
        given = dict(zip(self.moved, starts, strict=True))
        return [jnp.int32(given.get(axis, 0)) for axis in range(len(self.counts))]

    @property
    def extents(self) -> list[int]:
        return [max(0, (count - 1) * abs(step) + 1) for count, step in zip(self.counts, self.steps, strict=True)]

    @property
    def strides(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, step) for step in self.steps)


def _position(index: Any, axis: int, size: int) -> int:
    position = operator.index(index)
    if not -size <= position < size:
        raise IndexError(f"Index {position} is out of range for axis {axis}, whose size is {size}.")
    return position % size


def _is_basic(index: Any) -> bool:
    return index is None or isinstance(index, (int, np.integer, slice))


def _is_mask(item: Any) -> bool:
    return not _is_basic(item) and item is not Ellipsis and item.dtype == np.bool_


def _item(item: Any) -> Any:
    if isinstance(item, (list, tuple, range)):
        return np.array([np.asarray(x).item() if isinstance(x, BaseArray) else x for x in item])
    if isinstance(item, (BaseArray, np.ndarray, jax.Array)) or item is Ellipsis or _is_basic(item):
        return item
    raise IndexError(f"Cannot index with {item!r}. Use integers, slices, lists, arrays, None or `...`.")


def _expand(key: Any, shape: tuple[int, ...]) -> list[Any]:
    """The key as a list with an item for every axis, and with masks turned into positions."""
    given = list(map(_item, key if isinstance(key, tuple) else (key,)))
    spare = len(shape) - sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in given)
    dots = [position for position, item in enumerate(given) if item is Ellipsis]
    if spare < 0 or len(dots) > 1:
        raise IndexError(f"The key has too many indices, or more than one `...`, for an array of shape {shape}.")
    at = dots[0] if dots else len(given)
    given[at : at + 1] = [slice(None)] * spare
    items: list[Any] = []
    for item in given:
        if not _is_mask(item):
            items.append(item)
            continue
        axis = sum(earlier is not None for earlier in items)
        if not item.ndim or item.shape != shape[axis : axis + item.ndim]:
            raise IndexError(
                f"A mask of shape {item.shape} does not fit an array of shape {shape} from axis {axis} on. "
                "It needs one truth value for each position on the axes that it covers."
            )
        items += np.nonzero(np.asarray(item))
    return items


def _region(items: Sequence[Any], shape: tuple[int, ...], fewest_axes: int) -> tuple[Region, list[int], int | None]:
    """The region, the starts of its moved axes, and its flat offset if it is contiguous."""
    ranges: list[range] = []
    result = []
    for item in items:
        axis = len(ranges)
        if item is None:
            result.append(1)
        elif isinstance(item, slice):
            ranges.append(range(*item.indices(shape[axis])))
            result.append(len(ranges[-1]))
        else:
            position = _position(item, axis, shape[axis])
            ranges.append(range(position, position + 1))
    counts = tuple(map(len, ranges))
    steps = tuple(span.step if len(span) > 1 else 1 for span in ranges)
    lows = [min(span[0], span[-1]) if span else 0 for span in ranges]
    moved = tuple(axis for axis, size in enumerate(shape) if counts[axis] != size)
    first_wide = next((axis for axis, count in enumerate(counts) if count != 1), len(shape))
    contiguous = all(step == 1 for step in steps) and all(axis <= first_wide for axis in moved) and all(counts)
    offset = sum(low * math.prod(shape[axis + 1 :]) for axis, low in enumerate(lows)) if contiguous else None
    region = Region(counts, steps, moved, tuple(result) or (1,) * bool(shape and fewest_axes))
    return region, [lows[axis] for axis in moved], offset


_AnyArray = TypeVar("_AnyArray", jax.Array, np.ndarray)


def _fit(value: _AnyArray, shape: tuple[int, ...], dtype: Any) -> _AnyArray:
    """``value`` broadcast to ``shape``, after dropping extra leading axes of size 1."""
    numbers = jnp if isinstance(value, jax.Array) else np
    extra = max(0, value.ndim - len(shape))
    sizes = value.shape[extra:]
    fits = all(size in (1, full) for size, full in zip(sizes[::-1], shape[::-1], strict=False))
    if not fits or math.prod(value.shape[:extra]) != 1:
        raise OperatorError(f"A value of shape {value.shape} cannot be assigned to a selection of shape {shape}.")
    return numbers.broadcast_to(value.reshape(sizes), shape).astype(dtype)


@functools.lru_cache(maxsize=4096)
def _slicer(region: Region) -> Kernel:
    def read(data: jax.Array, *starts: jax.Array) -> jax.Array:
        block = lax.dynamic_slice(data, region.corner(starts), region.extents, allow_negative_indices=False)
        return block[region.strides].reshape(region.shape)

    return simple_kernel("slice", read)


@functools.lru_cache(maxsize=4096)
def _slice_writer(region: Region) -> Kernel:
    def write(data: jax.Array, value: jax.Array, *starts: jax.Array) -> jax.Array:
        corner = region.corner(starts)
        block = _fit(value, region.shape, data.dtype).reshape(region.counts)
        if any(step != 1 for step in region.steps):
            around = lax.dynamic_slice(data, corner, region.extents, allow_negative_indices=False)
            block = around.at[region.strides].set(block)
        return lax.dynamic_update_slice(data, block, corner, allow_negative_indices=False)

    return simple_kernel("write_slice", write)


@functools.lru_cache(maxsize=4096)
def _filler(shape: tuple[int, ...], dtype: np.dtype) -> Kernel:
    return simple_kernel("fill_slice", lambda value: _fit(value, shape, dtype), dtype in WIDE)


def _fill(template: tuple[Any, ...], indices: Sequence[jax.Array]) -> tuple[Any, ...]:
    remaining = iter(indices)
    return tuple(
        next(remaining).astype(jnp.int32) if item == "array" else item and slice(*item[1:]) for item in template
    )


@functools.lru_cache(maxsize=1024)
def _gatherer(template: tuple[Any, ...], fewest_axes: int) -> Kernel:
    return simple_kernel(
        "gather",
        lambda data, *indices: jnp.array(
            data.at[_fill(template, indices)].get(mode="clip"), copy=False, ndmin=fewest_axes
        ),
    )


@functools.lru_cache(maxsize=1024)
def _scatterer(template: tuple[Any, ...]) -> Kernel:
    def write(data: jax.Array, value: jax.Array, *indices: jax.Array) -> jax.Array:
        key = _fill(template, indices)
        return data.at[key].set(_fit(value, jax.eval_shape(lambda: data[key]).shape, data.dtype), mode="drop")

    return simple_kernel("scatter", write)


def _out_of_range(axis: int, size: int, positions: Any) -> list[Fault]:
    message = f"Index {{}} is out of range for axis {axis}, whose size is {size}."
    return [outside(positions, -size, size, IndexError, message)]


def _advanced(items: Sequence[Any], shape: tuple[int, ...], kind: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """The static part of a key that holds arrays, and those arrays, whose values it checks."""
    template: list[Any] = []
    indices = []
    for item in items:
        axis = sum(earlier is not None for earlier in template)
        if item is None:
            template.append(None)
        elif isinstance(item, slice):
            template.append(("slice", *(x if x is None else int(x) for x in (item.start, item.stop, item.step))))
        else:
            template.append("array")
            check_values(functools.partial(_out_of_range, axis, shape[axis]), [item])
            if isinstance(item, (list, tuple, int, np.ndarray, np.generic)):
                item = np.asarray(item).astype(np.int32)
            elif isinstance(item, jax.Array) and not isinstance(item, jax.core.Tracer):
                item = kind(
                    off_mesh(item.astype)(np.int32)
                )  # which moves it to the array's device, unless it is sharded
            indices.append(item)
    try:
        jnp.broadcast_shapes(*(index.shape for index in indices))
    except ValueError:
        raise IndexError(f"Index arrays of shapes {[index.shape for index in indices]} do not broadcast.") from None
    return tuple(template), indices


def _checked(items: Sequence[Any], shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A key of integers and slices, once its positions on axes of fixed size are known to exist."""
    for axis, item in enumerate(item for item in items if item is not None):
        if not isinstance(item, slice) and isinstance(shape[axis], int):
            _position(item, axis, shape[axis])
    return tuple(items)


def _is_free(shape: tuple[Any, ...]) -> bool:
    """Whether it has a size that ``jax.export`` leaves open. Python's ranges cannot describe such an array's parts."""
    return active_trace() is not None and any(map(jax.export.is_symbolic_dim, shape))


def _free_offset(items: Sequence[Any], shape: tuple[Any, ...]) -> Any:
    """Where the selection starts in the flat array, if it is contiguous whatever the free sizes are."""
    offset, is_wide = 0, False
    for axis, item in enumerate(item for item in items if item is not None):
        size = shape[axis]
        if not isinstance(item, slice):
            start, count = item + size if item < 0 else item, 1
        elif item.step not in (None, 1):
            return None
        else:
            start, stop = _bound(item.start, 0, size), _bound(item.stop, size, size)
            count = stop - start
        if is_wide and count != size:
            return None
        is_wide |= count != 1
        offset += start * math.prod(shape[axis + 1 :])
    return offset


def _bound(given: Any, default: Any, size: Any) -> Any:
    if given is None:
        return default
    return jax.core.min_dim(given, size) if given >= 0 else jax.core.max_dim(given + size, 0)


def get_item(array: Any, key: Any) -> Any:
    """``array[key]``: the array itself for ``[:]``, a view when the selection is contiguous, and otherwise a copy."""
    shape = array.shape
    items = _expand(key, shape)
    if isinstance(key, slice) and key == slice(None):
        return array
    if not all(map(_is_basic, items)):
        template, indices = _advanced(items, shape, array._kind)
        return apply_one(_gatherer(template, array._fewest_axes), array, *indices)
    if _is_free(shape):
        part = apply_one(
            simple_kernel(
                "slice", lambda data: jnp.array(data[_checked(items, shape)], copy=False, ndmin=array._fewest_axes)
            ),
            array,
        )
        offset = _free_offset(items, shape)
    else:
        region, starts, offset = _region(items, shape, array._fewest_axes)
        part = apply_one(_slicer(region), array, *starts)
    return part if offset is None else part._as_view_of(array, offset)


def set_item(array: Any, key: Any, value: Any) -> None:
    """``array[key] = value``."""
    shape, dtype = array.shape, array._type.dtype
    # Initializers and optimizers write `array[:]`, also to a parameter without axes.
    items = _expand(... if not shape and isinstance(key, slice) and key == slice(None) else key, shape)
    number = as_number(value)
    if isinstance(value, jax.Array):
        value = array._kind(value)
    elif not isinstance(value, BaseArray):
        host = np.asarray(value)
        if host.dtype.kind in "OSU":
            raise TypeError(f"Cannot assign a {type(value).__name__} to an array. Use an array, a list or a number.")
    kernel: Kernel
    positions: list[Any]
    offset = None
    if all(map(_is_basic, items)) and _is_free(shape):
        part, positions = _checked(items, shape), []
        kernel = simple_kernel("write_slice", lambda x, new: x.at[part].set(_fit(new, x[part].shape, x.dtype)))
    elif all(map(_is_basic, items)):
        region, positions, offset = _region(items, shape, array._fewest_axes)
        if offset == 0 and region.shape == shape:
            if isinstance(value, BaseArray) and (value._type.shape, value._type.dtype) == (shape, dtype):
                return array._assign(value)
            if not isinstance(value, BaseArray) and (number is None or active_trace() is None):
                return array._assign(array._wrap(upload(_fit(host, shape, dtype), array._ctx), array._ctx))
        kernel = _slice_writer(region)
    else:
        template, positions = _advanced(items, shape, array._kind)
        kernel = _scatterer(template)
    operands = [array, value if isinstance(value, BaseArray) else host.astype(dtype) if number is None else number]
    fit_numbers(operands)
    if offset is not None and array._view is not None and is_large(array._buffer) and not is_recording():
        # The rest of the view is neither read nor written back.
        [block], _ = apply(array._kind, _filler(region.shape, dtype), operands[1:], array._ctx)
        return array._write(block._read(), offset)
    if not apply_in_place(kernel, array, [operands[1], *positions]):
        array._assign(apply_one(kernel, array, operands[1], *positions))
