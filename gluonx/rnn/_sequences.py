"""A sequence is one array with a time axis, or a list of steps. These functions take either."""

from __future__ import annotations

from typing import Any

from .. import nd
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
        if not isinstance(array, nd.NDArray):
            raise UsageError(f"{name}.unroll takes an NDArray or a list of them, not {type(array).__name__}.")
    if is_merged(sequence) and sequence.ndim < 2:
        raise UsageError(f"{name}.unroll needs inputs with the axes {layout}, not of shape {sequence.shape}.")
    steps = sequence.shape[axis] if is_merged(sequence) else len(sequence)
    if not steps:
        raise UsageError(f"{name}.unroll needs at least one step, but the inputs are empty.")
    if length is not None and length != steps:
        raise UsageError(f"{name}.unroll got length={length}, but in layout {layout} the inputs have {steps} steps.")
    return axis


def in_form(sequence: Any, axis: int, merge: bool | None) -> Any:
    """As one array if ``merge`` is true, as a list if it is false, and as it came if it is None."""
    if merge is None or bool(merge) == is_merged(sequence):
        return sequence
    if merge:
        return nd.stack(*sequence, axis=axis)
    steps = nd.split(sequence, num_outputs=sequence.shape[axis], axis=axis, squeeze_axis=True)
    return [steps] if is_merged(steps) else steps


def masked(sequence: Any, axis: int, valid_length: Any, merge: bool | None = None) -> Any:
    """With zeros past each sample's length, if there are lengths, and in the form that ``merge`` asks for."""
    merge = is_merged(sequence) if merge is None else merge
    if valid_length is not None:
        sequence = nd.SequenceMask(in_form(sequence, axis, True), valid_length, use_sequence_length=True, axis=axis)
    return in_form(sequence, axis, merge)


def reversed_steps(steps: list[Any], valid_length: Any) -> list[Any]:
    """Each sample's valid steps backwards, with its padding left at the end."""
    if valid_length is None:
        return list(steps[::-1])
    return in_form(nd.SequenceReverse(in_form(steps, 0, True), valid_length, use_sequence_length=True), 0, False)


def first_states(cell: Any, begin_state: Any, sequence: Any, axis: int) -> Any:
    """``begin_state``, or else the cell's zeros for this batch, on its context."""
    if begin_state is not None:
        return begin_state
    array, batch_axis = (sequence, 1 - axis) if is_merged(sequence) else (sequence[0], 0)
    # A cell may take integers, and a user's begin_state may take no dtype, so name one only where it is needed.
    dtype = as_dtype(array.dtype)
    options = {"dtype": dtype} if dtype in FLOATS and dtype != FLOAT32 else {}
    with array.context:
        return cell.begin_state(func=nd.zeros, batch_size=array.shape[batch_axis], **options)
