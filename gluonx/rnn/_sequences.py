"""A sequence is one array with a time axis, or a list of steps. These functions take either."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .. import nd, symbol
from .._dtypes import FLOAT32, FLOATS, as_dtype
from .._errors import UsageError


def is_merged(sequence: Any) -> bool:
    """Whether it is one array."""
    return not isinstance(sequence, (list, tuple))


def time_axis(cell: Any, layout: str) -> int:
    """The position of ``T`` in ``layout``."""
    if not isinstance(layout, str) or layout[:2] not in ("NT", "TN"):
        raise UsageError(f"{type(cell).__name__}: layout must start with 'NT' or 'TN', as 'NTC' does, not {layout!r}.")
    return layout.index("T")


def checked_axis(cell: Any, length: int | None, sequence: Any, layout: str) -> int:
    """The time axis of the inputs to ``unroll``, which must have ``length`` steps."""
    axis, name = time_axis(cell, layout), type(cell).__name__
    for array in [sequence] if is_merged(sequence) else sequence:
        if not isinstance(array, (nd.NDArray, symbol.Symbol)):
            raise UsageError(f"{name}.unroll takes an NDArray or a list of them, not {type(array).__name__}.")
    if isinstance(sequence, symbol.Symbol):
        return axis
    if is_merged(sequence) and sequence.ndim < 2:
        raise UsageError(f"{name}.unroll needs inputs with the axes {layout}, not of shape {sequence.shape}.")
    steps = sequence.shape[axis] if is_merged(sequence) else len(sequence)
    if not steps:
        raise UsageError(f"{name}.unroll needs at least one step, but the inputs are empty.")
    if length is not None and length != steps:
        raise UsageError(f"{name}.unroll got length={length}, but in layout {layout} the inputs have {steps} steps.")
    return axis


def in_form(sequence: Any, axis: int, merge: bool | None, length: int | None = None) -> Any:
    """As one array if ``merge`` is true, as a list if it is false, and as it came if it is None.

    ``length``, the number of steps, saves reading the shape, which a symbol may not know.
    """
    if merge is None or bool(merge) == is_merged(sequence):
        return sequence
    if merge:
        return nd.stack(*sequence, axis=axis)
    steps = nd.split(sequence, num_outputs=length or sequence.shape[axis], axis=axis, squeeze_axis=True)
    if isinstance(steps, symbol.Symbol):
        return [symbol.Symbol([head]) for head in steps._heads]
    return [steps] if is_merged(steps) else steps


def masked(sequence: Any, axis: int, valid_length: Any, merge: bool | None = None) -> Any:
    """With zeros past each sample's length, if there are lengths, and in the form that ``merge`` asks for."""
    merge = is_merged(sequence) if merge is None else merge
    length = None if is_merged(sequence) else len(sequence)
    if valid_length is not None:
        sequence = nd.SequenceMask(in_form(sequence, axis, True), valid_length, use_sequence_length=True, axis=axis)
    return in_form(sequence, axis, merge, length)


def last_valid(states: Sequence[Any], valid_length: Any) -> Any:
    """Each sample's state after its valid steps. ``states`` has the first one, and then the one after each step."""
    first, *later = states
    lengths = valid_length.reshape(-1)
    last = nd.SequenceLast(nd.stack(*later), lengths + (lengths == 0), use_sequence_length=True)
    return nd.where(lengths, last, nd.broadcast_add(nd.zeros_like(last), first))


def reversed_steps(steps: list[Any], valid_length: Any) -> list[Any]:
    """Each sample's valid steps backwards, with its padding left at the end."""
    if valid_length is None:
        return list(steps[::-1])
    backwards = nd.SequenceReverse(in_form(steps, 0, True), valid_length, use_sequence_length=True)
    return in_form(backwards, 0, False, len(steps))


def first_states(cell: Any, begin_state: Any, sequence: Any, axis: int) -> Any:
    """``begin_state``, or else the cell's zeros for this batch, on its context."""
    if begin_state is not None:
        return begin_state
    array, batch_axis = (sequence, 1 - axis) if is_merged(sequence) else (sequence[0], 0)
    if isinstance(array, symbol.Symbol):
        return cell.begin_state(func=functools.partial(_zeros_for_batch, array, batch_axis), batch_size=0)
    # A cell may take integers, and a user's begin_state may take no dtype, so name one only where it is needed.
    dtype = as_dtype(array.dtype)
    options = {"dtype": dtype} if dtype in FLOATS and dtype != FLOAT32 else {}
    with array.context:
        return cell.begin_state(func=nd.zeros, batch_size=array.shape[batch_axis], **options)


def _zeros_for_batch(array: Any, batch_axis: int, shape: tuple[int, ...], dtype: Any = None, **about: Any) -> Any:
    """Zeros of ``shape``, in which 0 stands for the batch size of the symbol ``array``.

    ``about`` has the state's name and labels.
    """
    column = array.zeros_like().sum(axis=batch_axis, exclude=True)
    column = column if dtype is None else column.astype(dtype)
    return column.reshape([1 if size else -1 for size in shape]).broadcast_to(shape, **about)
