"""Checking axes and shapes, for the operators that take them."""

from __future__ import annotations

from collections.abc import Iterable

from ._registry import Array, Shape


def axis_index(axis: int, ndim: int) -> int:
    """``axis`` counted from the front."""
    if not isinstance(axis, int):
        raise ValueError(f"an axis must be an integer, not {axis!r}.")
    if not -ndim <= axis < ndim:
        raise ValueError(f"axis {axis} is out of range for {ndim} dimensions.")
    return axis % ndim


def axis_indices(axes: Iterable[int], ndim: int) -> tuple[int, ...]:
    """Distinct ``axes`` counted from the front, in the order given."""
    indices = tuple(axis_index(axis, ndim) for axis in axes)
    if len(set(indices)) < len(indices):
        raise ValueError(f"the axes {indices} name one axis twice.")
    return indices


def at_least_1d(result: Array) -> Array:
    """Shape ``(1,)`` in place of ``()``, which is how ``nd`` gives a single number."""
    return result if result.ndim else result.reshape(1)


def equal_shapes(*arrays: Array) -> None:
    """Refuse arrays that differ in shape."""
    if any(array.shape != arrays[0].shape for array in arrays):
        raise ValueError("the inputs must have one shape, as this operator does not broadcast.")


def positive(name: str, value: int) -> None:
    """Refuse a count that is not a whole number above zero."""
    if not isinstance(value, int) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")


def valid_shape(shape: Shape) -> Shape:
    """``shape``, if an array can have it."""
    if shape is None or any(isinstance(size, (float, str, tuple)) or size is None or size < 0 for size in shape):
        raise ValueError(f"a shape must consist of integers of at least 0, not {shape}.")
    return shape
